import { describe, expect, test } from "vitest";
import { SECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

/** Recordings one after another, each given by how long it lasts and what its clock first reads. */
function spliced(parts: number[][], vbr = true) {
  const title = Buffer.concat(
    parts.map(([duration, clock], seed) => synthetic({ bitrate: 1e6, vbr, duration, firstPcr: clock * SECOND, seed })),
  );
  const startOf = (part) => parts.slice(0, part).reduce((sum, [duration]) => sum + duration, 0);
  /** Where each picture of an output really is in the title. */
  const placesIn = (bytes) =>
    framesIn(bytes).flatMap(({ kind, seed, frame }) => (kind === "A" ? [] : startOf(seed) + frame / 25));
  return { title, placesIn };
}

// Each lasts 240 s, and has its breaks before the sample at a third of it.
// biome-ignore format: one title a line
const TITLES = {
  "jumps ahead": spliced([[48, 5000], [192, 5108]]),
  "jumps ahead across the wrap": spliced([[48, WRAP / SECOND - 60], [192, 48]]),
  "steps back": spliced([[48, 5000], [192, 5028]]),
  "stops for an insert": spliced([[24, 5000], [24, 0], [192, 5024]]),
  "runs on under an earlier insert": spliced([[24, 5000], [24, 0], [192, 5048]]),
  "runs on under a later insert": spliced([[24, 5000], [24, 9000], [192, 5048]]),
  "runs on under an insert, at a constant rate": spliced([[24, 5000], [24, 0], [192, 5048]], false),
};

async function land(deck, placesIn, start) {
  const output = await deck.play({ title: "title", start });
  const { position, duration } = output.session;
  await deck.run(0.4);
  await output.session.stop();
  return { position, duration, place: placesIn(output.bytes())[0] };
}

/** A keyframe comes every 0.48 s. */
const keyframeAt = (seconds) => expect.closeTo(seconds - 0.2, 0);

async function playToEnd(deck, session) {
  const seen = [];
  for (; session.endReason === undefined; await deck.run(1, 1)) seen.push(session.toJSON());
  return seen;
}

describe.each(Object.entries(TITLES))("a title whose clock %s between its samples", (_name, { title, placesIn }) => {
  test("plays to its real end, and its duration and seeks are right from then on", async () => {
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" });
    const seen = await playToEnd(deck, output.session);
    expect(seen.filter(({ position }, n) => position <= seen[n - 1]?.position)).toEqual([]);
    expect(seen.filter(({ position, duration }) => position > duration || duration > 301)).toEqual([]);
    expect(Math.max(...placesIn(output.bytes().subarray(-100 * 1880)))).toBeCloseTo(239.96);
    const end = expect.closeTo(240, 0);
    expect(output.session.toJSON()).toMatchObject({ endReason: "finished", position: end, duration: end });
    for (const start of [10, 35, 50, 130, 235]) {
      const place = keyframeAt(start);
      expect(await land(deck, placesIn, start)).toEqual({ position: place, place, duration: end });
    }
  });

  test("loops between cue points that lie across a break", async () => {
    const deck = await startDeck({ title });
    const output = await deck.play({ items: [{ title: "title", from: 20, to: 52 }] }, { repeat: 2 });
    const places = placesIn((await output.toEnd()).bytes);
    const isEdge = (place, n) => ![places[n - 1], places[n + 1]].every((other) => Math.abs(other - place) < 0.5);
    expect(places.filter(isEdge)).toEqual([20, 52, 20, 52].map(keyframeAt));
  });

  test.each([16, -16])("winds through it at %d, and never stands or turns", async (scale) => {
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title", start: scale > 0 ? 0 : 130 }, { hold: true });
    await output.session.setScale(scale);
    await output.session.resume();
    const isWinding = () => output.session.endReason === undefined && output.session.scale === scale;
    let places = [];
    for (; isWinding(); await deck.run(0.4, 0.2)) places = placesIn(output.bytes());
    expect(places.filter((place, n) => (place - places[n - 1]) * scale < 0)).toEqual([]);
    expect(places.filter((place, n) => place === places[n - 6])).toEqual([]);
    expect(Math.abs(places.at(-1) - (scale > 0 ? 240 : 0))).toBeLessThan(20);
  });
});

test.each([
  ["jumps ahead", [50, 100]],
  ["runs on under an earlier insert", [10, 26, 46, 50]],
  ["runs on under a later insert", [10, 26, 46, 50]],
  ["runs on under an insert, at a constant rate", [26, 46, 50]],
])("the first seek near where a clock %s lands where it says", async (name, starts) => {
  const { title, placesIn } = TITLES[name];
  for (const start of starts) {
    const deck = await startDeck({ title });
    expect(await land(deck, placesIn, start)).toMatchObject({ position: keyframeAt(start), place: keyframeAt(start) });
    await deck.close();
  }
});

test.each(Object.keys(TITLES))("the first seek far past where a clock %s lands where it says", async (name) => {
  const { title, placesIn } = TITLES[name];
  const deck = await startDeck({ title });
  const place = keyframeAt(200);
  expect(await land(deck, placesIn, 200)).toEqual({ position: place, place, duration: expect.closeTo(240, 0) });
  expect((await deck.playout.describe("title")).duration).toBeCloseTo(240, 0);
});

test("a break that one session finds does not change the positions of another that is under way", async () => {
  const { title, placesIn } = TITLES["jumps ahead"];
  const deck = await startDeck({ title });
  const { session } = await deck.play({ title: "title", destination: "udp://127.0.0.1:10" });
  expect((await land(deck, placesIn, 70)).duration).toBeCloseTo(240, 0);
  expect(session.toJSON().duration).toBeCloseTo(300, 0);
});

test("a variable-rate title whose samples show a break has its real duration from the start", async () => {
  const { title } = spliced([
    [120, 10],
    [120, 10],
  ]);
  const deck = await startDeck({ title });
  expect((await deck.playout.describe("title")).duration).toBeCloseTo(240, 1);
});

test("the position stays within a duration that is only known from the mean rate", async () => {
  // The loud head and tail agree on a constant rate, so the quiet middle is not looked at.
  const parts = [2e6, 3e5, 2e6].map((bitrate, seed) => synthetic({ bitrate, duration: 12, seed }));
  const deck = await startDeck({ title: Buffer.concat(parts) });
  const { position, duration } = await (await deck.play({ title: "title" })).toEnd();
  expect(duration).toBeLessThan(35);
  expect(position).toBe(duration);
});
