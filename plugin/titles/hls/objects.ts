// Pre-warms and purges a title with every object that its playlists list.
import { setImmediate } from "node:timers/promises";
import { type Playlist, resourcesOf } from "../../../adapters/hls/playlist.ts";
import { isPlaylistName, isViewable, withoutCookieScope } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { hasCode, isKnownPlaylist, readPlaylist } from "./snapshot.ts";

/** Far enough ahead to put these reads behind every viewer's. */
const DUE_IN: Seconds = 60;
const WARMED_TOGETHER = 4;
const KEYS_PER_TURN = 500;

const seemsPlaylist = (version: Version): boolean =>
  isKnownPlaylist(version) || isPlaylistName(version.key) || /mpegurl/i.test(version.headers["content-type"] ?? "");

/** Nothing, for an object that is no playlist. */
async function playlistOf(cache: Cache, version: Version): Promise<Playlist | undefined> {
  try {
    return seemsPlaylist(version) ? await readPlaylist(cache, version, cache.now() + DUE_IN) : undefined;
  } catch (error) {
    if (hasCode(error, ["invalid-playlist"])) return undefined;
    throw error;
  }
}

/** In the order in which a session would want them: the best variant first, and its sound before the other variants. */
function urisOf(playlist: Playlist): string[] {
  if (playlist.kind === "media")
    return playlist.segments.flatMap((segment) => (segment.gap ? [] : resourcesOf(segment)));
  const ranked = playlist.variants.toSorted((a, b) => b.bandwidth - a.bandwidth);
  return [
    ...ranked.flatMap(({ uri, audio }) => [uri, ...audio.flatMap(({ uri }) => uri ?? [])]),
    ...playlist.renditions,
  ];
}

/** The keys of what a playlist lists, and of what the playlists in it list. `versionsOf` finds those playlists. */
async function* entriesOf(
  cache: Cache,
  version: Version,
  versionsOf: (key: string) => Promise<Version[]>,
  seen = new Set([version.key]),
  isRoot = true,
): AsyncGenerator<string> {
  const playlist = await playlistOf(cache, version);
  if (!playlist || (playlist.kind === "master" && !isRoot)) return;
  for (const [n, uri] of urisOf(playlist).entries()) {
    if (n % KEYS_PER_TURN === KEYS_PER_TURN - 1) await setImmediate();
    let key: string;
    try {
      key = cache.resolve(version, uri);
    } catch {
      continue;
    }
    if (seen.has(key)) continue;
    seen.add(key);
    if (playlist.kind === "master") {
      for (const listed of await versionsOf(key)) yield* entriesOf(cache, listed, versionsOf, seen, false);
    }
    yield key;
  }
}

const openIfThere = (cache: Cache, key: string, signal?: AbortSignal): Promise<Version[]> =>
  cache.open(key, { deadline: cache.now() + DUE_IN, signal }).then(
    (version) => [version],
    (error: unknown) => {
      if (hasCode(error, ["title-not-found"])) return [];
      throw error;
    },
  );

/** Fetches a title behind all viewers: all of it, or as much of its beginning as fits in half of the free memory. */
export async function warmTitle(cache: Cache, key: string, signal?: AbortSignal) {
  const { memoryBytes, reservedBytes } = cache.stats();
  const total = { ...(await cache.warm(key, signal)), objects: 1 };
  const root = cache.versionsOf(key).find((version) => version.key === key);
  if (!root) return total;
  const entries = entriesOf(cache, root, (listed) => openIfThere(cache, listed, signal));
  const warmSome = async () => {
    for await (const entry of entries) {
      const [version] = await openIfThere(cache, entry, signal);
      // Keys are often marked private.
      if (!version?.shared) continue;
      total.length += version.length;
      // Only the first may be larger than the share, as one file with byte ranges is.
      if (total.length > (memoryBytes - reservedBytes) / 2 && total.objects > 1) return;
      total.objects++;
      const { bytes } = await cache.warm(entry, signal);
      total.bytes += bytes;
    }
  };
  await Promise.all(Array.from({ length: WARMED_TOGETHER }, warmSome));
  return total;
}

/** Goes by the cached playlists, since the origin may no longer have them. It asks only for those that are not cached.
 * `viewersKeyOf` gives the key under which HTTP viewers have an entry. */
export async function purgeTitle(cache: Cache, key: string, viewersKeyOf: (key: string) => string) {
  const fetched = new Set<string>();
  const versionsOf = async (playlist: string): Promise<Version[]> => {
    const cached = cache.versionsOf(playlist);
    if (cached.length > 0 || (playlist === key && !isPlaylistName(key))) return cached;
    fetched.add(playlist);
    return openIfThere(cache, playlist).catch(() => []);
  };
  const entries = new Set<string>();
  for (const root of await versionsOf(key)) {
    try {
      for await (const entry of entriesOf(cache, root, versionsOf)) {
        const path = withoutCookieScope(entry);
        entries.add(entry).add(isViewable(path) ? viewersKeyOf(path) : path);
      }
    } catch (error) {
      // An evicted playlist may be gone from the origin too. What is known of it is purged all the same.
      if (!hasCode(error, ["origin-failed", "title-not-found", "title-changed"])) throw error;
    }
  }
  const total = { title: "", objects: 0, bytes: 0 };
  for (const [n, entry] of [...entries, key].entries()) {
    if (n % KEYS_PER_TURN === KEYS_PER_TURN - 1) await setImmediate();
    const { title, objects, bytes } = cache.purge(entry);
    total.title = title;
    if (fetched.has(entry)) continue;
    total.objects += objects;
    total.bytes += bytes;
  }
  return total;
}
