// The runs that the addon has, and the calls that hand them over or take them back.

import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { CueShifter } from "../../../adapters/mpegts/scte35.ts";
import { NEVER, type Patch, RunFlag, type Standing, type Stream } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { type Leg, partOf, type Run } from "./run.ts";
import { COLUMN, FORGOTTEN, RunLog } from "./run-log.ts";

const NO_PACKETS = new Uint8Array(0);

/** The lowest and the highest of some blocks' numbers. */
export interface BlockRange {
  readonly first: number;
  readonly last: number;
}

export class RunQueue {
  readonly #stream: Stream;
  /** Oldest first. */
  readonly #queued = new RunLog();
  #patch: Patch | undefined;
  #cueShifters: Map<number, CueShifter> | undefined;

  constructor(stream: Stream) {
    this.#stream = stream;
  }

  get length(): number {
    return this.#queued.length;
  }

  get last(): Run | undefined {
    return this.#queued.last;
  }

  /**
   * The blocks that these runs and `held` refer to. Runs are not in the order of their blocks: the old position pins new
   * ones while a seek waits for its own.
   */
  blocksWith(held: readonly Run[]): BlockRange {
    const queued = this.#queued;
    const blocks = { first: Number.POSITIVE_INFINITY, last: -1 };
    const note = (block: number): void => {
      blocks.first = Math.min(blocks.first, block);
      blocks.last = Math.max(blocks.last, block);
    };
    for (let n = 0; n < queued.length; n++) if (queued.read(n, COLUMN.address) >= 0) note(queued.read(n, COLUMN.block));
    for (const { span } of held) if (span?.stretch.address !== undefined) note(span.stretch.block);
    return blocks;
  }

  /** Hands a run to the addon. */
  push(run: Run): void {
    const { span, start, end, flags, patch } = run;
    if (patch !== this.#patch) this.#stream.setPatch(patch);
    this.#patch = patch;
    const cue = span && this.#shiftedCue(span, patch);
    if (!span || cue) run.id = this.#stream.pushPackets(start, end, flags, cue ?? NO_PACKETS);
    else if (span.stretch.address === undefined) run.id = this.#stream.pushPackets(start, end, flags, span.packets());
    else {
      const { address, at, stride } = span.stretch;
      run.id = this.#stream.pushExtent(start, end, flags, address + span.at(0) - at, span.count, stride);
    }
    // The addon has a copy of what is not in the arena, and only a cue differs from it.
    this.#queued.push(run, span !== undefined && !cue && span.stretch.address === undefined);
  }

  /** Forgets the runs before `id`. Returns those of them that are not on the leg `known`. */
  retire(id: number, known: Leg): Run[] {
    const queued = this.#queued;
    const news: Run[] = [];
    let count = 0;
    for (; count < queued.length - 1 && queued.read(count, COLUMN.id) < id; count++) {
      if (queued.legOf(count) !== known) news.push(queued.at(count) as Run);
    }
    if (count > 0) queued.keep(count, queued.length);
    return news;
  }

  /** The runs from the one that a held shaper stands in. */
  runsAt({ run }: Pick<Standing, "run">): Run[] {
    return this.#queued.slice(Math.max(0, this.#numberOf(run))).map((one) => {
      const { span, id } = one;
      if (span?.stretch.bytes !== FORGOTTEN) return one;
      return { ...one, span: span.withPackets(this.#stream.packetsOf(id).subarray(0, span.count * PACKET_BYTES)) };
    });
  }

  /** Drops all after a run's first `keep` packets, while the shaper is held. Stuffing then ends at `end`. */
  cut(run: Run, keep: number, end: Ticks): void {
    this.#stream.cut(run.id, keep, end);
    this.#queued.keep(0, this.#numberOf(run.id));
    this.#queued.push(
      run.span ? partOf(run, run.span.slice(0, keep)) : { ...run, end, flags: run.flags & ~RunFlag.last },
      false,
    );
  }

  /** The run that is being sent at `time`; in stuffing, the one that comes next, if the addon has it. */
  runAt(time: Ticks): Run | undefined {
    const queued = this.#queued;
    const ahead = queued.find(
      (n) => queued.read(n, COLUMN.end) > time && !(queued.read(n, COLUMN.flags) & RunFlag.filler),
    );
    return queued.at(ahead);
  }

  /** When the first run after `time` that is not on `leg` starts. */
  startOfLegAfter(leg: Leg, time: Ticks): Ticks {
    const queued = this.#queued;
    // Legs follow each other, so this spares most streams the search.
    if (queued.legOf(queued.length - 1) === leg) return NEVER;
    const next = queued.find((n) => queued.legOf(n) !== leg && queued.read(n, COLUMN.start) > time);
    return next < 0 ? NEVER : queued.read(next, COLUMN.start);
  }

  #numberOf(id: number): number {
    return this.#queued.find((n) => this.#queued.read(n, COLUMN.id) === id);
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
