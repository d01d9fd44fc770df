// A stream's runs: those that the addon has, and those that are kept back while it sends filler.

import type { Ticks } from "../../adapters/mpegts/clock.ts";
import { PACKET_BYTES, pidOf } from "../../adapters/mpegts/packet.ts";
import { CueShifter } from "../../adapters/mpegts/scte35.ts";
import { NEVER, type Patch, RunFlag, type Standing, type Stream } from "../../addon/addon.ts";
import type { Span } from "../titles/span.ts";
import { isFiller, partOf, type Run } from "./run.ts";

/** Well under the addon's own limit, which leaves room for what a join adds at once. */
const MOST_RUNS = 4096;
const NO_PACKETS = new Uint8Array(0);

const isInArena = ({ span }: Run): boolean => span?.stretch.address !== undefined;

/** Packet `index` of run number `run` in a list of runs. */
export interface Point {
  readonly run: number;
  readonly index: number;
}

export class Ledger {
  readonly stream: Stream;
  /** In the addon, oldest first. */
  readonly queued: Run[] = [];
  /** Set while runs are kept back: before the start, in a pause and in an underrun. */
  kept: Run[] | undefined = [];
  #patch: Patch | undefined;
  #cueShifters: Map<number, CueShifter> | undefined;

  constructor(stream: Stream) {
    this.stream = stream;
  }

  get hasRoom(): boolean {
    return this.queued.length + (this.kept?.length ?? 0) < MOST_RUNS;
  }

  /** The first block that a run still refers to. */
  get firstBlock(): number {
    return (this.queued.find(isInArena) ?? this.kept?.find(isInArena))?.span?.stretch.block ?? Number.POSITIVE_INFINITY;
  }

  /** And the last. */
  get lastBlock(): number {
    return (this.kept?.findLast(isInArena) ?? this.queued.findLast(isInArena))?.span?.stretch.block ?? -1;
  }

  add(run: Run): void {
    if (this.kept) this.kept.push(run);
    else this.queue(run);
  }

  /** Hands a run to the addon. */
  queue(run: Run): void {
    const { span, start, end, flags, patch } = run;
    if (patch !== this.#patch) this.stream.setPatch(patch);
    this.#patch = patch;
    const cue = span && this.#shiftedCue(span, patch);
    if (!span || cue) run.id = this.stream.pushPackets(start, end, flags, cue ?? NO_PACKETS);
    else if (span.stretch.address === undefined) run.id = this.stream.pushPackets(start, end, flags, packetsOf(span));
    else {
      const { address, at, stride } = span.stretch;
      run.id = this.stream.pushExtent(start, end, flags, address + span.at(0) - at, span.count, stride);
    }
    this.queued.push(run);
  }

  /** Forgets the runs before `id`, and returns them. */
  retire(id: number): Run[] {
    let count = 0;
    while (count < this.queued.length - 1 && (this.queued[count] as Run).id < id) count++;
    return this.queued.splice(0, count);
  }

  /** Where in `queued` a held shaper stands. */
  pointOf({ run, index }: Standing): Point {
    return {
      run: Math.max(
        0,
        this.queued.findIndex(({ id }) => id === run),
      ),
      index,
    };
  }

  /** Drops what is queued from a point on, while the shaper is held. Filler at that point then ends at `end`. */
  cut({ run: number, index }: Point, end: Ticks): void {
    const run = this.queued[number] as Run;
    this.stream.cut(run.id, index, end);
    const left = run.span ? partOf(run, run.span.slice(0, index)) : { ...run, end, flags: run.flags & ~RunFlag.last };
    this.queued.splice(number, Number.POSITIVE_INFINITY, left);
  }

  /** The run that is being sent at `time`; in filler, the one that comes next. */
  runAt(time: Ticks): Run | undefined {
    const isAhead = (run: Run): boolean => run.end > time && !isFiller(run);
    return this.queued.find(isAhead) ?? this.kept?.find((run) => !isFiller(run)) ?? this.queued.at(-1);
  }

  #shiftedCue(span: Span, { offset }: Patch): Uint8Array | undefined {
    const { bytes, count, format } = span.stretch;
    if (count !== 1 || span.count !== 1 || offset === 0) return undefined;
    const pid = pidOf(bytes, span.at(0));
    if (!format.cuePids.includes(pid)) return undefined;
    this.#cueShifters ??= new Map();
    const shifter = this.#cueShifters.get(pid) ?? new CueShifter();
    this.#cueShifters.set(pid, shifter);
    return shifter.shift(bytes, span.at(0), offset);
  }
}

function packetsOf(span: Span): Uint8Array {
  if (span.stretch.stride === PACKET_BYTES) return span.stretch.bytes.subarray(span.at(0), span.at(span.count));
  return Buffer.concat(Array.from({ length: span.count }, (_, n) => span.packet(n)));
}

export const endlessFiller = (after: Run, start: Ticks): Run => ({
  ...after,
  span: undefined,
  start,
  end: NEVER,
  flags: RunFlag.filler,
});
