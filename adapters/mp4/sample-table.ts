// A track's sample tables (ISO 14496-12, 8.6 and 8.7), read in one pass and packed into about five bytes a sample.
import { SlicecastError } from "../errors.ts";
import type { Ticks } from "../mpegts/clock.ts";
import { type Box, damaged } from "./box.ts";
import type { MovieTrack } from "./movie.ts";
import { GROUP_SAMPLES, type PackedTrack, SampleGroup, type SamplePacker } from "./packed-samples.ts";
import type { Profile } from "./profile.ts";

const MOST_SAMPLE_BYTES = 32 << 20;
/** What the muxer adds to a sample: its headers, and on average half a packet for each PES. */
const OVERHEAD_BYTES = { video: 120, audio: 45 } as const;
/** Sound from this long before an edit is kept, since the first frame that is heard is decoded with it. */
const PRIMING: Ticks = 2_700_000;

/** From here on, `fill` is quicker than a loop. */
const LONG_RUN = 32;

/** A table's entries that are yet to be read, and the run of samples that the last one began. */
interface Table {
  at: number;
  readonly end: number;
  left: number;
  value: number;
}

function tableOf(box: Box | undefined, entryBytes: number): Table {
  if (!box) return { at: 0, end: 0, left: 0, value: 0 };
  const count = box.fitting(box.full().uint(4), entryBytes);
  return { at: box.at, end: box.at + count * entryBytes, left: 0, value: 0 };
}

/** It is packed once. */
export class SampleTable {
  readonly count: number;
  /** Of the first sample, and after the last, on the movie's timeline. */
  readonly start: Ticks;
  readonly end: Ticks;
  readonly #track: MovieTrack;
  readonly #fileBytes: number;
  readonly #view: DataView;
  readonly #sizes: { readonly at: number; readonly bits: number; readonly constant: number };
  readonly #durations: Table;
  readonly #delays: Table;
  readonly #keys: Table | undefined;
  readonly #chunkRuns: Table;
  readonly #chunks: Table;
  readonly #offsetBytes: number;
  readonly #group = new SampleGroup();
  #chunk = 0;
  #offset = 0;
  #description = 0;

  constructor(track: MovieTrack, stbl: Box, fileBytes: number) {
    const { bytes } = stbl;
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#track = track;
    this.#fileBytes = fileBytes;
    this.#view = view;

    const sizes = (stbl.find("stz2") ?? stbl.get("stsz")).full();
    const field = sizes.uint(4);
    const [bits, constant] = sizes.type === "stz2" ? [field & 0xff, 0] : [field === 0 ? 32 : 0, field];
    if (sizes.type === "stz2" && ![4, 8, 16].includes(bits)) throw damaged(`its sample sizes have ${bits} bits`);
    this.count = sizes.fitting(sizes.uint(4), bits / 8);
    if (this.count * constant > fileBytes) throw damaged(`it counts ${this.count} samples, more than it can hold`);
    this.#sizes = { at: sizes.at, bits, constant };

    const [wide, keys] = [stbl.find("co64"), stbl.find("stss")];
    this.#offsetBytes = wide ? 8 : 4;
    this.#chunks = tableOf(wide ?? stbl.find("stco"), this.#offsetBytes);
    this.#chunkRuns = tableOf(stbl.find("stsc"), 12);
    this.#durations = tableOf(stbl.find("stts"), 8);
    this.#delays = tableOf(stbl.find("ctts"), 8);
    this.#keys = keys && tableOf(keys, 4);

    let [left, time] = [this.count, 0];
    for (let { at, end } = this.#durations; at < end && left > 0; at += 8) {
      const run = Math.min(left, view.getUint32(at));
      time += run * Math.max(0, view.getInt32(at + 4));
      left -= run;
    }
    if (left > 0) throw damaged(`${left} of its samples have no time`);
    this.start = track.edit.shift;
    this.end = this.start + time * track.ticks;
  }

  /** `isWhole` is false where fragments go on from it, so the end of its edit is not yet reached. */
  pack(packer: SamplePacker, profile: Profile, isWhole: boolean): PackedTrack & { readonly firstPts: Ticks } {
    const { ticks, edit, track } = this.#track;
    const group = this.#group;
    const isVideo = track.kind === "video";
    const last = isWhole ? (edit.to - edit.shift) / ticks : Number.POSITIVE_INFINITY;
    let [from, firstPts] = [isVideo ? this.start : edit.from - PRIMING, Number.POSITIVE_INFINITY];
    const keyframes: Ticks[] = [];
    const ptsOf = (n: number): Ticks => ((group.times[n] as number) + (group.delays[n] as number)) * ticks + edit.shift;
    let [earliest, time] = [0, 0];
    for (let first = 0; first < this.count && time + earliest < last; first += GROUP_SAMPLES) {
      group.count = Math.min(GROUP_SAMPLES, this.count - first);
      this.#readTimes(time);
      earliest = Math.min(earliest, this.#readDelays());
      // With negative offsets, a picture that is decoded after the edit's end may be shown before it.
      while ((group.times[group.count - 1] as number) + earliest >= last) group.count--;
      time = group.times[group.count] as number;
      this.#readSizes(first);
      this.#readOffsets();
      const listed = this.#readKeys(first);
      this.#addBytes(profile);
      packer.add(group);
      for (let n = 0; first === 0 && n < group.count; n++) firstPts = Math.min(firstPts, ptsOf(n));
      if (!isVideo) continue;
      for (const n of this.#keys ? listed : group.keys.subarray(0, group.count).keys()) {
        const dts = (group.times[n] as number) * ticks + edit.shift;
        // A picture that is trimmed away is still needed by those that follow it.
        if (ptsOf(n) <= edit.from + ticks) [from, firstPts, keyframes.length] = [dts, ptsOf(n), 0];
        keyframes.push(dts, ptsOf(n));
      }
    }
    // A transport stream shows no picture before its decode time, so those times move back.
    const move = earliest * ticks;
    for (let n = 0; n < keyframes.length; n += 2)
      profile.addKeyframe((keyframes[n] as number) + move, keyframes[n + 1] as number);
    if (!isVideo) firstPts = Math.max(firstPts, edit.from);
    return { ...packer.endTrack(), end: time, move, from: from + move, firstPts };
  }

  /** Fills in the group's values from a table of counts and values. The last value goes on if the table ends. */
  #readRuns(table: Table, values: Int32Array): void {
    const { count } = this.#group;
    const view = this.#view;
    const { end } = table;
    let { at, left, value } = table;
    for (let n = 0; n < count; ) {
      for (; left === 0 && at < end; at += 8) {
        left = view.getInt32(at) & 0x3fffffff;
        value = view.getInt32(at + 4);
      }
      const run = left === 0 ? count - n : Math.min(left, count - n);
      if (run > LONG_RUN) values.fill(value, n, n + run);
      else for (let k = 0; k < run; k++) values[n + k] = value;
      n += run;
      if (left > 0) left -= run;
    }
    table.at = at;
    table.left = left;
    table.value = value;
  }

  #readTimes(first: number): void {
    const { count, times, durations } = this.#group;
    this.#readRuns(this.#durations, durations);
    times[0] = first;
    for (let n = 0, time = times[0]; n < count; n++) {
      if ((durations[n] as number) < 0) durations[n] = 0;
      time += durations[n] as number;
      times[n + 1] = time;
    }
  }

  /** Returns the lowest. */
  #readDelays(): number {
    const { count, delays } = this.#group;
    if (this.#delays.end === 0) return 0;
    this.#readRuns(this.#delays, delays);
    let lowest = 0;
    for (let n = 0; n < count; n++) lowest = Math.min(lowest, delays[n] as number);
    return lowest;
  }

  #readSizes(first: number): void {
    const { count, sizes } = this.#group;
    const { at, bits, constant } = this.#sizes;
    const view = this.#view;
    for (let n = 0; n < count; n++) {
      const size =
        bits === 32 ? view.getUint32(at + 4 * (first + n)) : constant || narrowSize(view, at, bits, first + n);
      if (size > MOST_SAMPLE_BYTES) throw damaged(`one of its samples has ${size} bytes`);
      sizes[n] = size;
    }
  }

  #readOffsets(): void {
    const { count, sizes, gaps, descriptions } = this.#group;
    const view = this.#view;
    const chunks = this.#chunks;
    const runs = this.#chunkRuns;
    const isWide = this.#offsetBytes === 8;
    let { at, left } = chunks;
    let offset = this.#offset;
    let chunk = this.#chunk;
    let description = this.#description;
    let furthest = 0;
    for (let n = 0, end = 0; n < count; n++, left--) {
      for (; left === 0; at += isWide ? 8 : 4) {
        if (at >= chunks.end) throw damaged("some of its samples are in no chunk");
        for (chunk++; runs.at < runs.end && view.getInt32(runs.at) <= chunk; runs.at += 12) {
          runs.value = view.getInt32(runs.at + 4) & 0x3fffffff;
          description = view.getUint16(runs.at + 10) - 1;
        }
        offset = isWide ? view.getUint32(at) * 2 ** 32 + view.getUint32(at + 4) : view.getUint32(at);
        left = runs.value;
      }
      gaps[n] = offset - end;
      descriptions[n] = description;
      offset += sizes[n] as number;
      end = offset;
      if (end > furthest) furthest = end;
    }
    if (furthest > this.#fileBytes) throw cutShort(furthest, this.#fileBytes);
    this.#chunk = chunk;
    this.#description = description;
    chunks.at = at;
    chunks.left = left;
    this.#offset = offset;
  }

  /** Returns the numbers in the group of those that a table lists. */
  #readKeys(first: number): number[] {
    const { count, keys } = this.#group;
    const table = this.#keys;
    const listed: number[] = [];
    if (table || first === 0) keys.fill(table ? 0 : 1);
    for (; table && table.at < table.end && this.#view.getUint32(table.at) <= first + count; table.at += 4) {
      const n = this.#view.getUint32(table.at) - 1 - first;
      if (n < 0) continue;
      keys[n] = 1;
      listed.push(n);
    }
    return listed;
  }

  #addBytes(profile: Profile): void {
    const { count, sizes, times } = this.#group;
    const { ticks, edit, track } = this.#track;
    const overhead = OVERHEAD_BYTES[track.kind];
    for (let n = 0; n < count; ) {
      const dts = (times[n] as number) * ticks + edit.shift;
      const until = (profile.endOfBucket(dts) - edit.shift) / ticks;
      let bytes = 0;
      do bytes += (sizes[n++] as number) + overhead;
      while (n < count && (times[n] as number) < until);
      profile.add(dts, bytes);
    }
  }
}

function narrowSize(view: DataView, at: number, bits: number, n: number): number {
  if (bits === 16) return view.getUint16(at + 2 * n);
  return bits === 8 ? view.getUint8(at + n) : (view.getUint8(at + (n >> 1)) >> (n & 1 ? 0 : 4)) & 15;
}

const cutShort = (needed: number, fileBytes: number): SlicecastError =>
  new SlicecastError(
    "invalid-media",
    `Its index lists media up to byte ${needed}, and it has ${fileBytes}. It is cut short or damaged: copy it again.`,
  );
