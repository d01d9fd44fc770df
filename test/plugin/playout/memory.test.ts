import { expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { cut, recount } from "../../support/media/faults.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { synthetic } from "../../support/synthetic.ts";

const SMALL = { memory: 8 << 20, sliceSize: 64 << 10 };

/** Quiet, but for 14.4 s from 9.6 s on. */
const parts = [
  [9.6, 300_000],
  [14.4, 3_000_000],
  [240, 300_000],
];
const loud = Buffer.concat(
  parts.map(([duration, bitrate], n) => {
    const start = parts.slice(0, n).reduce((sum, [earlier]) => sum + earlier, 0);
    return synthetic({ duration, bitrate, firstPcr: Math.round((10 + start) * SECOND) });
  }),
);
recount(cut(loud));

function bookTheRest({ cache }) {
  const rest = cache.reserve(1);
  while (rest.resize(rest.blocks + 1));
  return rest;
}

test("viewers of one title together book no more than its size", async () => {
  const title = synthetic({ bitrate: 2_000_000, duration: 12 });
  const deck = await startDeck({ title }, SMALL);
  const starts = Array.from({ length: 60 }, (_, n) => (n % 12) / 2);
  await Promise.all(starts.map((start) => deck.play({ title: "title", start }, { sink: { write() {} } })));
  expect(deck.cache.stats().reservedBytes).toBeLessThanOrEqual(title.length + deck.cache.blockBytes);
  bookTheRest(deck);
  await deck.run(4, 0.2);
  expect(deck.playout.stats()).toMatchObject({ underruns: 0, sessions: { playing: 60 } });
  expect(await deck.close()).toBe(0);
});

test("a stream keeps its read-ahead through a loud passage, and gives the memory back afterwards", async () => {
  const deck = await startDeck({ loud }, SMALL);
  const { session } = await deck.play({ title: "loud" });
  const booked = deck.cache.stats().reservedBytes;
  let least = Number.POSITIVE_INFINITY;
  for (let n = 0; n < 80; n++) {
    await deck.run(0.2, 0.2);
    least = Math.min(least, session.bufferedSeconds);
  }
  expect(least).toBeGreaterThan(2.8);
  expect(session.trouble).toBeUndefined();
  expect(deck.cache.stats().reservedBytes).toBeGreaterThan(3 * booked);
  await deck.run(50, 0.2);
  expect(deck.cache.stats().reservedBytes).toBe(booked);
  expect(session.underruns).toBe(0);
});

test("on a full edge it says that the edge is short of memory, until there is some", async () => {
  const deck = await startDeck({ loud }, SMALL);
  const { session } = await deck.play({ title: "loud" });
  const rest = bookTheRest(deck);
  await deck.run(14);
  expect(session.trouble).toEqual({ at: "edge", detail: expect.stringMatching(/short of memory/) });
  expect(session.underruns).toBe(0);
  rest.release();
  await deck.run(2);
  expect(session.trouble).toBeUndefined();
});

test("a session books the highest peak that any viewer has met, but one that is resumed books what it had", async () => {
  const deck = await startDeck({ loud }, SMALL);
  const first = (await deck.play({ title: "loud" })).session;
  expect(first.bitrate).toBeLessThan(2_500_000);
  await deck.run(14, 0.2);
  expect((await deck.play({ title: "loud" })).session.bitrate).toBeGreaterThan(2_900_000);
  const resumed = await deck.play({ title: "loud" }, { begin: await first.stop() });
  expect(resumed.session.bitrate).toBe(first.bitrate);
});

test("sessions that are resumed early leave the free memory to those that are still opening", async () => {
  const deck = await startDeck({ loud, late: loud }, SMALL);
  const begin = await (await deck.play({ title: "loud", start: 12 })).session.stop();
  let answer;
  const wait = new Promise((resolve) => {
    answer = resolve;
  });
  deck.origin.fault = ({ name }) => name === "late" && { wait };
  const late = deck.play({ title: "late" }, { begin });
  await deck.play({ title: "loud" }, { begin });
  const booked = deck.cache.stats().reservedBytes;
  await deck.run(1);
  expect(deck.cache.stats().reservedBytes).toBe(booked);
  deck.origin.fault = undefined;
  answer();
  await late;
  await deck.run(2);
  expect(deck.cache.stats().reservedBytes).toBeGreaterThan(4 * booked);
});
