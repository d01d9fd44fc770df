import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, SlicecastError } from "../../../adapters/errors.ts";
import {
  checkPlaylistSize,
  type MediaPlaylist,
  type Playlist,
  parsePlaylist,
  type Segment,
  withoutQuery,
} from "../../../adapters/hls/playlist.ts";
import { rankVariants } from "../../../adapters/hls/variants.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { lastAtOrBefore } from "../../../adapters/search.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { SegmentList } from "../segmented/segment-list.ts";
import type { Extent, Wait } from "../source.ts";

/** RFC 8216, 6.3.3: a client starts no nearer to a live playlist's end. */
const LIVE_START_SEGMENTS = 3;
/** How many target durations a playlist must stay behind, and keep moving, to be taken for a restarted encoder. */
const RESTART_TARGETS = 3;
const SHORTEST_RELOAD: Seconds = 0.1;
const LONGEST_RELOAD: Seconds = 5;
export const MAX_LIVE_SILENCE: Seconds = 600;
/** A live playlist may be missing or half written for a moment, and its origin may come back. */
const PASSING: readonly ErrorCode[] = ["origin-failed", "title-not-found", "title-changed", "invalid-playlist"];

const hasCode = (error: unknown, codes: readonly ErrorCode[]): error is SlicecastError =>
  error instanceof SlicecastError && codes.includes(error.code);

const parses = new WeakMap<Version, Promise<Playlist>>();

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
interface Snapshot {
  readonly version: Version;
  readonly playlist: MediaPlaylist;
}

async function readSnapshot(cache: Cache, version: Version, deadline: Seconds): Promise<Snapshot> {
  const playlist = await readPlaylist(cache, version, deadline);
  const name = withoutQuery(version.key);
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

const reloadInterval = ({ targetDuration }: MediaPlaylist): Seconds =>
  Math.min(Math.max(targetDuration / 2, SHORTEST_RELOAD), LONGEST_RELOAD);

const reloads = new WeakMap<Cache, Map<string, Promise<Snapshot>>>();

/** One request in each interval serves every session, even where the origin's headers would have each ask for itself. */
function reload(cache: Cache, { version: { key }, playlist }: Snapshot, { deadline, signal }: Wait): Promise<Snapshot> {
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

const endOf = (playlist: MediaPlaylist): number => playlist.sequence + playlist.segments.length;
const liveStartOf = (playlist: MediaPlaylist): number => Math.max(0, playlist.segments.length - LIVE_START_SEGMENTS);

/** One session's view of a media playlist. Numbers and positions count from the first segment that it saw. */
export class PlaylistSource implements SegmentList {
  readonly bitrate?: number;
  readonly firstIndex: number;
  /** Segments that play passed over: gaps, and live ones that were gone before their turn. */
  lostSegments = 0;
  readonly #cache: Cache;
  #snapshot: Snapshot;
  /** The number and the position of the snapshot's first segment. */
  #base = { index: 0, start: 0 };
  /** Set while reloads end before the snapshot does. */
  #behind: { readonly since: Seconds; readonly end: number } | undefined;
  #restartIndex = -1;
  #nextIndex: number;
  #hasPlayed = false;

  constructor(cache: Cache, snapshot: Snapshot, bitrate?: number) {
    this.#cache = cache;
    this.#snapshot = snapshot;
    this.bitrate = bitrate;
    this.firstIndex = this.#nextIndex = this.live ? liveStartOf(snapshot.playlist) : 0;
  }

  get live(): boolean {
    return !this.#snapshot.playlist.ended;
  }

  get duration(): Seconds {
    return this.#base.start + this.#snapshot.playlist.duration;
  }

  indexAt(position: Seconds): number {
    const { segments } = this.#snapshot.playlist;
    const index = lastAtOrBefore(segments.length, (n) => this.#base.start + (segments[n]?.start ?? 0), position);
    const lastPlayable = segments.findLastIndex((segment) => !segment.gap);
    return this.#base.index + Math.min(index, Math.max(0, lastPlayable));
  }

  async extent(wanted: number, wait: Wait): Promise<Extent | undefined> {
    // A session that is far from the live edge still needs the playlist's present length and URIs.
    if (this.live) void this.#reload(wait);
    const since = this.#cache.now();
    for (let index = wanted; ; index++) {
      await this.#listed(index, since, wait);
      index = Math.max(index, this.#base.index);
      const segment = this.#snapshot.playlist.segments[index - this.#base.index];
      if (!segment) return undefined;
      const start = this.#base.start + segment.start;
      const version = segment.gap ? undefined : await this.#open(segment, wait);
      if (!version) continue;
      if (wanted === this.#nextIndex) this.lostSegments += index - wanted;
      this.#nextIndex = index + 1;
      this.#hasPlayed = true;
      const discontinuous = segment.discontinuous || index > wanted || index === this.#restartIndex;
      const range = segment.range ?? { from: 0, to: version.length };
      return { index, version, ...range, start, duration: segment.duration, discontinuous };
    }
  }

  /** Waits until the playlist reaches `index`, or ends. */
  async #listed(index: number, since: Seconds, wait: Wait): Promise<void> {
    const isAhead = () => this.live && index >= this.#base.index + this.#snapshot.playlist.segments.length;
    while (isAhead()) {
      if (!this.#hasPlayed)
        throw new SlicecastError("title-not-found", "the origin has none of the live playlist's last segments");
      const failure = await this.#reload(wait);
      wait.signal.throwIfAborted();
      if (!isAhead()) return;
      if (failure instanceof SlicecastError && !PASSING.includes(failure.code)) throw failure;
      if (this.#cache.now() - since > MAX_LIVE_SILENCE) {
        const why = failure instanceof Error ? ` (${failure.message})` : "";
        throw new SlicecastError("origin-failed", `the live playlist gained no segment in ${MAX_LIVE_SILENCE} s${why}`);
      }
      await sleep(reloadInterval(this.#snapshot.playlist) * 500, undefined, { signal: wait.signal });
    }
  }

  /** Resolves to the failure, if there is one. */
  #reload(wait: Wait): Promise<unknown> {
    return reload(this.#cache, this.#snapshot, wait).then(
      (snapshot) => this.#adopt(snapshot),
      (error: unknown) => error,
    );
  }

  #adopt(snapshot: Snapshot): void {
    const [old, next] = [this.#snapshot.playlist, snapshot.playlist];
    const base = this.#base;
    if (endOf(next) >= endOf(old)) {
      if (next.sequence < old.sequence) {
        const earlier = old.sequence - next.sequence;
        this.#base = { index: base.index - earlier, start: base.start - (next.segments[earlier]?.start ?? 0) };
      } else {
        const left = next.sequence - old.sequence;
        const unseen = left - old.segments.length;
        const elapsed = old.segments[left]?.start ?? old.duration + unseen * old.targetDuration;
        this.#base = { index: base.index + left, start: base.start + elapsed };
      }
    } else {
      // A stale copy stands still or catches up. An encoder that has restarted stays behind and keeps moving.
      const now = this.#cache.now();
      this.#behind ??= { since: now, end: endOf(next) };
      const waited = now - this.#behind.since >= RESTART_TARGETS * old.targetDuration;
      if (!waited || (endOf(next) <= this.#behind.end && !next.ended)) return;
      const entry = liveStartOf(next);
      this.#restartIndex = base.index + old.segments.length;
      this.#base = { index: this.#restartIndex - entry, start: this.duration - (next.segments[entry]?.start ?? 0) };
    }
    this.#behind = undefined;
    this.#snapshot = snapshot;
  }

  /** Nothing, if a live segment has gone from the origin. */
  async #open({ uri, range }: Segment, wait: Wait): Promise<Version | undefined> {
    const cache = this.#cache;
    const key = cache.resolve(this.#snapshot.version, uri);
    // A live encoder may use a name again once it has left the playlist.
    const maxAge = this.live ? this.#snapshot.playlist.duration : undefined;
    const want = range && { from: range.from, to: Math.min(range.to, range.from + cache.blockBytes) };
    try {
      let version = await cache.open(key, { ...wait, want, maxAge, staleIfError: true });
      if (!range || range.to <= version.length) return version.length > 0 ? version : undefined;
      if (version.growing) await cache.grow(version, wait);
      else version = await cache.open(key, { ...wait, want, maxAge: 0 });
      if (range.to <= version.length) return version;
      const detail = `${withoutQuery(key)} has ${version.length} bytes, but an EXT-X-BYTERANGE ends at ${range.to}`;
      throw new SlicecastError("invalid-playlist", detail);
    } catch (error) {
      if (maxAge !== undefined && hasCode(error, ["title-not-found"])) return undefined;
      throw error;
    }
  }
}

async function openMedia(cache: Cache, version: Version, wait: Wait, bitrate?: number): Promise<PlaylistSource> {
  const cached = await readSnapshot(cache, version, wait.deadline);
  // The origin may let a live playlist stay fresh for longer than its segments last.
  return new PlaylistSource(cache, cached.playlist.ended ? cached : await reload(cache, cached, wait), bitrate);
}

/** Opens a media playlist, or the best variant of a master playlist that can be relayed whole. */
export async function openPlaylist(
  cache: Cache,
  version: Version,
  options: { maxVariantBitrate?: number },
  wait: Wait,
): Promise<PlaylistSource> {
  const playlist = await readPlaylist(cache, version, wait.deadline);
  if (playlist.kind === "media") return openMedia(cache, version, wait);
  let refusal: unknown;
  for (const { uri, bandwidth, averageBandwidth } of rankVariants(playlist, options.maxVariantBitrate)) {
    try {
      const variant = await cache.open(cache.resolve(version, uri), { ...wait, staleIfError: true });
      return await openMedia(cache, variant, wait, averageBandwidth ?? bandwidth);
    } catch (error) {
      if (!hasCode(error, ["unsupported-playlist"])) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}
