// Keeps a stream's queue full: it reads through the items, and takes the viewer wherever they ask to go.
import { setImmediate as nextTurn } from "node:timers/promises";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Booking, Cache, Reserve } from "../../cache/cache.ts";
import { CALLED_OFF, patiently } from "../../titles/patience.ts";
import type { Reading } from "../../titles/reading.ts";
import type { Cursor, Wait } from "../../titles/source.ts";
import { type Span, takeSpans } from "../../titles/span.ts";
import type { Title } from "../../titles/title.ts";
import type { Splice } from "../splice/passage.ts";
import type { Leg } from "../splice/run.ts";
import type { Splicer } from "../splice/splicer.ts";
import { TRICK_FRAME_TIME, type TrickFrame, TrickPlay } from "../splice/trick-play.ts";
import type { Entry } from "./item.ts";
import type { ItemList } from "./item-list.ts";
import type { TimeSlicer } from "./time-slicer.ts";

export interface FeederOptions {
  readonly items: ItemList;
  readonly clock: Clock;
  readonly slicer: TimeSlicer;
  readonly cache: Cache;
  readonly splicer: Splicer;
  readonly reserve: Booking;
  readonly readAhead: Seconds;
  readonly bookedRate: number;
  readonly isExact: boolean;
  /** The stream's time. */
  readonly now: () => Ticks;
  /** Called when `feed` has something new to queue. */
  readonly onProgress: () => void;
}

/** A splice looks this far into the new spans for each PID's first frame. */
const SPLICE_SIGHT: Seconds = 1.2;
/** Keyframes are queued this far ahead, so that a blocked event loop does not stop them either. */
const TRICK_PLAY_AHEAD: Seconds = 2.5;

/** A reading, and how it is spliced into the stream; `splice` is unset once it has been. */
interface Feed {
  readonly reading: Reading;
  readonly leg: Leg;
  splice: Splice | undefined;
}

interface SwitchHooks {
  before(): void;
  after(): void;
}

export class Feeder {
  /** Why the stream ends early. */
  failure: unknown;
  readonly #options: FeederOptions;
  #feed: Feed | undefined;
  /** Readings that are over, while the addon still sends their blocks. */
  #spent: Reading[] = [];
  #skippedEarlier = 0;
  /** Cancels what the stream does next by itself: opening the next item, or trick play. */
  #task = new AbortController();
  /** Cancels a viewer's request that is not ready yet. */
  #request: AbortController | undefined;
  #onFeed: (() => void) | undefined;

  constructor(options: FeederOptions) {
    this.#options = options;
  }

  get skippedBytes(): number {
    return this.#skippedEarlier + (this.#feed?.reading.skippedBytes ?? 0);
  }

  /** Memory is all that keeps more from being queued. */
  get isFull(): boolean {
    const reading = this.#feed?.reading;
    return !this.#options.splicer.hasRoom || (reading?.isIdle === true && !this.#options.reserve.hasRoom);
  }

  /** Starts with an item's own first packet, and leaves everything as it is. */
  startPlainly(item: number): void {
    const { title } = this.#options.items.at(item);
    const leg = { item, scale: 1 };
    const splice = {
      kind: "start",
      leg,
      position: title.start.extent.start,
      hasSparseTables: title.hasSparseTables,
    } as const;
    this.#take({ reading: this.#read(title, title.start), leg, splice });
  }

  /**
   * Goes to a position, and on from it at the leg's scale. What is playing goes on until that is ready. Then, in one
   * turn, `before` clears the way, the new runs are added, and `after` is called. A later call takes over from one that
   * is not ready.
   */
  async goTo(leg: Leg, position: Seconds, hooks: SwitchHooks): Promise<void> {
    this.abandonGoTo();
    this.#request = new AbortController();
    const { signal } = this.#request;
    const wait = this.#waitFor(signal, 0);
    const work = leg.scale === 1 ? this.#seek(leg, position, wait, hooks) : this.#wind(leg, position, wait, hooks);
    try {
      // A search may be waiting for what other sessions want too, which no signal ends.
      await unlessAborted(work, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  abandonGoTo(): void {
    this.#request?.abort(CALLED_OFF);
  }

  /** Unpins what has been sent, reads on, and queues what has come. */
  feed(): void {
    const { splicer, now, readAhead } = this.#options;
    const firstBlock = splicer.blocks.first;
    for (const reading of this.#spent) reading.releaseBefore(firstBlock);
    if (this.#spent[0]?.holdsBlocks === false) this.#spent = this.#spent.filter(({ holdsBlocks }) => holdsBlocks);
    this.#onFeed?.();
    const feed = this.#feed;
    if (!feed || splicer.isEnded) return;
    const { reading } = feed;
    reading.releaseBefore(firstBlock);
    const target = Math.max(readAhead, this.#options.cache.advisedReadAhead);
    for (let wanted = target - splicer.secondsAhead(now()); wanted > 0 && this.#feed === feed; ) {
      // Spans that were left there wait for a splice, which must see further.
      const isSplicing = feed.splice !== undefined || reading.spans.length > 0;
      reading.advance(isSplicing ? Math.max(wanted, SPLICE_SIGHT) : wanted, this.#timeInHand(target - wanted));
      if (!this.#queueFrom(feed, target) && (isSplicing || reading.spans.length === 0)) break;
      wanted = target - splicer.secondsAhead(now());
    }
    if (splicer.phase === "sending") reading.hurryIfLow(splicer.secondsAhead(now()));
  }

  /** Stops all work. Its blocks stay pinned until `release`. */
  stop(): void {
    this.abandonGoTo();
    this.#task.abort(CALLED_OFF);
    this.#onFeed?.();
  }

  release(): void {
    this.#endTask();
    for (const reading of this.#spent.splice(0)) reading.close();
  }

  /** A stream that has yet to start waits behind those that are running low. */
  #timeInHand(queued: Seconds): Seconds {
    return this.#options.splicer.phase !== "unstarted" ? queued : queued + SPLICE_SIGHT;
  }

  #read(title: Title, cursor: Cursor, reserve: Reserve = this.#options.reserve): Reading {
    const { isExact, items } = this.#options;
    return title.read(cursor, { reserve, isJoined: !isExact && items.hasSplices });
  }

  #waitFor(signal: AbortSignal, inHand: Seconds): Wait {
    return { signal, deadline: this.#options.clock() + inHand };
  }

  #feedAt(leg: Leg, { cursor, ...entry }: Entry, reserve?: Reserve): Feed {
    const { title } = this.#options.items.at(leg.item);
    const splice = { ...entry, kind: "in-point", leg, hasSparseTables: title.hasSparseTables } as const;
    return { reading: this.#read(title, cursor, reserve), leg, splice };
  }

  async #nextSlice({ signal }: Wait): Promise<void> {
    await this.#options.slicer.next();
    signal.throwIfAborted();
  }

  async #seek(leg: Leg, position: Seconds, wait: Wait, hooks: SwitchHooks): Promise<void> {
    await this.#nextSlice(wait);
    const entry = await this.#options.items.at(leg.item).entryAt(position, wait);
    await this.#nextSlice(wait);
    const { cache, reserve, readAhead } = this.#options;
    // What is playing fills the booking until the switch, so the new place is read in memory of its own.
    const lease = await cache.lease(Math.min(1, SPLICE_SIGHT / readAhead) * (reserve.blocks - 2) + 2, wait);
    const feed = this.#feedAt(leg, entry, lease);
    try {
      await feed.reading.gather(SPLICE_SIGHT, SPLICE_SIGHT, wait.signal);
      await this.#nextSlice(wait);
      this.#switchOver(wait, hooks);
    } catch (error) {
      feed.reading.close();
      lease.release();
      throw error;
    }
    reserve.absorb(lease);
    this.#take(feed);
    this.#queueFrom(feed, readAhead);
    hooks.after();
  }

  async #wind(leg: Leg, position: Seconds, wait: Wait, hooks: SwitchHooks): Promise<void> {
    await this.#nextSlice(wait);
    const { title, from, to } = this.#options.items.at(leg.item);
    const trickPlay = new TrickPlay(title, leg.scale, position, { from, to }, this.#options.bookedRate);
    const first = await trickPlay.next(0, wait);
    this.#switchOver(wait, hooks);
    this.#startTask((signal) => this.#playTrickFrames(trickPlay, leg, first, signal));
    hooks.after();
  }

  #switchOver({ signal }: Wait, { before }: SwitchHooks): void {
    signal.throwIfAborted();
    before();
    this.#endTask();
    this.failure = undefined;
  }

  #take(feed: Feed): void {
    this.#feed = feed;
    feed.reading.onProgress = this.#options.onProgress;
  }

  /** Sets the reading aside, keeping only the blocks that runs still refer to. */
  #endTask(): void {
    this.#task.abort(CALLED_OFF);
    this.#onFeed?.();
    this.#task = new AbortController();
    if (this.#feed) {
      this.#skippedEarlier += this.#feed.reading.skippedBytes;
      this.#spent.push(this.#feed.reading);
    }
    this.#feed = undefined;
    const { last } = this.#options.splicer.blocks;
    for (const reading of this.#spent) reading.closeAfter(last);
  }

  #startTask(task: (signal: AbortSignal) => Promise<void>): void {
    const { signal } = this.#task;
    task(signal)
      .catch((error: unknown) => signal.aborted || this.#fail(error))
      .then(() => signal.aborted || this.#options.onProgress());
  }

  /** What is queued is sound, so it is still sent. */
  #fail(error: unknown): void {
    this.failure = error;
    this.#options.splicer.finish();
  }

  /** Where memory cuts a splice's sight short, it waits for what is queued to leave, for as long as it can. */
  #seesEnough(reading: Reading): boolean {
    const { splicer, now } = this.#options;
    const canWait = splicer.secondsAhead(now()) > SPLICE_SIGHT / 2;
    return canWait
      ? reading.isComplete || reading.error !== undefined || reading.seconds >= SPLICE_SIGHT
      : reading.has(SPLICE_SIGHT);
  }

  /** Returns whether it queued anything. */
  #queueFrom(feed: Feed, target: Seconds): boolean {
    const { splicer, now } = this.#options;
    const { reading, leg } = feed;
    const { spans, title } = reading;
    const { to = Number.POSITIVE_INFINITY } = this.#options.items.at(leg.item);
    const [count, stopAt] = [spans.length, splicer.end + (target - splicer.secondsAhead(now()) + 1) * SECOND];
    for (let span = spans[0]; span && splicer.hasRoom && splicer.end < stopAt && !splicer.isEnded; span = spans[0]) {
      if (span.link === "break" && !feed.splice) {
        const position = span.stretch.extent.discontinuous ? span.stretch.extent.start : splicer.endPosition;
        feed.splice = { kind: "break", leg, position, hasSparseTables: title.hasSparseTables };
      }
      const reachesCue = !feed.splice && splicer.positionOf(span) + (span.end - span.start) / SECOND > to;
      const untilCue = reachesCue ? Math.max(0, to - splicer.positionOf(span)) : 0;
      if ((feed.splice || (reachesCue && untilCue === 0)) && !this.#seesEnough(reading)) break;
      if (feed.splice) {
        const first = takeSpans(spans, Math.min(SPLICE_SIGHT, to - feed.splice.position));
        splicer.splice(feed.splice, first);
        feed.splice = undefined;
      } else if (untilCue > 0) for (const early of takeSpans(spans, untilCue)) splicer.append(early);
      else if (reachesCue) {
        splicer.appendToOutPoint(takeSpans(spans, Number.POSITIVE_INFINITY));
        this.#nextItem(leg);
        return false;
      } else splicer.append(spans.shift() as Span);
    }
    if (spans.length === 0 && reading.error !== undefined) this.#fail(reading.error);
    else if (spans.length === 0 && reading.isComplete) this.#nextItem(leg);
    return spans.length < count && !splicer.isEnded;
  }

  #nextItem(leg: Leg): void {
    const { items, splicer, isExact } = this.#options;
    this.#endTask();
    const item = items.advanceFrom(leg.item);
    if (item === undefined) splicer.finish();
    else if (isExact && items.at(item).from === 0) {
      this.startPlainly(item);
      queueMicrotask(this.#options.onProgress);
    } else this.#playOn({ item, scale: 1, event: "item" });
  }

  /** Goes on from a position, or from the item's start, once all that is queued has been sent. */
  #playOn(leg: Leg, position?: Seconds): void {
    this.#startTask(async (signal) => {
      const { splicer, now, items, clock } = this.#options;
      const item = items.at(leg.item);
      const wait = this.#waitFor(signal, splicer.secondsAhead(now()));
      const find = () => (position === undefined ? item.entryAtStart(wait) : item.entryAt(position, wait));
      const entry = await patiently(clock, signal, find);
      if (!signal.aborted) this.#take(this.#feedAt(leg, entry));
    });
  }

  async #playTrickFrames(
    trickPlay: TrickPlay,
    leg: Leg,
    first: TrickFrame | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const { splicer, now, onProgress } = this.#options;
    const { title, from } = this.#options.items.at(leg.item);
    let position = from;
    for (let shown = first; shown; ) {
      position = shown.frame.position;
      const before = splicer.end;
      splicer.splice({ kind: "trick-frame", leg, position, hasSparseTables: title.hasSparseTables }, [shown.span]);
      splicer.stuffUntil(splicer.end - (shown.span.end - shown.span.start) + TRICK_FRAME_TIME);
      let elapsed = (splicer.end - before) / SECOND;
      await nextTurn();
      onProgress();
      while (!signal.aborted && splicer.secondsAhead(now()) > TRICK_PLAY_AHEAD) {
        await new Promise<void>((resolve) => {
          this.#onFeed = resolve;
        });
      }
      const wait = this.#waitFor(signal, splicer.secondsAhead(now()));
      shown = await patiently(this.#options.clock, signal, () => {
        const next = trickPlay.next(elapsed, wait);
        elapsed = 0;
        return next;
      });
      signal.throwIfAborted();
    }
    if (leg.scale < 0) this.#playOn({ item: leg.item, scale: 1, event: "rewound" });
    else if (title.isLive) this.#playOn({ item: leg.item, scale: 1 }, position);
    else {
      this.#nextItem(leg);
      onProgress();
    }
  }
}
