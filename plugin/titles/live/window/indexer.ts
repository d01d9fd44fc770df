// The one pass over a channel's packets: it times them, counts their faults and finds the keyframes, for all viewers.
import { SECOND, type Ticks } from "../../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../../adapters/mpegts/format.ts";
import { PACKET_BYTES } from "../../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../../adapters/time.ts";
import { frameFinder } from "../../seek.ts";
import type { Extent, Frame } from "../../source.ts";
import type { Span } from "../../span.ts";
import { type TimedSource, Timing } from "../../timing/timing.ts";
import type { Ring, RingBlock } from "./ring.ts";
import type { SourceClock } from "./source-clock.ts";

/** Of radio or of all-intra video, not every frame is listed. */
const CLOSEST_KEYFRAMES: Seconds = 0.2;
/** A break that is followed by less silence than this takes no time. */
const SHORTEST_GAP: Seconds = 0.5;
/** The mean rate is taken over about this many seconds. */
const MEAN_OVER = 30;

export class Indexer implements TimedSource {
  readonly isLossy = true;
  readonly extent: Extent;
  /** Oldest first. */
  readonly keyframes: Frame[] = [];
  readonly faults = { continuityErrors: 0, transportErrors: 0 };
  format: Format;
  /** Where the timed packets end, as an offset and as a position. */
  timedTo: number;
  position: Seconds = 0;
  bitrate: number;
  peakBitrate = 0;
  readonly #ring: Ring;
  readonly #clock: SourceClock;
  readonly #timing: Timing;
  #findFrames = this.#frameFinder();
  #scannedTo: number;
  /** The time at position zero, on the clock that runs since the last break. */
  #zero: Ticks | undefined;
  #measuredSeconds = 0;

  /** It starts with the ring's oldest byte. */
  constructor(ring: Ring, clock: SourceClock, format: Format) {
    const { from } = ring;
    this.#ring = ring;
    this.#clock = clock;
    this.format = format;
    this.bitrate = (PACKET_BYTES * 8 * SECOND) / format.ticksPerPacket;
    this.timedTo = this.#scannedTo = from;
    const to = Number.POSITIVE_INFINITY;
    this.extent = { index: 0, version: ring.booking.version, from, to, start: 0, discontinuous: false };
    this.#timing = new Timing(this, { extent: this.extent, offset: from, format }, true);
  }

  noteBitrate(bitrate: number): void {
    this.#measuredSeconds = Math.min(MEAN_OVER, this.#measuredSeconds + 1);
    this.bitrate += (bitrate - this.bitrate) / this.#measuredSeconds;
    this.peakBitrate = Math.max(this.peakBitrate, bitrate);
  }

  /** Takes in what the ring has gained. */
  update(now: Seconds): void {
    const ring = this.#ring;
    for (let from = Math.max(this.#scannedTo, ring.from); from < ring.to; from = this.#scannedTo) {
      const { memory, offset } = ring.blockAt(from) as RingBlock;
      const { chunk, at, address } = memory;
      this.#scannedTo = Math.min(ring.to, offset + ring.blockBytes);
      const block = { chunk, at, address, offset, length: ring.blockBytes, memo: undefined };
      this.#timing.add(this.extent, block, 1 + offset / ring.blockBytes, from, this.#scannedTo);
    }
    this.#takeSpans(now);
    while ((this.keyframes[0]?.offset ?? ring.from) < ring.from) this.keyframes.shift();
  }

  /** What the ring gains from now on does not follow what it has. */
  interrupt(now: Seconds): void {
    this.update(now);
    this.#timing.finish(true, this.format);
    this.#takeSpans(now);
  }

  #frameFinder(): (span: Span) => boolean {
    return frameFinder(
      () => ({ position: 0, decodePosition: 0 }),
      (frame) => {
        if (frame.picture === "dependent") return false;
        const position = (frame.time - (this.#zero ?? 0)) / SECOND;
        if (position - (this.keyframes.at(-1)?.position ?? -1) >= CLOSEST_KEYFRAMES)
          this.keyframes.push({ ...frame, position, decodePosition: position, isFirst: false });
        return false;
      },
    );
  }

  #takeSpans(now: Seconds): void {
    const spans = this.#timing.spans.splice(0);
    spans.forEach((span, n) => {
      if (span.link === "break" || this.#zero === undefined) this.#restart(spans.slice(n), now);
      this.#findFrames(span);
      this.#store(span);
    });
  }

  /** Positions go on by the time that the source was away, so that they keep telling the time of day. */
  #restart(spans: readonly Span[], now: Seconds): void {
    const seconds = spans.reduce((ticks, { start, end }) => ticks + end - start, 0) / SECOND;
    const gap = this.#zero === undefined ? 0 : this.#clock.positionAt(now) - seconds - this.position;
    if (gap >= SHORTEST_GAP) this.position += gap;
    this.#clock.noteBreak(now);
    this.#zero = (spans[0] as Span).start - this.position * SECOND;
    this.#findFrames = this.#frameFinder();
  }

  #store(span: Span): void {
    const ring = this.#ring;
    const { format } = span.stretch;
    let { link } = span;
    let damage = span.damage?.counts;
    if (damage) {
      this.faults.continuityErrors += damage.continuityErrors;
      this.faults.transportErrors += damage.transportErrors;
    }
    this.format = format;
    this.timedTo = span.offsetOf(span.count);
    this.position = (span.end - (this.#zero ?? 0)) / SECOND;
    for (let from = Math.max(0, (ring.from - span.offsetOf(0)) / PACKET_BYTES); from < span.count; ) {
      const block = ring.blockAt(span.offsetOf(from)) as RingBlock;
      const to = Math.min(span.count, (block.offset + ring.blockBytes - span.offsetOf(0)) / PACKET_BYTES);
      const end = span.offsetOf(to) - block.offset;
      if (block.spans.length === 0) block.startPosition = (span.timeOf(from) - (this.#zero ?? 0)) / SECOND;
      block.spans.push(end / PACKET_BYTES, span.timeOf(from), span.timeOf(to), { format, link, damage });
      block.endPosition = this.position;
      if (end === ring.blockBytes) block.spans.seal();
      [from, link, damage] = [to, "whole", undefined];
    }
  }
}
