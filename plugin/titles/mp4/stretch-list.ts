// An MP4's stretches as the extents of a title. Each is remuxed when it is first wanted, and is then cached.
import type { StretchInput } from "../../../adapters/mp4/mp4-index.ts";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { lastAtOrBefore } from "../../../adapters/search.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Borrow, Read } from "../../cache/store/derived-version.ts";
import { resultOf } from "../segmented/remuxed.ts";
import type { SegmentList } from "../segmented/segment-list.ts";
import type { Extent, Wait } from "../source.ts";
import { type IndexedFile, naming, rangedFile } from "./indexing.ts";

/** A title starts with an empty extent, so that opening it remuxes nothing. */
const BEFORE_FIRST = -1;

export class StretchList implements SegmentList {
  readonly duration: Seconds;
  readonly bitrate: number;
  readonly peakBitrate: number;
  readonly bytes: number;
  readonly zero: Ticks;
  readonly notes: readonly string[];
  readonly format: Format;
  readonly live = false;
  readonly hasFrequentTables = true;
  readonly lostSegments = 0;
  readonly firstIndex = BEFORE_FIRST;
  readonly #cache: Cache;
  readonly #file: IndexedFile;

  constructor(cache: Cache, file: IndexedFile) {
    const { index, duration, bitrate, format } = file;
    const { bytes, peakBytes } = index.stretches;
    this.#cache = cache;
    this.#file = file;
    this.duration = duration;
    this.bytes = bytes;
    this.bitrate = bitrate;
    this.peakBitrate = peakBytes * 8;
    this.zero = index.zero + index.shift;
    this.notes = index.notes;
    this.format = format;
  }

  indexAt(position: Seconds): number {
    const { stretches, zero } = this.#file.index;
    return lastAtOrBefore(stretches.keyframes.length, (n) => stretches.keyframes[n], zero + position * SECOND);
  }

  async extent(number: number, wait: Wait): Promise<Extent | undefined> {
    const { index, version: source, packed } = this.#file;
    if (number === BEFORE_FIRST)
      return { index: number, version: packed, from: 0, to: 0, start: 0, discontinuous: false };
    if (number >= index.count) return undefined;
    const name = `stretch ${number} of ${source.length}`;
    const version = await this.#cache.derive(
      source,
      name,
      recipeOf(this.#cache, this.#file, number, wait.deadline),
      wait,
    );
    const [from, to] = [index.stretches.bounds[number] as number, index.stretches.bounds[number + 1] as number];
    return {
      index: number,
      version,
      from: 0,
      to: version.length,
      start: Math.max(0, (from - index.zero) / SECOND),
      duration: (to - from) / SECOND,
      discontinuous: false,
      isSeamless: true,
    };
  }
}

function recipeOf(cache: Cache, { index, version, packed }: IndexedFile, number: number, due: Seconds) {
  const inputOf = (read: Read, borrow: Borrow): StretchInput => ({
    // These blocks are read again for the samples, and are dropped then.
    file: rangedFile(cache, version, (from, to) => read(version, from, to, 0), Math.max(due, cache.now())),
    readPacked: (from, to) => read(packed, from, to, 0),
    readMedia: ({ from, to, keepFrom }) => borrow(version, from, to, keepFrom),
  });
  const make = async (read: Read, borrow: Borrow) => {
    const plan = await index.readStretch(number, inputOf(read, borrow)).catch(naming(version));
    return () => resultOf(plan());
  };
  return { make };
}
