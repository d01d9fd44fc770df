// A segment in the clear, with its initialization section, and the samples in it.
import { createHash } from "node:crypto";
import { SlicecastError } from "../../../adapters/errors.ts";
import { demux, demuxFragments, type Stream } from "../../../adapters/hls/demux.ts";
import type { Segment } from "../../../adapters/hls/playlist.ts";
import type { InitSection } from "../../../adapters/hls/segment-tags.ts";
import { type Movie, readMovie } from "../../../adapters/mp4/movie.ts";
import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import { SYNC_BYTE } from "../../../adapters/mpegts/packet.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Track } from "../../../adapters/remux/track.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { Findings } from "../findings.ts";
import type { Wait } from "../source.ts";
import { decrypted } from "./decryption.ts";
import { type Bytes, checkSize, idOf, openResource, openSegment, wholeOf } from "./segment.ts";
import type { Snapshot } from "./snapshot.ts";

const MAX_INIT_BYTES = 1 << 20;

/** Segment `n` of a snapshot. */
export interface Listing {
  readonly snapshot: Snapshot;
  readonly n: number;
}

/** An initialization section: a movie header, or a transport stream's PAT and PMT. */
type Init = { readonly id: string } & ({ readonly movie: Movie } | { readonly tables: Buffer });

export interface Part extends Bytes {
  /** Set for fMP4. */
  readonly init?: Extract<Init, { movie: Movie }> | undefined;
}

/** Has the errors of `read` name the object that it is about. */
function about<T>({ key }: Version, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof SlicecastError)) throw error;
    throw new SlicecastError(error.code, `${titleOfKey(key)} cannot be played. ${error.detail}`);
  }
}

export const segmentOf = ({ snapshot, n }: Listing): Segment => snapshot.playlist.segments[n] as Segment;

/** By playlist. */
const inits = new Findings<Init>(16);

async function readInit(cache: Cache, listing: Listing, init: InitSection, { deadline }: Wait): Promise<Init> {
  const { snapshot, n } = listing;
  // All sessions share the answer, so no one's signal cancels it.
  const wait = { deadline, signal: new AbortController().signal };
  // An encoder that restarts writes a new one under the old name.
  const maxAge = snapshot.playlist.ended ? undefined : 0;
  let bytes = await openResource(cache, snapshot, init, { ...wait, maxAge, staleIfError: true });
  if (bytes.to - bytes.from > MAX_INIT_BYTES) {
    const detail = `${titleOfKey(bytes.version.key)} is an EXT-X-MAP of more than ${MAX_INIT_BYTES} bytes`;
    throw new SlicecastError("invalid-playlist", detail);
  }
  const sequence = snapshot.playlist.sequence + n;
  if (init.encryption) bytes = await decrypted(cache, snapshot, bytes, { ...init.encryption, sequence }, wait);
  const read = await cache.read(bytes.version, bytes.from, bytes.to, wait);
  const id = createHash("sha256").update(read).digest("base64url");
  return read[0] === SYNC_BYTE ? { id, tables: read } : { id, movie: about(bytes.version, () => readMovie(read)) };
}

/** `opened` is the segment as the origin has it. */
export async function partOf(cache: Cache, listing: Listing, opened: Bytes, wait: Wait): Promise<Part> {
  const { snapshot, n } = listing;
  const { encryption, init: section } = segmentOf(listing);
  const sequence = snapshot.playlist.sequence + n;
  const [bytes, init] = await Promise.all([
    encryption ? decrypted(cache, snapshot, opened, { ...encryption, sequence }, wait) : opened,
    section &&
      unlessAborted(
        inits.of(snapshot.version, [section.uri, section.range?.from], () => readInit(cache, listing, section, wait)),
        wait.signal,
      ),
  ]);
  return !init || "movie" in init ? { ...bytes, init } : withTables(cache, checkSize(bytes), init, wait);
}

async function withTables(
  cache: Cache,
  { version, from, to }: Bytes,
  init: { id: string; tables: Buffer },
  wait: Wait,
) {
  const make = async (read: Read) => Buffer.concat([init.tables, await read(version, from, to)]);
  return wholeOf(await cache.derive(version, `whole ${from}-${to} ${init.id}`, { make }, wait));
}

export const openPart = async (cache: Cache, listing: Listing, wait: Wait): Promise<Part> =>
  partOf(cache, listing, await openSegment(cache, listing.snapshot, listing.n, wait), wait);

export const idOfPart = (part: Part): string => `${idOf(part)}:${part.init?.id ?? ""}`;

export type Read = (version: Version, from: number, to: number) => Promise<Buffer>;

/** Pictures first. */
export async function streamsOf(part: Part, read: Read): Promise<Stream[]> {
  const { version, from, to } = checkSize(part);
  const bytes = await read(version, from, to);
  return about(version, () => {
    const streams = part.init ? demuxFragments(part.init.movie, bytes) : demux(bytes);
    if (streams.every(({ samples }) => samples.length === 0))
      throw new SlicecastError("invalid-media", "It has no picture or sound.");
    const video = streams.find(({ track }) => track.kind === "video");
    return [...(video ? [video] : []), ...streams.filter(({ track }) => track.kind === "audio")];
  });
}

/** What must be known of a part to plan with it. */
export interface Outline {
  readonly tracks: readonly Track[];
  /** The first and the last decode time of its first track that has samples, as the part states them. */
  readonly first: Ticks;
  readonly last: Ticks;
}

/** One file may hold all the segments of a film. */
const outlines = new Findings<Outline>(4096);

export function outlineOf(cache: Cache, part: Part, { deadline, signal, patient }: Wait): Promise<Outline> {
  const outline = outlines.of(part.version, [idOfPart(part)], async () => {
    const streams = await streamsOf(part, (version, from, to) => cache.read(version, from, to, { deadline, patient }));
    const samples = streams.find(({ samples }) => samples.length > 0)?.samples ?? [];
    return { tracks: streams.map(({ track }) => track), first: samples[0]?.dts ?? 0, last: samples.at(-1)?.dts ?? 0 };
  });
  return unlessAborted(outline, signal);
}
