// Fast and slow play in either direction: one whole keyframe after another, with nothing between them fetched.
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import { readsPictures } from "../../../adapters/mpegts/keyframes.ts";
import { hasPayload, PACKET_BITS, pidOf } from "../../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Frame, Wait } from "../../titles/source.ts";
import { Span } from "../../titles/span.ts";
import type { Title } from "../../titles/title.ts";
import { InPoint } from "./in-point.ts";

/** Each keyframe is shown for this long at least. */
export const TRICK_FRAME_TIME: Ticks = 240 * MILLISECOND;
/** A keyframe is all there this long before its decode time. */
const SPARE_TIME: Ticks = 40 * MILLISECOND;
/** The tables and PCRs that go with the keyframes, in bits a second. */
const OVERHEAD = 80_000;
const MOST_KEYFRAME_PACKETS = 40_000;
/** Up to this scale hardly a keyframe is passed over, so going back by guesses would save nothing. */
const SEES_EVERY_KEYFRAME = 4;

export function checkTrickPlay({ start: { format } }: Title): void {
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
  if (reason)
    throw new SlicecastError("cannot-wind", `The title ${reason}, so it cannot be fast-forwarded or rewound.`);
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
  #shown: TrickFrame | undefined;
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
    const last = this.#shown;
    if (!last) return this.#show(await this.#title.keyframeAt(this.#position, wait), wait);
    this.#position += this.#scale * elapsed;
    const end = this.#bounds.to ?? this.#title.duration;
    if (this.#position <= Math.max(this.#bounds.from, this.#title.window?.from ?? 0) && this.#scale < 0)
      return undefined;
    if (this.#position >= end && this.#scale > 0) return undefined;
    const isBeyond = (position: Seconds, other: Seconds): boolean => (position - other) * this.#scale > 0;
    if (!this.#upcoming && isBeyond(this.#position, last.frame.position)) {
      const { revision, duration } = this.#title;
      const frame = await this.#keyframeNear(last.frame, wait);
      if (this.#scale < 0 && this.#title.revision !== revision) {
        // A break has been met on the way back, which moves every position after it.
        this.#position = Math.max(this.#bounds.from, this.#position + this.#title.duration - duration);
        this.#shown = undefined;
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
    if (!frame || isBeyond(frame.position, this.#position + (this.#scale * TRICK_FRAME_TIME) / SECOND)) return last;
    const shown = await this.#show(frame, wait);
    this.#upcoming = undefined;
    return shown;
  }

  #keyframeNear(last: Frame, wait: Wait): Promise<Frame | undefined> {
    const scale = this.#scale;
    if (scale < 0 && scale >= -SEES_EVERY_KEYFRAME) return this.#title.keyframeAt(this.#position, wait);
    const hint = { last, scale, bytesPerSecond: this.#bytesPerSecond, stillSeconds: TRICK_FRAME_TIME / SECOND };
    return this.#title.keyframeNear(this.#position, hint, wait);
  }

  async #show(frame: Frame, { signal }: Wait): Promise<TrickFrame> {
    if (frame.picture === "gradual") {
      throw new SlicecastError(
        "cannot-wind",
        "The title uses intra refresh, so it has no whole keyframes for fast-forward or rewind.",
      );
    }
    const inPoint = new InPoint(frame, "trick-frame");
    const packets: Buffer[] = [];
    let [first, dts] = [undefined as Span | undefined, undefined as Ticks | undefined];
    await this.#title.scan(frame, { ahead: 0, signal }, (whole) => {
      for (const span of inPoint.pass(whole)) {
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
      return inPoint.isShut || packets.length > MOST_KEYFRAME_PACKETS;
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
    this.#shown = { frame, span: new Span(stretch, 0, packets.length, start, end, "whole") };
    return this.#shown;
  }
}
