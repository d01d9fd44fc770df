import { expect, test } from "vitest";
import { BLOCK, bytesOf, cacheWith, noise } from "../../support/cache.ts";

const film = noise(100 * BLOCK);
const small = () => cacheWith({ film }, {}, { memory: 32 * BLOCK });
const blockOf = (index) => film.subarray(index * BLOCK, (index + 1) * BLOCK);

/** Pins blocks from `first` on for as long as there is room, and waits until they are in. */
async function fillUp(reserve, version, first) {
  const pins = [];
  while (reserve.hasRoom) pins.push(reserve.pin(version, (first + pins.length) * BLOCK, 0));
  await Promise.all(pins.map(bytesOf));
  return pins;
}

test("streams can book all but the spare blocks, and a released booking can be made again", async () => {
  const { cache } = await small();
  const reserve = cache.reserve(32 - cache.spareBlocks);
  expect(cache.reserve(1)).toBeUndefined();
  reserve.release();
  reserve.release();
  expect(cache.reserve(33 - cache.spareBlocks)).toBeUndefined();
  expect(cache.reserve(32 - cache.spareBlocks)).toBeDefined();
});

test("readers that never let go take nothing from a stream's reserve", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  const reserve = cache.reserve(20);
  const stalled = Array.from({ length: 50 }, (_, index) => cache.spare.pin(version, (50 + index) * BLOCK, 0));
  const pins = await fillUp(reserve, version, 0);
  expect(pins).toHaveLength(20);
  for (const [index, pin] of pins.entries()) expect((await bytesOf(pin)).equals(blockOf(index))).toBe(true);
  expect(stalled.filter((pin) => pin.block).length).toBeLessThanOrEqual(12);
});

test("probes go on when streams have booked and pinned all they can", async () => {
  const { cache, open, read } = await small();
  const version = await open("film");
  await fillUp(cache.reserve(32 - cache.spareBlocks), version, 0);
  const reads = Array.from({ length: 30 }, (_, index) => read(version, (60 + index) * BLOCK, (61 + index) * BLOCK));
  for (const [index, bytes] of (await Promise.all(reads)).entries())
    expect(bytes.equals(blockOf(60 + index))).toBe(true);
});

test("a stream pins no more than it has booked, so all that is unbooked can still be booked", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  expect(await fillUp(cache.reserve(8), version, 0)).toHaveLength(8);
  cache.prefetch(version, 8 * BLOCK, 100 * BLOCK, 0);
  expect(await fillUp(cache.reserve(20), version, 50)).toHaveLength(20);
});

test("a pin without room waits its turn, and one that is released meanwhile is never called", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  const reserve = cache.reserve(32 - cache.spareBlocks);
  const [first] = await fillUp(reserve, version, 0);
  const [dropped, next] = [reserve.pin(version, 70 * BLOCK, 0), reserve.pin(version, 71 * BLOCK, 0)];
  let called = false;
  dropped.onSettled(() => {
    called = true;
  });
  dropped.release();
  first.release();
  expect((await bytesOf(next)).equals(blockOf(71))).toBe(true);
  expect(called).toBe(false);
});

test("a pinned block keeps its bytes while everything else is evicted, even after its booking has ended", async () => {
  const { cache, open, stream } = await small();
  const version = await open("film");
  const reserve = cache.reserve(1);
  const view = await bytesOf(reserve.pin(version, 3 * BLOCK, 0));
  reserve.release();
  await stream(version);
  expect(view.equals(blockOf(3))).toBe(true);
  expect(cache.stats().pinnedBytes).toBe(BLOCK);
});

test("prefetched blocks yield to a reserve", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  cache.prefetch(version, 50 * BLOCK, 100 * BLOCK, 0);
  expect(await fillUp(cache.reserve(32 - cache.spareBlocks), version, 0)).toHaveLength(28);
});

test("viewers of one title together book no more than its size, and each can pin its own window", async () => {
  const { cache, open } = await cacheWith({ film: film.subarray(0, 20 * BLOCK) }, {}, { memory: 32 * BLOCK });
  const version = await open("film");
  const bookings = Array.from({ length: 500 }, () => cache.reserve(6, cache.sharing(version)));
  expect(cache.stats().reservedBytes).toBe(20 * BLOCK);
  const other = cache.reserve(8);
  expect([other.blocks, cache.reserve(1)]).toEqual([8, undefined]);
  const windows = await Promise.all(bookings.map((booking, n) => fillUp(booking, version, n % 15)));
  expect(windows.every((pins) => pins.length === 6)).toBe(true);
  expect(bookings[0].resize(6, null)).toBe(false);
  other.release();
  expect(bookings[0].resize(6, null)).toBe(true);
  for (const booking of bookings.slice(2)) booking.release();
  expect(cache.stats().reservedBytes).toBe(12 * BLOCK);
});

test("a title that is larger than its viewers said takes what is unbooked, and no other stream's blocks", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  const [first, second] = [0, 1].map(() => cache.reserve(4, { id: "film", blocks: 4 }));
  const other = cache.reserve(22);
  await fillUp(first, version, 0);
  const pins = [10, 11, 12].map((index) => second.pin(version, index * BLOCK, 0));
  await Promise.all([...pins.slice(0, 2).map(bytesOf), fillUp(other, version, 50)]);
  expect([pins[2].block, second.isShort]).toEqual([undefined, true]);
  other.release();
  expect((await bytesOf(pins[2])).equals(blockOf(12))).toBe(true);
});

test("any number of leases get through a fully booked cache, each with its whole budget", async () => {
  const { cache, open } = await cacheWith({ film }, {}, { memory: 128 * BLOCK });
  const version = await open("film");
  cache.reserve(128 - cache.spareBlocks);
  const seek = async (n) => {
    const lease = await cache.lease(3);
    const pins = await fillUp(lease, version, n);
    expect(lease.pin(version, 99 * BLOCK, 0).error).toMatchObject({ code: "no-capacity" });
    for (const pin of pins) pin.release();
    lease.release();
    return pins.length;
  };
  expect(new Set(await Promise.all(Array.from({ length: 90 }, (_, n) => seek(n))))).toEqual(new Set([3]));
  expect(cache.stats()).toMatchObject({ pinnedBytes: 0, memoryWaits: 0 });
});

test("a booking outranks leases: it is accepted at once, and has its blocks as they end", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  const lease = await cache.lease(12);
  const leased = await fillUp(lease, version, 0);
  const booking = cache.reserve(28);
  const pins = Array.from({ length: 28 }, (_, n) => booking.pin(version, (50 + n) * BLOCK, 0));
  const later = cache.lease(2);
  await Promise.all(pins.slice(0, 20).map(bytesOf));
  expect([pins[20].block, cache.stats().memoryWaits]).toEqual([undefined, 1]);
  for (const pin of leased) pin.release();
  lease.release();
  await Promise.all([...pins.map(bytesOf), later]);
});

test("an absorbed lease's pins count in the booking, and its memory goes to the next lease", async () => {
  const { cache, open } = await small();
  const version = await open("film");
  const booking = cache.reserve(28);
  const [lease] = [await cache.lease(2), await cache.lease(2)];
  const pins = await fillUp(lease, version, 0);
  const next = cache.lease(2);
  booking.absorb(lease);
  expect((await next).blocks).toBe(2);
  expect(await fillUp(lease, version, 2)).toHaveLength(26);
  pins[0].release();
  expect(booking.hasRoom).toBe(true);
});

test("a wait for memory ends with its signal or at its deadline, and the cache then says that it cannot serve", async () => {
  const { cache, open, read, skip } = await small();
  const version = await open("film");
  cache.reserve(28);
  const held = [await cache.lease(2), await cache.lease(2)];
  const control = new AbortController();
  const abandoned = cache.lease(1, { signal: control.signal });
  const waits = Promise.allSettled([cache.lease(1), read(version, BLOCK, 2 * BLOCK)]);
  control.abort(new Error("gone"));
  await expect(abandoned).rejects.toThrow("gone");
  expect([cache.stats().memoryWaits, cache.fault]).toEqual([2, undefined]);
  skip(10);
  expect((await waits).map(({ reason }) => reason.code)).toEqual(["no-capacity", "no-capacity"]);
  expect(cache.fault).toMatch(/memory/);
  for (const lease of held) lease.release();
  skip(10);
  expect(cache.fault).toBeUndefined();
  expect((await read(version, BLOCK, 2 * BLOCK)).equals(blockOf(1))).toBe(true);
});

test("a reader that is admitted when a fill of its block fails gets a fill of its own", async () => {
  const { origin, cache, open, read } = await small();
  const version = await open("film");
  await read(version, 0, 1);
  cache.reserve(28);
  await cache.lease(2);
  const [first, second] = [await cache.lease(1), await cache.lease(1)];
  origin.fault = () => origin.requests.length === 2 && { status: 404 };
  const failing = first.pin(version, 50 * BLOCK, 0);
  first.release();
  const waiting = cache.spare.pin(version, 50 * BLOCK, 0);
  await expect(bytesOf(failing)).rejects.toMatchObject({ code: "title-not-found" });
  expect((await bytesOf(waiting)).equals(blockOf(50))).toBe(true);
  expect(second.hasRoom).toBe(true);
});
