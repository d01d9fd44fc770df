import { setImmediate } from "node:timers/promises";
import { isViewable, withoutCookieScope } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { positionAt } from "../../cache/heat/place.ts";
import { readPlaylist } from "../../titles/hls/snapshot.ts";
import { parseTarget, type RequestTarget } from "../request-target.ts";
import { FILL_DUE_IN } from "./transfer.ts";

/** Segments remembered from the playlists that have passed through; the oldest are forgotten first. */
const MAX_KNOWN_SEGMENTS = 100_000;
/** A playlist is read again after this long, in case its segments have been forgotten. */
const RELEARN: Seconds = 600;
const PREFETCH_DUE_IN: Seconds = 2 * FILL_DUE_IN;
const PLAYLIST = /\.m3u8(?:\?|$)/i;

interface KnownSegment {
  readonly title: string;
  readonly start: Seconds;
  readonly duration: Seconds;
  next: string | undefined;
}

/** Tells heat where HTTP readers are, and prefetches for those who move through a title. */
export class Readers {
  readonly #cache: Cache;
  readonly #keyOf: (target: RequestTarget) => string;
  readonly #segments = new Map<string, KnownSegment>();
  readonly #learnedAt = new WeakMap<Version, Seconds>();

  /** `keyOf` gives the key under which a viewer will ask for a playlist's entry. */
  constructor(cache: Cache, keyOf: (target: RequestTarget) => string) {
    this.#cache = cache;
    this.#keyOf = keyOf;
  }

  /** Follows a response that ends at `end`: call the result with each stretch as it is pinned. */
  follow(client: string, version: Version, end: number): (from: number, to: number) => void {
    const cache = this.#cache;
    const segment = this.#segments.get(version.key);
    // Both are best effort: the viewer's own request will report any failure.
    if (segment) this.#enter(client, version, segment).catch(() => {});
    else if (version.shared && PLAYLIST.test(version.key)) this.#learn(version).catch(() => {});

    const step = cache.sliceSize / 4;
    let horizon: number | undefined;
    return (from, to) => {
      // Heat hears of a reader four times a slice and at the end, which keeps small hits cheap.
      if (segment || (Math.floor(from / step) === Math.floor(to / step) && to < version.length)) return;
      const place = cache.placeOf(version);
      // Where it will be next: what it has just read is no hotter for that.
      const advance = cache.audience.follow(client, place.title, positionAt(place, to), cache.now());
      // A client that came here by reading on will read past this response too; one that jumped here may not.
      horizon ??= advance > 0 && advance * place.bytesPerSecond < step + to - from ? version.length : end;
      // From the middle of a slice on, that takes in the next one.
      const until = Math.min(horizon, (Math.round(to / cache.sliceSize) + 1) * cache.sliceSize);
      if (advance > 0 && until > to) cache.prefetch(version, to, until, cache.now() + PREFETCH_DUE_IN);
    };
  }

  async #enter(client: string, version: Version, segment: KnownSegment): Promise<void> {
    const cache = this.#cache;
    const { title, start, duration, next } = segment;
    this.#place(version, segment);
    const advance = cache.audience.follow(client, title, start + duration, cache.now());
    if (advance === 0 || next === undefined) return;
    const deadline = cache.now() + PREFETCH_DUE_IN;
    const following = await cache.open(next, { deadline, want: { from: 0, to: cache.sliceSize } });
    this.#place(following, this.#segments.get(next));
    if (following.shared) cache.prefetch(following, 0, cache.sliceSize, deadline);
  }

  #place(version: Version, segment: KnownSegment | undefined): void {
    if (!segment?.duration || !version.length || !this.#cache.placeOf(version).nominal) return;
    const { title, start, duration } = segment;
    this.#cache.place(version, { title, start, from: 0, bytesPerSecond: version.length / duration });
  }

  async #learn(version: Version): Promise<void> {
    const cache = this.#cache;
    const learnedAt = this.#learnedAt.get(version) ?? Number.NEGATIVE_INFINITY;
    if (cache.now() - learnedAt < RELEARN) return;
    this.#learnedAt.set(version, cache.now());
    const playlist = await readPlaylist(cache, version, cache.now() + PREFETCH_DUE_IN);
    if (playlist.kind !== "media") return;

    // A live playlist's window slides, so its own start is no fixed point.
    const passed = playlist.ended ? 0 : playlist.sequence * playlist.targetDuration;
    let previous: KnownSegment | undefined;
    for (const [index, { uri, start, duration, range, gap }] of playlist.segments.entries()) {
      if (index % 500 === 499) await setImmediate();
      // Byte ranges of one file are followed as that file.
      if (range || gap) continue;
      const path = withoutCookieScope(cache.resolve(version, uri));
      // No viewer can ask this edge for such an entry.
      if (!isViewable(path)) continue;
      const key = this.#keyOf(parseTarget(`/${path}`));
      if (previous) previous.next = key;
      previous = { title: version.key, start: passed + start, duration, next: undefined };
      this.#remember(key, previous);
    }
  }

  #remember(key: string, segment: KnownSegment): void {
    this.#segments.delete(key);
    this.#segments.set(key, segment);
    if (this.#segments.size <= MAX_KNOWN_SEGMENTS) return;
    for (const oldest of this.#segments.keys()) {
      if (this.#segments.size <= 0.9 * MAX_KNOWN_SEGMENTS) break;
      this.#segments.delete(oldest);
    }
  }
}
