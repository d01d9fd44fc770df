// Movie fragments (ISO 14496-12, 8.8).
import type { Ticks } from "../mpegts/clock.ts";
import type { Sample } from "../remux/track.ts";
import { Box, damaged } from "./box.ts";
import type { Movie, MovieTrack, SampleDefaults } from "./movie.ts";

/** Ten minutes of pictures and of several sounds. */
const MOST_SAMPLES = 1 << 18;
const NOT_SYNC = 0x10000;
/** Smooth Streaming's box for a fragment's time. */
const TFXD = Buffer.from("6d1d9b0542d544e680e2141daff757b2", "hex");
const NO_DEFAULTS: SampleDefaults = { description: 1, duration: 0, size: 0, flags: 0 };

/** Stands for a sample's bytes until they are read. Its `at` is then an offset in the file. */
export const UNREAD: Uint8Array = Buffer.alloc(0);

export interface Fragment {
  /** For each of the movie's tracks. */
  readonly samples: Sample[][];
  /** When each track's next sample is decoded, in its own units. */
  readonly clocks: number[];
  /** How far each track's decode times were moved back. */
  readonly moves: Ticks[];
  /** It states its own times, so it can be read without the fragments before it. */
  readonly isTimed: boolean;
}

export interface FragmentPlace {
  /** Of the "moof" box in the file. */
  readonly offset: number;
  readonly fileBytes: number;
  /** The `clocks` of the fragment before. */
  readonly clocks: readonly number[];
}

function timeOf(traf: Box): number | undefined {
  const tfdt = traf.find("tfdt");
  const box = tfdt ?? traf.all("uuid").find((one) => one.rest().subarray(0, 16).equals(TFXD));
  if (!tfdt) box?.skip(16);
  // A time of 64 bits may be negative, where the sound starts with priming.
  return box?.full().version === 1 ? box.int(8) : box?.uint(4);
}

interface Run {
  offset: number;
  time: number;
  /** How many more samples the fragment may have. */
  room: number;
  move: Ticks;
}

/**
 * Signed composition offsets let a picture be shown before its decode time. A transport stream does not, so those times
 * move back. Two pictures suit nearly every encoder, and keep the move the same from one fragment to the next.
 */
const REORDERED_PICTURES = 2;

function readRun(trun: Box, run: Run, base: number, defaults: SampleDefaults, track: MovieTrack | undefined): Sample[] {
  const { flags, version } = trun.full();
  const count = trun.uint(4);
  if (flags & 1) run.offset = base + trun.int(4);
  const firstFlags = flags & 4 ? trun.uint(4) : undefined;
  trun.fitting(count, 4 * [0x100, 0x200, 0x400, 0x800].filter((field) => flags & field).length);
  run.room -= count;
  if (run.room < 0) throw damaged(`a fragment counts ${count} samples, which is more than it can hold`);
  const samples: (Sample & { dts: Ticks })[] = [];
  const described = defaults.description > 1 ? track?.descriptions[defaults.description - 1] : undefined;
  let [shortest, earliest] = [Number.POSITIVE_INFINITY, 0];
  for (let n = 0; n < count; n++) {
    const duration = flags & 0x100 ? trun.uint(4) : defaults.duration;
    const size = flags & 0x200 ? trun.uint(4) : defaults.size;
    const own = flags & 0x400 ? trun.uint(4) : defaults.flags;
    const delay = flags & 0x800 ? trun.int(4) : 0;
    if (track) {
      const dts = run.time * track.ticks + track.edit.shift;
      const isKey = !((n === 0 ? (firstFlags ?? own) : own) & NOT_SYNC);
      samples.push({
        bytes: UNREAD,
        at: run.offset,
        size,
        dts,
        pts: dts + delay * track.ticks,
        isKey,
        track: described,
      });
    }
    [shortest, earliest] = [Math.min(shortest, duration), Math.min(earliest, delay)];
    run.offset += size;
    run.time += duration;
  }
  if (track?.track.kind === "video" && count > 0 && (version === 1 || earliest < 0)) {
    run.move = Math.max(-earliest, REORDERED_PICTURES * shortest) * track.ticks;
    for (const sample of samples) sample.dts -= run.move;
  }
  return samples;
}

export function readFragment(movie: Movie, moof: Box, place: FragmentPlace): Fragment {
  const samples = movie.tracks.map((): Sample[] => []);
  const clocks = movie.tracks.map((_, n) => place.clocks[n] ?? 0);
  const run: Run = { offset: place.offset, time: 0, room: Math.min(MOST_SAMPLES, place.fileBytes), move: 0 };
  const moves = clocks.map(() => 0);
  let isTimed = true;
  for (const traf of moof.all("traf")) {
    const tfhd = traf.get("tfhd").full();
    const id = tfhd.uint(4);
    const given = movie.defaults.get(id) ?? NO_DEFAULTS;
    const field = (flag: number, otherwise: number): number => (tfhd.flags & flag ? tfhd.uint(4) : otherwise);
    const base = tfhd.flags & 1 ? tfhd.uint(8) : tfhd.flags & 0x20000 ? place.offset : run.offset;
    const defaults = {
      description: field(0x02, given.description),
      duration: field(0x08, given.duration),
      size: field(0x10, given.size),
      flags: field(0x20, given.flags),
    };
    const index = movie.tracks.findIndex((track) => track.id === id);
    const time = timeOf(traf);
    [run.offset, run.time, run.move] = [base, time ?? clocks[index] ?? 0, 0];
    const read = traf.all("trun").flatMap((trun) => readRun(trun, run, base, defaults, movie.tracks[index]));
    if (index < 0) continue;
    if (read.some(({ at, size }) => at < 0 || at + size > place.fileBytes))
      throw damaged("a fragment's samples lie past its end, so it may have been cut short");
    for (const sample of read) samples[index]?.push(sample);
    [clocks[index], moves[index]] = [run.time, run.move];
    isTimed &&= time !== undefined;
  }
  return { samples, clocks, moves, isTimed };
}

/** The samples of each of the movie's tracks in a media segment, which is one or more fragments. */
export function samplesOfSegment(movie: Movie, bytes: Buffer): Sample[][] {
  const samples = movie.tracks.map((): Sample[] => []);
  let clocks: readonly number[] = [];
  let room = Math.min(MOST_SAMPLES, bytes.length);
  for (const moof of Box.around(bytes).all("moof")) {
    const fragment = readFragment(movie, moof, { offset: moof.start, fileBytes: bytes.length, clocks });
    clocks = fragment.clocks;
    fragment.samples.forEach((all, n) => {
      room -= all.length;
      if (room < 0) throw damaged("a segment counts more samples than it can hold");
      for (const sample of all) samples[n]?.push({ ...sample, bytes });
    });
  }
  return samples;
}
