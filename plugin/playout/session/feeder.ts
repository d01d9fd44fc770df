// Keeps a stream's queue full: it reads through the items, and takes the viewer wherever they ask to go.

import { setImmediate as nextTurn } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Cache, Reserve } from "../../cache/cache.ts";
import { CALLED_OFF, patiently } from "../../titles/patience.ts";
import type { Reading } from "../../titles/reading.ts";
import type { Wait } from "../../titles/source.ts";
import { type Entry, enterAt } from "../list/item.ts";
import { type ItemList, numberAfter, type Place } from "../list/item-list.ts";
import { ITEM_TIMEOUT } from "../list/item-opener.ts";
import { within } from "../scheduling/deadlines.ts";
import type { TimeSlicer } from "../scheduling/time-slicer.ts";
import { Feed, SPLICE_SIGHT } from "../splice/feed.ts";
import type { Leg, Run } from "../splice/run.ts";
import { SourceFaultLog, type SourceFaults } from "../splice/source-faults.ts";
import type { Splicer } from "../splice/splicer.ts";
import type { SpliceKind, SpliceRules } from "../splice/strategy.ts";
import { TRICK_FRAME_TIME, type TrickFrame, TrickPlay } from "../splice/trick-play.ts";
import type { Arrived } from "../takeover/remainder.ts";
import type { StreamMemory } from "./stream-memory.ts";

export interface FeederOptions {
  readonly items: ItemList;
  readonly clock: Clock;
  readonly slicer: TimeSlicer;
  readonly cache: Cache;
  readonly splicer: Splicer;
  readonly memory: StreamMemory;
  readonly readAhead: Seconds;
  readonly rules: Pick<SpliceRules, "bookedRate">;
  readonly isExact: boolean;
  /** The stream's time. */
  readonly now: () => Ticks;
  /** Called when `feed` has something new to queue. */
  readonly onProgress: () => void;
}

/** Keyframes are queued this far ahead, so that a blocked event loop does not stop them either. */
const TRICK_PLAY_AHEAD: Seconds = 2.5;

/** A gap is stuffed in pieces this long, since an edit cannot take back the one that is being sent. */
const STUFFING_STEP: Ticks = SECOND / 4;

interface SwitchHooks {
  before(): void;
  after(): void;
}

export class Feeder {
  /** Why the stream ends early. */
  failure: unknown;
  readonly #options: FeederOptions;
  #feed: Feed | undefined;
  /** The turn that is being queued; unset between two. */
  #turn: Leg["turn"] | undefined;
  /** The number at which the list waits, while it has nothing to play. */
  #gapAt: number | undefined;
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
    return this.#feed?.reading.isIdle === false && !this.isAtLiveEdge ? this.#options.clock() - this.#caughtUpAt : 0;
  }

  /** It has read all that a live source has sent. */
  get isAtLiveEdge(): boolean {
    return this.#feed?.reading.isAtLiveEdge === true;
  }

  get gapAt(): number | undefined {
    return this.#gapAt;
  }

  get isInGap(): boolean {
    return this.#gapAt !== undefined;
  }

  /** Memory, or a gap in the list, is all that keeps more from being queued. */
  get isFull(): boolean {
    if (this.isInGap) return true;
    const reading = this.#feed?.reading;
    return !this.#options.splicer.hasRoom || (reading?.isIdle === true && !this.#options.memory.booking.hasRoom);
  }

  /** Starts with an item's own first packet, and leaves everything as it is. */
  startPlainly(leg: Leg): void {
    const { start } = this.#options.items.of(leg).title;
    this.#take(this.#feedAt(leg, { cursor: start, position: start.extent.start }, "start"));
  }

  /**
   * Goes to a position, or else to the item's start, and on from it at the leg's scale. What is playing goes on until that is ready. Then, in one
   * turn, `before` clears the way, the new runs are added, and `after` is called. A later call takes over from one that
   * is not ready.
   */
  async goTo(leg: Leg, position: Seconds | undefined, hooks: SwitchHooks): Promise<void> {
    this.abandonGoTo();
    this.#request = new AbortController();
    const { signal } = this.#request;
    const wait = this.#waitFor(signal, 0);
    const work = leg.scale === 1 ? this.#seek(leg, position, wait, hooks) : this.#wind(leg, position ?? 0, wait, hooks);
    try {
      // A search may be waiting for what other sessions want too, which no signal ends.
      await unlessAborted(work, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  /** Goes on after the runs that another process had queued. Resolves once enough has been read to send. */
  async takeOver({ anchor, nextItem, held, queued }: Arrived, wait: Wait): Promise<void> {
    const { items, splicer, rules, readAhead } = this.#options;
    const { leg, position } = anchor?.run ?? held?.runs.at(-1) ?? (queued.at(-1) as Run);
    if (anchor) {
      const feed = this.#feedAt(leg, { cursor: anchor.cursor, position, continues: anchor.run }, "in-point");
      this.#take(feed);
      await feed.reading.gather(SPLICE_SIGHT, readAhead, wait.signal);
      wait.signal.throwIfAborted();
      this.#take(feed);
      this.#queueFrom(feed, readAhead);
    } else if (nextItem !== undefined) this.goOnFrom(nextItem);
    else if (!splicer.isEnded) {
      const item = items.of(leg);
      const next = item.bounded(position + (leg.scale * TRICK_FRAME_TIME) / SECOND);
      const trickPlay = new TrickPlay(item.title, leg.scale, next, item, rules.bookedRate);
      const first = await trickPlay.next(0, wait);
      wait.signal.throwIfAborted();
      this.#turn = leg.turn;
      this.#startTask((signal) => this.#playTrickFrames(trickPlay, leg, first, signal));
    }
  }

  abandonGoTo(): void {
    this.#request?.abort(CALLED_OFF);
  }

  /**
   * Takes back what is queued after the turn that is playing, which `leg` is believed to be on, and queues what follows
   * it once `change` has been made.
   */
  requeue(leg: Leg, change: (current: Leg) => void): void {
    const current = this.#turn === leg.turn ? leg : this.#options.splicer.discardAfter(leg);
    if (!current) throw new SlicecastError("session-over", "The session has just ended.");
    try {
      change(current);
    } finally {
      if (this.#turn !== current.turn) {
        this.#faults.dropQueued(current.turn);
        this.failure = undefined;
        this.goOnFrom(numberAfter(current));
      }
    }
  }

  /** Queues whatever the list has from an item's number on. */
  goOnFrom(number: number): void {
    const { items, splicer, isExact, now, onProgress } = this.#options;
    this.#endTask();
    const next = items.nextFrom(number, splicer.secondsAhead(now()));
    if (next === "end") splicer.finish();
    else if (next === "gap") this.#gapAt = number;
    else if (isExact && items.at(next).from === 0) {
      this.startPlainly(items.legOn(next));
      queueMicrotask(onProgress);
    } else if (items.skipsFailures) this.#playOrSkip(next);
    else this.#playOn(items.legOn(next, "item"));
  }

  /** Unpins what has been sent, reads on, and queues what has come. */
  feed(): void {
    const { splicer, now } = this.#options;
    const firstBlock = splicer.blocks.first;
    for (const reading of this.#spent) reading.releaseBefore(firstBlock);
    if (this.#spent[0]?.holdsBlocks === false) this.#spent = this.#spent.filter(({ holdsBlocks }) => holdsBlocks);
    this.#countPlayedFaults();
    this.#onFeed?.();
    if (this.#gapAt !== undefined) this.#fillGap(this.#gapAt);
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

  #fillGap(number: number): void {
    const { items, splicer, now, readAhead } = this.#options;
    if (items.nextFrom(number, splicer.secondsAhead(now())) !== "gap") this.goOnFrom(number);
    else if (splicer.phase === "sending") {
      while (splicer.hasRoom && !splicer.isEnded && splicer.secondsAhead(now()) < readAhead)
        splicer.stuffUntil(splicer.end + STUFFING_STEP);
    }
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
      return memory.growIfLow(splicer.secondsAhead(now()) + reading.seconds, items.of(leg).title);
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

  #feedAt(leg: Leg, { cursor, position, inPoint, continues }: Entry, kind: SpliceKind, lease?: Reserve): Feed {
    const { splicer, memory, isExact, items } = this.#options;
    const { title, to } = items.of(leg);
    const reading = title.read(cursor, {
      reserve: lease ?? memory.booking,
      isExact,
      isJoined: !isExact && items.hasSplices,
    });
    return new Feed(
      splicer,
      this.#faults,
      reading,
      { kind, leg, position, inPoint, continues, hasSparseTables: title.hasSparseTables },
      to,
    );
  }

  async #nextSlice({ signal }: Wait): Promise<void> {
    await this.#options.slicer.next(signal);
    signal.throwIfAborted();
  }

  async #seek(leg: Leg, position: Seconds | undefined, wait: Wait, hooks: SwitchHooks): Promise<void> {
    await this.#nextSlice(wait);
    const entry = await this.#options.items.of(leg).entryAt(position, wait);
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
    const { title, from, to } = this.#options.items.of(leg);
    const trickPlay = new TrickPlay(title, leg.scale, position, { from, to }, this.#options.rules.bookedRate);
    const first = await trickPlay.next(0, wait);
    this.#switchOver(wait, hooks);
    this.#turn = leg.turn;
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
    this.#turn = feed.leg.turn;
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
    this.#feed = this.#turn = this.#gapAt = undefined;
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
    this.#turn = undefined;
    this.#options.splicer.finish();
  }

  /** Returns whether it queued anything, and may go on. */
  #queueFrom(feed: Feed, target: Seconds): boolean {
    const { items, splicer, now } = this.#options;
    const { leg, reading } = feed;
    const { spans, error } = reading;
    const queued = feed.queue(target, now());
    const { resumesAt } = reading;
    if (queued === "all" && resumesAt && resumesAt.position < (items.of(leg).to ?? Number.POSITIVE_INFINITY)) {
      this.#endTask();
      this.#take(this.#feedAt({ ...leg, event: undefined }, enterAt(resumesAt), "in-point"));
      queueMicrotask(this.#options.onProgress);
    } else if (queued === "all" && !feed.hasBegun && items.skipsFailures)
      this.#skip(leg, new SlicecastError("invalid-media", "The item has no packets to play."));
    else if (queued === "all") {
      items.notePlayed(leg);
      this.goOnFrom(numberAfter(leg));
    } else if (spans.length > 0 || error === undefined) return queued === "some";
    else if (items.skipsFailures) {
      splicer.backToOutPoint(leg);
      this.#skip(leg, error);
    } else this.#fail(error);
    return false;
  }

  #skip(place: Place, error: unknown): void {
    this.#options.items.skip(place, error);
    this.goOnFrom(numberAfter(place));
    queueMicrotask(this.#options.onProgress);
  }

  /** A channel has other items to play, so it does not wait through an outage for this one. */
  #playOrSkip(place: Place): void {
    this.#startTask(async (signal) => {
      const { splicer, now, items } = this.#options;
      try {
        await items.refresh(place);
        signal.throwIfAborted();
        const leg = items.legOn(place, "item");
        const wait = { ...this.#waitFor(signal, splicer.secondsAhead(now())), patient: true };
        const entry = await within(items.opener.ticker, ITEM_TIMEOUT, items.of(leg).entryAt(undefined, wait));
        if (!signal.aborted) this.#take(this.#feedAt(leg, entry, "in-point"));
      } catch (error) {
        if (!signal.aborted) this.#skip(place, error);
      }
    });
  }

  /** Goes on from a position, or from the item's start, once all that is queued has been sent. */
  #playOn(leg: Leg, position?: Seconds): void {
    this.#startTask(async (signal) => {
      const { splicer, now, items, clock } = this.#options;
      const item = items.of(leg);
      const wait = { ...this.#waitFor(signal, splicer.secondsAhead(now())), patient: true };
      const entry = await patiently(clock, signal, () => item.entryAt(position, wait));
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
    const { title, from } = this.#options.items.of(leg);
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
    if (leg.scale < 0) this.#playOn({ ...leg, scale: 1, event: "rewound" }, title.isLive ? from : undefined);
    else if (title.isLive) this.#playOn({ ...leg, scale: 1, event: undefined }, title.window?.live ?? position);
    else {
      this.goOnFrom(numberAfter(leg));
      onProgress();
    }
  }
}
