// Finds the samples of a fragmented file by time. It starts from what an index tells, or from nothing, and learns the
// place of each fragment that it meets.
import { SlicecastError } from "../errors.ts";
import { SECOND, type Ticks } from "../mpegts/clock.ts";
import type { Sample } from "../remux/track.ts";
import { lastAtOrBefore } from "../search.ts";
import { Box, damaged } from "./box.ts";
import { findBox, type RangedFile } from "./file.ts";
import { type Fragment, readFragment } from "./fragment.ts";
import { POINT_SPACING, type Points, randomAccessPoints, segmentIndexPoints } from "./fragment-points.ts";
import type { Movie, MovieTrack } from "./movie.ts";
import type { Profile } from "./profile.ts";

export interface Window {
  readonly from: Ticks;
  readonly to: Ticks;
}

/** How far apart in time the tracks of one part of the file may be. */
const LONGEST_SKEW: Ticks = 12 * SECOND;
const STEPS_BACK: readonly Ticks[] = [0, LONGEST_SKEW / 4, LONGEST_SKEW];
/** A search stops this close before its goal: reading on is quicker than another round. */
const CLOSE_ENOUGH: Ticks = 6 * SECOND;
const SCAN_BYTES = 1 << 20;
const MOST_SEARCH_ROUNDS = 24;
/** Fragments that state no times can only be read from the first on. */
const MOST_UNTIMED_BYTES = 256 << 20;
const MOST_WINDOW_SAMPLES = 1 << 18;
/** A "moof" box's type, and the header of the "mfhd" that starts it. */
const MOOF_START = Buffer.from("moof\0\0\0\x10mfhd", "latin1");

const unsupported = (what: string): SlicecastError =>
  new SlicecastError("unsupported-media", `${what} Remux it as a plain MP4: ffmpeg -i IN -map 0 -c copy OUT.mp4`);

export class FragmentIndex {
  /** Each track's first sample, if it has one near the start. */
  readonly firsts: (Sample | undefined)[] = [];
  end: Ticks = Number.NEGATIVE_INFINITY;
  readonly #movie: Movie;
  /** Of fragments that have samples of the first track, with the first one's decode time. */
  #points: Points;
  /** By offset, for fragments that state no times. */
  readonly #clocks = new Map<number, readonly number[]>();
  #isIndexed = false;
  #isTimed = true;

  /** Nothing if no fragment follows `from`. `clocks` is where each track's sample tables end. */
  static async open(
    movie: Movie,
    file: RangedFile,
    from: number,
    clocks: number[],
  ): Promise<FragmentIndex | undefined> {
    const lead = movie.tracks[0] as MovieTrack;
    let listed: Points | undefined;
    let box = await findBox(file, from, ["moof", "sidx"]);
    for (let n = 0; box?.type === "sidx"; n++) {
      const end = box.offset + box.size;
      listed ??= segmentIndexPoints(Box.around(await file.read(box.offset, end)).get("sidx"), end, lead, file.length);
      box = await findBox(file, end, n < movie.defaults.size ? ["moof", "sidx"] : ["moof"]);
    }
    if (!box) return undefined;
    file.expect(Math.max(0, file.length - SCAN_BYTES), file.length);
    const index = new FragmentIndex(movie, box.offset, clocks);
    const firstLead = await index.#readStart(file);
    if (!index.#isTimed && file.length > MOST_UNTIMED_BYTES) throw unsupported("Its fragments state no times.");
    if (index.#isTimed) index.#adopt(listed ?? (await randomAccessPoints(file, lead)), firstLead);
    await index.#readEnd(file);
    return index;
  }

  private constructor(movie: Movie, offset: number, clocks: number[]) {
    this.#movie = movie;
    this.#points = { offsets: [offset], times: [Number.NEGATIVE_INFINITY] };
    this.#clocks.set(offset, clocks);
  }

  /** Adds the fragments' bytes; and their starts, which are keyframes in any file that has an index. */
  describe(profile: Profile, fileBytes: number): void {
    const { offsets, times } = this.#points;
    const first = this.firsts[0];
    const step = this.#isIndexed ? 1 : offsets.length;
    for (let n = 0; n < offsets.length; n += step) {
      const time = n > 0 ? (times[n] as number) : (first?.dts ?? profile.start);
      profile.spread(time, times[n + step] ?? this.end, (offsets[n + step] ?? fileBytes) - (offsets[n] as number));
      if (this.#isIndexed && first) profile.addKeyframe(time, time + first.pts - first.dts);
    }
  }

  /** Where a read for this time starts, as far as is known. */
  offsetAt(time: Ticks): number {
    return this.#points.offsets[this.#pointAt(time)] as number;
  }

  /** Each track's samples in its window of decode times, and those after it that the same fragments hold. */
  async locate(file: RangedFile, windows: readonly Window[]): Promise<Sample[][]> {
    const from = Math.min(...windows.map((window) => window.from));
    const to = Math.max(...windows.map((window) => window.to));
    let found: Sample[][] = [];
    for (const back of STEPS_BACK) {
      await this.#search(file, from - back);
      const point = this.#pointAt(from - back);
      file.expect(this.#points.offsets[point] as number, this.#guessOffset(file, to));
      found = windows.map(() => []);
      const [starts, ends] = [[] as Ticks[], windows.map(() => Number.NEGATIVE_INFINITY)];
      await this.#walk(file, point, (fragment) => {
        fragment.samples.forEach((samples, n) => {
          const [kept, window] = [found[n] as Sample[], windows[n] as Window];
          if (samples[0]) [starts[n], ends[n]] = [starts[n] ?? samples[0].dts, this.#endOf(fragment, n)];
          for (const one of samples) if (one.dts >= window.from && one.dts < to + LONGEST_SKEW) kept.push(one);
          if (kept.length > MOST_WINDOW_SAMPLES) throw damaged("too many of its samples have the same time");
        });
        return windows.every((window, n) => (ends[n] as number) >= window.to) || Math.max(...ends) > to + LONGEST_SKEW;
      });
      if (point === 0 || starts.every((start, n) => start <= (windows[n] as Window).from)) break;
    }
    return found;
  }

  #pointAt(time: Ticks): number {
    const { times } = this.#points;
    return lastAtOrBefore(times.length, (n) => times[n], time);
  }

  /** When the sample after a fragment's last is decoded. */
  #endOf({ clocks, moves }: Fragment, n: number): Ticks {
    const { ticks, edit } = this.#movie.tracks[n] as MovieTrack;
    return (clocks[n] as number) * ticks + edit.shift - (moves[n] as number);
  }

  /** Where the fragment that holds a time ends; without an index, about where the time is. */
  #guessOffset(file: RangedFile, time: Ticks): number {
    const { offsets, times } = this.#points;
    const n = this.#pointAt(time);
    const [low, high] = [offsets[n] as number, offsets[n + 1] ?? file.length];
    const start = Math.max(times[n] as number, this.firsts[0]?.dts ?? 0);
    const share = this.#isIndexed ? 1 : (time - start) / ((times[n + 1] ?? this.end) - start);
    return low + Math.floor((high - low) * (Math.max(0, Math.min(1, share)) || 0));
  }

  /** Returns the offset of the first fragment with samples of the first track. */
  async #readStart(file: RangedFile): Promise<number | undefined> {
    let [start, firstLead] = [Number.POSITIVE_INFINITY, undefined as number | undefined];
    const { tracks } = this.#movie;
    const isCutOff = await this.#walk(file, 0, ({ samples, isTimed }, offset) => {
      this.#isTimed &&= isTimed;
      if (samples[0]?.length) firstLead ??= offset;
      for (const [n, [first]] of samples.entries()) this.firsts[n] ??= first;
      const times = samples.flatMap((all) => all[0]?.dts ?? []);
      start = Math.min(start, ...times);
      return tracks.every((_, n) => this.firsts[n]) || Math.max(...times) > start + 2 * LONGEST_SKEW;
    });
    if (isCutOff && tracks.some((_, n) => !this.firsts[n]))
      throw unsupported("Its tracks' fragments are not interleaved.");
    return firstLead;
  }

  /** An index's times are those of presentation, so they are set against the first fragment's decode time. */
  #adopt(listed: Points | undefined, firstLead: number | undefined): void {
    const first = this.firsts[0];
    if (!listed || !first || listed.offsets.length < 2 || (listed.offsets[0] as number) > (firstLead ?? 0)) return;
    const shift = first.dts - (listed.times[0] as number);
    listed.offsets[0] = this.#points.offsets[0] as number;
    const times = listed.times.map((time, n) => (n > 0 ? time + shift : Number.NEGATIVE_INFINITY));
    this.#points = { offsets: listed.offsets, times };
    this.#isIndexed = true;
  }

  /** A header's duration is often missing or wrong, so the last fragment is asked. */
  async #readEnd(file: RangedFile): Promise<void> {
    const last = (): number => this.#points.offsets.at(-1) as number;
    for (let span = SCAN_BYTES; this.#isTimed && !this.#isIndexed && file.length - span > last(); span *= 2)
      await this.#scan(file, file.length - span, file.length - (span > SCAN_BYTES ? span / 2 : 0));
    await this.#walk(file, this.#points.offsets.length - 1, (fragment) => {
      for (const [n, all] of fragment.samples.entries())
        if (all.length > 0) this.end = Math.max(this.end, this.#endOf(fragment, n));
      return false;
    });
  }

  /** Learns of a fragment shortly before a time. */
  async #search(file: RangedFile, time: Ticks): Promise<void> {
    let barren = file.length;
    for (let round = 0; this.#isTimed && !this.#isIndexed && round < MOST_SEARCH_ROUNDS; round++) {
      const n = this.#pointAt(time);
      const { offsets, times } = this.#points;
      const [low, high] = [offsets[n] as number, Math.min(barren, offsets[n + 1] ?? file.length)];
      if (time - Math.max(times[n] as number, this.firsts[0]?.dts ?? 0) <= CLOSE_ENOUGH || high - low <= SCAN_BYTES)
        return;
      const guess = this.#guessOffset(file, time - CLOSE_ENOUGH / 2);
      const from = round % 3 < 2 && guess > low && guess < high ? guess : Math.floor((low + high) / 2);
      const count = offsets.length;
      await this.#scan(file, from, high);
      if (offsets.length === count || (times[n + 1] as number) > time) barren = from;
    }
  }

  /** Learns of the first fragment that starts in some bytes, which is found by its looks. */
  async #scan(file: RangedFile, from: number, to: number): Promise<void> {
    for (let offset = from; offset < to; offset += SCAN_BYTES) {
      const bytes = await file.read(offset, Math.min(to, offset + SCAN_BYTES) + 4 + MOOF_START.length);
      const at = bytes.indexOf(MOOF_START, 4);
      if (at < 0) continue;
      await this.#walkFrom(file, offset + at - 4, ({ samples }, place) => samples[0]?.length !== 0 || place >= to);
      return;
    }
  }

  #walk(file: RangedFile, point: number, visit: (fragment: Fragment, offset: number) => boolean): Promise<boolean> {
    return this.#walkFrom(file, this.#points.offsets[point] as number, visit);
  }

  /** Hands fragments to `visit` until it returns true, which this then does, or the file ends. */
  async #walkFrom(file: RangedFile, from: number, visit: (fragment: Fragment, offset: number) => boolean) {
    let clocks = this.#clocks.get(from) ?? [];
    for (
      let box = await findBox(file, from, ["moof"]);
      box;
      box = await findBox(file, box.offset + box.size, ["moof"])
    ) {
      const { offset, size } = box;
      const moof = Box.around(await file.read(offset, offset + size)).get("moof");
      const fragment = readFragment(this.#movie, moof, { offset, fileBytes: file.length, clocks });
      const isEnough = visit(fragment, offset);
      const first = fragment.samples[0]?.[0];
      if (first && this.#learn(offset, first.dts) && !this.#isTimed) this.#clocks.set(offset, clocks);
      if (isEnough) return true;
      clocks = fragment.clocks;
    }
    return false;
  }

  #learn(offset: number, time: Ticks): boolean {
    const { offsets, times } = this.#points;
    const n = lastAtOrBefore(offsets.length, (index) => offsets[index], offset);
    const fits = time >= (times[n] as number) + POINT_SPACING && time + POINT_SPACING <= (times[n + 1] ?? Infinity);
    // Sound may lie before the first picture, so only the file's first fragment stands for that.
    if (this.#isIndexed || offsets[n] === offset || !fits || time <= (this.firsts[0]?.dts ?? time)) return false;
    offsets.splice(n + 1, 0, offset);
    times.splice(n + 1, 0, time);
    return true;
  }
}
