import { expect, test } from "vitest";
import { BLOCK, bytesOf, cacheWith, noise } from "../../support/cache.ts";

const film = noise(40 * BLOCK + 1000);

test("one request learns the version and brings its first block, and a second open costs nothing", async () => {
  const { origin, open, read } = await cacheWith({ film });
  const version = await open("film");
  expect(version.length).toBe(film.length);
  expect((await read(version, 10, 2000)).equals(film.subarray(10, 2000))).toBe(true);
  expect(await open("film")).toBe(version);
  expect(origin.requests).toMatchObject([{ from: 0, to: BLOCK }]);
});

test("a hundred viewers of one title cost the origin that title exactly once", async () => {
  const { origin, cache, open, stream } = await cacheWith(
    { film: film.subarray(0, 10 * BLOCK) },
    {},
    { memory: 512 * BLOCK },
  );
  const copies = await Promise.all(Array.from({ length: 100 }, async () => stream(await open("film"))));
  expect(copies.every((copy) => copy.equals(film.subarray(0, 10 * BLOCK)))).toBe(true);
  expect(origin.sentBytes()).toBe(10 * BLOCK);
  expect(cache.stats()).toMatchObject({
    missBytes: 10 * BLOCK,
    hitBytes: 990 * BLOCK,
    pinnedBytes: 0,
    reservedBytes: 0,
  });
});

test("a title many times the size of the memory passes through, and is fetched once", async () => {
  const long = noise(120 * BLOCK);
  const { origin, cache, open, stream } = await cacheWith({ long }, {}, { memory: 12 * BLOCK });
  expect((await stream(await open("long"))).equals(long)).toBe(true);
  expect(origin.sentBytes()).toBe(long.length);
  expect(cache.stats().evictions).toBeGreaterThan(0);
});

test("pins of adjacent blocks share a request, which skips what is cached", async () => {
  const { origin, cache, open, read } = await cacheWith(
    { film: film.subarray(0, 8192) },
    {},
    { sliceSize: 1024, memory: 1 << 20 },
  );
  const version = await open("film");
  await read(version, 4096, 4097);
  const reserve = cache.reserve(8);
  await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map((index) => bytesOf(reserve.pin(version, index * 1024, 0))));
  expect(
    origin.requests
      .slice(2)
      .map(({ from, to }) => [from / 1024, to / 1024])
      .sort(),
  ).toEqual([
    [1, 4],
    [5, 8],
  ]);
});
