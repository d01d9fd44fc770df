import { expect, test } from "vitest";
import { watchDrifting } from "../../../support/playout/drift.ts";

// In an hour the clocks part by 1.4 s. test/bench/live/drift.ts runs 100 ppm for 48 hours.
test.each([
  [400, false],
  [-400, false],
  [400, true],
  [-400, true],
])("a viewer follows a source whose clock is %i ppm off (in a multiplex: %s)", async (ppm, isMultiplexed) => {
  const { state, underruns, delay, clockDriftPpm } = await watchDrifting(ppm, 1, { isMultiplexed });
  expect({ state, underruns }).toEqual({ state: "playing", underruns: 0 });
  expect(delay.greatest - delay.least).toBeLessThan(0.45);
  expect(Math.abs(clockDriftPpm - ppm)).toBeLessThan(30);
});
