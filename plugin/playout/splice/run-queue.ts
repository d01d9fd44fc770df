// A stream's runs: those that the addon has, and those that are kept back while it sends filler.

import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { CueShifter } from "../../../adapters/mpegts/scte35.ts";
import { NEVER, type Patch, RunFlag, type Standing, type Stream } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { isFiller, type Leg, partOf, type Run } from "./run.ts";
import { COLUMN, FORGOTTEN, RunLog } from "./run-log.ts";

/** Well under the addon's own limit, which leaves room for what a join adds at once. */
const MOST_RUNS = 4096;
const NO_PACKETS = new Uint8Array(0);

export class RunQueue {
  readonly stream: Stream;
  /** In the addon, oldest first. */
  readonly queued = new RunLog();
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

  /**
   * The lowest and the highest number of a block that a run still refers to. Runs are not in that order: the old
   * position pins new blocks while a seek waits for its own.
   */
  get blocks(): { first: number; last: number } {
    const { queued, kept = [] } = this;
    const blocks = { first: Number.POSITIVE_INFINITY, last: -1 };
    const note = (block: number): void => {
      blocks.first = Math.min(blocks.first, block);
      blocks.last = Math.max(blocks.last, block);
    };
    for (let n = 0; n < queued.length; n++) if (queued.read(n, COLUMN.address) >= 0) note(queued.read(n, COLUMN.block));
    for (const { span } of kept) if (span?.stretch.address !== undefined) note(span.stretch.block);
    return blocks;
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
    // The addon has a copy of what is not in the arena, and only a cue differs from it.
    this.queued.push(run, span !== undefined && !cue && span.stretch.address === undefined);
  }

  /** Forgets the runs before `id`. Returns those of them that are not on the leg `known`. */
  retire(id: number, known: Leg): Run[] {
    const { queued } = this;
    const news: Run[] = [];
    let count = 0;
    for (; count < queued.length - 1 && queued.read(count, COLUMN.id) < id; count++) {
      if (queued.legOf(count) !== known) news.push(queued.at(count) as Run);
    }
    if (count > 0) queued.keep(count, queued.length);
    return news;
  }

  /** The runs from the one that a held shaper stands in. */
  runsAt({ run }: Standing): Run[] {
    return this.queued.slice(Math.max(0, this.#numberOf(run))).map((one) => {
      const { span, id } = one;
      if (span?.stretch.bytes !== FORGOTTEN) return one;
      return { ...one, span: span.withPackets(this.stream.packetsOf(id).subarray(0, span.count * PACKET_BYTES)) };
    });
  }

  /** Drops all after a run's first `keep` packets, while the shaper is held. Filler then ends at `end`. */
  cut(run: Run, keep: number, end: Ticks): void {
    this.stream.cut(run.id, keep, end);
    this.queued.keep(0, this.#numberOf(run.id));
    this.queued.push(
      run.span ? partOf(run, run.span.slice(0, keep)) : { ...run, end, flags: run.flags & ~RunFlag.last },
      false,
    );
  }

  /** The run that is being sent at `time`; in filler, the one that comes next. */
  runAt(time: Ticks): Run | undefined {
    const { queued } = this;
    const ahead = queued.find(
      (n) => queued.read(n, COLUMN.end) > time && !(queued.read(n, COLUMN.flags) & RunFlag.filler),
    );
    return queued.at(ahead) ?? this.kept?.find((run) => !isFiller(run)) ?? queued.last;
  }

  /** When the first run after `time` that is not on `leg` starts. */
  startOfLegAfter(leg: Leg, time: Ticks): Ticks {
    const { queued } = this;
    // Legs follow each other, so this spares most streams the search.
    if (queued.legOf(queued.length - 1) === leg) return NEVER;
    const next = queued.find((n) => queued.legOf(n) !== leg && queued.read(n, COLUMN.start) > time);
    return next < 0 ? NEVER : queued.read(next, COLUMN.start);
  }

  #numberOf(id: number): number {
    return this.queued.find((n) => this.queued.read(n, COLUMN.id) === id);
  }

  #shiftedCue(span: Span, { offset }: Patch): Uint8Array | undefined {
    const { bytes, format } = span.stretch;
    if (span.count !== 1 || offset === 0) return undefined;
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
