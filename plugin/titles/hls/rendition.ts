// Sound in a playlist of its own. Its segments need not start or end with the pictures'.
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { AudioTrack } from "../../../adapters/remux/track.ts";
import { lastAtOrBefore } from "../../../adapters/search.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Wait } from "../source.ts";
import { neighbourOf, openTimed, partsTowards, type TimedPart } from "./coverage.ts";
import { type Listing, segmentOf } from "./part.ts";
import { currentSnapshot, isDamage, reload, reloadInterval, type Snapshot } from "./snapshot.ts";

const MOST_GUESSES = 6;
/** Sound that is further than this from the pictures is on another clock. */
const FURTHEST: Ticks = 600 * SECOND;
/** A live rendition may be listed this many target durations after the pictures. */
const LONGEST_LAG = 1.5;

/** The sound that one segment of pictures needs. */
export interface Need {
  readonly listing: Listing;
  readonly pictures: TimedPart;
  readonly from: Ticks;
  readonly to: Ticks;
}

const indexAt = ({ playlist: { segments } }: Snapshot, position: Seconds): number =>
  Math.max(
    0,
    lastAtOrBefore(segments.length, (n) => segments[n]?.start ?? 0, position),
  );

/** Playlists on demand start together, and live ones end together. */
function firstGuess(snapshot: Snapshot, listing: Listing): number {
  const { start, duration } = segmentOf(listing);
  const [own, other] = [snapshot.playlist, listing.snapshot.playlist];
  const isFromStart = own.ended && other.ended && own.sequence === other.sequence;
  return indexAt(snapshot, start + duration / 2 + (isFromStart ? 0 : own.duration - other.duration));
}

export class Rendition {
  /** Of the segment that was read last. */
  track: AudioTrack | undefined;
  /** The media sequence numbers of the segments that play went without. */
  readonly #lost = new Set<number>();
  lostSegments = 0;
  readonly #cache: Cache;
  readonly #language: string | undefined;
  #snapshot: Snapshot;
  /** It has fallen behind the pictures, so they no longer wait for it. */
  #isLagging = false;

  static async open(cache: Cache, key: string, language: string | undefined, wait: Wait): Promise<Rendition> {
    const version = await cache.open(key, { deadline: wait.deadline, signal: wait.signal, staleIfError: true });
    return new Rendition(cache, await currentSnapshot(cache, version, wait), language);
  }

  private constructor(cache: Cache, snapshot: Snapshot, language: string | undefined) {
    this.#cache = cache;
    this.#snapshot = snapshot;
    this.#language = language;
  }

  /** In order. Where there is no sound for that time, there are none. */
  async partsFor(need: Need, wait: Wait): Promise<TimedPart[]> {
    const { now } = this.#cache;
    const { targetDuration } = this.#snapshot.playlist;
    for (const since = now(); ; await sleep(reloadInterval(this.#snapshot.playlist) * 500, undefined, wait)) {
      if (!this.#snapshot.playlist.ended) {
        this.#snapshot = await reload(this.#cache, this.#snapshot, wait).catch(() => this.#snapshot);
      }
      const { parts, isShort } = await this.#search(need, wait);
      const isAwaited = isShort && !this.#snapshot.playlist.ended;
      if (isAwaited && !this.#isLagging && now() - since < LONGEST_LAG * targetDuration) continue;
      this.#isLagging = isAwaited;
      return parts;
    }
  }

  async #search({ listing, pictures, from, to }: Need, wait: Wait): Promise<{ parts: TimedPart[]; isShort: boolean }> {
    const snapshot = this.#snapshot;
    const { segments } = snapshot.playlist;
    const open = (at: Listing) => this.#open(at, pictures.first, wait);
    const isFirst = !this.track;
    const guess = firstGuess(snapshot, listing);
    const guesses = [guess, guess + 1, guess - 1, guess + 2, guess - 2];
    const tried = new Set<number>();
    let [isShort, nearest] = [false, Number.POSITIVE_INFINITY];
    for (let n = guesses.shift(); n !== undefined && tried.size < MOST_GUESSES; n = guesses.shift()) {
      if (tried.has(n) || !segments[n] || segments[n]?.gap) continue;
      tried.add(n);
      const at = { snapshot, n };
      const found = await open(at);
      if (!found) continue;
      if (found.last >= from && found.first <= Math.min(to, pictures.last)) {
        const before = await partsTowards(from, -1, at, found, open);
        const after = await partsTowards(to, 1, at, found, open);
        return { parts: [...before.parts, found, ...after.parts], isShort: after.isShort };
      }
      const isEarly = found.last < from;
      const distance = pictures.first - found.first;
      nearest = Math.min(nearest, Math.abs(distance));
      isShort ||= isEarly && n === segments.length - 1;
      // The durations in playlists are rounded, so two playlists drift apart.
      const isSameRecording = neighbourOf(at, isEarly ? 1 : -1) && Math.abs(distance) <= FURTHEST;
      if (isSameRecording) guesses.unshift(indexAt(snapshot, segmentOf(at).start + distance / SECOND));
    }
    if (isFirst && nearest > FURTHEST && Number.isFinite(nearest)) {
      const detail = `The timestamps in ${titleOfKey(snapshot.version.key)} are ${Math.round(nearest / SECOND)} s from those of the pictures. Package both from one clock.`;
      throw new SlicecastError("invalid-media", detail);
    }
    return { parts: [], isShort };
  }

  /** Nothing, for a segment that the pictures do better to go on without. */
  async #open(at: Listing, near: Ticks, wait: Wait): Promise<TimedPart | undefined> {
    const { sequence: first, ended } = at.snapshot.playlist;
    const sequence = first + at.n;
    try {
      const found = await openTimed(this.#cache, at, near, wait);
      const track = found.tracks.find(({ kind }) => kind === "audio") as AudioTrack | undefined;
      if (!track) throw new SlicecastError("invalid-media", `${titleOfKey(found.part.version.key)} has no sound.`);
      this.track = { ...track, language: this.#language ?? track.language };
      return found;
    } catch (error) {
      const isAnswer = error instanceof OriginError && (ended ? error.kind === "refusal" : error.status !== undefined);
      const isIsolated = !ended || !(this.#lost.has(sequence - 1) || this.#lost.has(sequence + 1));
      if (!this.track || !isIsolated || !(isAnswer || isDamage(error))) throw error;
      if (!this.#lost.has(sequence)) this.lostSegments++;
      this.#lost.add(sequence).delete(sequence - 2 * MOST_GUESSES);
      return undefined;
    }
  }
}
