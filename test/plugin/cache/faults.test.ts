import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { BLOCK, bytesOf, cacheOf, cacheWith, eventually, noise, originOf } from "../../support/cache.ts";

const film = noise(12 * BLOCK + 777);
const remake = noise(film.length, 1);
const times = (count, fault) => () => count-- > 0 && fault;

async function opened(behaviour = {}) {
  const made = await cacheWith({ film }, behaviour);
  const version = await made.open("film");
  await made.read(version, 0, 1);
  return { ...made, version };
}

describe("a stream gets the right bytes from an origin that for a while", () => {
  test.for([
    ["resets before it answers", { end: "reset" }],
    ["resets in the body", { end: "reset", after: 100_000 }],
    ["truncates", { end: "close", after: 70_000 }],
    ["answers 503", { status: 503 }],
    ["answers 404", { status: 404 }],
    ["answers the wrong range", { shift: 188 }],
    ["answers a range that starts earlier", { shift: -188 }],
    ["hangs in the body", { end: "hang", after: 1000 }, 1],
    ["trickles", { trickle: 10 }, 1],
  ])("%s", async ([, fault, count = 3]) => {
    const { origin, version, stream } = await opened();
    origin.fault = times(count, fault);
    expect((await stream(version)).equals(film)).toBe(true);
    expect(origin.fault()).toBe(false);
  });
});

test("a broken fill goes on at the byte where it broke, even after tries that bring nothing", async () => {
  const { origin, cache, version } = await opened();
  const faults = [{ end: "close", after: 100_001 }, { status: 503 }];
  origin.fault = () => faults.shift();
  expect((await bytesOf(cache.reserve(1).pin(version, BLOCK, 0))).equals(film.subarray(BLOCK, 2 * BLOCK))).toBe(true);
  expect(origin.requests.slice(1).map(({ from }) => from - BLOCK)).toEqual([0, 100_001, 100_001]);
});

test.for([
  ["the wrong range", { shift: 188 }, "origin-failed", "wrong range"],
  ["a redirect to itself", { status: 302, headers: { location: "/film" } }, "origin-failed", "loop"],
  ["403", { status: 403 }, "origin-failed", "403"],
  ["404", { status: 404 }, "title-not-found", "404"],
  ["500", { status: 500 }, "origin-failed", "500"],
  ["with a reset", { end: "reset" }, "origin-failed", "connection"],
])("an open fails with its cause when the origin always answers %s", async ([, fault, code, cause]) => {
  const { open } = await cacheWith({ film }, { fault: () => fault });
  await expect(open("film")).rejects.toMatchObject({ code, detail: expect.stringContaining(cause) });
});

test("a stream outlasts an origin that refuses connections, and a cached title plays and starts meanwhile", async () => {
  const { origin, cache, version, open, stream, skip } = await opened();
  origin.set("cached", remake);
  await cache.warm("cached");
  await origin.close();
  const playing = stream(version);
  skip(7200);
  await expect(open("cached")).rejects.toMatchObject({ code: "origin-failed" });
  expect((await stream(await open("cached", { staleIfError: true }))).equals(remake)).toBe(true);
  await origin.reopen();
  expect((await playing).equals(film)).toBe(true);
});

describe.for([
  { validator: "etag" },
  { validator: "date" },
  { validator: "weak" },
  { validator: "none" },
  { validator: "etag", ranges: false },
  { validator: "etag", length: false },
  { validator: "none", ranges: false, length: false },
])("from an origin with %o", (behaviour) => {
  test("a title is streamed, and read at any offset", async () => {
    const { version, stream, read } = await opened(behaviour);
    expect(await read(version, film.length - 9)).toEqual(film.subarray(-9));
    expect(await read(version, 5 * BLOCK - 9, 5 * BLOCK + 9)).toEqual(film.subarray(5 * BLOCK - 9, 5 * BLOCK + 9));
    expect((await stream(version)).equals(film)).toBe(true);
  });

  test("random ranges are of one version or fail as changed, while the cache evicts and the file is replaced", async () => {
    const { origin, cache, open, read } = await cacheWith({ film }, behaviour, { memory: 8 * BLOCK });
    const ranges = fc.sample(fc.tuple(fc.noBias(fc.nat(film.length - 1)), fc.noBias(fc.nat(2 * BLOCK))), {
      seed: 4,
      numRuns: 48,
    });
    const contents = new Map();
    let [current, changed] = [film, 0];
    for (let round = 0; round < 6; round++) {
      const version = await open("film", { maxAge: 0 });
      if (!contents.has(version)) contents.set(version, current);
      const reads = ranges.splice(0, 8).map(async ([from, length]) => {
        try {
          const bytes = await read(version, from, from + length);
          expect(bytes.equals(contents.get(version).subarray(from, from + length))).toBe(true);
        } catch (error) {
          if (round % 2 === 0 || error.code !== "title-changed") throw error;
          changed++;
        }
      });
      if (round % 2 === 1) {
        current = current === film ? remake : film;
        origin.set("film", current);
      }
      await Promise.all(reads);
    }
    expect(changed).toBeGreaterThan(0);
    expect(cache.stats().evictions).toBeGreaterThan(0);
  });
});

test("a title far larger than memory comes from an origin that ignores Range in one pass", async () => {
  const long = noise(160 * BLOCK);
  const { origin, open, stream } = await cacheWith({ long }, { ranges: false }, { memory: 16 * BLOCK });
  // A reader that yields is slower than the origin, which then has to be paused.
  const bytes = await stream(await open("long"), { onBytes: () => new Promise((resolve) => setTimeout(resolve, 1)) });
  expect(bytes.equals(long)).toBe(true);
  expect(origin.requests).toHaveLength(1);
});

test("an answer that nobody reads on is closed in the end, and its memory comes back", async () => {
  const endless = { length: 2 ** 40, read: (from, to) => Buffer.alloc(to - from) };
  const { origin, cache, open, read, skip } = await cacheWith({ endless }, { ranges: false });
  await read(await open("endless"), 0, 1);
  await eventually(() => {
    skip(60);
    expect(origin.requests[0].over).toBe(true);
    expect(cache.stats()).toMatchObject({ pinnedBytes: 0, prefetchedBytes: 0, fillsActive: 0 });
  });
});

describe("with mirrors", () => {
  async function mirrored(second) {
    const origins = [await originOf({ film }), await originOf({ film: second, rare: "only here" })];
    return { origins, ...cacheOf(origins.map(({ url }) => url)) };
  }

  test("the first is used while it works, and a stream moves to the next when it dies", async () => {
    const { origins, open, read, stream } = await mirrored(film);
    const version = await open("film");
    await read(version, 0, 2 * BLOCK);
    expect(origins[1].requests).toHaveLength(0);
    await origins[0].close();
    expect((await stream(version)).equals(film)).toBe(true);
  });

  test.for([1, 9])("one that holds other bytes of the same length gives none of them, at block %i", async (index) => {
    const { origins, open, read } = await mirrored(remake);
    const version = await open("film");
    await origins[0].close();
    await expect(read(version, index * BLOCK, index * BLOCK + 1)).rejects.toMatchObject({ code: "title-changed" });
    await origins[0].reopen();
    expect((await read(version)).equals(film)).toBe(true);
  });

  test("a title is missing only if every mirror says so", async () => {
    const { open, read } = await mirrored(film);
    expect(String(await read(await open("rare")))).toBe("only here");
    await expect(open("absent")).rejects.toMatchObject({ code: "title-not-found" });
  });
});
