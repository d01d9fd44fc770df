// The last timestamps that the output has on each PID, which the frames after a splice must follow.

import { MILLISECOND, roundUpTo, SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import { payloadAt, pidOf, startsUnit, u16 } from "../../../adapters/mpegts/packet.ts";
import { pesHeaderBytes, type Stamps, stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Patch, PidStamps } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { onStreamClock, outputPid, type Run, timeIn } from "./run.ts";

/** A timestamp further than this from the clock is damaged, or belongs to another programme. */
const FURTHEST_STAMP: Ticks = 20 * SECOND;
/** A longer step between two PES is a gap, not the length of the first. */
const LONGEST_PES: Ticks = 750 * MILLISECOND;
/** One picture at 24 a second. A slower one need not be shown for all of its time. */
const LONGEST_PICTURE: Ticks = 42 * MILLISECOND;

/** Only a damaged timestamp asks for a longer wait at a splice. */
const LONGEST_WAIT: Ticks = 10 * SECOND;

interface Track extends PidStamps {
  longestStep?: Ticks;
  /** The last PES's length, and ticks a byte in the one before. */
  bytes?: number;
  pace?: number;
  /** How long the last PES lasts, where that is known. */
  lasts?: Ticks;
}

/** The timestamps of a run's packet `n` as they will leave, if it has any. */
export function stampsIn(run: Run, span: Span, n: number): Stamps | undefined {
  const stamps = stampsOf(span.stretch.bytes, span.at(n));
  if (!stamps) return undefined;
  const time = timeIn(run, n);
  const [pts, dts] = [onStreamClock(run.patch, stamps.pts, time), onStreamClock(run.patch, stamps.dts, time)];
  return Math.abs(pts - time) < FURTHEST_STAMP && Math.abs(dts - time) < FURTHEST_STAMP ? { pts, dts } : undefined;
}

export class LastStamps {
  readonly #tracks: Map<number, Track>;

  constructor(stamps: ReadonlyMap<number, Track> = new Map()) {
    this.#tracks = new Map(Array.from(stamps, ([pid, track]) => [pid, { ...track }]));
  }

  copy(): LastStamps {
    return new LastStamps(this.#tracks);
  }

  entries(): [number, PidStamps & Record<string, number | undefined>][] {
    return Array.from(this.#tracks, ([pid, track]) => [pid, { ...track }]);
  }

  latestPts(pid: number): Ticks | undefined {
    return this.#tracks.get(pid)?.latestPts;
  }

  /** The earliest timestamps that a PID's next frame may have. */
  earliestNext(pid: number, isVideo: boolean): Stamps | undefined {
    const track = this.#tracks.get(pid);
    if (!track) return undefined;
    const guess = isVideo ? track.step : Math.max(track.longestStep ?? 0, track.step > LONGEST_PES ? 0 : track.step);
    const lasts = track.lasts ?? (guess > 0 ? guess : LONGEST_PES);
    const step = Math.max(MILLISECOND, Math.min(lasts, isVideo ? LONGEST_PICTURE : LONGEST_PES));
    return { dts: track.dts + step, pts: track.latestPts + step };
  }

  /** The decode time of the PES that would have come next tells how long the last one lasts. */
  noteUnsent(pid: number, { dts }: Stamps): void {
    const track = this.#tracks.get(pid);
    if (track && dts > track.dts) track.lasts = dts - track.dts;
  }

  /** Takes in a packet that starts a PES or a section. */
  note(run: Run, span: Span, n: number): void {
    const stamps = stampsIn(run, span, n);
    if (!stamps) return;
    const [{ bytes }, at] = [span.stretch, span.at(n)];
    const pid = outputPid(run.patch, pidOf(bytes, at));
    const last = this.#tracks.get(pid);
    const step = last ? stamps.dts - last.dts : 0;
    const length = Math.max(0, u16(bytes, payloadAt(bytes, at) + 4) + 6 - pesHeaderBytes(bytes, at));
    const pace = last?.bytes ? step / last.bytes : undefined;
    // Audio at a constant rate lasts in proportion to its bytes. Otherwise it is only known to be like the others.
    const isSteady = pace !== undefined && Math.abs(pace / (last?.pace ?? 0) - 1) < 0.001;
    this.#tracks.set(pid, {
      dts: stamps.dts,
      latestPts: Math.max(stamps.pts, last?.latestPts ?? stamps.pts),
      step,
      longestStep: Math.max(last?.longestStep ?? 0, step > LONGEST_PES ? 0 : step),
      bytes: length,
      pace,
      lasts: isSteady && length > 0 ? pace * length : undefined,
    });
  }

  /** Takes in whole runs, but for the first `skip` packets of the first. */
  noteRuns(runs: readonly Run[], skip = 0): this {
    runs.forEach((run, number) => {
      const { span } = run;
      for (let n = number === 0 ? skip : 0; span && n < span.count; n++) {
        if (startsUnit(span.stretch.bytes, span.at(n))) this.note(run, span, n);
      }
    });
    return this;
  }
}

/** The first decode time and the earliest presentation time on each PID. */
function firstStampsIn(spans: readonly Span[]): Map<number, Stamps> {
  const first = new Map<number, Stamps>();
  for (const span of spans) {
    const { bytes } = span.stretch;
    for (let n = 0; n < span.count; n++) {
      const stamps = startsUnit(bytes, span.at(n)) && stampsOf(bytes, span.at(n));
      if (!stamps) continue;
      const [pid, time] = [pidOf(bytes, span.at(n)), span.timeOf(n)];
      const [pts, dts] = [unwrapNear(stamps.pts, time), unwrapNear(stamps.dts, time)];
      const before = first.get(pid) ?? { pts, dts };
      if (Math.abs(dts - time) < FURTHEST_STAMP) first.set(pid, { pts: Math.min(pts, before.pts), dts: before.dts });
    }
  }
  return first;
}

/**
 * The least shift from the timestamps of `spans` to the stream's time, from `atLeast` on, at which each PID's first
 * new frame follows its last old one, and the pictures keep their beat. A PID with no frame among them has none
 * before `earliest`.
 */
export function leastShift(
  last: LastStamps,
  spans: readonly Span[],
  {
    routing,
    atLeast,
    earliest,
  }: { routing: Pick<Patch, "pids" | "dropsUnlisted">; atLeast: Ticks; earliest: Ticks | undefined },
): Ticks {
  const { lead, mediaPids = [] } = spans[0]?.stretch.format ?? {};
  const first = firstStampsIn(spans);
  const firstPicture = lead && first.get(lead.pid);
  const floor = earliest ?? firstPicture?.dts;
  let least = atLeast;
  for (const pid of new Set([...first.keys(), ...mediaPids])) {
    const next = first.get(pid) ?? (floor === undefined ? undefined : { pts: floor, dts: floor });
    const allowed = last.earliestNext(outputPid(routing, pid), pid === lead?.pid && lead.isVideo);
    if (next && allowed) least = Math.max(least, allowed.dts - next.dts, allowed.pts - next.pts);
  }
  least = Math.round(Math.min(least, atLeast + LONGEST_WAIT));
  const lastPts = lead && last.latestPts(outputPid(routing, lead.pid));
  if (!lead || !firstPicture || lastPts === undefined) return least;
  const onBeat = lastPts - Math.round(firstPicture.pts);
  return onBeat + roundUpTo(lead.beat, least - onBeat);
}
