// PCR accuracy: how far each PCR lies from the time that its place in a constant-rate stream gives it.
import type { Ticks } from "../../adapters/mpegts/clock.ts";

/** The stretch between two PCRs. */
export interface Interval {
  readonly packets: number;
  readonly ticks: Ticks;
}

export interface Deviation {
  /** Whole packets that the interval lacks for its time; negative if it has too many. */
  readonly missing: number;
  /** What is left of the error of the PCR that ends the interval. */
  readonly error: Ticks;
}

const FEWEST_INTERVALS = 8;
/** Of a padded stream's intervals, this share may be more than a packet off the rate. */
const UNSTEADY_SHARE = 0.25;

const median = (values: number[]): number => new Float64Array(values).sort()[values.length >> 1] ?? 0;

/**
 * Fits a constant rate to consecutive intervals, by medians so that a few bad PCRs do not bend it. Gives nothing if
 * the rate is not constant. A still picture in VBR also repeats one size, so without null packets every interval
 * must fit.
 */
export function fitConstantRate(intervals: readonly Interval[], isPadded: boolean): Deviation[] | undefined {
  if (intervals.length < FEWEST_INTERVALS) return undefined;
  const roughRate = median(intervals.map(({ packets, ticks }) => ticks / packets));
  if (roughRate <= 0) return undefined;
  const missing = intervals.map(({ packets, ticks }) => Math.round(ticks / roughRate - packets));
  const isOff = missing.map((count) => Math.abs(count) > (isPadded ? 1 : 0));
  const changesRate = isOff.some((off, n) => off && isOff[n + 1] && isOff[n + 2]);
  if (changesRate || isOff.filter(Boolean).length > (isPadded ? intervals.length * UNSTEADY_SHARE : 0))
    return undefined;

  let [x, y] = [0, 0];
  const points = intervals.map(({ packets, ticks }, n) => {
    x += packets + (missing[n] ?? 0);
    y += ticks;
    return { x, y };
  });
  const half = points.length >> 1;
  const rate = median(
    points.slice(half).map((far, n) => (far.y - (points[n]?.y ?? 0)) / Math.max(1, far.x - (points[n]?.x ?? 0))),
  );
  const offsets = points.map(({ x, y }) => y - x * rate);
  const centre = median(offsets);
  return offsets.map((offset, n) => ({ missing: missing[n] ?? 0, error: offset - centre }));
}
