// How time runs through a file, judged from a few samples of its clock.
import { SECOND, stepBetween, type Ticks, wrapped } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { Point } from "../../../adapters/mpegts/timing/strays.ts";
import { type ByteRange, progressOver } from "../../../adapters/mpegts/timing/survey.ts";
import { isClockBreak } from "../../../adapters/mpegts/timing/timeline.ts";
import type { Break } from "../source.ts";

/** A byte offset and its unwrapped time. */
export interface IndexPoint {
  readonly offset: number;
  readonly time: Ticks;
}

export interface TimeIndex {
  /** `constant`: time is in proportion to bytes. `broken`: the clock does not tell a position. */
  readonly kind: "constant" | "variable" | "broken";
  /** Every sample had the same rate. */
  readonly isSteady: boolean;
  readonly duration: Ticks;
  /** In order, from where the file's media starts to where it ends. */
  readonly points: readonly IndexPoint[];
  /** Those that have been taken out of the points' times. */
  readonly breaks: readonly Break[];
}

/** Between two samples, a rate this many times below that of the others is a jump of the clock. */
const IMPLAUSIBLE = 30;
/** Ticks a byte at 8 kb/s, below which nothing is broadcast. */
const SLOWEST_PACE = SECOND / 1000;
/** Rates that differ by less are the same. */
const SAME_RATE = 0.002;
/** A constant rate puts every place within this of its time. */
const CONSTANT_WITHIN: Ticks = SECOND / 2;

/** Ticks a byte in a sample, if they are the same in each of its intervals. */
export function steadyPace(points: readonly Point[]): number | undefined {
  const paces = points.slice(1).map((point, n) => {
    const before = points[n] as Point;
    return stepBetween(before.reading, point.reading) / (point.at - before.at);
  });
  const [pace] = paces;
  return pace && pace > 0 && paces.every((other) => Math.abs(other / pace - 1) < SAME_RATE) ? pace : undefined;
}

/** The highest mean rate between two points, in bytes a second. */
export const highestRateIn = ({ points }: TimeIndex): number =>
  Math.max(
    0,
    ...points.slice(1).map(({ offset, time }, n) => {
      const before = points[n] as IndexPoint;
      return time - before.time < SECOND ? 0 : ((offset - before.offset) * SECOND) / (time - before.time);
    }),
  );

/** `samples` are in order, and the first is the file's head. */
export function indexFrom(
  samples: readonly (readonly Point[])[],
  { clock, stride, ticksPerPacket }: Format,
  media: ByteRange,
): TimeIndex {
  const length = media.to - media.from;
  const steps: { readonly point: Point; readonly bytes: number; readonly ticks: Ticks; readonly isFar: boolean }[] = [];
  const first = samples[0]?.[0];
  let last = first;
  for (const sample of samples) {
    for (const point of sample) {
      if (!last || point.at <= last.at) continue;
      const isFar = point === sample[0];
      const ticks = isFar ? wrapped(point.reading - last.reading) : stepBetween(last.reading, point.reading);
      steps.push({ point, bytes: point.at - last.at, ticks, isFar });
      last = point;
    }
  }

  const paces = samples.map(steadyPace);
  const [headPace] = paces;
  const steady =
    headPace && paces.every((pace) => pace && Math.abs(pace / headPace - 1) < SAME_RATE) ? headPace : undefined;
  const near = samples.map((sample) => progressOver(sample, clock)).filter(({ ticks }) => ticks > 0);
  const paceOf = ({ ticks, bytes }: { ticks: Ticks; bytes: number }): number => ticks / bytes;
  // A step back reads as most of a day, so of the long steps the quickest is the one to trust.
  const farPaces = steps.filter(({ isFar }) => isFar).map(paceOf);
  const usualPace =
    farPaces.length > 1 ? Math.min(...farPaces) : Math.max(ticksPerPacket / stride, ...near.map(paceOf));
  const isJump = ({ point, bytes, ticks, isFar }: (typeof steps)[number]): boolean => {
    if (!isFar) return isClockBreak(clock, ticks, point.flagged);
    if (steady) return Math.abs(ticks - bytes * steady) > Math.max(CONSTANT_WITHIN, ticks * 10 * SAME_RATE);
    return isClockBreak(clock, ticks, false) && ticks > bytes * Math.min(usualPace * IMPLAUSIBLE, SLOWEST_PACE);
  };
  const sound = steps.filter((step) => !isJump(step));
  const soundBytes = sound.reduce((sum, { bytes }) => sum + bytes, 0);
  const pace = soundBytes > 0 ? sound.reduce((sum, { ticks }) => sum + ticks, 0) / soundBytes : ticksPerPacket / stride;
  const isSteady = steady !== undefined;
  const isBroken = !first || sound.length < steps.length;
  if (isBroken) return { kind: "broken", isSteady, duration: length * (steady ?? pace), points: [], breaks: [] };

  const points: IndexPoint[] = [
    { offset: media.from, time: first.reading - ((first.at - media.from) * ticksPerPacket) / stride },
  ];
  let time = first.reading;
  for (const { point, ticks, isFar } of steps) {
    time += ticks;
    if (isFar) points.push({ offset: point.at, time });
  }
  const end = time + (media.to - (last?.at ?? 0)) * pace;
  const duration = end - (points[0] as IndexPoint).time;
  const isConstant = steady !== undefined && Math.abs(duration - length * steady) < CONSTANT_WITHIN;
  return {
    kind: isConstant ? "constant" : "variable",
    isSteady,
    duration,
    points: [...points, { offset: media.to, time: end }],
    breaks: [],
  };
}
