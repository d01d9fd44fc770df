// Fast and slow play in either direction: one whole keyframe after another, with nothing between them fetched.
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import { readsPictures } from "../../../adapters/mpegts/keyframes.ts";
import { hasPayload, PACKET_BITS, pidOf } from "../../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { readSpans } from "../../titles/reading.ts";
import { type Frame, findKeyframe, readFrames } from "../../titles/seek.ts";
import type { Wait } from "../../titles/source.ts";
import { Span } from "../../titles/span.ts";
import type { Title } from "../../titles/title.ts";
import { InPoint } from "./in-point.ts";

/** Each keyframe is shown for this long at least. */
export const STILL_TIME: Ticks = 240 * MILLISECOND;
/** A keyframe is all there this long before its decode time. */
const SPARE_TIME: Ticks = 40 * MILLISECOND;
/** The tables and PCRs that go with the keyframes, in bits a second. */
const OVERHEAD = 80_000;
const MOST_KEYFRAME_PACKETS = 40_000;
/** Up to this scale hardly a keyframe is passed over, so going back by guesses would save nothing. */
const SEES_EVERY_KEYFRAME = 4;
const LONGEST_GOP: Seconds = 60;
/** A guess that is further off than this, and than a second of winding, has been misled by the rate or by a break. */
const FAR_OFF: Seconds = 10;

export function checkWindable({ start: { format } }: Title): void {
  const reasons: [boolean, string][] = [
    [format.isScrambled, "is scrambled"],
    [format.isMultiplex, "is a multiplex"],
    [!format.lead?.isVideo, "has no video"],
    [
      !readsPictures(format.lead),
      `has video (${format.lead?.codec ?? "with no PMT"}) whose keyframes are not known here`,
    ],
    [format.clock.kind === "bitrate", "has no clock"],
  ];
  const reason = reasons.find(([applies]) => applies)?.[1];
  if (reason) throw new SlicecastError("cannot-wind", `The title ${reason}, so it cannot be wound.`);
}

/** Winding passes over a stretch that has no keyframe. */
function unlessNoKeyframe(error: unknown): undefined {
  if (!(error instanceof SlicecastError && error.code === "no-keyframe")) throw error;
}

/** A keyframe's packets, timed to arrive just before it is decoded. */
export interface TrickFrame {
  readonly frame: Frame;
  readonly span: Span;
}

export class TrickPlay {
  readonly #title: Title;
  readonly #scale: number;
  readonly #bounds: { readonly from: Seconds; readonly to: Seconds | undefined };
  readonly #rate: number;
  /** Where the viewer would be if every picture could be shown. */
  #position: Seconds;
  #still: TrickFrame | undefined;
  /** The next keyframe, until the position gets near it. */
  #upcoming: Frame | undefined;
  /** The rate between the last two keyframes, doubled for each guess that has since found nothing new. */
  #bytesPerSecond: number;

  constructor(
    title: Title,
    scale: number,
    position: Seconds,
    bounds: { from: Seconds; to: Seconds | undefined },
    bookedRate: number,
  ) {
    this.#title = title;
    this.#scale = scale;
    this.#position = position;
    this.#bounds = bounds;
    this.#bytesPerSecond = title.bitrate / 8;
    this.#rate = Math.max(bookedRate * 0.95 - OVERHEAD, bookedRate / 2);
  }

  /** The keyframe to show once `elapsed` more has been sent; nothing past either end. */
  async next(elapsed: Seconds, wait: Wait): Promise<TrickFrame | undefined> {
    const last = this.#still;
    if (!last) return this.#show(await findKeyframe(this.#title, this.#position, wait), wait);
    this.#position += this.#scale * elapsed;
    const end = this.#bounds.to ?? this.#title.duration;
    if (this.#position <= this.#bounds.from && this.#scale < 0) return undefined;
    if (this.#position >= end && this.#scale > 0) return undefined;
    const isBeyond = (position: Seconds, other: Seconds): boolean => (position - other) * this.#scale > 0;
    if (!this.#upcoming && isBeyond(this.#position, last.frame.position)) {
      const { ruler, duration } = this.#title;
      const frame = await this.#keyframeNear(last.frame, wait);
      if (this.#scale < 0 && this.#title.ruler !== ruler) {
        // A break has been met on the way back, which moves every position after it.
        this.#position = Math.max(this.#bounds.from, this.#position + this.#title.duration - duration);
        this.#still = undefined;
        return this.next(0, wait);
      }
      if (
        frame &&
        frame.picture !== "gradual" &&
        isBeyond(frame.position, last.frame.position) &&
        frame.position < end
      ) {
        this.#upcoming = frame;
        this.#bytesPerSecond = (frame.offset - last.frame.offset) / (frame.position - last.frame.position);
      } else this.#bytesPerSecond *= 2;
    }
    const frame = this.#upcoming;
    if (!frame || isBeyond(frame.position, this.#position + (this.#scale * STILL_TIME) / SECOND)) return last;
    const still = await this.#show(frame, wait);
    this.#upcoming = undefined;
    return still;
  }

  /** The first keyframe after a guess at the position's place. The next guess makes up for this one's error. */
  async #keyframeNear(last: Frame, wait: Wait): Promise<Frame | undefined> {
    const title = this.#title;
    if (this.#scale < 0 && this.#scale >= -SEES_EVERY_KEYFRAME) return findKeyframe(title, this.#position, wait);
    const cursor = await title.cursorAt(this.#position, wait);
    const { extent } = cursor;
    const mean = title.bytesPerSecondOf(extent);
    const guess =
      extent.duration === undefined
        ? last.offset + (this.#position - last.position) * Math.min(this.#bytesPerSecond, 8 * mean)
        : extent.from;
    const offset = Math.floor(Math.min(Math.max(guess, extent.from), extent.to));
    let found: Frame | undefined;
    await readFrames(title, { ...cursor, offset }, { ahead: 0, signal: wait.signal }, (frame) => {
      const isInSegment = extent.duration !== undefined;
      // A segment is read from its start, which is where its positions count from.
      if (isInSegment && found && frame.position > this.#position) return true;
      if (frame.picture !== "dependent") found = frame;
      const isPast = frame.position > this.#position + LONGEST_GOP;
      return (
        isPast ||
        (found !== undefined && (!isInSegment || Math.abs(this.#scale) * STILL_TIME >= (extent.duration ?? 0) * SECOND))
      );
    });
    const isNear = found && Math.abs(found.position - this.#position) <= Math.max(FAR_OFF, Math.abs(this.#scale));
    return isNear || title.ruler.kind !== "variable"
      ? found
      : findKeyframe(title, this.#position, wait).catch(unlessNoKeyframe);
  }

  async #show(frame: Frame, { signal }: Wait): Promise<TrickFrame> {
    if (frame.picture === "gradual") {
      throw new SlicecastError(
        "cannot-wind",
        "The title uses intra refresh, so it has no whole keyframes to be wound by.",
      );
    }
    const entrance = new InPoint(frame, "still");
    const packets: Buffer[] = [];
    let [first, dts] = [undefined as Span | undefined, undefined as Ticks | undefined];
    await readSpans(this.#title, frame, { ahead: 0, signal }, (whole) => {
      for (const span of entrance.pass(whole)) {
        const { bytes } = span.stretch;
        first ??= span;
        for (let n = 0; n < span.count; n++) {
          const at = span.at(n);
          if (pidOf(bytes, at) !== frame.format.lead?.pid || !hasPayload(bytes, at)) continue;
          const stamps = dts === undefined ? stampsOf(bytes, at) : undefined;
          dts ??= stamps && unwrapNear(stamps.dts, frame.time);
          packets.push(Buffer.from(span.packet(n)));
        }
      }
      return entrance.isShut || packets.length > MOST_KEYFRAME_PACKETS;
    });
    if (!first || dts === undefined || packets.length > MOST_KEYFRAME_PACKETS) {
      throw new SlicecastError(
        "cannot-wind",
        `The keyframe at ${frame.position.toFixed(3)} s has no timestamp or no end.`,
      );
    }
    const { stretch } = first.withPackets(Buffer.concat(packets));
    const end = dts - SPARE_TIME;
    const start = end - (packets.length * PACKET_BITS * SECOND) / this.#rate;
    this.#still = { frame, span: new Span(stretch, 0, packets.length, start, end, "whole") };
    return this.#still;
  }
}
