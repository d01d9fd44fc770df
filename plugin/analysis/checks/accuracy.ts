// PCR accuracy: how far each PCR lies from the time that its place in a constant-rate stream gives it.
import { MILLISECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";

/** The stretch between two PCRs. */
export class Interval {
  readonly from: number;
  readonly to: number;
  readonly packets: number;
  readonly ticks: Ticks;
  /** Packets are known to have been lost in it. */
  hasHole = false;
  hasNulls = false;
  /** Set by a fit: the whole packets that it lacks for its time (negative if it has too many)... */
  missing = 0;
  /** ...and what is then left of the error of the PCR that ends it. */
  error: Ticks = Number.NaN;
  /** When it ends. */
  time: Seconds = Number.NaN;

  constructor(from: number, to: number, packets: number, ticks: Ticks) {
    this.from = from;
    this.to = to;
    this.packets = packets;
    this.ticks = ticks;
  }
}

const FEWEST_INTERVALS = 8;
/** The share of intervals that may be off the rate. */
const UNSTEADY_SHARE = 0.25;
/** With this many packets an interval, a variable rate does not stay within one packet of a line by chance. */
const MANY_PACKETS = 32;
/** The jitter that ISO 13818-9 allows a whole network: no muxer of a constant rate is worse for long. */
const LOOSEST: Ticks = 0.025 * MILLISECOND;
/** A sound muxer's PCRs are this close to the line from the first to the last, and need no other fit. */
const ROUNDING: Ticks = 2;

const median = (values: number[]): number => new Float64Array(values).sort()[values.length >> 1] ?? 0;

/** Sets each error against the line of this rate through the start, with the missing packets put back. */
function measure(intervals: readonly Interval[], ticksPerPacket: number): Ticks {
  let error = 0;
  let worst = 0;
  for (const interval of intervals) {
    error += interval.ticks - (interval.packets + interval.missing) * ticksPerPacket;
    interval.error = error;
    worst = Math.max(worst, Math.abs(error));
  }
  return worst;
}

/** Whether null packets show that a constant rate was meant. Those of a splice in a low variable rate do not. */
function isMeantConstant(intervals: readonly Interval[]): boolean {
  const padded = intervals.filter(({ hasNulls }) => hasNulls).length;
  if (padded === 0) return false;
  if (padded > intervals.length / 2 || median(intervals.map(({ packets }) => packets)) >= MANY_PACKETS) return true;
  // Only a muxer of a constant rate gives intervals of different sizes one and the same pace.
  const pace = median(intervals.map(({ packets, ticks }) => ticks / packets));
  const exact = intervals.filter(({ packets, ticks }) => Math.abs(ticks - packets * pace) <= 2 * ROUNDING);
  return (
    exact.length >= intervals.length * (1 - UNSTEADY_SHARE) &&
    exact.some(({ packets }) => packets !== exact[0]?.packets)
  );
}

/** A stream that is meant to be constant only has to stay near one rate. */
function paddedIsSteady(intervals: readonly Interval[]): boolean {
  const isOff = intervals.map(({ missing, hasHole }) => !hasHole && Math.abs(missing) > 1);
  const changesRate = isOff.some((off, n) => off && isOff[n + 1] && isOff[n + 2]);
  return !changesRate && isOff.filter(Boolean).length <= isOff.length * UNSTEADY_SHARE;
}

/** A still picture in VBR also repeats one size, so without padding each PCR that strays must be alone. */
function unpaddedIsSteady(intervals: readonly Interval[]): boolean {
  let shift = 0;
  const isOff = intervals.map(({ missing, error, hasHole }) => {
    if (!hasHole) shift += missing;
    return shift !== 0 || Math.abs(error) > LOOSEST;
  });
  const isAlone = isOff.every((off, n) => !off || (isOff[n - 1] === false && isOff[n + 1] === false));
  return isAlone && isOff.filter(Boolean).length <= isOff.length * UNSTEADY_SHARE;
}

/** Fits by medians, so that a few bad PCRs do not bend the line. */
function fitRobustly(intervals: readonly Interval[]): boolean {
  const isPadded = isMeantConstant(intervals);
  const whole = intervals.filter(({ hasHole }) => !hasHole);
  const roughRate = median(whole.map(({ packets, ticks }) => ticks / packets));
  if (whole.length < FEWEST_INTERVALS || roughRate <= 0) return false;
  let place = 0;
  const places = intervals.map((interval) => {
    interval.missing = Math.round(interval.ticks / roughRate - interval.packets);
    place += interval.packets + interval.missing;
    return place;
  });
  if (isPadded && !paddedIsSteady(intervals)) return false;

  measure(intervals, roughRate);
  const half = intervals.length >> 1;
  const slopes = intervals
    .slice(half)
    .map(
      (far, n) => (far.error - (intervals[n]?.error ?? 0)) / Math.max(1, (places[n + half] ?? 0) - (places[n] ?? 0)),
    );
  measure(intervals, roughRate + median(slopes));
  const centre = median(intervals.map(({ error }) => error));
  for (const interval of intervals) interval.error -= centre;
  return isPadded || unpaddedIsSteady(intervals);
}

/** Whether consecutive intervals have a constant rate. If so, their `missing` and `error` are set. */
export function fitConstantRate(intervals: readonly Interval[]): boolean {
  let ticks = 0;
  let packets = 0;
  for (const interval of intervals) {
    ticks += interval.ticks;
    packets += interval.packets;
  }
  if (intervals.length < FEWEST_INTERVALS || ticks === 0) return false;
  return measure(intervals, ticks / packets) <= ROUNDING || fitRobustly(intervals);
}
