import { expect, test } from "vitest";
import { simulate } from "../../../plugin/simulation/simulate.ts";
import { synthesize } from "../../../plugin/simulation/synthetic.ts";
import { beladyOriginBytes } from "../../support/belady.ts";

/** A slice of 10,000 bytes plays for 10 s. */
const viewing = (start, title, watch, more = {}) => ({
  startMs: start * 1000,
  watchMs: watch * 1000,
  title,
  titleBytes: 95_000,
  bitrate: 8000,
  offset: 0,
  ...more,
});
const run = (trace, slots, more = {}) =>
  simulate(trace, { memory: slots * 10_000, sliceSize: 10_000, heat: "lru", protection: 0, ...more });

test.each([
  ["a slice is fetched whole", viewing(0, "a", 6), 6000, 10_000],
  ["the next slice is fetched 4 s before it is due", viewing(0, "a", 7), 7000, 20_000],
  ["the last slice costs its own length", viewing(0, "a", 500), 95_000, 95_000],
  ["a viewing may begin inside a slice", viewing(0, "a", 5, { offset: 28_000 }), 5000, 20_000],
])("%s", (_, only, deliveredBytes, originBytes) => {
  expect(run([only], 100)).toMatchObject({ deliveredBytes, originBytes });
});

test("a second viewing hits if the memory holds the title, and under lru misses if it is one slice short", () => {
  const trace = [viewing(200, "a", 95), viewing(0, "a", 95)];
  expect(run(trace, 10)).toMatchObject({ hitRatio: 0.5, peakStreams: 1 });
  expect(run(trace, 9).hitRatio).toBe(0);
});

test("slices being played stay even past the memory, which the outcome shows", () => {
  const trace = ["a", "b", "c", "a"].map((title) => viewing(0, title, 5));
  expect(run(trace, 1)).toMatchObject({ originBytes: 30_000, peakPinnedBytes: 30_000, peakStreams: 4 });
});

test("the peak origin bit rate is that of the busiest minute", () => {
  const trace = [viewing(0, "a", 1), ...["b", "c", "d"].map((title) => viewing(70, title, 1)), viewing(130, "e", 1)];
  expect(run(trace, 10).peakOriginBitrate).toBe((30_000 * 8) / 60);
});

test("a long trace's first 6 hours fill the cache uncounted, whatever its clock began at", () => {
  const trace = [0, 7, 13].map((hour) => viewing(1_800_000_000 + hour * 3600, "a", 5));
  expect(run(trace, 10)).toMatchObject({ warmUp: 21_600, deliveredBytes: 10_000, originBytes: 0 });
  expect(run(trace, 10, { warmUp: 0 })).toMatchObject({ deliveredBytes: 15_000, originBytes: 10_000 });
  expect(run(trace.slice(0, 2), 10).warmUp).toBe(0);
});

test("a trace too long to finish is refused at once", () => {
  const endless = viewing(0, "a", 1e7, { titleBytes: 1e15, bitrate: 1e10 });
  expect(() => run([endless], 10)).toThrow(/invalid-trace.*past the limit/);
});

const day = { titles: 150, viewers: 60, bitrate: 3.75e6, skew: 0.8, seed: 7 };

test("a synthetic day peaks near the viewers asked for, and repeats for a seed", () => {
  const trace = synthesize({ ...day, viewers: 1000 });
  const streamsAt = (hour) =>
    trace.filter(({ startMs, watchMs }) => startMs <= hour * 3.6e6 && hour * 3.6e6 < startMs + watchMs).length;
  expect(Math.abs(streamsAt(21.5) - 1000)).toBeLessThan(100);
  expect(streamsAt(9)).toBeLessThan(200);
  expect(new Set(trace.map(({ title }) => title)).size).toBe(150);
  expect(synthesize(day)).toEqual(synthesize(day));
  expect(synthesize({ ...day, seed: 8 })).not.toEqual(synthesize(day));
});

test("audience has twice the hits of lru, and closes 70% of the gap to Belady's optimum", () => {
  const trace = synthesize(day);
  const scenario = { memory: 2 ** 31, sliceSize: 2 ** 23, protection: 10 };
  const [lru, audience] = ["lru", "audience"].map((heat) => simulate(trace, { ...scenario, heat }));
  const optimum = beladyOriginBytes(trace, scenario.memory, scenario.sliceSize);
  expect(audience.hitRatio).toBeGreaterThan(2 * lru.hitRatio);
  expect(audience.originBytes).toBeGreaterThan(optimum);
  expect((lru.originBytes - audience.originBytes) / (lru.originBytes - optimum)).toBeGreaterThan(0.7);
});
