import type { MediaPlaylist } from "../../../adapters/hls/playlist.ts";
import { lastAtOrBefore } from "../../../adapters/search.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Mark } from "../source.ts";
import type { Snapshot } from "./snapshot.ts";

/** RFC 8216, 6.3.3: a client starts no nearer to a live playlist's end. */
const LIVE_START_SEGMENTS = 3;
/** How many target durations a playlist must stay behind, and keep moving, to be taken for a restarted encoder. */
const RESTART_TARGETS = 3;

const endOf = (playlist: MediaPlaylist): number => playlist.sequence + playlist.segments.length;
const liveStartOf = (playlist: MediaPlaylist): number => Math.max(0, playlist.segments.length - LIVE_START_SEGMENTS);

/** A media playlist as one session sees it. Indexes and positions count from the first segment that the session saw. */
export class Window {
  readonly snapshot: Snapshot;
  /** The index and the position of the snapshot's first segment. */
  readonly index: number;
  readonly start: Seconds;
  /** The segment at which the session joined an encoder that had restarted. */
  readonly restartIndex: number;
  /** Set while reloads end before the snapshot does. */
  #behind: { readonly since: Seconds; readonly end: number } | undefined;

  constructor(snapshot: Snapshot, index = 0, start: Seconds = 0, restartIndex = -1) {
    this.snapshot = snapshot;
    this.index = index;
    this.start = start;
    this.restartIndex = restartIndex;
  }

  get playlist(): MediaPlaylist {
    return this.snapshot.playlist;
  }

  /** The index after the last segment's. */
  get end(): number {
    return this.index + this.playlist.segments.length;
  }

  get duration(): Seconds {
    return this.start + this.playlist.duration;
  }

  /** Where play begins when no position is asked for. */
  get entry(): number {
    return this.index + (this.playlist.ended ? 0 : liveStartOf(this.playlist));
  }

  indexAt(position: Seconds): number {
    const { segments } = this.playlist;
    const lastPlayable = segments.findLastIndex((segment) => !segment.gap);
    return this.index + Math.min(this.#numberAt(position), Math.max(0, lastPlayable));
  }

  markAt(position: Seconds): Mark {
    const n = this.#numberAt(position);
    return { sequence: this.playlist.sequence + n, offset: position - this.#startOf(n) };
  }

  /** For a segment that has left, the oldest position. For one that is not listed yet, nothing. */
  positionOfMark({ sequence, offset }: Mark): Seconds | undefined {
    const n = sequence - this.playlist.sequence;
    if (n >= this.playlist.segments.length) return undefined;
    return n < 0 ? this.start : Math.max(this.start, this.#startOf(n) + offset);
  }

  timeAt(position: Seconds): number | undefined {
    const { segments } = this.playlist;
    const dated = this.#firstDated;
    const n = Math.max(dated, this.#numberAt(position));
    return dated < 0 ? undefined : (segments[n]?.time as number) + (position - this.#startOf(n)) * 1000;
  }

  /** A time between two recordings is the start of the second, and one near a live edge is where play can begin. */
  positionAt(time: number): Seconds | undefined {
    const { segments, ended } = this.playlist;
    const dated = this.#firstDated;
    if (dated < 0) return undefined;
    const n = dated + lastAtOrBefore(segments.length - dated, (k) => segments[dated + k]?.time as number, time);
    const offset = Math.min((time - (segments[n]?.time as number)) / 1000, segments[n]?.duration ?? 0);
    const latest = ended ? this.duration : this.#startOf(this.entry - this.index);
    return Math.max(this.start, Math.min(this.#startOf(n) + offset, latest));
  }

  /** Every segment after it has a time too, so a playlist without dates needs no search. */
  get #firstDated(): number {
    const { segments } = this.playlist;
    return segments.at(-1)?.time === undefined ? -1 : segments.findIndex(({ time }) => time !== undefined);
  }

  /** Both count the snapshot's segments. */
  #numberAt(position: Seconds): number {
    return lastAtOrBefore(this.playlist.segments.length, (n) => this.#startOf(n), position);
  }

  #startOf(n: number): Seconds {
    return this.start + (this.playlist.segments[n]?.start ?? 0);
  }

  /** The window after a reload. A stale copy stands still or catches up; a restarted encoder stays behind and moves. */
  reloaded(snapshot: Snapshot, now: Seconds): Window {
    const next = snapshot.playlist;
    if (endOf(next) >= endOf(this.playlist)) return this.#slidTo(snapshot);
    this.#behind ??= { since: now, end: endOf(next) };
    const waited = now - this.#behind.since >= RESTART_TARGETS * this.playlist.targetDuration;
    return waited && (endOf(next) > this.#behind.end || next.ended) ? this.#restartedAt(snapshot) : this;
  }

  /** The same place in another playlist of the same programme, if that can be told. */
  movedTo(snapshot: Snapshot): Window | undefined {
    const [old, next] = [this.playlist, snapshot.playlist];
    if (!old.ended) return endOf(next) > old.sequence ? this.#slidTo(snapshot) : this.#restartedAt(snapshot);
    const isAligned = next.ended && next.segments.length === old.segments.length;
    return isAligned ? new Window(snapshot, this.index, this.start) : undefined;
  }

  #slidTo(snapshot: Snapshot): Window {
    const [old, next] = [this.playlist, snapshot.playlist];
    const left = next.sequence - old.sequence;
    const elapsed =
      left < 0
        ? -(next.segments[-left]?.start ?? next.duration)
        : (old.segments[left]?.start ?? old.duration + (left - old.segments.length) * old.targetDuration);
    return new Window(snapshot, this.index + left, this.start + elapsed, this.restartIndex);
  }

  #restartedAt(snapshot: Snapshot): Window {
    const entry = liveStartOf(snapshot.playlist);
    const start = this.duration - (snapshot.playlist.segments[entry]?.start ?? 0);
    return new Window(snapshot, this.end - entry, start, this.end);
  }
}
