// The second half of a splice: which of the new packets a decoder can use.
import { MILLISECOND, SECOND, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import {
  BrokenLinkMarker,
  onlySpill,
  readsPictures,
  SpillReader,
  withoutSpill,
} from "../../../adapters/mpegts/keyframes.ts";
import { hasPayload, NULL_PID, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Frame } from "../../titles/source.ts";
import type { Span } from "../../titles/span.ts";

/** Every PID that is in the middle of a PES has started its next by then, or has no more to send. */
const SHORTEST: Ticks = 500 * MILLISECOND;
const LONGEST: Ticks = 10 * SECOND;

/**
 * At a title's `start` only pictures can refer to anything before, so all sound is kept. A `trick-frame` has no picture but
 * its keyframe.
 */
type Purpose = "seek" | "start" | "trick-frame";

/** Lets each PID in at a PES start. At a keyframe it drops what is shown before that, too. */
export class InPoint {
  /** No frame that it lets in is shown before this, if it is set. */
  readonly earliest: Ticks | undefined;
  /** From here on it would let everything in. */
  isPassed = false;
  readonly #keyframe: Frame | undefined;
  readonly #isTrickFrame: boolean;
  /** For each PID that has started a PES, whether that one is let in. */
  readonly #admits = new Map<number, boolean>([[NULL_PID, true]]);
  /** The audio and video PIDs that may still have an early frame to come. */
  #awaited: Set<number> | undefined;
  #start: Ticks | undefined;
  #marker: BrokenLinkMarker | undefined;
  /** Set from where a picture that is let in meets one that is not, until the earlier of them has ended. */
  #spill: SpillReader | undefined;

  constructor(keyframe?: Frame, purpose: Purpose = "seek") {
    this.#keyframe = purpose === "start" && keyframe?.picture === "closed" ? undefined : keyframe;
    this.#isTrickFrame = purpose === "trick-frame";
    this.earliest = purpose === "start" ? undefined : keyframe?.pts;
  }

  /** The last picture that was let in has ended, and the one after it was not let in. */
  get isShut(): boolean {
    return this.#admits.get(this.#keyframe?.format.lead?.pid ?? NULL_PID) === false && !this.#spill;
  }

  pass(span: Span): Span[] {
    const { bytes, format } = span.stretch;
    this.#start ??= span.start;
    this.#awaited ??= new Set(this.#keyframe ? format.mediaPids : []);
    let [lastPid, admits] = [-1, false];
    const spans = span.edit((at) => {
      const pid = pidOf(bytes, at);
      if (startsUnit(bytes, at)) this.#startUnit(bytes, at, pid);
      if (pid !== lastPid || startsUnit(bytes, at)) [lastPid, admits] = [pid, this.#admits.get(pid) ?? false];
      if (!hasPayload(bytes, at)) return true;
      return pid === format.lead?.pid ? this.#judgePicture(bytes, at, admits) : admits;
    });
    const elapsed = span.end - this.#start;
    this.isPassed = elapsed > (this.#awaited.size === 0 && !this.#marker && !this.#spill ? SHORTEST : LONGEST);
    return spans;
  }

  #startUnit(bytes: Uint8Array, at: number, pid: number): void {
    const lead = this.#keyframe?.format.lead;
    const admits = this.#startsUsable(bytes, at, pid);
    if (pid === lead?.pid && readsPictures(lead) && admits !== (this.#admits.get(pid) ?? false))
      this.#spill = new SpillReader();
    this.#admits.set(pid, admits);
  }

  /** A spill shares the fate of the picture before, which is the opposite of its own PES's. */
  #judgePicture(bytes: Uint8Array, at: number, admits: boolean): boolean | Uint8Array {
    const spill = this.#spill?.read(bytes, at);
    if (this.#spill?.isOver) this.#spill = undefined;
    if (!admits) return spill?.length ? onlySpill(bytes, at, spill) : false;
    const marked = this.#marker?.mark(bytes, at);
    if (!spill?.length) return marked ?? true;
    return marked ? withoutSpill(marked, 0, spill) : withoutSpill(bytes, at, spill);
  }

  #startsUsable(bytes: Uint8Array, at: number, pid: number): boolean {
    const keyframe = this.#keyframe;
    const lead = keyframe?.format.lead;
    if (keyframe?.pts === undefined) return true;
    const stamps = stampsOf(bytes, at);
    if (pid === lead?.pid) {
      if (this.#isTrickFrame && stamps && this.#admits.has(pid)) return false;
      const isCra = !this.#admits.has(pid) && lead.codec === "hevc" && keyframe.picture === "open";
      if (isCra || stamps) this.#marker = isCra ? new BrokenLinkMarker() : undefined;
    } else if (this.earliest === undefined || !keyframe.format.mediaPids.includes(pid)) {
      this.#awaited?.delete(pid);
      return true;
    }
    // A PES without timestamps goes on with the frame before.
    if (!stamps) return this.#admits.get(pid) ?? false;
    if (stepBetween(keyframe.pts, stamps.dts) >= 0) this.#awaited?.delete(pid);
    return !this.#awaited?.has(pid) || stepBetween(keyframe.pts, stamps.pts) >= 0;
  }
}
