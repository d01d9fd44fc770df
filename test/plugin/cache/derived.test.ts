import { expect, test } from "vitest";
import { BLOCK, bytesOf, cacheWith, eventually, gate, noise } from "../../support/cache.ts";

const film = noise(100 * BLOCK);
const STRETCH = 3 * BLOCK + 1000;
const reversed = (bytes) => Buffer.from(bytes).reverse();
const stretchOf = (n) => film.subarray(n * STRETCH, (n + 1) * STRETCH);

async function deriving(behaviour = {}) {
  const rig = await cacheWith({ film }, behaviour, { memory: 32 * BLOCK });
  const source = await rig.open("film");
  const made = [];
  const derive = (n, { from = source, offset = n * STRETCH, length = undefined, signal = undefined } = {}) => {
    const make = async (read) => {
      made.push(n);
      return reversed(await read(from, offset, offset + STRETCH));
    };
    return rig.cache.derive(from, `stretch ${n}`, { length, make }, { deadline: 0, signal });
  };
  return { ...rig, source, made, derive };
}

test("a derived object is made once for all who ask, and again after eviction", async () => {
  const { source, made, derive, read, stream, skip } = await deriving();
  const [version, ...others] = await Promise.all([derive(2), derive(2), derive(2)]);
  expect(others.every((other) => other === version)).toBe(true);
  expect((await read(version)).equals(reversed(stretchOf(2)))).toBe(true);
  expect(made).toEqual([2]);
  skip(3600);
  await stream(source, { window: 28 });
  await stream(source, { window: 28, onBytes: () => skip(60) });
  expect((await stream(version)).equals(reversed(stretchOf(2)))).toBe(true);
  expect(made).toEqual([2, 2]);
});

test("with a stated length it is made only when it is read, and a wrong length is an error", async () => {
  const { made, derive, read } = await deriving();
  const version = await derive(1, { length: STRETCH });
  expect(made).toEqual([]);
  expect((await read(version)).equals(reversed(stretchOf(1)))).toBe(true);
  await expect(read(await derive(2, { length: 5 }))).rejects.toMatchObject({ code: "internal" });
});

test("objects derived from derived ones get through a cache whose bookings are all pinned", async () => {
  const { cache, source, derive, read } = await deriving();
  const booking = cache.reserve(28);
  await Promise.all(Array.from({ length: 28 }, (_, n) => bytesOf(booking.pin(source, (70 + n) * BLOCK, 0))));
  const twice = async (n) => read(await derive(n, { from: await derive(n, { length: STRETCH }), offset: 0 }), 0, 5000);
  const results = await Promise.all(Array.from({ length: 12 }, (_, n) => twice(n)));
  for (const [n, bytes] of results.entries()) expect(bytes.equals(stretchOf(n).subarray(0, 5000))).toBe(true);
  await eventually(() => expect(cache.stats().pinnedBytes).toBe(28 * BLOCK));
});

test("no key leads to it, its input is not cached beside it, and it is purged with its source", async () => {
  const { cache, derive, open } = await deriving();
  const version = await derive(5);
  expect(cache.peek(version.key)).toBeUndefined();
  await expect(open(version.key)).rejects.toMatchObject({ code: "title-not-allowed" });
  // Its own four blocks, the source's first, and the two that it shares with its neighbours.
  await eventually(() => expect(cache.stats().usedBytes).toBeLessThanOrEqual(7 * BLOCK));
  expect(cache.purge("film").objects).toBe(1);
  expect(cache.stats().usedBytes).toBe(0);
});

test("the origin's failure is its readers', and a reader that leaves stops it", async () => {
  const { origin, cache, derive, read } = await deriving();
  origin.fault = () => ({ status: 404 });
  await expect(derive(3)).rejects.toMatchObject({ code: "title-not-found" });
  const { opened, open } = gate();
  origin.fault = () => ({ wait: opened });
  const control = new AbortController();
  const abandoned = derive(3, { signal: control.signal });
  await eventually(() => expect(cache.stats().fillsActive).toBeGreaterThan(0));
  control.abort(new Error("gone"));
  await expect(abandoned).rejects.toThrow("gone");
  open();
  await eventually(() => expect(cache.stats()).toMatchObject({ pinnedBytes: 0, fillsActive: 0 }));
  expect((await read(await derive(3))).equals(reversed(stretchOf(3)))).toBe(true);
});

/** Its result is its input, which it borrows. */
const borrowing = ({ cache, source }, n, before = async () => {}) => {
  const make = async (_, borrow) => {
    const parts = await borrow(source, n * STRETCH, (n + 1) * STRETCH, Number.POSITIVE_INFINITY);
    await before();
    return () => {
      const planned = [...parts];
      const writeTo = (targets) => {
        const bytes = Buffer.concat(planned);
        for (const [n, target] of targets.entries()) bytes.copy(target, 0, n * BLOCK);
      };
      return { length: STRETCH, writeTo };
    };
  };
  return cache.derive(source, `borrowed ${n}`, { make }, { deadline: 0 });
};

test("borrowed input gives way to a booking, and the result is still right", async () => {
  const rig = await deriving();
  const { cache, source, read } = rig;
  const { opened, open } = gate();
  let borrowed = 0;
  const pause = () => {
    borrowed++;
    return opened;
  };
  const versions = [2, 4, 6].map((n) => borrowing(rig, n, pause));
  await eventually(() => expect(borrowed).toBe(3));
  const booking = cache.reserve(28);
  await Promise.all(Array.from({ length: 28 }, (_, n) => bytesOf(booking.pin(source, (70 + n) * BLOCK, 0))));
  open();
  for (const n of [2, 4, 6]) expect((await read(await versions.shift())).equals(stretchOf(n))).toBe(true);
  expect((await read(await borrowing(rig, 8))).equals(stretchOf(8))).toBe(true);
  await eventually(() => expect(cache.stats().pinnedBytes).toBe(28 * BLOCK));
});

test("on a fully booked edge, a recipe's input still comes in one round trip", async () => {
  const rig = await cacheWith({ film }, {}, { memory: 256 * BLOCK });
  const source = await rig.open("film");
  expect(rig.cache.reserve(256 - rig.cache.spareBlocks)).toBeDefined();
  const { opened, open } = gate();
  rig.origin.fault = () => ({ wait: opened });
  const version = borrowing({ ...rig, source }, 5);
  const asked = () => rig.origin.requests.filter(({ from }) => from >= 15 * BLOCK);
  await eventually(() => expect(asked().reduce((sum, { from, to }) => sum + to - from, 0)).toBe(4 * BLOCK));
  open();
  expect((await rig.read(await version)).equals(stretchOf(5))).toBe(true);
});
