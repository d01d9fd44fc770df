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
