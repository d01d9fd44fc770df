// How much of one stream leaves together: as little as the pacers' load allows.
import type { Seconds } from "../../../adapters/time.ts";

/** Bursts lengthen past this load of a core, and shorten where it would stay under the lower one. */
export const LENGTHEN_LOAD = 0.42;
const SHORTEN_LOAD = 0.3;
/** A shorter burst must have been affordable for this long. */
const SHORTEN_AFTER: Seconds = 5;
const STEPS = [0, 0.25, 0.5, 0.75, 1];

/** The lengths to pick from, shortest first. */
export const burstSteps = (shortest: number, longest: number): number[] =>
  STEPS.map((share) => longest - (1 - share) * Math.max(0, longest - shortest));

export interface BurstChoice {
  /** One of `burstSteps`, by its place. */
  readonly step: number;
  /** Since when a shorter one would have done. */
  readonly spareSince?: Seconds;
}

/** `loads` has what the load would be at each step. */
export function nextBurst(choice: BurstChoice, loads: readonly number[], now: Seconds): BurstChoice {
  const shortestUnder = (limit: number): number => {
    const step = loads.findIndex((load) => load <= limit);
    return step < 0 ? loads.length - 1 : step;
  };
  const [needed, enough] = [shortestUnder(LENGTHEN_LOAD), shortestUnder(SHORTEN_LOAD)];
  if (enough >= choice.step) return { step: Math.max(needed, choice.step) };
  const { spareSince = now } = choice;
  const isIdle = loads[0] === 0;
  return isIdle || now - spareSince >= SHORTEN_AFTER ? { step: enough } : { step: choice.step, spareSince };
}
