// All that is known of an MP4 file once it is open, and how each of its stretches is remuxed.
import { SlicecastError } from "../errors.ts";
import { SECOND, STAMP, type Ticks } from "../mpegts/clock.ts";
import type { Stamps } from "../mpegts/pes.ts";
import { Muxer } from "../remux/muxer.ts";
import type { PacketPlan } from "../remux/packet-plan.ts";
import { cutOf } from "../remux/schedule.ts";
import type { Sample } from "../remux/track.ts";
import { Box, damaged } from "./box.ts";
import type { PlacedBox, RangedFile } from "./file.ts";
import { FragmentIndex, type Window } from "./fragment-index.ts";
import { idOf, type Movie, readMovie, tablesOf } from "./movie.ts";
import { type PackedTrack, SamplePacker, unpackSamples } from "./packed-samples.ts";
import { Profile, type Stretches } from "./profile.ts";
import { finderIn, type Range, rangesOf } from "./ranges.ts";
import { SampleTable } from "./sample-table.ts";

const MOST_SAMPLES = 1 << 24;
const ROUNDING: Ticks = 100;
/** Enough to tell where the next stretch starts to read each track. */
const LOOK_AHEAD: Ticks = SECOND / 4;
/** The transport stream's clock at the title's first decode time. Its first packet is sent earlier. */
const FIRST_DTS: Ticks = 2 * SECOND;

/** What the "moov" box says, but for the packed samples themselves. */
export interface Tables {
  readonly movie: Movie;
  readonly tracks: readonly ReturnType<SampleTable["pack"]>[];
  readonly profile: Profile;
}

/** From a "moov" box. The same box always gives the same `packed` bytes, which lie in a `Workspace`. */
export function readTables(moov: Buffer, fileBytes: number): { tables: Tables; packed: Buffer } {
  const movie = readMovie(moov);
  const traks = Box.around(moov).get("moov").all("trak");
  const stblOf = (id: number): Box => tablesOf(traks.find((trak) => idOf(trak) === id) as Box);
  const all = movie.tracks.map((track) => new SampleTable(track, stblOf(track.id), fileBytes));
  const count = all.reduce((sum, table) => sum + table.count, 0);
  if (count > Math.min(MOST_SAMPLES, fileBytes)) throw damaged(`it counts ${count} samples`);
  const filled = all.filter((table) => table.count > 0);
  const start = Math.min(...filled.map((table) => table.start));
  const profile = count > 0 ? new Profile(start, Math.max(...filled.map((table) => table.end))) : new Profile(0, 0);
  const packer = new SamplePacker();
  const tracks = all.map((table) => table.pack(packer, profile, movie.defaults.size === 0));
  return { tables: { movie, tracks, profile }, packed: packer.bytes };
}

/** How samples are found. */
export interface IndexInput {
  readonly file: RangedFile;
  readPacked(from: number, to: number): Promise<Buffer>;
}

export interface StretchInput extends IndexInput {
  /** Its bytes, in parts. They are not looked at until the stretch is planned. */
  readMedia(range: Range): Promise<readonly Uint8Array[]>;
}

export class Mp4Index {
  readonly muxer: Muxer;
  readonly notes: readonly string[];
  /** On the movie's timeline, as `zero` is. */
  readonly stretches: Stretches;
  /** The first time that is shown. */
  readonly zero: Ticks;
  /** What is added to the movie's times to give the transport stream's. */
  readonly shift: Ticks;
  readonly #movie: Movie;
  readonly #packed: readonly PackedTrack[];
  readonly #fragments: FragmentIndex | undefined;

  static async open(tables: Tables, moov: PlacedBox, file: RangedFile): Promise<Mp4Index> {
    const { movie, tracks } = tables;
    const clocks = tracks.map(({ end }) => end);
    const isFragmented = movie.defaults.size > 0;
    const fragments = isFragmented ? await FragmentIndex.open(movie, file, moov.offset + moov.size, clocks) : undefined;
    return new Mp4Index(tables, fragments, file.length);
  }

  private constructor({ movie, tracks, profile }: Tables, fragments: FragmentIndex | undefined, fileBytes: number) {
    const spans = movie.tracks.flatMap(({ ticks, edit }, n) => {
      const [packed, first] = [tracks[n] as Tables["tracks"][number], fragments?.firsts[n]];
      if (packed.times.length === 0)
        return first ? { dts: first.dts, pts: Math.max(first.pts, edit.from), end: first.dts } : [];
      const end = Math.min(packed.end * ticks + edit.shift, fragments ? Infinity : edit.to);
      return { dts: Math.max(packed.from, edit.shift + packed.move), pts: packed.firstPts, end };
    });
    if (spans.length === 0)
      throw new SlicecastError("invalid-media", "It has no picture or sound, only their headers.");
    const start = Math.min(...spans.map(({ dts }) => dts));
    const whole = profile.over(start, Math.max(...spans.map(({ end }) => end), fragments?.end ?? start));
    fragments?.describe(whole, fileBytes);
    this.muxer = new Muxer(movie.tracks.map(({ track }) => track));
    this.notes = movie.notes;
    this.stretches = whole.stretches();
    this.zero = Math.min(...spans.map(({ pts }) => pts));
    this.shift = FIRST_DTS - start;
    this.#movie = movie;
    this.#packed = tracks;
    this.#fragments = fragments;
  }

  get count(): number {
    return this.stretches.bounds.length - 1;
  }

  /** The stream's first pictures, without their bytes. Their times are rounded as its stamps are. */
  async firstPictures(input: IndexInput): Promise<Stamps[]> {
    const { tracks } = this.#movie;
    if (tracks[0]?.track.kind !== "video") return [];
    const to = (this.stretches.bounds[0] as number) + SECOND;
    const [pictures = []] = await this.#locate(
      tracks.map(() => ({ from: Number.NEGATIVE_INFINITY, to })),
      input,
    );
    const stamp = (time: Ticks): Ticks => Math.round((time + this.shift) / STAMP) * STAMP;
    return pictures.map(({ pts, dts }) => ({ pts: stamp(pts), dts: stamp(dts) }));
  }

  /** Reads a stretch's samples, and returns the function that plans their packets. */
  async readStretch(number: number, input: StretchInput): Promise<() => PacketPlan> {
    const { shift } = this;
    const { bounds } = this.stretches;
    const boundAt = (n: number) => (n > 0 && n < this.count ? (bounds[n] as number) + shift : undefined);
    const [from, to] = [boundAt(number), boundAt(number + 1)];
    // The muxer makes the exact cut, so these only must not fall short by rounding.
    const windows = this.#movie.tracks.map(({ track: { kind } }) => ({
      from: from === undefined ? Number.NEGATIVE_INFINITY : cutOf(kind, from) - shift - ROUNDING,
      to: to === undefined ? Number.POSITIVE_INFINITY : cutOf(kind, to) - shift + ROUNDING,
    }));
    const located = await this.#locate(windows, input);
    const needed = located.map((all, n) => all.filter(({ dts }) => dts < (windows[n] as Window).to));
    const later = located.flatMap((all, n) => all.slice(needed[n]?.length).map(({ at }) => at));
    if (this.#fragments && to !== undefined)
      later.push(this.#fragments.offsetAt(Math.min(...windows.map((window) => window.to))));
    const ranges = rangesOf(needed, to === undefined ? undefined : later);
    const media = await Promise.all(ranges.map((range) => input.readMedia(range)));
    return () => {
      const partAt = finderIn(ranges, media);
      const samples = needed.map((all) =>
        all.map(({ at, size, dts, pts, isKey, track }): Sample => {
          const { bytes, rest, offset } = partAt(at, size);
          return { bytes, rest, at: at - offset, size, dts: dts + shift, pts: pts + shift, isKey, track };
        }),
      );
      return this.muxer.plan({ samples, from, to });
    };
  }

  /** Each track's samples in its window, and some after it. */
  async #locate(windows: readonly Window[], { file, readPacked }: IndexInput): Promise<Sample[][]> {
    const [inFragments, ...inTables] = await Promise.all([
      this.#fragments?.locate(file, windows),
      ...this.#movie.tracks.map((track, n) => {
        const { from, to } = windows[n] as Window;
        return unpackSamples(track, this.#packed[n] as PackedTrack, { from, to: to + LOOK_AHEAD }, readPacked);
      }),
    ]);
    return inTables.map((all, n) => all.concat(inFragments?.[n] ?? []));
  }
}
