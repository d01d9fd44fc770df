import { SECOND, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { NULL_PID } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { NEVER, type Patch, RunFlag } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";

/** One way through one item, from a splice to the next. */
export interface Leg {
  readonly item: number;
  /** The fallback plays, while the list waits at `item`. */
  readonly isFallback?: boolean | undefined;
  /** The same object for all legs of one playing of the item. */
  readonly turn: object;
  readonly scale: number;
  /** What the viewer is told when the leg is reached. */
  readonly event?: "item" | "rewound";
}

/** What is queued for the shaper, as TypeScript remembers it. Its times are the stream's own, which start at zero. */
export class Run {
  /** Unset for stuffing, and for the stream's end. */
  readonly span: Span | undefined;
  readonly start: Ticks;
  readonly end: Ticks;
  readonly flags: number;
  readonly patch: Patch;
  readonly leg: Leg;
  readonly position: Seconds;
  /** The addon's number for it, once it is queued there. */
  id = 0;

  constructor(
    span: Span | undefined,
    start: Ticks,
    end: Ticks,
    flags: number,
    patch: Patch,
    leg: Leg,
    position: Seconds,
  ) {
    this.span = span;
    this.start = start;
    this.end = end;
    this.flags = flags;
    this.patch = patch;
    this.leg = leg;
    this.position = position;
  }
}

/** Flags that act once, as a run starts. */
export const OPENING_FLAGS = RunFlag.rebase | RunFlag.announce | RunFlag.newClock;

/** Flags for runs that packets may have been taken out of, or from just before, with their counters and PCRs. */
export const THINNED = RunFlag.rebase | RunFlag.addPcrs;

/** Flags for packets that were put together here, and so have neither counters nor times of their own. */
export const WRITTEN = RunFlag.renumber | RunFlag.retime | RunFlag.addPcrs | RunFlag.repeatTables;

export const endlessStuffing = (after: Run, start: Ticks): Run =>
  new Run(undefined, start, NEVER, RunFlag.filler, after.patch, after.leg, after.position);

export const isStuffing = (run: Run): boolean => (run.flags & RunFlag.filler) !== 0;

export const timeIn = ({ span, start, end }: Run, n: number): Ticks =>
  span && span.count > 0 ? start + ((end - start) * n) / span.count : start;

export const positionIn = (run: Run, time: Ticks): Seconds =>
  run.span && run.leg.scale === 1
    ? run.position + (Math.min(Math.max(time, run.start), run.end) - run.start) / SECOND
    : run.position;

/** The run of some of a run's packets. */
export function partOf(run: Run, part: Span): Run {
  const from = run.span ? (part.offsetOf(0) - run.span.offsetOf(0)) / run.span.stretch.stride : 0;
  const start = timeIn(run, from);
  const flags = (from > 0 ? run.flags & ~OPENING_FLAGS : run.flags) | (part.link === "gap" ? RunFlag.rebase : 0);
  const result = new Run(
    part,
    start,
    timeIn(run, from + part.count),
    flags,
    run.patch,
    run.leg,
    positionIn(run, start),
  );
  result.id = run.id;
  return result;
}

/** A source's timestamp as it will leave, on the stream's clock. `near` is when its packet leaves. */
export const onStreamClock = ({ clock, offset }: Patch, stamp: Ticks, near: Ticks): Ticks =>
  Math.round(near) + stepBetween(Math.round(near) + clock, stamp + offset);

export function outputPid({ pids, dropsUnlisted }: Pick<Patch, "pids" | "dropsUnlisted">, pid: number): number {
  for (let n = 0; n < pids.length; n += 2) if (pids[n] === pid) return pids[n + 1] ?? pid;
  return dropsUnlisted ? NULL_PID : pid;
}
