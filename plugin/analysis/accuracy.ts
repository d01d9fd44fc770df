// PCR accuracy: how far each PCR lies from the time that its place in a constant-rate stream gives it.
import { MILLISECOND, type Ticks } from "../../adapters/mpegts/clock.ts";

/** The stretch between two PCRs. */
export interface Interval {
  readonly packets: number;
  readonly ticks: Ticks;
  /** Packets are known to have been lost in it. */
  readonly hasHole: boolean;
}

export interface Deviation {
  /** Whole packets that the interval lacks for its time; negative if it has too many. */
  readonly missing: number;
  /** What is left of the error of the PCR that ends the interval. */
  readonly error: Ticks;
}

const FEWEST_INTERVALS = 8;
/** The share of intervals that may be off the rate. */
const UNSTEADY_SHARE = 0.25;
/** The jitter that ISO 13818-9 allows a whole network: no muxer of a constant rate is worse for long. */
const LOOSEST: Ticks = 0.025 * MILLISECOND;

const median = (values: number[]): number => new Float64Array(values).sort()[values.length >> 1] ?? 0;

/** Null packets show that a constant rate was meant, so the stream only has to stay near one. */
function paddedIsSteady(deviations: readonly Deviation[], intervals: readonly Interval[]): boolean {
  const isOff = deviations.map(({ missing }, n) => !intervals[n]?.hasHole && Math.abs(missing) > 1);
  const changesRate = isOff.some((off, n) => off && isOff[n + 1] && isOff[n + 2]);
  return !changesRate && isOff.filter(Boolean).length <= isOff.length * UNSTEADY_SHARE;
}

/** A still picture in VBR also repeats one size, so without padding each PCR that strays must be alone. */
function unpaddedIsSteady(deviations: readonly Deviation[], intervals: readonly Interval[]): boolean {
  let shift = 0;
  const isOff = deviations.map(({ missing, error }, n) => {
    if (!intervals[n]?.hasHole) shift += missing;
    return shift !== 0 || Math.abs(error) > LOOSEST;
  });
  const isAlone = isOff.every((off, n) => !off || (isOff[n - 1] === false && isOff[n + 1] === false));
  return isAlone && isOff.filter(Boolean).length <= isOff.length * UNSTEADY_SHARE;
}

/**
 * Fits a constant rate to consecutive intervals, by medians so that a few bad PCRs do not bend it. Gives nothing if
 * the rate is not constant.
 */
export function fitConstantRate(intervals: readonly Interval[], isPadded: boolean): Deviation[] | undefined {
  const whole = intervals.filter(({ hasHole }) => !hasHole);
  const roughRate = median(whole.map(({ packets, ticks }) => ticks / packets));
  if (whole.length < FEWEST_INTERVALS || roughRate <= 0) return undefined;

  let [x, y] = [0, 0];
  const points = intervals.map(({ packets, ticks }) => {
    const missing = Math.round(ticks / roughRate - packets);
    x += packets + missing;
    y += ticks;
    return { x, y, missing };
  });
  const half = points.length >> 1;
  const rate = median(
    points.slice(half).map((far, n) => (far.y - (points[n]?.y ?? 0)) / Math.max(1, far.x - (points[n]?.x ?? 0))),
  );
  const centre = median(points.map(({ x, y }) => y - x * rate));
  const deviations = points.map(({ x, y, missing }) => ({ missing, error: y - x * rate - centre }));
  return (isPadded ? paddedIsSteady : unpaddedIsSteady)(deviations, intervals) ? deviations : undefined;
}
