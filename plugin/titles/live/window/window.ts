// A channel's last so many seconds. It books the memory that they take, and drops what is older.
import { SlicecastError } from "../../../../adapters/errors.ts";
import { survey } from "../../../../adapters/mpegts/timing/survey.ts";
import { lastAtOrBefore } from "../../../../adapters/search.ts";
import type { Seconds } from "../../../../adapters/time.ts";
import type { Cache } from "../../../cache/cache.ts";
import { ROUNDING } from "../../seek.ts";
import type { Frame } from "../../source.ts";
import type { LiveWindow } from "../../title.ts";
import { Indexer } from "./indexer.ts";
import { Ring } from "./ring.ts";
import {
  blocksFor,
  GRACE,
  leastBlocksFor,
  memoryError,
  SPARE_BLOCKS,
  SURVEY_BYTES,
  type WindowOptions,
} from "./size.ts";
import { SourceClock } from "./source-clock.ts";

/** A viewer starts at least this far behind the source: a splice looks 1.2 s ahead, and packets come in batches. */
const LIVE_DELAY: Seconds = 1.5;
const FIRST_SURVEY_BYTES = 16 << 10;
/** A stream that has yet to show all that its tables list is taken as it is after this long. */
const SURVEY_TIMEOUT: Seconds = 2;
/** Less than this share of the window is a shortage, and more than this many times its memory is given back. */
const ENOUGH_SHARE = 0.95;
const EXCESS = 1.25;

export class Window implements LiveWindow {
  readonly ring: Ring;
  readonly clock = new SourceClock();
  /** Set once the format is known. */
  index: Indexer | undefined;
  /** Why it is not known. */
  surveyFailure: SlicecastError | undefined;
  /** When `end` last rose. */
  advancedAt: Seconds | undefined;
  /** Set once the channel is gone. */
  error: SlicecastError | undefined;
  readonly #cache: Cache;
  #options: WindowOptions;
  #waiting = new Set<() => void>();
  #firstByteAt: Seconds | undefined;
  #nextSurvey = FIRST_SURVEY_BYTES;
  #isFull = false;

  /** Throws if what the options ask for is not free. */
  constructor(cache: Cache, key: string, options: WindowOptions) {
    this.#cache = cache;
    this.#options = options;
    this.ring = new Ring(cache, key);
    try {
      this.resize(options);
    } catch (error) {
      this.ring.close();
      throw error;
    }
  }

  /** Where the source is. */
  get end(): Seconds {
    return this.index?.position ?? 0;
  }

  get from(): Seconds {
    const oldest = this.index?.keyframes[0]?.position ?? 0;
    const margin = this.#isFull ? Math.min(GRACE, (this.end - oldest) / 3) : 0;
    return Math.max(oldest + margin, this.end - this.#options.window);
  }

  get live(): Seconds {
    return Math.max(0, this.end - LIVE_DELAY);
  }

  /** There was no memory for all of it. */
  get isShort(): boolean {
    return this.#isFull && this.end - this.from < ENOUGH_SHARE * this.#options.window;
  }

  /** It has a keyframe that a viewer can start on without waiting. */
  get isReady(): boolean {
    return (this.index?.keyframes[0]?.position ?? Number.POSITIVE_INFINITY) <= this.end - LIVE_DELAY;
  }

  hasLeft(position: Seconds): boolean {
    const { oldest, from } = this.ring;
    return this.error !== undefined || (from > 0 && position < (oldest?.startPosition ?? 0) - ROUNDING);
  }

  /** The last keyframe at or before a position, within the window. There must be one. */
  keyframeAt(position: Seconds): Frame {
    const { keyframes } = this.index as Indexer;
    const indexAt = (at: Seconds) => lastAtOrBefore(keyframes.length, (n) => keyframes[n]?.position, at);
    const { from } = this;
    let found = indexAt(Math.max(position, from) + ROUNDING);
    // With a long group of pictures, the one before the window's end may be about to be dropped.
    if ((keyframes[found]?.position ?? from) < from - (this.#isFull ? ROUNDING : GRACE / 2)) found++;
    return keyframes[Math.min(found, indexAt(this.live))] as Frame;
  }

  /** The first keyframe at or after a byte, within the window. */
  keyframeAfter(offset: number): Frame | undefined {
    const keyframes = this.index?.keyframes ?? [];
    if (offset < this.ring.from) return this.isReady ? this.keyframeAt(0) : undefined;
    const before = lastAtOrBefore(keyframes.length, (n) => keyframes[n]?.offset, offset - 1);
    return keyframes.slice(before, before + 2).find((frame) => frame.offset >= offset);
  }

  /** A time of day, in milliseconds since the epoch. */
  timeAt(position: Seconds): number {
    return Date.now() - ((this.clock.positionAt(this.#cache.now()) - position) / this.clock.rate) * 1000;
  }

  positionAt(time: number): Seconds {
    return this.clock.positionAt(this.#cache.now() - (Date.now() - time) / 1000);
  }

  /** Calls back once, when more has been timed or the channel is gone. */
  onceChanged(callback: () => void): void {
    this.#waiting.add(callback);
  }

  forget(callback: () => void): void {
    this.#waiting.delete(callback);
  }

  /** Throws, and changes nothing, if the least that the options need is not free. */
  resize(options: WindowOptions): void {
    const { booking } = this.ring;
    const blocks = leastBlocksFor(this.#cache, options);
    if (blocks > booking.blocks && !booking.resize(blocks)) throw memoryError(this.#cache, blocks);
    this.#options = options;
  }

  /** Takes whole packets. */
  write(bytes: Buffer, from: number, to: number): void {
    this.ring.append(bytes, from, to, this.#makeRoom);
  }

  /** What is written next does not follow what has been. */
  interrupt(): void {
    this.index?.interrupt(this.#cache.now());
  }

  /** Times what has been written, and tells those who wait. */
  update(): void {
    const now = this.#cache.now();
    const before = this.end;
    this.#index(now);
    if (this.end === before) return;
    this.advancedAt = now;
    this.clock.note(this.end, now);
    this.#wake();
  }

  close(error: SlicecastError): void {
    this.error = error;
    this.ring.close();
    this.#wake();
  }

  #wake(): void {
    if (this.#waiting.size === 0) return;
    const waiting = this.#waiting;
    this.#waiting = new Set();
    for (const callback of waiting) callback();
  }

  #index(now: Seconds): void {
    if (!this.index) this.#survey(now);
    this.index?.update(now);
  }

  #survey(now: Seconds): void {
    const { ring } = this;
    if (ring.to > 0) this.#firstByteAt ??= now;
    if (ring.to < this.#nextSurvey) return;
    this.#nextSurvey = ring.to + Math.min(ring.to, SURVEY_BYTES) / 2;
    while ((ring.length - 1) * ring.blockBytes > SURVEY_BYTES) ring.dropOldest();
    const views = Array.from({ length: ring.length }, (_, n) => ring.viewAt(ring.from + n * ring.blockBytes));
    try {
      const { format, isComplete } = survey(Buffer.concat(views), { program: this.#options.program });
      const isOverdue = now - (this.#firstByteAt ?? now) > SURVEY_TIMEOUT || ring.to >= SURVEY_BYTES;
      if (!isComplete && !isOverdue) return;
      this.index = new Indexer(ring, this.clock, format);
      this.surveyFailure = undefined;
    } catch (error) {
      if (!(error instanceof SlicecastError)) throw error;
      this.surveyFailure = error;
    }
  }

  /** Before each new block: drops what is too old, and books what the window takes at the source's rate. */
  readonly #makeRoom = (): void => {
    const { ring } = this;
    const { booking } = ring;
    // A backlog may be longer than the ring, so it is timed before any of it is dropped.
    this.#index(this.#cache.now());
    const { index } = this;
    if (!index) return;
    const { window } = this.#options;
    // The latest keyframe that a viewer can start on stays, however long its group of pictures is.
    const kept = this.isReady ? this.keyframeAt(this.end).offset : index.timedTo;
    const isOld = ({ offset, endPosition } = { offset: kept, endPosition: 0 }) =>
      offset + ring.blockBytes <= kept && endPosition < index.position - window - GRACE;
    while (isOld(ring.oldest)) ring.dropOldest();
    const needed = Math.max(leastBlocksFor(this.#cache, this.#options), blocksFor(this.#cache, window, index.bitrate));
    const enough = Math.max(needed, ring.length + SPARE_BLOCKS);
    const isStuck = index.timedTo < ring.to - SURVEY_BYTES || ring.length > 2 * needed;
    const wanted = Math.max(needed, booking.hasRoom || isStuck ? 0 : booking.blocks + 1);
    if (wanted > booking.blocks) booking.resize(Math.min(wanted, booking.largest));
    else if (booking.blocks > EXCESS * enough) booking.resize(enough);
    this.#isFull = !booking.hasRoom;
  };
}
