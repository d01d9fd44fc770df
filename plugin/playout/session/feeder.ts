// Keeps a stream's queue full: it reads through the items, and takes the viewer wherever they ask to go.
import { setImmediate as nextTurn } from "node:timers/promises";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Reserve } from "../../cache/cache.ts";
import { CALLED_OFF, patiently } from "../../titles/patience.ts";
import { Reading } from "../../titles/reading.ts";
import type { Wait } from "../../titles/source.ts";
import { type Span, takeSpans } from "../../titles/span.ts";
import type { Title } from "../../titles/title.ts";
import type { Leg } from "../splice/run.ts";
import type { Join, Splicer } from "../splice/splicer.ts";
import { STILL_TIME, type TrickFrame, TrickPlay } from "../splice/trick-play.ts";
import type { Item } from "./item.ts";

export interface FeederOptions {
  readonly items: readonly Item[];
  /** How often they are played in all. */
  readonly passes: number;
  readonly splicer: Splicer;
  readonly reserve: Reserve;
  readonly readAhead: Seconds;
  readonly bookedRate: number;
  readonly isExact: boolean;
  /** The stream's time. */
  readonly now: () => Ticks;
  /** Called when `feed` has something new to queue. */
  readonly onProgress: () => void;
}

/** A join looks this far into the new spans for each PID's first frame. */
const JOIN_SIGHT: Seconds = 1.2;
/** Keyframes are queued this far ahead, so that a blocked event loop does not stop them either. */
const WIND_AHEAD: Seconds = 2.5;

/** A reading, and how it joins the stream; `join` is unset once it has. */
interface Feed {
  readonly reading: Reading;
  readonly leg: Leg;
  join: Omit<Join, "isOther"> | undefined;
}

export class Feeder {
  /** Why the stream ends early. */
  failure: unknown;
  readonly #options: FeederOptions;
  #passesLeft: number;
  #feed: Feed | undefined;
  /** Readings that are over, while the addon still sends their blocks. */
  #spent: Reading[] = [];
  #skippedEarlier = 0;
  #lastTitle: Title | undefined;
  /** Cancels what the stream does next by itself: opening the next item, or winding. */
  #course = new AbortController();
  /** Cancels a viewer's request that is not ready yet. */
  #request: AbortController | undefined;
  #onFeed: (() => void) | undefined;

  constructor(options: FeederOptions) {
    this.#options = options;
    this.#passesLeft = options.passes - 1;
  }

  get skippedBytes(): number {
    return this.#skippedEarlier + (this.#feed?.reading.skippedBytes ?? 0);
  }

  /** Memory is all that keeps more from being queued. */
  get isFull(): boolean {
    const reading = this.#feed?.reading;
    return !this.#options.splicer.ledger.hasRoom || (reading?.isIdle === true && !this.#options.reserve.hasRoom);
  }

  /** Starts with an item's own first packet, and leaves everything as it is. */
  startPlainly(item: number): void {
    const { title } = this.#item(item);
    const leg = { item, scale: 1 };
    const join = { kind: "start", leg, position: title.start.extent.start, isPlaylist: isPlaylist(title) } as const;
    this.#take({ reading: this.#read(title, title.start), leg, join });
  }

  /**
   * Goes to a position, and on from it at the leg's scale. What is playing goes on until that is ready. Then, in one
   * turn, `before` clears the way, the new runs are added, and `after` is called. A later call takes over from one that
   * is not ready.
   */
  async goTo(leg: Leg, position: Seconds, { before, after }: { before(): void; after(): void }): Promise<void> {
    this.#request?.abort(CALLED_OFF);
    const request = new AbortController();
    this.#request = request;
    const wait = this.#waitFor(request.signal, 0);
    const switchOver = (): void => {
      request.signal.throwIfAborted();
      before();
      this.#endCourse();
      this.failure = undefined;
    };
    try {
      if (leg.scale === 1) {
        const feed = await this.#cue(leg, position, wait);
        try {
          switchOver();
        } catch (error) {
          feed.reading.close();
          throw error;
        }
        this.#take(feed);
        this.#queueFrom(feed, this.#options.readAhead);
      } else {
        const { title, from, to } = this.#item(leg.item);
        const winding = new TrickPlay(title, leg.scale, position, { from, to }, this.#options.bookedRate);
        const still = await winding.next(0, wait);
        switchOver();
        this.#follow((signal) => this.#wind(winding, leg, still, signal));
      }
      after();
    } catch (error) {
      if (!request.signal.aborted) throw error;
    }
  }

  /** Unpins what has been sent, reads on, and queues what has come. */
  feed(): void {
    const { splicer, now, readAhead } = this.#options;
    const firstBlock = splicer.ledger.blocks.first;
    for (const reading of this.#spent) reading.releaseBefore(firstBlock);
    if (this.#spent[0]?.holdsBlocks === false) this.#spent = this.#spent.filter(({ holdsBlocks }) => holdsBlocks);
    this.#onFeed?.();
    const feed = this.#feed;
    if (!feed || splicer.isEnded) return;
    const { reading } = feed;
    reading.releaseBefore(firstBlock);
    const target = Math.max(readAhead, reading.title.cache.advisedReadAhead);
    for (let wanted = target - splicer.secondsAhead(now()); wanted > 0 && this.#feed === feed; ) {
      // Spans that were left there wait for a join, which must see further.
      const isJoining = feed.join !== undefined || reading.spans.length > 0;
      reading.advance(isJoining ? Math.max(wanted, JOIN_SIGHT) : wanted, this.#timeInHand(target - wanted));
      if (!this.#queueFrom(feed, target) && (isJoining || reading.spans.length === 0)) break;
      wanted = target - splicer.secondsAhead(now());
    }
    if (!splicer.ledger.kept) reading.hurryIfLow(splicer.secondsAhead(now()));
  }

  /** Stops all work. Its blocks stay pinned until `release`. */
  stop(): void {
    this.#request?.abort(CALLED_OFF);
    this.#course.abort(CALLED_OFF);
    this.#onFeed?.();
  }

  release(): void {
    this.#endCourse();
    for (const reading of this.#spent.splice(0)) reading.close();
  }

  /** A stream that has yet to start waits behind those that are running low. */
  #timeInHand(queued: Seconds): Seconds {
    return this.#options.splicer.ledger.queued.length > 0 ? queued : queued + JOIN_SIGHT;
  }

  #item(index: number): Item {
    return this.#options.items[index] as Item;
  }

  #read(title: Title, cursor: Title["start"]): Reading {
    const { reserve, isExact, items, passes } = this.#options;
    return new Reading(title, cursor, { reserve, isStream: true, isJoined: !isExact && items.length * passes > 1 });
  }

  #waitFor(signal: AbortSignal, inHand: Seconds): Wait {
    return { signal, deadline: this.#item(0).title.cache.now() + inHand };
  }

  async #cue(leg: Leg, position: Seconds | undefined, wait: Wait): Promise<Feed> {
    const item = this.#item(leg.item);
    const { cursor, ...entry } = await (position === undefined
      ? item.entryAtStart(wait)
      : item.entryAt(position, wait));
    const reading = this.#read(item.title, cursor);
    try {
      await reading.gather(JOIN_SIGHT, JOIN_SIGHT, wait.signal);
    } catch (error) {
      reading.close();
      throw error;
    }
    return { reading, leg, join: { ...entry, kind: "enter", leg, isPlaylist: isPlaylist(item.title) } };
  }

  #take(feed: Feed): void {
    this.#feed = feed;
    feed.reading.onProgress = this.#options.onProgress;
  }

  /** Sets the reading aside, keeping only the blocks that runs still refer to. */
  #endCourse(): void {
    this.#course.abort(CALLED_OFF);
    this.#onFeed?.();
    this.#course = new AbortController();
    if (this.#feed) {
      this.#skippedEarlier += this.#feed.reading.skippedBytes;
      this.#spent.push(this.#feed.reading);
    }
    this.#feed = undefined;
    const { last } = this.#options.splicer.ledger.blocks;
    for (const reading of this.#spent) reading.closeAfter(last);
  }

  #follow(course: (signal: AbortSignal) => Promise<void>): void {
    const { signal } = this.#course;
    course(signal)
      .catch((error: unknown) => signal.aborted || this.#fail(error))
      .then(() => signal.aborted || this.#options.onProgress());
  }

  /** What is queued is sound, so it is still sent. */
  #fail(error: unknown): void {
    this.failure = error;
    this.#options.splicer.finish();
  }

  /** Returns whether it queued anything. */
  #queueFrom(feed: Feed, target: Seconds): boolean {
    const { splicer, now } = this.#options;
    const { reading, leg } = feed;
    const { spans, title } = reading;
    const { to = Number.POSITIVE_INFINITY } = this.#item(leg.item);
    const [count, stopAt] = [spans.length, splicer.end + (target - splicer.secondsAhead(now()) + 1) * SECOND];
    for (
      let span = spans[0];
      span && splicer.ledger.hasRoom && splicer.end < stopAt && !splicer.isEnded;
      span = spans[0]
    ) {
      if (span.link === "break" && !feed.join) {
        const position = span.stretch.extent.discontinuous ? span.stretch.extent.start : splicer.endPosition;
        feed.join = { kind: "break", leg, position, isPlaylist: isPlaylist(title) };
      }
      const isLeaving = !feed.join && splicer.positionOf(span) + (span.end - span.start) / SECOND > to;
      const untilCue = isLeaving ? Math.max(0, to - splicer.positionOf(span)) : 0;
      if ((feed.join || (isLeaving && untilCue === 0)) && !reading.has(JOIN_SIGHT)) break;
      if (feed.join) {
        const first = takeSpans(spans, Math.min(JOIN_SIGHT, to - feed.join.position));
        splicer.join({ ...feed.join, isOther: title.key !== this.#lastTitle?.key || isPlaylist(title) }, first);
        this.#lastTitle = title;
        feed.join = undefined;
      } else if (untilCue > 0) for (const early of takeSpans(spans, untilCue)) splicer.append(early);
      else if (isLeaving) {
        splicer.appendUntilLeaving(takeSpans(spans, Number.POSITIVE_INFINITY));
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
    this.#endCourse();
    const item = (leg.item + 1) % items.length;
    if (item === 0 && this.#passesLeft-- <= 0) splicer.finish();
    else if (isExact && this.#item(item).from === 0) {
      this.startPlainly(item);
      queueMicrotask(this.#options.onProgress);
    } else this.#playOn({ item, scale: 1, event: "item" });
  }

  /** Goes on from a position, or from the item's start, once all that is queued has been sent. */
  #playOn(leg: Leg, position?: Seconds): void {
    this.#follow(async (signal) => {
      const { splicer, now } = this.#options;
      const wait = this.#waitFor(signal, splicer.secondsAhead(now()));
      const feed = await patiently(this.#item(leg.item).title.cache.now, signal, () => this.#cue(leg, position, wait));
      if (signal.aborted) feed.reading.close();
      else this.#take(feed);
    });
  }

  async #wind(winding: TrickPlay, leg: Leg, first: TrickFrame | undefined, signal: AbortSignal): Promise<void> {
    const { splicer, now, onProgress } = this.#options;
    const { title, from } = this.#item(leg.item);
    let position = from;
    for (let still = first; still; ) {
      position = still.frame.position;
      const before = splicer.end;
      const isOther = title.key !== this.#lastTitle?.key || isPlaylist(title);
      splicer.join({ kind: "wind", leg, position, isOther, isPlaylist: isPlaylist(title) }, [still.span]);
      splicer.fillUntil(splicer.end - (still.span.end - still.span.start) + STILL_TIME);
      this.#lastTitle = title;
      let elapsed = (splicer.end - before) / SECOND;
      await nextTurn();
      onProgress();
      while (!signal.aborted && splicer.secondsAhead(now()) > WIND_AHEAD) {
        await new Promise<void>((resolve) => {
          this.#onFeed = resolve;
        });
      }
      const wait = this.#waitFor(signal, splicer.secondsAhead(now()));
      still = await patiently(title.cache.now, signal, () => {
        const next = winding.next(elapsed, wait);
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

const isPlaylist = (title: Title): boolean => title.ruler.kind === "playlist";
