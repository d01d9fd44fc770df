// The first half of a splice: where the old packets can stop so that every frame before is whole.

import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { onlySpill, readsPictures, spillOf, withoutSpill } from "../../../adapters/mpegts/keyframes.ts";
import { hasPayload, NULL_PID, PACKET_BITS, PAT_PID, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { RunFlag } from "../../../addon/addon.ts";
import { isStuffing, outputPid, partOf, positionIn, Run, THINNED, timeIn, WRITTEN } from "./run.ts";
import { type LastStamps, stampsIn } from "./stamps.ts";

/** A stream with no I or P picture for this long is left where it stands. */
const LONGEST_WAIT: Ticks = 2 * SECOND;
/** How far a PID's open PES is followed. */
const LONGEST_TAIL: Ticks = 1.5 * SECOND;
const MOST_TAIL_PACKETS = 4096;

/** Packet `index` of run number `run` in a list of runs. */
export interface Point {
  readonly run: number;
  readonly index: number;
}

/**
 * The first point from `from` on where a frame starts that is shown after all before it, which is an I or P picture in
 * any codec; or where a splice has left nothing open. `stamps` is brought up to it.
 */
export function findOutPoint(runs: readonly Run[], from: Point, stamps: LastStamps): Point {
  const giveUpAt = timeIn(runs[from.run] as Run, from.index) + LONGEST_WAIT;
  for (let number = from.run; number < runs.length; number++) {
    const run = runs[number] as Run;
    const { span } = run;
    if (!span) return { run: number, index: 0 };
    const { bytes, format } = span.stretch;
    if (!format.lead || run.start > giveUpAt) return from;
    for (let n = number === from.run ? from.index : 0; n < span.count; n++) {
      const at = span.at(n);
      if (!startsUnit(bytes, at)) continue;
      if (pidOf(bytes, at) === format.lead.pid) {
        const latest = stamps.latestPts(outputPid(run.patch, format.lead.pid));
        const pts = stampsIn(run, span, n)?.pts;
        const isAnchor = latest === undefined || (pts === undefined ? format.isScrambled : pts > latest);
        const isWhole =
          !readsPictures(format.lead) ||
          spillOf(bytes, at) !== undefined ||
          timeIn(run, n) > giveUpAt - LONGEST_WAIT / 2;
        if (isAnchor && isWhole) return { run: number, index: n };
      }
      stamps.note(run, span, n);
    }
  }
  return { run: runs.length - 1, index: runs.at(-1)?.span?.count ?? 0 };
}

/** The runs from a point on. */
export function runsFrom(runs: readonly Run[], { run: number, index }: Point): Run[] {
  const [first, ...later] = runs.slice(number);
  if (!first?.span) return first ? [first, ...later] : [];
  return index < first.span.count ? [partOf(first, first.span.slice(index)), ...later] : later;
}

/** Takes the packets that finish each PID's open PES out of the runs that follow an out point. */
export function takeTail(runs: readonly Run[], stamps: LastStamps): { tail: Uint8Array[]; rest: Run[] } {
  const tail: Uint8Array[] = [];
  const until = (runs[0]?.start ?? 0) + LONGEST_TAIL;
  const closed = new Uint8Array(NULL_PID + 1);
  // Stuffing repeats the tables, and half a table is only ignored.
  for (const pid of [NULL_PID, PAT_PID, ...(runs[0]?.span?.stretch.format.programs.map(({ pmtPid }) => pmtPid) ?? [])])
    closed[pid] = 1;
  let isOver = false;
  const rest = runs.flatMap((run) => {
    const { span } = run;
    isOver ||= isStuffing(run) || run.start > until || tail.length > MOST_TAIL_PACKETS;
    if (isOver || !span) return [run];
    const { bytes, format } = span.stretch;
    const kept = span.edit((at, n) => {
      const pid = pidOf(bytes, at);
      if (closed[pid] || !hasPayload(bytes, at)) return true;
      if (startsUnit(bytes, at)) {
        closed[pid] = 1;
        const next = stampsIn(run, span, n);
        if (next) stamps.noteUnsent(outputPid(run.patch, pid), next);
        const spill = pid === format.lead?.pid && readsPictures(format.lead) ? spillOf(bytes, at) : undefined;
        if (spill?.length) {
          tail.push(onlySpill(bytes, at, spill));
          return withoutSpill(bytes, at, spill);
        }
      } else if (outputPid(run.patch, pid) !== NULL_PID) tail.push(span.packet(n));
      return closed[pid] === 1;
    });

    return kept.map((part) => partOf({ ...run, flags: run.flags | THINNED }, part));
  });
  return { tail, rest };
}

/** The packets that finish the open PES go out together from the out point, at `rate` bits a second. */
export function tailRunOf(last: Run, point: Point, tail: readonly Uint8Array[], rate: number): Run | undefined {
  if (!last.span || tail.length === 0) return undefined;
  const start = timeIn(last, point.index);
  const end = start + (tail.length * PACKET_BITS * SECOND) / rate;
  const span = last.span.withPackets(Buffer.concat(tail));
  const patch = { ...last.patch, rewrites: true };
  return new Run(span, start, end, WRITTEN & ~RunFlag.repeatTables, patch, last.leg, positionIn(last, start));
}
