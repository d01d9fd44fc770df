// The packed form of sample tables: groups of samples, each of which can be unpacked alone.
// A sample is its size with five flags, and then only the fields that cannot be told from the sample before.
import type { Ticks } from "../mpegts/clock.ts";
import type { Sample } from "../remux/track.ts";
import { Workspace } from "../remux/workspace.ts";
import { lastAtOrBefore } from "../search.ts";
import { UNREAD } from "./fragment.ts";
import type { MovieTrack } from "./movie.ts";

export const GROUP_SAMPLES = 512;
const MOST_GROUP_BYTES = GROUP_SAMPLES * 36;

const IS_KEY = 1;
const HAS_GAP = 2;
const HAS_STEP = 4;
const HAS_DELAY = 8;
const HAS_DESCRIPTION = 16;
const FLAG_BITS = 5;
const SMALL = 1 << 27;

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

/** The fields of up to a group of samples. Times are in the track's own units. */
export class SampleGroup {
  count = 0;
  /** From the end of the sample before; for the first, from the file's start. */
  readonly gaps = new Float64Array(GROUP_SAMPLES);
  readonly sizes = new Uint32Array(GROUP_SAMPLES);
  readonly times = new Float64Array(GROUP_SAMPLES + 1);
  readonly durations = new Int32Array(GROUP_SAMPLES);
  /** From decoding to presentation. */
  readonly delays = new Int32Array(GROUP_SAMPLES);
  readonly keys = new Uint8Array(GROUP_SAMPLES);
  readonly descriptions = new Uint16Array(GROUP_SAMPLES);
}

/** Writes seven bits a byte, the lowest first, and returns where that ends. */
function putAny(view: DataView, from: number, value: number): number {
  let at = from;
  let rest = value;
  for (; rest > 127; rest = Math.floor(rest / 128)) view.setUint8(at++, (rest % 128) | 128);
  view.setUint8(at, rest);
  return at + 1;
}

/** The same for less than twice `SMALL`, which is nearly all. It has no branch, since sizes cannot be predicted. */
function put(view: DataView, at: number, value: number): number {
  const more = ((31 - Math.clz32(value | 1)) * 37) >> 8;
  const spread = (value & 0x7f) | ((value & 0x3f80) << 1) | ((value & 0x1fc000) << 2) | ((value & 0xfe00000) << 3);
  view.setInt32(at, spread | (0x808080 >> (24 - 8 * more)), true);
  return at + more + 1;
}

export class SamplePacker {
  readonly #space = new Workspace();
  #places: number[] = [];
  #times: number[] = [];

  constructor() {
    // A cached object cannot be empty.
    this.#space.append(Uint8Array.of(0));
  }

  get bytes(): Buffer {
    return this.#space.bytes.subarray(0, this.#space.end);
  }

  add({ count, gaps, sizes, times, durations, delays, keys, descriptions }: SampleGroup): void {
    this.#space.reserve(MOST_GROUP_BYTES);
    const { buffer, byteOffset } = this.#space.bytes;
    const view = new DataView(buffer, byteOffset);
    let at = this.#space.end;
    this.#places.push(at);
    this.#times.push(times[0] as number);
    for (let n = 0, step = 0, delay = 0, description = 0; n < count; n++) {
      const gap = gaps[n] as number;
      const ownStep = n === 0 ? 0 : (durations[n - 1] as number);
      const ownDelay = delays[n] as number;
      const ownDescription = descriptions[n] as number;
      let head = ((sizes[n] as number) << FLAG_BITS) | (keys[n] as number);
      if (gap !== 0) head |= HAS_GAP;
      if (ownStep !== step) head |= HAS_STEP;
      if (ownDelay !== delay) head |= HAS_DELAY;
      if (ownDescription !== description) head |= HAS_DESCRIPTION;
      at = head < SMALL ? put(view, at, head) : putAny(view, at, head);
      if (gap !== 0) at = gap > 0 && gap < SMALL ? put(view, at, gap << 1) : putAny(view, at, folded(gap));
      if (ownStep !== step) at = ownStep < SMALL ? put(view, at, ownStep) : putAny(view, at, ownStep);
      if (ownDelay !== delay)
        at = ownDelay >= 0 && ownDelay < SMALL ? put(view, at, ownDelay << 1) : putAny(view, at, folded(ownDelay));
      if (ownDescription !== description) at = put(view, at, ownDescription);
      step = ownStep;
      delay = ownDelay;
      description = ownDescription;
    }
    this.#space.end = at;
  }

  endTrack(): Groups {
    const groups = {
      places: new Uint32Array([...this.#places, this.#space.end]),
      times: new Float64Array(this.#times),
    };
    [this.#places, this.#times] = [[], []];
    return groups;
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
      const size = head >> FLAG_BITS;
      const dts = dtsOf(time);
      if (dts >= to) return samples;
      if (dts >= from && dts >= trim - 1) {
        const isKey = (head & IS_KEY) !== 0;
        const track = description > 0 ? descriptions[description] : undefined;
        samples.push({ bytes: UNREAD, at: offset, size, dts, pts: dts - move + delay * ticks, isKey, track });
      }
      offset += size;
    }
  }
  return samples;
}
