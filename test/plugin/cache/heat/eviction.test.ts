import { describe, expect, test } from "vitest";
import { Eviction } from "../../../../plugin/cache/heat/eviction.ts";
import { nominalPlace } from "../../../../plugin/cache/heat/place.ts";
import { HEAT_NAMES } from "../../../../plugin/cache/heat/policy.ts";
import { Audience } from "../../../../plugin/cache/heat/viewers.ts";

/** A slice is 20 s of a title, at one byte a second. */
const SLICE = 20;
const placeOf = (title) => ({ title, start: 0, from: 0, bytesPerSecond: 1 });

function cacheWith(options = {}) {
  const audience = new Audience();
  const eviction = new Eviction({ heat: "audience", protection: 0, slots: 100, audience, ...options });
  const read = (resident, now) => {
    eviction.read(resident, 1, now);
    eviction.offer(resident, resident.from, resident.to, now);
    return resident;
  };
  const add = (title, index, now = 0, place = placeOf(title)) =>
    read(eviction.admit(`${title}${index}`, place, index * SLICE, (index + 1) * SLICE, now), now);
  const evict = (now) => {
    const victim = eviction.coldest(now);
    if (victim) eviction.remove(victim);
    return victim?.slice;
  };
  const order = (now) => {
    const slices = [];
    for (let slice = evict(now); slice; slice = evict(now)) slices.push(slice);
    return slices;
  };
  return { audience, eviction, add, read, evict, order };
}

describe("audience", () => {
  test("the coldest goes first: what nobody is heading for, then the furthest from a viewer", () => {
    const { audience, add, order } = cacheWith();
    audience.join("a", 100, 0);
    for (const index of [7, 2, 30, 12]) add("a", index);
    expect(order(1)).toEqual(["a2", "a30", "a12", "a7"]);
  });

  test("a slice that a second viewer will share stays, though it was read longest ago", () => {
    const { audience, add, order } = cacheWith();
    audience.join("a", 60, 0);
    add("a", 9, 0);
    audience.join("b", 220, 5);
    add("b", 9, 5);
    expect(order(6)).toEqual(["b9", "a9"]);
  });

  test("with no viewers, an opening outlasts an ending, and a popular title an obscure one", () => {
    const { audience, add, order } = cacheWith();
    for (let count = 0; count < 50; count++) audience.join("hit", 0, 0).leave();
    audience.join("flop", 0, 0).leave();
    add("hit", 0);
    add("hit", 100);
    add("flop", 0);
    expect(order(1)).toEqual(["flop0", "hit100", "hit0"]);
  });

  test("a slice warms when a viewer joins behind it, and cools when one leaves", () => {
    const { audience, add, order } = cacheWith();
    const leaver = audience.join("a", 180, 0);
    audience.join("c", 20, 0);
    for (const title of ["a", "b", "c"]) add(title, 10);
    leaver.leave();
    audience.join("b", 180, 1);
    expect(order(2)).toEqual(["a10", "c10", "b10"]);
  });

  test("in a large cache, slices whose viewer has left go before most of the warm ones", () => {
    const { audience, add, evict } = cacheWith();
    const leaver = audience.join("left", 100, 0);
    audience.join("warm", 100, 0);
    for (let index = 0; index < 1000; index++) add("warm", 100 + index);
    for (let index = 0; index < 10; index++) add("left", 10 + index);
    leaver.leave();
    const evicted = Array.from({ length: 500 }, () => evict(1));
    expect(evicted.filter((slice) => slice.startsWith("left"))).toHaveLength(10);
  });

  test("the part of a slice that its viewer has played is cold, and the part ahead is hot", () => {
    const { audience, eviction, add } = cacheWith();
    audience.join("a", 110, 0);
    audience.join("b", 100, 0);
    const current = add("a", 5);
    add("b", 50);
    eviction.offer(current, 100, 110, 0);
    expect(eviction.coldest(0)).toMatchObject({ slice: "a5", from: 100, to: 110 });
    eviction.offer(current, 114, 120, 0);
    expect(eviction.coldest(0).slice).toBe("b50");
  });

  test("segments are judged by their place in the playlist, once it is known", () => {
    const { audience, eviction, add, order } = cacheWith();
    audience.join("list", 100, 0);
    for (const start of [120, 40, 400]) {
      const resident = add(`${start}-`, 0, 0, nominalPlace(`${start}.ts`));
      eviction.place(resident, { ...placeOf("list"), start }, 0);
    }
    expect(order(0)).toEqual(["40-0", "400-0", "120-0"]);
  });

  test("a plain object that is read again and again outlasts one read once", () => {
    const { add, read, order } = cacheWith();
    const favourite = add("often", 3, 0, nominalPlace("often"));
    for (const now of [1, 2, 3]) read(favourite, now);
    add("once", 3, 4, nominalPlace("once"));
    expect(order(5)).toEqual(["once3", "often3"]);
  });
});

test("lru drops the slice that was read longest ago", () => {
  const { add, read, order } = cacheWith({ heat: "lru" });
  const [first] = [add("a", 0, 0), add("b", 0, 1), add("c", 0, 2)];
  read(first, 3);
  expect(order(4)).toEqual(["b0", "c0", "a0"]);
});

test("frequency counts reads, and halves the count every 30 minutes", () => {
  const { eviction, add, read, order } = cacheWith({ heat: "frequency" });
  const often = add("often", 0);
  for (let count = 1; count < 8; count++) read(often, 0);
  read(add("twice", 0), 0);
  add("new", 0, 3600);
  expect(eviction.describe(often, 3600).heat).toBeCloseTo(2);
  expect(order(3600)).toEqual(["twice0", "new0", "often0"]);
});

test.each(HEAT_NAMES)("%s never names a slice that is pinned or gone", (heat) => {
  const { eviction, add, order } = cacheWith({ heat, protection: 10 });
  const [pinned, gone] = [add("pinned", 0), add("gone", 0), add("free", 0)];
  eviction.withdraw(pinned);
  eviction.remove(gone);
  eviction.remove(gone);
  expect(order(100)).toEqual(["free0"]);
});

describe("protection", () => {
  const hotThenCold = () => {
    const cache = cacheWith({ protection: 10 });
    cache.audience.join("hot", 100, 0);
    cache.add("hot", 8, 0);
    return { ...cache, cold: cache.add("cold", 8, 15) };
  };

  test("a protected slice outlasts a hotter unprotected one", () => {
    const { eviction, cold, order } = hotThenCold();
    expect(eviction.describe(cold, 24).protected).toBe(true);
    expect(order(24)).toEqual(["hot8", "cold8"]);
  });

  test("once its time is over, only heat counts", () => {
    const { eviction, cold, order } = hotThenCold();
    expect(eviction.describe(cold, 25).protected).toBe(false);
    expect(order(25)).toEqual(["cold8", "hot8"]);
  });

  test("when all are protected, the coldest yields", () => {
    const { audience, add, order } = cacheWith({ protection: 10 });
    audience.join("a", 100, 0);
    for (const index of [6, 40, 9]) add("a", index);
    expect(order(1)).toEqual(["a40", "a9", "a6"]);
  });

  test("a scan faster than the protection time does not flush the hot slices", () => {
    const { audience, add, evict } = cacheWith({ protection: 10, slots: 40 });
    audience.join("hot", 100, 0);
    for (let index = 0; index < 28; index++) add("hot", 20 + index);
    const evicted = [];
    for (let index = 0; index < 500; index++) {
      if (index >= 12) evicted.push(evict(60));
      add(`scan${index}-`, 0, 60);
    }
    expect(evicted.filter((slice) => !slice.startsWith("scan"))).toEqual([]);
  });
});
