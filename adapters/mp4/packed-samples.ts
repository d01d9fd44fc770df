// The packed form of sample tables: groups of samples, each of which can be unpacked alone.
// A sample is its size with five flags, and then only the fields that cannot be told from the sample before.
import type { Ticks } from "../mpegts/clock.ts";
import type { Sample } from "../remux/track.ts";
import { lastAtOrBefore } from "../search.ts";
import { UNREAD } from "./fragment.ts";
import type { MovieTrack } from "./movie.ts";

export const GROUP_SAMPLES = 256;
const MOST_GROUP_BYTES = GROUP_SAMPLES * 36;
const USUAL_SAMPLE_BYTES = 8;
const MOST_FIRST_BYTES = 4 << 20;

const IS_KEY = 1;
const HAS_GAP = 2;
const HAS_STEP = 4;
const HAS_DELAY = 8;
const HAS_DESCRIPTION = 16;
const FLAG_BITS = 5;

interface Groups {
  /** Where each group is in the packed bytes, and where the last ends. */
  readonly places: Uint32Array;
  /** Each group's first decode time, in the track's own units. */
  readonly times: Float64Array;
}

export interface PackedTrack extends Groups {
  /** When the sample after the last would be decoded, in the track's own units. */
  readonly end: number;
  /** Added to decode times. */
  readonly move: Ticks;
  /** Samples before this decode time are trimmed away. */
  readonly from: Ticks;
}

const folded = (value: number): number => (value < 0 ? -2 * value - 1 : 2 * value);
const unfolded = (value: number): number => (value % 2 === 1 ? -(value + 1) / 2 : value / 2);

export class SamplePacker {
  #bytes = Buffer.alloc(1);
  /** A cached object cannot be empty, so the first byte is unused. */
  #at = 1;
  #places: number[] = [];
  #times: number[] = [];
  #left = 0;
  #end = 0;
  #time = 0;
  #step = 0;
  #delay = 0;
  #description = 0;

  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.#at);
  }

  startTrack(samples: number): void {
    this.#reserve(Math.min(MOST_FIRST_BYTES, samples * USUAL_SAMPLE_BYTES + MOST_GROUP_BYTES));
    [this.#places, this.#times, this.#left] = [[], [], 0];
  }

  add(offset: number, size: number, time: number, delay: number, isKey: boolean, description: number): void {
    if (this.#left-- === 0) this.#startGroup(time);
    const step = time - this.#time;
    const flags =
      (isKey ? IS_KEY : 0) |
      (offset === this.#end ? 0 : HAS_GAP) |
      (step === this.#step ? 0 : HAS_STEP) |
      (delay === this.#delay ? 0 : HAS_DELAY) |
      (description === this.#description ? 0 : HAS_DESCRIPTION);
    this.#put((size << FLAG_BITS) | flags);
    if (flags & HAS_GAP) this.#put(folded(offset - this.#end));
    if (flags & HAS_STEP) this.#put(step);
    if (flags & HAS_DELAY) this.#put(folded(delay));
    if (flags & HAS_DESCRIPTION) this.#put(description);
    this.#end = offset + size;
    this.#time = time;
    this.#step = step;
    this.#delay = delay;
    this.#description = description;
  }

  endTrack(): Groups {
    return { places: Uint32Array.from([...this.#places, this.#at]), times: Float64Array.from(this.#times) };
  }

  #startGroup(time: number): void {
    if (this.#at + MOST_GROUP_BYTES > this.#bytes.length) this.#reserve(this.#at + MOST_GROUP_BYTES);
    this.#places.push(this.#at);
    this.#times.push(time);
    this.#left = GROUP_SAMPLES - 1;
    this.#time = time;
    this.#end = this.#step = this.#delay = this.#description = 0;
  }

  #reserve(count: number): void {
    if (this.#at + count <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(this.#at + count);
    this.#bytes.copy(larger, 0, 0, this.#at);
    this.#bytes = larger;
  }

  /** Seven bits a byte, the lowest first. */
  #put(value: number): void {
    const bytes = this.#bytes;
    let at = this.#at;
    let large = value;
    for (; large > 0x7fffffff; large = Math.floor(large / 128)) bytes[at++] = (large % 128) | 128;
    let rest = large | 0;
    for (; rest > 127; rest >>= 7) bytes[at++] = rest | 128;
    bytes[at] = rest;
    this.#at = at + 1;
  }
}

/** The samples that are decoded in `[from, to)`. `read` gives packed bytes. */
export async function unpackSamples(
  { ticks, edit, descriptions }: MovieTrack,
  { places, times, move, from: trim }: PackedTrack,
  { from, to }: { from: Ticks; to: Ticks },
  read: (from: number, to: number) => Promise<Buffer>,
): Promise<Sample[]> {
  const samples: Sample[] = [];
  if (times.length === 0) return samples;
  const dtsOf = (time: number): Ticks => time * ticks + edit.shift + move;
  const groupAt = (dts: Ticks): number => lastAtOrBefore(times.length, (n) => dtsOf(times[n] as number), dts);
  const [first, last] = [groupAt(from - 1), groupAt(to)];
  const base = places[first] as number;
  const bytes = await read(base, places[last + 1] as number);
  let at = 0;
  const next = (): number => {
    let value = 0;
    for (let scale = 1, byte = 128; byte > 127; scale *= 128) {
      byte = bytes[at++] as number;
      value += (byte & 127) * scale;
    }
    return value;
  };
  for (let group = first; group <= last; group++) {
    let [time, offset, step, delay, description] = [times[group] as number, 0, 0, 0, 0];
    for (const end = (places[group + 1] as number) - base; at < end; ) {
      const head = next();
      if (head & HAS_GAP) offset += unfolded(next());
      if (head & HAS_STEP) step = next();
      if (head & HAS_DELAY) delay = unfolded(next());
      if (head & HAS_DESCRIPTION) description = next();
      time += step;
      const [size, dts, isKey] = [head >> FLAG_BITS, dtsOf(time), (head & IS_KEY) !== 0];
      if (dts >= to) return samples;
      if (dts >= from && dts >= trim - 1) {
        const track = description > 0 ? descriptions[description] : undefined;
        samples.push({ bytes: UNREAD, at: offset, size, dts, pts: dts - move + delay * ticks, isKey, track });
      }
      offset += size;
    }
  }
  return samples;
}
