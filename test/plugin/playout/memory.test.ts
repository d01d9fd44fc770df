import { expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { startDeck } from "../../support/deck.ts";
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
