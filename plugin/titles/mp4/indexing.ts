// Reads an MP4's index once for each version, for all its viewers.
import { SlicecastError } from "../../../adapters/errors.ts";
import { findMovie, type RangedFile } from "../../../adapters/mp4/file.ts";
import { Mp4Index, readTables, type Tables } from "../../../adapters/mp4/mp4-index.ts";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { beatOf } from "../../../adapters/mpegts/timing/survey.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import { formatOf } from "../../../adapters/remux/program.ts";
import { Reused } from "../../../adapters/remux/workspace.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { Borrow, Read } from "../../cache/store/derived-version.ts";
import { Findings } from "../findings.ts";
import type { Wait } from "../source.ts";

export interface IndexedFile {
  readonly version: Version;
  readonly index: Mp4Index;
  /** Its sample tables. As a cached object they count in `memory`, and are made again if they were evicted. */
  readonly packed: Version;
  readonly duration: Seconds;
  /** The mean rate and the format of the transport stream. */
  readonly bitrate: number;
  readonly format: Format;
}

const findings = new Findings<IndexedFile>(1);
let attempts = 0;
const reused = new Reused<Buffer>(Buffer.allocUnsafeSlow);

/** It lasts until the next call. */
function joined(parts: readonly Uint8Array[], length: number): Buffer {
  const bytes = reused.atLeast(length);
  let at = 0;
  for (const part of parts) {
    bytes.set(part, at);
    at += part.length;
  }
  return bytes.subarray(0, at);
}

/** For `catch`: a refusal then names its title. */
export const naming =
  ({ key }: Version) =>
  (error: unknown): never => {
    const isRefusal = error instanceof SlicecastError && error.code.endsWith("-media");
    throw isRefusal ? new SlicecastError(error.code, `${titleOfKey(key)} cannot be played. ${error.detail}`) : error;
  };

export const rangedFile = (cache: Cache, version: Version, read: RangedFile["read"], due: Seconds): RangedFile => ({
  length: version.length,
  read,
  expect: (from, to) => cache.prefetch(version, from, to, due),
});

async function readIndex(cache: Cache, version: Version, deadline: Seconds): Promise<IndexedFile> {
  const { length, key } = version;
  const file = rangedFile(cache, version, (from, to) => cache.read(version, from, to, { deadline }), deadline);
  const moov = await findMovie(file);
  let first: Tables | "taken" | undefined;
  const make = async (_: Read, borrow: Borrow) => {
    const parts = await borrow(version, moov.offset, moov.offset + moov.size, moov.offset + moov.size);
    return () => {
      const { tables, packed } = readTables(joined(parts, moov.size), length);
      first ??= tables;
      return packed;
    };
  };
  // A name that is new makes the recipe run now, and only a run gives the tables.
  const packed = await cache.derive(version, `index ${++attempts}`, { make }, { deadline });
  const tables = first as Tables;
  first = "taken";
  const index = await Mp4Index.open(tables, moov, file);
  const { bounds, bytes } = index.stretches;
  const end = bounds.at(-1) as number;
  const duration = Math.max(0.001, (end - index.zero) / SECOND);
  const bitrate = (bytes * 8) / Math.max(1, (end - (bounds[0] as number)) / SECOND);
  const readPacked = (from: number, to: number) => cache.read(packed, from, to, { deadline });
  const format = formatOf(index.muxer.tracks, bitrate, beatOf(await index.firstPictures({ file, readPacked })));
  // Each runs through the whole title, so it is as hot as the title's viewers make it.
  for (const one of [version, packed])
    cache.place(one, { title: key, start: 0, from: 0, bytesPerSecond: one.length / duration });
  return { version, index, packed, duration, bitrate, format };
}

export function indexOf(cache: Cache, version: Version, { deadline, signal }: Wait): Promise<IndexedFile> {
  const found = findings.of(version, [version.length], () =>
    readIndex(cache, version, deadline).catch(naming(version)),
  );
  return unlessAborted(found, signal);
}
