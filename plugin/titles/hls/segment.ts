// Finds the bytes of what a media playlist lists.
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Segment } from "../../../adapters/hls/playlist.ts";
import type { Resource } from "../../../adapters/hls/segment-tags.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Cache, OpenOptions, Version } from "../../cache/cache.ts";
import type { Wait } from "../source.ts";
import type { Snapshot } from "./snapshot.ts";

/** The bytes `[from, to)` of one cached object. */
export interface Bytes {
  readonly version: Version;
  readonly from: number;
  readonly to: number;
}

export async function openResource(
  cache: Cache,
  { version: playlist }: Snapshot,
  { uri, range }: Resource,
  options: OpenOptions,
): Promise<Bytes> {
  const key = cache.resolve(playlist, uri);
  const want = range && { from: range.from, to: Math.min(range.to, range.from + cache.blockBytes) };
  let version = await cache.open(key, { ...options, want });
  if (!range) return wholeOf(version);
  if (range.to > version.length) {
    if (version.growing) await cache.grow(version, options);
    else version = await cache.open(key, { ...options, want, maxAge: 0, staleIfError: false });
  }
  if (range.to <= version.length) return { version, ...range };
  const detail = `${titleOfKey(key)} has ${version.length} bytes, but an EXT-X-BYTERANGE ends at ${range.to}`;
  throw new SlicecastError("invalid-playlist", detail);
}

/** The media sequence number for which the origin last vouched for a version. */
const sequences = new WeakMap<Version, number>();

/** Opens segment `n` of the snapshot. It fails soon, so that the caller can go on to another. */
export async function openSegment(
  cache: Cache,
  snapshot: Snapshot,
  n: number,
  { deadline, signal }: Wait,
): Promise<Bytes> {
  const { ended, duration, sequence, segments } = snapshot.playlist;
  const segment = segments[n] as Segment;
  // A live encoder may use a name again, under a later number. After a restart it may use the number again too.
  const cached = cache.peek(cache.resolve(snapshot.version, segment.uri));
  const vouched = cached && sequences.get(cached);
  const isSure = segment.range !== undefined || vouched === sequence + n || (ended && vouched === undefined);
  const maxAge = isSure ? (ended ? undefined : duration) : 0;
  const bytes = await openResource(cache, snapshot, segment, { deadline, signal, maxAge, staleIfError: isSure });
  if (!ended || !isSure) sequences.set(bytes.version, sequence + n);
  return bytes;
}

export const wholeOf = (version: Version): Bytes => ({ version, from: 0, to: version.length });

/** What is decrypted or remuxed is held whole for a moment, outside the arena. */
const MAX_CONVERTED_BYTES = 128 << 20;

export function checkSize(bytes: Bytes): Bytes {
  const size = bytes.to - bytes.from;
  if (size <= MAX_CONVERTED_BYTES) return bytes;
  const limit = `the limit for one that is encrypted or remuxed is ${MAX_CONVERTED_BYTES}. Cut shorter segments`;
  throw new SlicecastError(
    "unsupported-media",
    `${titleOfKey(bytes.version.key)} is a segment of ${size} bytes, and ${limit}.`,
  );
}

const serials = new WeakMap<Version, number>();
let lastSerial = 0;

/** Tells these bytes from all others, in the name of what is derived from them. */
export function idOf({ version, from, to }: Bytes): string {
  if (!serials.has(version)) serials.set(version, ++lastSerial);
  return `${serials.get(version)}:${from}-${to}`;
}
