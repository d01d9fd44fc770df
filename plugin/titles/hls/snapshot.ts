// Reads playlists from the cache, once for all who follow them.
import { type ErrorCode, SlicecastError } from "../../../adapters/errors.ts";
import { checkPlaylistSize, type MediaPlaylist, type Playlist, parsePlaylist } from "../../../adapters/hls/playlist.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { Wait } from "../source.ts";

const SHORTEST_RELOAD: Seconds = 0.1;
const LONGEST_RELOAD: Seconds = 5;

export const hasCode = (error: unknown, codes: readonly ErrorCode[]): error is SlicecastError =>
  error instanceof SlicecastError && codes.includes(error.code);

export const isFailureOfOrigin = (error: unknown): boolean =>
  hasCode(error, ["origin-failed", "title-not-found", "title-changed"]);

export const isDamage = (error: unknown): boolean => hasCode(error, ["invalid-media", "not-transport-stream"]);

const parses = new WeakMap<Version, Promise<Playlist>>();

export const isKnownPlaylist = (version: Version): boolean => parses.has(version);

/** Each version is read and parsed once, for all who ask. So no one caller's signal may cancel it. */
export function readPlaylist(cache: Cache, version: Version, deadline: Seconds): Promise<Playlist> {
  let parsed = parses.get(version);
  if (!parsed) {
    parsed = (async () => {
      checkPlaylistSize(version.length);
      return parsePlaylist(await cache.read(version, 0, version.length, { deadline }));
    })();
    parses.set(version, parsed);
    parsed.catch((error) => hasCode(error, ["invalid-playlist"]) || parses.delete(version));
  }
  return parsed;
}

/** A media playlist as it was at one moment. */
export interface Snapshot {
  readonly version: Version;
  readonly playlist: MediaPlaylist;
}

async function readSnapshot(cache: Cache, version: Version, deadline: Seconds): Promise<Snapshot> {
  const playlist = await readPlaylist(cache, version, deadline);
  const name = titleOfKey(version.key);
  if (playlist.kind === "master") {
    throw new SlicecastError("invalid-playlist", `${name} is a master playlist where a media playlist should be`);
  }
  if (playlist.unsupported) {
    throw new SlicecastError("unsupported-playlist", `${name} cannot be relayed: ${playlist.unsupported}`);
  }
  if (playlist.ended ? playlist.segments.every((segment) => segment.gap) : playlist.segments.length === 0) {
    throw new SlicecastError("invalid-playlist", `${name} lists no segment to play`);
  }
  return { version, playlist };
}

export const reloadInterval = ({ targetDuration }: MediaPlaylist): Seconds =>
  Math.min(Math.max(targetDuration / 2, SHORTEST_RELOAD), LONGEST_RELOAD);

const reloads = new WeakMap<Cache, Map<string, Promise<Snapshot>>>();

/** One request in each interval serves every session, even where the origin's headers would have each ask for itself. */
export function reload(
  cache: Cache,
  { version: { key }, playlist }: Snapshot,
  { deadline, signal }: Wait,
): Promise<Snapshot> {
  const recent = reloads.get(cache) ?? new Map<string, Promise<Snapshot>>();
  reloads.set(cache, recent);
  let latest = recent.get(key);
  if (!latest) {
    const opened = cache.open(key, { deadline, maxAge: SHORTEST_RELOAD });
    latest = opened.then((version) => readSnapshot(cache, version, deadline));
    recent.set(key, latest);
    const expire = () => setTimeout(() => recent.delete(key), reloadInterval(playlist) * 1000).unref();
    latest.then(expire, expire);
  }
  return unlessAborted(latest, signal);
}

/** The origin may let a live playlist stay fresh for longer than its segments last, so that is reloaded. */
export async function currentSnapshot(cache: Cache, version: Version, wait: Wait): Promise<Snapshot> {
  const cached = await readSnapshot(cache, version, wait.deadline);
  return cached.playlist.ended ? cached : reload(cache, cached, wait);
}
