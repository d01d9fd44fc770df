import { SECOND, type Ticks } from "../../adapters/mpegts/clock.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import { PACKET_BYTES } from "../../adapters/mpegts/packet.ts";
import type { Damage } from "../../adapters/mpegts/timing/damage.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Extent } from "./source.ts";

/** Where some bytes are in the title, and in the arena. */
export interface Whence {
  readonly extent: Extent;
  readonly offset: number;
  /** The block's number among all that its session has pinned, in order. */
  readonly block: number;
  /** Unset for a copy. */
  readonly address: number | undefined;
}

/**
 * Whole packets that lie together in memory: part of a block, or a copy.
 *
 * This and a run are classes for V8's sake. When many streams start at once they outlive a collection, and V8 would
 * then make every later object literal from the same place in the old generation.
 */
export class Stretch implements Whence {
  readonly bytes: Uint8Array;
  /** The index of the first sync byte. */
  readonly at: number;
  readonly stride: number;
  readonly count: number;
  readonly format: Format;
  readonly extent: Extent;
  readonly offset: number;
  readonly block: number;
  readonly address: number | undefined;
  /** For its first span, until that is made. */
  link: Link = "whole";
  /** The source's own faults about here. Its `at` is an offset in the extent. */
  damage: Readonly<Damage> | undefined = undefined;

  /** It starts `skip` bytes after `whence`. */
  constructor(bytes: Uint8Array, at: number, stride: number, count: number, format: Format, whence: Whence, skip = 0) {
    this.bytes = bytes;
    this.at = at;
    this.stride = stride;
    this.count = count;
    this.format = format;
    this.extent = whence.extent;
    this.offset = whence.offset + skip;
    this.block = whence.block;
    this.address = whence.address === undefined ? undefined : whence.address + skip;
  }

  /** Its packets `[from, to)`, where they are or as a copy that needs no block. */
  part(from: number, to: number, isCopy = false): Stretch {
    const { bytes, stride, format, extent, offset, block } = this;
    const [at, skip] = [this.at + from * stride, from * stride];
    const whence = { extent, offset, block, address: isCopy ? undefined : this.address };
    const kept = isCopy ? Buffer.from(bytes.subarray(at, this.at + to * stride)) : bytes;
    const part = new Stretch(kept, isCopy ? 0 : at, stride, to - from, format, whence, skip);
    if (from === 0) part.link = this.link;
    part.damage = this.damage;
    return part;
  }
}

/** How a span follows on from the packets before it. */
export type Link =
  | "whole"
  /** Its counters may not follow: packets were left out, or a segment starts. */
  | "gap"
  /** It lies where one recording ends and another starts, so none of its counters can be trusted. */
  | "frayed"
  /** It starts a new clock. */
  | "break";

/** Packets of one stretch, spread evenly over a time on the title's own clock. */
export class Span {
  readonly stretch: Stretch;
  readonly first: number;
  count: number;
  readonly start: Ticks;
  end: Ticks;
  readonly link: Link;

  constructor(stretch: Stretch, first: number, count: number, start: Ticks, end: Ticks, link: Link) {
    this.stretch = stretch;
    this.first = first;
    this.count = count;
    this.start = start;
    this.end = end;
    this.link = link;
  }

  /** The index in the stretch's bytes of this span's packet `n`. */
  at(n: number): number {
    return this.stretch.at + (this.first + n) * this.stretch.stride;
  }

  offsetOf(n: number): number {
    return this.stretch.offset + (this.first + n) * this.stretch.stride;
  }

  timeOf(n: number): Ticks {
    return this.start + ((this.end - this.start) * n) / this.count;
  }

  /** The source's own faults that start in this span, and the time of the first. */
  get damage(): { readonly counts: Readonly<Damage>; readonly time: Ticks } | undefined {
    const { damage, stride } = this.stretch;
    if (!damage) return undefined;
    const n = (damage.at - this.offsetOf(0)) / stride;
    return n >= 0 && n < this.count ? { counts: damage, time: this.timeOf(n) } : undefined;
  }

  slice(from: number, to = this.count, link?: Link): Span {
    const inherited = from === 0 || this.link === "frayed" ? this.link : "whole";
    return new Span(this.stretch, this.first + from, to - from, this.timeOf(from), this.timeOf(to), link ?? inherited);
  }

  /** Other packets in this span's place and time. */
  withPackets(bytes: Uint8Array): Span {
    const count = bytes.length / PACKET_BYTES;
    const { format, extent, block } = this.stretch;
    const stretch = new Stretch(bytes, 0, PACKET_BYTES, count, format, {
      extent,
      offset: this.offsetOf(0),
      block,
      address: undefined,
    });
    return new Span(stretch, 0, count, this.start, this.end, this.link);
  }

  /** Packet `n`, as a view. */
  packet(n: number): Uint8Array {
    return this.stretch.bytes.subarray(this.at(n), this.at(n) + PACKET_BYTES);
  }

  /** All its packets, one after the other. They are a view where they lie so. */
  packets(): Uint8Array {
    if (this.stretch.stride === PACKET_BYTES) return this.stretch.bytes.subarray(this.at(0), this.at(this.count));
    return Buffer.concat(Array.from({ length: this.count }, (_, n) => this.packet(n)));
  }

  /** What is left when `judge` keeps each packet (true), drops it (false) or gives another in its place. */
  edit(judge: (at: number, n: number) => boolean | Uint8Array): Span[] {
    const spans: Span[] = [];
    let [from, follows] = [0, true];
    const take = (to: number): Span => this.slice(from, to, follows || this.link === "frayed" ? undefined : "gap");
    for (let n = 0; n < this.count; n++) {
      const verdict = judge(this.at(n), n);
      if (verdict === true) continue;
      if (n > from) {
        spans.push(take(n));
        [from, follows] = [n, true];
      }
      if (verdict) spans.push(take(n + 1).withPackets(verdict));
      [from, follows] = [n + 1, verdict !== false];
    }
    if (from < this.count) spans.push(from === 0 ? this : take(this.count));
    return spans;
  }
}

/** Takes the spans of the next `seconds` from the front, cutting one if need be, and stopping at a break. */
export function takeSpans(spans: Span[], seconds: Seconds): Span[] {
  const until = (spans[0]?.start ?? 0) + seconds * SECOND;
  const isOut = (span: Span, n: number): boolean => n > 0 && (span.link === "break" || span.start >= until);
  const count = spans.findIndex(isOut);
  const taken = spans.splice(0, count < 0 ? spans.length : count);
  const last = taken.at(-1);
  const keep =
    last && last.end > until
      ? Math.max(1, Math.ceil(((until - last.start) / (last.end - last.start)) * last.count))
      : 0;
  if (last && keep > 0 && keep < last.count) {
    taken.splice(-1, 1, last.slice(0, keep));
    spans.unshift(last.slice(keep));
  }
  return taken;
}
