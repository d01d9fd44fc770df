import { expect, test } from "vitest";
import { MAX_EMPTY_VERSIONS } from "../../../plugin/cache/store/catalogue.ts";
import { BLOCK, bytesOf, cacheOf, cacheWith, eventually, gate, noise } from "../../support/cache.ts";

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

test("a longer fill never reaches into the next slice", async () => {
  const { origin, cache, open, read } = await cacheWith({ film }, {}, { sliceSize: 1024, memory: 1 << 20 });
  const version = await open("film");
  await read(version, 0, 1);
  await bytesOf(cache.reserve(1).pin(version, 4096, cache.now() + 4, true));
  expect(origin.requests.at(-1)).toMatchObject({ from: 4096, to: 5120 });
});

test("a reader that will read on gets a longer fill, and the blocks of it are kept for that reader", async () => {
  const { origin, cache, open, read } = await cacheWith({ film });
  // An answer without a body says nothing of the rate, so the next fill has its full length however busy the machine is.
  origin.fault = ({ from }) => from === 0 && { after: 0, end: "hang" };
  const version = await open("film");
  await bytesOf(cache.reserve(1).pin(version, 8 * BLOCK, cache.now() + 4, true));
  expect(origin.requests.at(-1)).toMatchObject({ from: 8 * BLOCK, to: 16 * BLOCK });
  await eventually(() => expect(cache.stats().prefetchedBytes).toBe(7 * BLOCK));
  await read(version, 9 * BLOCK, 16 * BLOCK);
  expect(origin.sentBytes()).toBe(8 * BLOCK);
});

test("an open brings the bytes that are wanted, also when they lie past the end or there are none", async () => {
  const { origin, open, read } = await cacheWith({ film, short: "abc", empty: "" });
  const version = await open("film", { want: { from: 7 * BLOCK + 5, to: 7 * BLOCK + 9 } });
  expect(await read(version, 7 * BLOCK + 5, 7 * BLOCK + 9)).toEqual(film.subarray(7 * BLOCK + 5, 7 * BLOCK + 9));
  expect(origin.requests).toHaveLength(1);
  expect(String(await read(await open("short", { want: { from: 1e9, to: 2e9 } })))).toBe("abc");
  expect(await read(await open("empty"))).toHaveLength(0);
});

test("small objects take a small part of a block each", async () => {
  const names = Array.from({ length: 200 }, (_, index) => `${index}.m3u8`);
  const files = Object.fromEntries(names.map((name) => [name, `#EXTM3U ${name}`]));
  const { cache, open, read } = await cacheWith(files, {}, { memory: 8 * BLOCK });
  const versions = await Promise.all(names.map((name) => open(name)));
  for (const version of versions) expect(String(await read(version))).toBe(files[version.key]);
  expect(cache.stats()).toMatchObject({ usedBytes: 200 * 4096, evictions: 0, originRequests: 200 });
});

test("what is remembered of titles stays bounded however many pass through", async () => {
  const answer = () => new Response("x", { headers: { etag: '"1"', "content-length": "1" } });
  const { cache, open } = cacheOf(answer, { sliceSize: 1024, memory: 4096 });
  for (let title = 0; title < MAX_EMPTY_VERSIONS + 1000; title++) await open(String(title));
  expect(cache.stats().objects).toBeLessThanOrEqual(MAX_EMPTY_VERSIONS + cache.stats().slices);
  expect(cache.stats().slices).toBeLessThanOrEqual(256);
});

test("a warmed title is read without the origin, and a purged one is fetched again under any query", async () => {
  const { origin, cache, open, read } = await cacheWith({ film });
  expect(await cache.warm("film")).toEqual({ title: "film", length: film.length, bytes: film.length });
  const version = await open("film");
  expect((await read(version)).equals(film)).toBe(true);
  expect(origin.sentBytes()).toBe(film.length);

  await read(await open("film?token=1"), 0, 1);
  const pin = cache.spare.pin(version, 0, 0);
  expect(cache.purge("film").objects).toBe(2);
  expect(cache.stats().usedBytes).toBe(BLOCK);
  expect((await bytesOf(pin)).equals(film.subarray(0, BLOCK))).toBe(true);
  expect(await open("film")).not.toBe(version);
  expect((await read(version)).equals(film)).toBe(true);
});

test("an answer that was on its way at a purge is not kept", async () => {
  const { opened, open: letGo } = gate();
  const { origin, cache, open } = await cacheWith({ film }, { fault: () => ({ wait: opened }) });
  const opening = open("film");
  await eventually(() => expect(origin.requests).toHaveLength(1));
  cache.purge("film");
  letGo();
  await opening;
  expect(cache.peek("film")).toBeUndefined();
});

test("the report gives each slice's bytes, pins and protection, and no query", async () => {
  const { cache, open, read } = await cacheWith({ film });
  const version = await open("film?token=secret");
  await read(version, 0, 1);
  await bytesOf(cache.spare.pin(version, 9 * BLOCK, 0));
  cache.audience.join(version.key, 3, cache.now());
  const slices = [
    { index: 0, bytes: BLOCK, pins: 0, protected: true },
    { index: 1, bytes: BLOCK, pins: 1, protected: true },
  ];
  expect(cache.describe()).toMatchObject({ titleCount: 1, titles: [{ title: "film", bytes: 2 * BLOCK, slices }] });
  expect(cache.describe().titles[0].playheads).toHaveLength(1);
  expect(cache.stats()).toMatchObject({ pinnedBytes: BLOCK, protectedBytes: 2 * BLOCK });
});

test("closing fails all that waits, and closes every connection", async () => {
  const { origin, cache, open, read } = await cacheWith({ film, other: film });
  const version = await open("film");
  await read(version, 0, 1);
  origin.fault = () => ({ end: "hang" });
  const waits = Promise.allSettled([bytesOf(cache.reserve(1).pin(version, BLOCK, 0)), open("other")]);
  await eventually(() => expect(origin.requests.length).toBeGreaterThanOrEqual(3));
  await cache.close();
  expect(await waits).toMatchObject([{ reason: { code: "closed" } }, { reason: { code: "closed" } }]);
  expect(cache.spare.pin(version, 0, 0).error.code).toBe("closed");
  await eventually(() => expect(origin.requests.every(({ over }) => over)).toBe(true));
});

test("the report lists the titles with viewers first, then the largest", async () => {
  const { cache } = await cacheWith({ a: "x", watched: "x", b: "x", large: film.subarray(0, 3 * BLOCK) });
  for (const key of ["a", "watched", "b", "large"]) await cache.warm(key);
  cache.audience.join("watched", 0, cache.now());
  expect(cache.describe({ limit: 2 })).toMatchObject({
    titleCount: 4,
    titles: [{ title: "watched" }, { title: "large" }],
  });
});

test("the report follows slices that move to another title or leave, however many titles it passes over", async () => {
  const sizes = Array.from({ length: 12 }, (_, n) => [`t${n}`, film.subarray(0, n === 2 ? 2 * BLOCK : 1)]);
  const { cache, open } = await cacheWith(Object.fromEntries(sizes));
  for (const [key] of sizes) await cache.warm(key);
  for (const key of ["t9", "t10", "t11"])
    cache.place(await open(key), { title: "show", start: 0, from: 0, bytesPerSecond: 1 });
  expect(cache.describe({ limit: 2 })).toMatchObject({
    titleCount: 10,
    titles: [
      { title: "show", bytes: 3, slices: [{ object: "t9" }, { object: "t10" }, { object: "t11" }] },
      { title: "t2", bytes: 2 * BLOCK },
    ],
  });
  for (const key of ["t2", "t9", "t10"]) cache.purge(key);
  const { titleCount, titles } = cache.describe();
  expect([titleCount, titles.find(({ title }) => title === "show").slices]).toMatchObject([9, [{ object: "t11" }]]);
});
