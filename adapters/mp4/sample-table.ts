// A track's sample tables (ISO 14496-12, 8.6 and 8.7), read in one pass and packed into about five bytes a sample.
import { SlicecastError } from "../errors.ts";
import type { Ticks } from "../mpegts/clock.ts";
import { type Box, damaged } from "./box.ts";
import type { MovieTrack } from "./movie.ts";
import { GROUP_SAMPLES, type PackedTrack, type SamplePacker } from "./packed-samples.ts";
import type { Profile } from "./profile.ts";

const MOST_SAMPLE_BYTES = 32 << 20;
/** What the muxer adds to a sample: its headers, and on average half a packet for each PES. */
const OVERHEAD_BYTES = { video: 120, audio: 45 } as const;
/** Sound from this long before an edit is kept, since the first frame that is heard is decoded with it. */
const PRIMING: Ticks = 2_700_000;

/** Where a table's entries are. */
interface Table {
  readonly at: number;
  readonly end: number;
}

function tableOf(box: Box | undefined, entryBytes: number): Table {
  if (!box) return { at: 0, end: 0 };
  const count = box.fitting(box.full().uint(4), entryBytes);
  return { at: box.at, end: box.at + count * entryBytes };
}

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

  /** From the first sample that is sent to the end of the last. `isWhole` is false where fragments go on from it. */
  pack(packer: SamplePacker, profile: Profile, isWhole: boolean): PackedTrack & { readonly firstPts: Ticks } {
    const [view, { ticks, edit, track, descriptions }] = [this.#view, this.#track];
    const { at: sizesAt, bits, constant } = this.#sizes;
    const { count } = this;
    const isVideo = track.kind === "video";
    const overhead = OVERHEAD_BYTES[track.kind];
    const [fileBytes, offsetBytes, keys] = [this.#fileBytes, this.#offsetBytes, this.#keys];
    const [delaysEnd, runsEnd, chunksEnd] = [this.#delays.end, this.#chunkRuns.end, this.#chunks.end];
    let [durationAt, delayAt, runAt, chunkAt] = [
      this.#durations.at,
      this.#delays.at,
      this.#chunkRuns.at,
      this.#chunks.at,
    ];
    let keyAt = keys?.at ?? 0;
    let [durationsLeft, delaysLeft, inChunk, perChunk, chunk] = [0, 0, 0, 0, 0];
    let [time, duration, delay, earliest, offset, description] = [0, 0, 0, 0, 0, 0];
    let [from, firstPts] = [isVideo ? this.start : edit.from - PRIMING, Number.POSITIVE_INFINITY];
    const keyframes: number[] = [];
    const to = isWhole ? edit.to : Number.POSITIVE_INFINITY;

    packer.startTrack(count);
    for (let n = 0; n < count; n++) {
      for (; durationsLeft === 0; durationAt += 8) {
        durationsLeft = view.getUint32(durationAt);
        duration = Math.max(0, view.getInt32(durationAt + 4));
      }
      for (; delaysLeft === 0 && delayAt < delaysEnd; delayAt += 8) {
        delaysLeft = view.getUint32(delayAt);
        delay = view.getInt32(delayAt + 4);
        if (delay < earliest) earliest = delay;
      }
      for (; inChunk === 0; chunkAt += offsetBytes) {
        if (chunkAt >= chunksEnd) throw damaged(`${count - n} of its samples are in no chunk`);
        for (chunk++; runAt < runsEnd && view.getUint32(runAt) <= chunk; runAt += 12) {
          perChunk = view.getUint32(runAt + 4);
          description = view.getUint32(runAt + 8) - 1;
        }
        offset = view.getUint32(chunkAt);
        if (offsetBytes === 8) offset = offset * 2 ** 32 + view.getUint32(chunkAt + 4);
        inChunk = perChunk;
      }
      const size = bits === 32 ? view.getUint32(sizesAt + 4 * n) : constant || narrowSize(view, sizesAt, bits, n);
      if (size > MOST_SAMPLE_BYTES) throw damaged(`one of its samples has ${size} bytes`);
      if (offset + size > fileBytes) throw cutShort(offset + size, fileBytes);
      let isKey = !keys;
      for (; keys && keyAt < keys.end && view.getUint32(keyAt) <= n + 1; keyAt += 4) isKey = true;

      const dts = time * ticks + edit.shift;
      if (dts >= to) break;
      if (n < GROUP_SAMPLES) firstPts = Math.min(firstPts, dts + delay * ticks);
      if (isKey && isVideo) {
        const pts = dts + delay * ticks;
        // A picture that is trimmed away is still needed by those that follow it.
        if (pts <= edit.from + ticks) [from, firstPts, keyframes.length] = [dts, pts, 0];
        keyframes.push(dts, pts);
      }
      profile.add(dts, size + overhead);
      packer.add(offset, size, time, delay, isKey, description < descriptions.length ? Math.max(0, description) : 0);
      offset += size;
      time += duration;
      durationsLeft--;
      delaysLeft--;
      inChunk--;
    }
    // A transport stream shows no picture before its decode time, so those times move back.
    const move = earliest * ticks;
    for (let n = 0; n < keyframes.length; n += 2)
      profile.addKeyframe((keyframes[n] as number) + move, keyframes[n + 1] as number);
    return {
      ...packer.endTrack(),
      end: time,
      move,
      from: from + move,
      firstPts: isVideo ? firstPts : Math.max(firstPts, edit.from),
    };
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
