import { expect, test } from "vitest";
import { burstSteps, nextBurst } from "../../../../plugin/playout/output/bursts.ts";

/** The loads at each step, for a load of `single` in single datagrams. */
const loadsAt = (single) => [1, 0.57, 0.42, 0.35, 0.3].map((share) => share * single);

/** The step after each quarter of a second. */
function stepsFor(singles) {
  let choice = { step: 0 };
  return singles.map((single, n) => {
    choice = nextBurst(choice, loadsAt(single), n / 4);
    return choice.step;
  });
}

test("the lengths run from minBurstMs to burstMs", () => {
  expect(burstSteps(0, 12)).toEqual([0, 3, 6, 9, 12]);
  expect(burstSteps(12, 12)).toEqual([12, 12, 12, 12, 12]);
});

test("bursts lengthen at once, and only as far as the load demands", () => {
  expect(stepsFor([0.01, 0.4, 0.5, 0.9, 5])).toEqual([0, 0, 1, 2, 4]);
});

test("a load that swings by a quarter around a threshold changes the length once", () => {
  const steps = stepsFor(Array.from({ length: 400 }, (_, n) => (n % 100 < 50 ? 0.44 : 0.33)));
  expect(new Set(steps)).toEqual(new Set([1]));
});

test("bursts shorten after 5 s of a lighter load, and at once on an idle edge", () => {
  const steps = stepsFor([2, ...Array(19).fill(0.1), 2, ...Array(21).fill(0.1), 2, 0]);
  expect(steps).toEqual([...Array(41).fill(4), 0, 4, 0]);
});
