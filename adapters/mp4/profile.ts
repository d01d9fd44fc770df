// How a title's bytes are spread over its time, and the stretches that it is remuxed in.
import { SlicecastError } from "../errors.ts";
import { SECOND, STAMP, type Ticks } from "../mpegts/clock.ts";
import { PACKET_BYTES } from "../mpegts/packet.ts";
import { TABLE_PERIOD } from "../remux/schedule.ts";

const BUCKET: Ticks = SECOND / 4;
const BUCKETS_A_SECOND = SECOND / BUCKET;
const LONGEST_TITLE_HOURS = 48;
/** The tables, and as much again for PCRs and for bringing the counters round. */
const OVERHEAD_BYTES = (4 * PACKET_BYTES * BUCKET) / TABLE_PERIOD;
/** Each 184 bytes take a packet. */
const PACKING = PACKET_BYTES / 184;

/** A stretch ends at the first keyframe after this many bytes. Fewer would cost more requests and part-used blocks. */
const WANTED_BYTES = 5 << 18;
const WANTED_BUCKETS = 12 * BUCKETS_A_SECOND;
const FEWEST_BUCKETS = BUCKETS_A_SECOND;
/** Where no keyframe comes, it ends at this many times the wanted size or length. */
const KEYFRAME_ALLOWANCE = 3;

export interface Stretches {
  /** Each one's first decode time, and then the title's end. */
  readonly bounds: Float64Array;
  /** The presentation time of the first keyframe in each one or after it. Its bound, where keyframes are not known. */
  readonly keyframes: Float64Array;
  /** Of the transport stream, as near as the index tells. */
  readonly bytes: number;
  /** The most in any one second. */
  readonly peakBytes: number;
}

export class Profile {
  readonly start: Ticks;
  readonly end: Ticks;
  /** What is decoded in each bucket of time. */
  readonly bytes: Float32Array;
  /** In pairs: a decode time and a presentation time. */
  #keyframes: Ticks[] = [];

  constructor(start: Ticks, end: Ticks) {
    const hours = (end - start) / SECOND / 3600;
    if (!(hours <= LONGEST_TITLE_HOURS)) {
      const detail = `By its timestamps it lasts ${Math.round(hours)} hours, and the limit is ${LONGEST_TITLE_HOURS}.`;
      throw new SlicecastError("invalid-media", detail);
    }
    this.start = start;
    this.end = Math.max(start + STAMP, end);
    this.bytes = new Float32Array(Math.ceil((this.end - start) / BUCKET));
  }

  /** The same over another span of time. */
  over(start: Ticks, end: Ticks): Profile {
    const other = new Profile(start, end);
    for (let time = this.start + BUCKET / 2, n = 0; n < this.bytes.length; n++, time += BUCKET)
      if (time > start - BUCKET && time < end + BUCKET) other.add(time, this.bytes[n] as number);
    other.#keyframes = this.#keyframes.slice();
    return other;
  }

  bucketOf(time: Ticks): number {
    return Math.max(0, Math.min(this.bytes.length - 1, Math.floor((time - this.start) / BUCKET)));
  }

  endOfBucket(time: Ticks): Ticks {
    return this.start + (this.bucketOf(time) + 1) * BUCKET;
  }

  add(time: Ticks, bytes: number): void {
    const bucket = this.bucketOf(time);
    this.bytes[bucket] = (this.bytes[bucket] as number) + bytes;
  }

  /** Adds bytes of which only the whole span of time is known. */
  spread(from: Ticks, to: Ticks, bytes: number): void {
    const end = Math.min(this.end, Math.max(to, from + STAMP));
    for (let time = Math.max(from, this.start); time < end; ) {
      const next = Math.min(end, Math.max(time + STAMP, this.endOfBucket(time)));
      this.add(time, (bytes * (next - time)) / (end - from));
      time = next;
    }
  }

  /** In order. Of several in one bucket, the first is enough. */
  addKeyframe(dts: Ticks, pts: Ticks): void {
    if (dts >= (this.#keyframes.at(-2) ?? Number.NEGATIVE_INFINITY) + BUCKET) this.#keyframes.push(dts, pts);
  }

  stretches(): Stretches {
    const keys = this.#keyframes;
    const allowance = keys.length > 0 ? KEYFRAME_ALLOWANCE : 1;
    const bytesIn = (bucket: number): number =>
      bucket < 0 ? 0 : (this.bytes[bucket] as number) * PACKING + OVERHEAD_BYTES;
    const [bounds, keyframes] = [[this.start], [keys[1] ?? this.start]];
    let [key, first, bytesBefore, bytes, second, peakBytes] = [0, 0, 0, 0, 0, 0];
    for (let bucket = 0; bucket < this.bytes.length; bucket++) {
      const time = this.start + bucket * BUCKET;
      while ((keys[key] ?? Number.POSITIVE_INFINITY) < time) key += 2;
      const hasKeyframe = (keys[key] ?? Number.POSITIVE_INFINITY) < time + BUCKET;
      const fullness = Math.max((bytes - bytesBefore) / WANTED_BYTES, (bucket - first) / WANTED_BUCKETS);
      const mayEnd = bucket - first >= FEWEST_BUCKETS && this.bytes.length - bucket > FEWEST_BUCKETS;
      if (mayEnd && fullness >= (hasKeyframe ? 1 : allowance)) {
        // Rounding must not put the keyframe on the wrong side.
        bounds.push(hasKeyframe ? (keys[key] as number) - STAMP : time);
        keyframes.push(keys.length > 0 ? (keys[key + 1] ?? Number.POSITIVE_INFINITY) : time);
        [first, bytesBefore] = [bucket, bytes];
      }
      bytes += bytesIn(bucket);
      second += bytesIn(bucket) - bytesIn(bucket - BUCKETS_A_SECOND);
      peakBytes = Math.max(peakBytes, second);
    }
    bounds.push(this.end);
    return { bounds: Float64Array.from(bounds), keyframes: Float64Array.from(keyframes), bytes, peakBytes };
  }
}
