// The second half of a join: which of the new packets a decoder can use.
import { MILLISECOND, SECOND, stepBetween, type Ticks } from "../../adapters/mpegts/clock.ts";
import { BrokenLinkMarker } from "../../adapters/mpegts/keyframes.ts";
import { hasPayload, NULL_PID, pidOf, startsUnit } from "../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../adapters/mpegts/pes.ts";
import type { Frame } from "../titles/seek.ts";
import type { Span } from "../titles/span.ts";

/** Every PID that is in the middle of a PES has started its next by then, or has no more to send. */
const SHORTEST: Ticks = 500 * MILLISECOND;
const LONGEST: Ticks = 10 * SECOND;

/** Lets each PID in at a PES start. At a keyframe it drops what is shown before that, too. */
export class Entrance {
  /** No frame that it lets in is shown before this, if it is set. */
  readonly earliest: Ticks | undefined;
  /** From here on it would let everything in. */
  isPassed = false;
  readonly #keyframe: Frame | undefined;
  /** For each PID that has started a PES, whether that one is let in. */
  readonly #admits = new Map<number, boolean>([[NULL_PID, true]]);
  /** The audio and video PIDs that may still have an early frame to come. */
  #awaited: Set<number> | undefined;
  #start: Ticks | undefined;
  #marker: BrokenLinkMarker | undefined;

  /** With `keepsSound` the title starts here, so only pictures can refer to anything before. */
  constructor(keyframe?: Frame, keepsSound = false) {
    this.#keyframe = keepsSound && keyframe?.picture === "closed" ? undefined : keyframe;
    this.earliest = keepsSound ? undefined : keyframe?.pts;
  }

  pass(span: Span): Span[] {
    const { bytes, format } = span.stretch;
    this.#start ??= span.start;
    this.#awaited ??= new Set(this.#keyframe ? format.mediaPids : []);
    let [lastPid, admits] = [-1, false];
    const spans = span.edit((at) => {
      const pid = pidOf(bytes, at);
      if (startsUnit(bytes, at)) this.#admits.set(pid, this.#startsUsable(bytes, at, pid));
      if (pid !== lastPid || startsUnit(bytes, at)) [lastPid, admits] = [pid, this.#admits.get(pid) ?? false];
      if (!admits) return !hasPayload(bytes, at);
      return (pid === format.lead?.pid && this.#marker?.mark(bytes, at)) || true;
    });
    const elapsed = span.end - this.#start;
    this.isPassed = elapsed > (this.#awaited.size === 0 && !this.#marker ? SHORTEST : LONGEST);
    return spans;
  }

  #startsUsable(bytes: Uint8Array, at: number, pid: number): boolean {
    const keyframe = this.#keyframe;
    const lead = keyframe?.format.lead;
    if (keyframe?.pts === undefined) return true;
    const stamps = stampsOf(bytes, at);
    if (pid === lead?.pid) {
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
