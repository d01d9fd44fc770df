// Keeps a stream's queue full: it reads through the items, and takes the viewer wherever they ask to go.
import { setImmediate as nextTurn } from "node:timers/promises";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Cache, Reserve } from "../../cache/cache.ts";
import { CALLED_OFF, patiently } from "../../titles/patience.ts";
import type { Reading } from "../../titles/reading.ts";
import type { Wait } from "../../titles/source.ts";
import { Feed, SPLICE_SIGHT } from "../splice/feed.ts";
import type { Leg } from "../splice/run.ts";
import { SourceFaultLog, type SourceFaults } from "../splice/source-faults.ts";
import type { Splicer } from "../splice/splicer.ts";
import type { SpliceKind } from "../splice/strategy.ts";
import { TRICK_FRAME_TIME, type TrickFrame, TrickPlay } from "../splice/trick-play.ts";
import type { Entry } from "./item.ts";
import type { ItemList } from "./item-list.ts";
import type { StreamMemory } from "./stream-memory.ts";
import type { TimeSlicer } from "./time-slicer.ts";

export interface FeederOptions {
  readonly items: ItemList;
  readonly clock: Clock;
  readonly slicer: TimeSlicer;
  readonly cache: Cache;
  readonly splicer: Splicer;
  readonly memory: StreamMemory;
  readonly readAhead: Seconds;
  readonly bookedRate: number;
  readonly isExact: boolean;
  /** The stream's time. */
  readonly now: () => Ticks;
  /** Called when `feed` has something new to queue. */
  readonly onProgress: () => void;
}

/** Keyframes are queued this far ahead, so that a blocked event loop does not stop them either. */
const TRICK_PLAY_AHEAD: Seconds = 2.5;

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
  readonly #faults = new SourceFaultLog();
  /** Cancels what the stream does next by itself: opening the next item, or trick play. */
  #task = new AbortController();
  /** Cancels a viewer's request that is not ready yet. */
  #request: AbortController | undefined;
  #onFeed: (() => void) | undefined;
  /** When the reading last had all that it had asked for. */
  #caughtUpAt: Seconds = 0;

  constructor(options: FeederOptions) {
    this.#options = options;
  }

  get sourceFaults(): SourceFaults | undefined {
    this.#countPlayedFaults();
    return this.#faults.played;
  }

  get skippedBytes(): number {
    return this.#skippedEarlier + (this.#feed?.reading.skippedBytes ?? 0);
  }

  /** For how long the reading has been waiting for bytes. */
  get behindFor(): Seconds {
    return this.#feed?.reading.isIdle === false ? this.#options.clock() - this.#caughtUpAt : 0;
  }

  /** Memory is all that keeps more from being queued. */
  get isFull(): boolean {
    const reading = this.#feed?.reading;
    return !this.#options.splicer.hasRoom || (reading?.isIdle === true && !this.#options.memory.booking.hasRoom);
  }

  /** Starts with an item's own first packet, and leaves everything as it is. */
  startPlainly(item: number): void {
    const { start } = this.#options.items.at(item).title;
    this.#take(this.#feedAt({ item, scale: 1 }, { cursor: start, position: start.extent.start }, "start"));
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
    const { splicer, now } = this.#options;
    const firstBlock = splicer.blocks.first;
    for (const reading of this.#spent) reading.releaseBefore(firstBlock);
    if (this.#spent[0]?.holdsBlocks === false) this.#spent = this.#spent.filter(({ holdsBlocks }) => holdsBlocks);
    this.#countPlayedFaults();
    this.#onFeed?.();
    const feed = this.#feed;
    if (!feed || splicer.isEnded) return;
    const { reading } = feed;
    if (reading.isIdle) this.#caughtUpAt = this.#options.clock();
    reading.releaseBefore(firstBlock);
    do this.#readOn(feed);
    while (this.#feed === feed && this.#fitMemory(feed));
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

  #readOn(feed: Feed): void {
    const { splicer, now, readAhead, cache } = this.#options;
    const target = Math.max(readAhead, cache.advisedReadAhead);
    for (let queued = splicer.secondsAhead(now()); queued < target && this.#feed === feed; ) {
      const { awaitsSplice, reading } = feed;
      // A stream that has yet to start waits behind those that are running low.
      const inHand = splicer.phase === "unstarted" ? queued + SPLICE_SIGHT : queued;
      reading.advance(Math.max(target - queued, awaitsSplice ? SPLICE_SIGHT : 0), inHand);
      if (!this.#queueFrom(feed, target) && (awaitsSplice || reading.spans.length === 0)) break;
      queued = splicer.secondsAhead(now());
    }
  }

  /** Returns whether there is now room to read more. */
  #fitMemory({ reading, leg }: Feed): boolean {
    const { memory, splicer, now, items } = this.#options;
    if (memory.booking.hasRoom) memory.shrink();
    // Just after a seek, the old position's blocks are about to be given back.
    else if (reading.isIdle && !reading.isComplete && this.#spent.length === 0)
      return memory.growIfLow(splicer.secondsAhead(now()) + reading.seconds, items.at(leg.item).title);
    return false;
  }

  #countPlayedFaults(): void {
    const { splicer, now } = this.#options;
    const playhead = this.#faults.isWaiting && splicer.playheadAt(now());
    if (playhead) this.#faults.reach(playhead);
  }

  #waitFor(signal: AbortSignal, inHand: Seconds): Wait {
    return { signal, deadline: this.#options.clock() + inHand };
  }

  #feedAt(leg: Leg, { cursor, position, inPoint }: Entry, kind: SpliceKind, lease?: Reserve): Feed {
    const { splicer, memory, isExact, items } = this.#options;
    const { title, to } = items.at(leg.item);
    const reading = title.read(cursor, {
      reserve: lease ?? memory.booking,
      isExact,
      isJoined: !isExact && items.hasSplices,
    });
    return new Feed(
      splicer,
      this.#faults,
      reading,
      { kind, leg, position, inPoint, hasSparseTables: title.hasSparseTables },
      to,
    );
  }

  async #nextSlice({ signal }: Wait): Promise<void> {
    await this.#options.slicer.next(signal);
    signal.throwIfAborted();
  }

  async #seek(leg: Leg, position: Seconds, wait: Wait, hooks: SwitchHooks): Promise<void> {
    await this.#nextSlice(wait);
    const entry = await this.#options.items.at(leg.item).entryAt(position, wait);
    await this.#nextSlice(wait);
    const { memory, readAhead } = this.#options;
    // What is playing fills the booking until the switch, so the new place is read in memory of its own.
    const lease = await memory.lease(SPLICE_SIGHT, wait);
    const feed = this.#feedAt(leg, entry, "in-point", lease);
    try {
      await feed.reading.gather(SPLICE_SIGHT, SPLICE_SIGHT, wait.signal);
      await this.#nextSlice(wait);
      this.#switchOver(wait, hooks);
    } catch (error) {
      feed.reading.close();
      lease.release();
      throw error;
    }
    this.#take(feed);
    // Still within the lease: given more room first, the splice would wait for more than has been gathered.
    try {
      this.#queueFrom(feed, readAhead);
    } finally {
      memory.booking.absorb(lease);
    }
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
    this.#countPlayedFaults();
    before();
    this.#faults.dropQueued();
    this.#endTask();
    this.failure = undefined;
  }

  #take(feed: Feed): void {
    this.#feed = feed;
    this.#caughtUpAt = this.#options.clock();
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

  /** Returns whether it queued anything, and may go on. */
  #queueFrom(feed: Feed, target: Seconds): boolean {
    const { spans, error } = feed.reading;
    const queued = feed.queue(target, this.#options.now());
    if (queued === "all") this.#nextItem(feed.leg);
    else if (spans.length === 0 && error !== undefined) this.#fail(error);
    else return queued === "some";
    return false;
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
      const wait = { ...this.#waitFor(signal, splicer.secondsAhead(now())), patient: true };
      const find = () => (position === undefined ? item.entryAtStart(wait) : item.entryAt(position, wait));
      const entry = await patiently(clock, signal, find);
      if (!signal.aborted) this.#take(this.#feedAt(leg, entry, "in-point"));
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
