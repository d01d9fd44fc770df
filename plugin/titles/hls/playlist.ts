import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import { pathOfKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Places, SegmentList } from "../segmented/segment-list.ts";
import type { Extent, Wait } from "../source.ts";
import { Converter } from "./converter.ts";
import type { Listing } from "./part.ts";
import { type Bytes, openSegment } from "./segment.ts";
import { hasCode, isDamage, isFailureOfOrigin, reload, reloadInterval, type Snapshot } from "./snapshot.ts";
import type { Choice, Variants } from "./variants.ts";
import { Window } from "./window.ts";

export const MAX_LIVE_SILENCE: Seconds = 600;
/** A live playlist that gains nothing in so many target durations is left for a backup. */
const STALLED_TARGETS = 2;
/** A failing segment is given up this long before it is due, which leaves time to fetch another. */
const SKIP_MARGIN: Seconds = 2;
const RETRY_MS = 250;
/** A live segment that gets no answer is waited for at least this long. */
const SHORTEST_WAIT: Seconds = 1;
/** So many live segments in a row may fail before it counts as an outage. */
const MOST_LIVE_FAILURES = 3;
/** On demand, a stream stalls this long for a segment that the origin has but fails to serve. */
const LONGEST_STALL: Seconds = 10;

interface Opened {
  readonly listing: Listing;
  readonly bytes: Bytes;
}

const isRefusal = (error: unknown): boolean => error instanceof OriginError && error.kind === "refusal";

/** One session's way through a media playlist, past the segments and the playlists that fail. */
export class PlaylistSource implements SegmentList {
  readonly bitrate: number | undefined;
  readonly peakBitrate: number | undefined;
  readonly firstIndex: number;
  /** Segments that play passed over: gaps, and those that were gone or failed when their turn came. */
  #lostSegments = 0;
  readonly #cache: Cache;
  readonly #variants: Variants;
  #choice: Choice;
  #converter: Converter;
  #window: Window;
  /** The first segment that came from the backup now in use. */
  #backupIndex = -1;
  #nextIndex: number;
  #hasPlayed = false;

  constructor(cache: Cache, variants: Variants, choice: Choice, snapshot: Snapshot) {
    this.#cache = cache;
    this.#variants = variants;
    this.#choice = choice;
    this.#converter = new Converter(cache, choice);
    this.#window = new Window(snapshot);
    this.bitrate = choice.averageBandwidth ?? choice.bandwidth;
    this.peakBitrate = choice.bandwidth;
    this.firstIndex = this.#nextIndex = this.#window.entry;
  }

  get live(): boolean {
    return !this.#window.playlist.ended;
  }

  get lostSegments(): number {
    return this.#lostSegments + this.#converter.lostSegments;
  }

  get notes(): readonly string[] {
    return [...this.#converter.notes];
  }

  get duration(): Seconds {
    return this.#window.duration;
  }

  get places(): Places {
    return this.#window;
  }

  indexAt(position: Seconds): number {
    return this.#window.indexAt(position);
  }

  async extent(wanted: number, wait: Wait): Promise<Extent | undefined> {
    // A session that is far from the live edge still needs the playlist's present length and URIs.
    if (this.live) void this.#reload(wait);
    const since = this.#cache.now();
    let failed = 0;
    for (let index = wanted; ; index++) {
      await this.#listed(index, since, wait);
      if (wait.patient && this.#converter.looksAhead) await this.#lookAhead(index, wait);
      const window = this.#window;
      index = Math.max(index, window.index);
      const segment = window.playlist.segments[index - window.index];
      if (!segment && wanted === this.#nextIndex) this.#lostSegments += failed;
      if (!segment) return undefined;
      if (segment.gap) continue;
      const opened = await this.#openOrSkip(window, index, wait);
      const discontinuous =
        segment.discontinuous || index > wanted || index === window.restartIndex || index === this.#backupIndex;
      const converted = opened && (await this.#convertOrSkip(opened, discontinuous, failed === 0, wait));
      if (!converted) {
        failed++;
        continue;
      }
      if (wanted === this.#nextIndex) this.#lostSegments += index - wanted;
      this.#nextIndex = index + 1;
      this.#hasPlayed = true;
      const { version, from, to, isSeamless, startsRecording = false } = converted;
      const place = { index, start: window.start + segment.start, duration: segment.duration };
      return { ...place, version, from, to, isSeamless, discontinuous: discontinuous || startsRecording };
    }
  }

  /** Nothing, for an empty segment, and for one among sound ones that is damaged or lacks its key. */
  async #convertOrSkip({ listing, bytes }: Opened, isAfterBreak: boolean, isIsolated: boolean, wait: Wait) {
    try {
      return bytes.to > bytes.from ? await this.#converter.convert(listing, bytes, isAfterBreak, wait) : undefined;
    } catch (error) {
      const isLost = isRefusal(error) || (this.live && isFailureOfOrigin(error));
      if (this.#hasPlayed && isIsolated && (isDamage(error) || isLost)) return undefined;
      throw error;
    }
  }

  /** Waits for the playlist to say what follows its last segment, as long as the stream can afford to. */
  async #lookAhead(index: number, wait: Wait): Promise<void> {
    const { now } = this.#cache;
    while (this.live && index === this.#window.end - 1 && now() < wait.deadline - SKIP_MARGIN) {
      await sleep(RETRY_MS, undefined, { signal: wait.signal });
      await this.#reload(wait);
    }
  }

  /** Waits until the playlist reaches `index`, or ends. */
  async #listed(index: number, since: Seconds, wait: Wait): Promise<void> {
    const isAhead = () => this.live && index >= this.#window.end;
    while (isAhead()) {
      if (!this.#hasPlayed)
        throw new SlicecastError("title-not-found", "the origin has none of the live playlist's last segments");
      const failure = await this.#reload(wait);
      wait.signal.throwIfAborted();
      if (!isAhead()) return;
      // A live playlist may be missing or half written for a moment, and its origin may come back.
      if (failure instanceof SlicecastError && !isFailureOfOrigin(failure) && !hasCode(failure, ["invalid-playlist"])) {
        throw failure;
      }
      const silence = this.#cache.now() - since;
      const isStalled = failure !== undefined || silence > STALLED_TARGETS * this.#window.playlist.targetDuration;
      if (isStalled && (await this.#fromBackup(index, failure, wait))) return;
      if (silence > MAX_LIVE_SILENCE) {
        const why = failure instanceof Error ? ` (${failure.message})` : "";
        throw new SlicecastError("origin-failed", `the live playlist gained no segment in ${MAX_LIVE_SILENCE} s${why}`);
      }
      await sleep(reloadInterval(this.#window.playlist) * 500, undefined, { signal: wait.signal });
    }
  }

  /** Resolves to the failure, if there is one. */
  async #reload(wait: Wait): Promise<unknown> {
    const choice = this.#choice;
    try {
      const snapshot = await reload(this.#cache, this.#window.snapshot, wait);
      if (choice === this.#choice) this.#window = this.#window.reloaded(snapshot, this.#cache.now());
      return undefined;
    } catch (error) {
      return error;
    }
  }

  async #open({ snapshot, index: first }: Window, index: number, wait: Wait): Promise<Opened> {
    const n = index - first;
    return { listing: { snapshot, n }, bytes: await openSegment(this.#cache, snapshot, n, wait) };
  }

  /** Nothing, if play does better to go on without the segment. An outage rejects, and the caller tries again. */
  async #openOrSkip(window: Window, index: number, wait: Wait): Promise<Opened | undefined> {
    const { now } = this.#cache;
    const { live } = this;
    // It may be listed a moment before it can be fetched.
    const retryUntil = wait.patient ? Math.min(wait.deadline - SKIP_MARGIN, now() + window.playlist.targetDuration) : 0;
    const attempt = this.#retrying(() => this.#open(window, index, wait), retryUntil, wait);
    const isLate =
      live &&
      wait.patient &&
      !(await settlesWithin(attempt, Math.max(wait.deadline - SKIP_MARGIN - now(), SHORTEST_WAIT)));
    let failure: unknown;
    if (!isLate) {
      try {
        return await attempt;
      } catch (error) {
        if (!isFailureOfOrigin(error)) throw error;
        failure = error;
      }
    }
    const backup = await this.#fromBackup(index, failure, wait);
    if (backup) return backup;
    if (live && hasCode(failure, ["title-not-found"])) return undefined;
    const mayGoWithout = live || isRefusal(failure) || now() > wait.deadline + LONGEST_STALL;
    if (!mayGoWithout || !(await this.#isIsolated(index, failure, wait))) {
      // A live segment with no answer yet is waited for again, as the playlist may have gained another by then.
      throw failure ?? new SlicecastError("origin-failed", "the origin does not answer for the live segments");
    }
    // An origin that is merely slow has answered for this one too by now.
    return (await settlesWithin(attempt, 0)) ? attempt.catch(() => undefined) : undefined;
  }

  async #retrying(open: () => Promise<Opened>, until: Seconds, { signal }: Wait): Promise<Opened> {
    for (; ; await sleep(RETRY_MS, undefined, { signal })) {
      try {
        return await open();
      } catch (error) {
        if (!isFailureOfOrigin(error) || this.#cache.now() >= until) throw error;
      }
    }
  }

  /** Whether the origin serves what comes after a failed segment. */
  async #isIsolated(index: number, failure: unknown, wait: Wait): Promise<boolean> {
    const window = this.#window;
    let tries = this.live ? MOST_LIVE_FAILURES : 1;
    for (let next = Math.max(index + 1, window.index); next < window.end; next++) {
      if (window.playlist.segments[next - window.index]?.gap) continue;
      try {
        await this.#open(window, next, wait);
        return true;
      } catch (error) {
        if (!isFailureOfOrigin(error) || (!this.live && !isRefusal(error))) throw error;
        if (--tries === 0) return false;
      }
    }
    return !this.live && this.#hasPlayed && isRefusal(failure);
  }

  /** Goes over to a backup that has the segment, or for a live title a later one. */
  async #fromBackup(index: number, failure: unknown, wait: Wait): Promise<Opened | undefined> {
    for await (const { choice, snapshot } of this.#variants.backupsOf(this.#choice, failure, wait)) {
      const window = this.#window.movedTo(snapshot);
      if (!window || index >= window.end) continue;
      const first = Math.max(index, window.index);
      const opened = await this.#open(window, first, wait).catch(() => undefined);
      if (!opened) continue;
      // A signature alone makes it no other recording.
      if (pathOfKey(choice.key) !== pathOfKey(this.#choice.key)) this.#backupIndex = first;
      this.#lostSegments += this.#converter.lostSegments;
      [this.#choice, this.#window, this.#converter] = [choice, window, new Converter(this.#cache, choice)];
      return opened;
    }
    wait.signal.throwIfAborted();
    return undefined;
  }
}

async function settlesWithin(work: Promise<unknown>, seconds: Seconds): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const settled = await new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, seconds * 1000, false);
    work.catch(() => {}).then(() => resolve(true));
  });
  clearTimeout(timer);
  return settled;
}
