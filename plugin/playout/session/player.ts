// The state of one stream: starting, playing, paused or stalled, and the viewer's buttons.

import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { ProgramForecast, StreamStatus } from "../../../addon/addon.ts";
import { CALLED_OFF, PASSING } from "../../titles/patience.ts";
import type { Wait } from "../../titles/source.ts";
import type { Title } from "../../titles/title.ts";
import { findTrueDuration, isPastEnd } from "../list/item.ts";
import type { Place } from "../list/item-list.ts";
import { ITEM_TIMEOUT } from "../list/item-opener.ts";
import type { ListEntry } from "../list/list-entry.ts";
import { Timetable } from "../list/timetable.ts";
import type { Output } from "../output/output.ts";
import type { PidMap } from "../program/pid-map.ts";
import { within } from "../scheduling/deadlines.ts";
import { TICK } from "../scheduling/ticker.ts";
import { isStuffing, type Leg, type Run } from "../splice/run.ts";
import { type Playhead, type Release, Splicer } from "../splice/splicer.ts";
import type { SpliceRules } from "../splice/strategy.ts";
import { checkTrickPlay } from "../splice/trick-play.ts";
import type { RemainderRecord, StreamRecord, Timing } from "../takeover/record.ts";
import { readRemainder, writeRemainder } from "../takeover/remainder.ts";
import { Feeder, type FeederOptions } from "./feeder.ts";
import { PlayedTime } from "./played-time.ts";
import { lacksPmt } from "./program-request.ts";
import type { SessionEvent, SessionInfo } from "./request.ts";

export interface PlayerOptions
  extends Pick<FeederOptions, "items" | "clock" | "slicer" | "cache" | "memory" | "readAhead"> {
  readonly output: Output;
  readonly pidMap: PidMap;
  readonly rules: SpliceRules;
}

/** A stream starts once it has this much, and after an underrun twice that. */
const ENOUGH: Seconds = 1.2;
/** With less than this and nothing to add, it stops at the end of a picture while it still can. */
const RUNNING_DRY: Seconds = 0.25;

/** A stream is low for a moment after each button. That is the origin's fault only once it has waited this long. */
const ORIGIN_LATE: Seconds = 0.5;

/** Waiting this long to go on after a button, or for the next keyframe of trick play, is as bad as an underrun. */
const LONGEST_START: Seconds = 3;

const LONGEST_REST: Seconds = 1;

export class Player {
  #state: "starting" | "playing" | "paused" | "stalled" = "paused";
  #underruns = 0;
  /** When it was last not waiting to start. */
  #readyAt: Seconds = 0;
  /** Cancels a seek that waits to learn whether it is past the end. */
  #measuring: AbortController | undefined;
  #latePackets = 0;
  #released: Release | undefined;
  readonly #played = new PlayedTime();
  readonly #feeder: Feeder;
  readonly #timetable: Timetable;
  readonly #options: PlayerOptions;
  readonly #onEvent: (type: SessionEvent["type"]) => void;
  readonly #onProgress: () => void;
  readonly #splicer: Splicer;
  /** Between two steps. The booking's two extra blocks hold what is sent meanwhile. */
  readonly #rest: Seconds;
  /** The leg that the viewer was last seen on. */
  #reached: Leg;
  /** After a button, where the viewer is said to be until the stream's time gets there. */
  #promised: Splicer["next"];
  /** Where the last button leads, until that is ready. The next goes on from there. */
  #asked: { readonly leg: Leg; readonly position: Seconds } | undefined;
  #moveFailure: unknown;

  constructor(
    options: PlayerOptions,
    first: Place,
    onProgress: () => void,
    onEvent: (type: SessionEvent["type"]) => void,
  ) {
    const { output, pidMap, rules, cache, clock, slicer, readAhead, items, memory } = options;
    this.#onEvent = onEvent;
    this.#onProgress = onProgress;
    const twoBlocks = (2 * cache.blockBytes * 8) / rules.bookedRate;
    this.#rest = Math.min(LONGEST_REST, readAhead / 4, Math.max(twoBlocks, readAhead / 16));
    this.#options = options;
    this.#splicer = new Splicer(output.stream, pidMap, rules);
    this.#reached = items.legOn(first);
    this.#timetable = new Timetable(items, (place) => this.#cutTo(place), onProgress);
    this.#feeder = new Feeder({
      items,
      clock,
      slicer,
      cache,
      memory,
      onProgress,
      readAhead: readAhead + this.#rest / 2,
      splicer: this.#splicer,
      rules,
      isExact: rules.strategy === "exact",
      now: () => output.now(),
    });
  }

  get state() {
    return this.#state;
  }

  get underruns(): number {
    return this.#underruns;
  }

  /** Of the packets that were last released. */
  get released(): Release | undefined {
    return this.#released;
  }

  /** As of the last `poll`. */
  get playedSeconds(): Seconds {
    return this.#played.seconds;
  }

  get sourceFaults(): SessionInfo["sourceFaults"] {
    return this.#feeder.sourceFaults;
  }

  get skippedBytes(): number {
    return this.#feeder.skippedBytes;
  }

  /** Why the stream ends early. */
  get failure(): unknown {
    return this.#feeder.failure;
  }

  get bufferedSeconds(): Seconds {
    return this.#splicer.secondsAhead(this.#options.output.now());
  }

  get playhead(): Playhead {
    const now = this.#options.output.now();
    if (this.#promised && now < this.#promised.after) return this.#promised;
    const leg = this.#reached;
    return this.#splicer.playheadAt(now) ?? { leg, position: this.#options.items.of(leg).title.start.extent.start };
  }

  /** Starts with the first item's own first packet. */
  startPlainly(): void {
    this.#feeder.startPlainly(this.#reached);
  }

  /** Goes to a position; without one, on from where the viewer is at another scale. */
  async goTo(to: { item?: number; position?: Seconds; scale?: number }): Promise<void> {
    const { items } = this.#options;
    const { leg, position } = this.playhead;
    const from = this.#asked ?? { leg, position };
    const { item = from.leg.item, scale = from.leg.scale } = to;
    if (to.position === undefined && scale === from.leg.scale) return;
    const isOther = to.item !== undefined && (item !== from.leg.item || from.leg.isFallback);
    const turn = isOther ? items.legOn({ item }) : from.leg;
    const target = items.of(turn);
    if (isPastEnd(target.title, to.position ?? 0) && !(await this.#findTrueDuration(target.title))) return;
    target.check(to.position ?? 0);
    if (scale !== 1) checkTrickPlay(target.title);
    const next: Leg = { ...turn, scale, event: turn.turn === leg.turn ? undefined : "item" };
    await this.#goTo(next, target.bounded(to.position ?? from.position), () => isOther && items.cutIn(next));
  }

  /** Starts at a position in the first item, or else at its start. */
  startAt(position: Seconds | undefined): Promise<void> {
    return position === undefined ? this.#goTo(this.#reached, undefined) : this.goTo({ position });
  }

  /** Puts other items in place of those to come, and has the list loop or not. */
  edit(entries: readonly ListEntry[] | undefined, loop: boolean | undefined): void {
    const { items } = this.#options;
    this.poll();
    this.#feeder.requeue(this.playhead.leg, (current) => {
      if (entries) items.replace(current, entries);
      if (loop !== undefined) items.setLoop(loop);
      if (!entries) return;
      this.#timetable.reset();
      if (this.#asked?.leg.turn !== current.turn) this.abandonGoTo();
      const next = current.isFallback && items.nextFrom(current.item, 0);
      // If that fails, the item has its turn when the fallback ends.
      if (typeof next === "object" && !next.isFallback) this.#cutTo(next).catch(() => {});
    });
  }

  /** Returns false if a later button or the end has overtaken it. */
  async #findTrueDuration(title: Title): Promise<boolean> {
    this.#measuring?.abort(CALLED_OFF);
    this.#measuring = new AbortController();
    const { signal } = this.#measuring;
    await unlessAborted(findTrueDuration(title, { signal, deadline: this.#options.clock() }), signal)
      .catch((error: unknown) => {
        if (!signal.aborted) throw error;
      })
      .finally(() => {
        if (this.#measuring?.signal === signal) this.#measuring = undefined;
      });
    return !signal.aborted;
  }

  async #cutTo(place: Place): Promise<void> {
    const { items } = this.#options;
    const cutting = this.#goTo(items.legOn(place, "item"), undefined, () => items.cutIn(place));
    await within(items.opener.ticker, ITEM_TIMEOUT, cutting, () => this.abandonGoTo());
    this.#onProgress();
  }

  async #goTo(leg: Leg, position: Seconds | undefined, onSwitch?: () => void): Promise<void> {
    const splicer = this.#splicer;
    const { scale } = leg;
    const asked = { leg, position: position ?? this.#options.items.of(leg).from };
    this.#measuring?.abort(CALLED_OFF);
    this.#asked = asked;
    try {
      await this.#feeder.goTo(leg, position, {
        before: () => {
          this.poll();
          // An item that was reached since the last step has its event before it is left.
          const { run } = this.playhead;
          if (run) this.#reach(run);
          if (!splicer.discardRest()) throw new SlicecastError("session-over", "The session has just ended.");
          onSwitch?.();
        },
        after: () => {
          this.#promised = this.#splicer.next;
          if (this.#state !== "playing") return;
          // An item's last moments wait for the next item, which is no underrun.
          if (scale === 1 && !splicer.isEnded && this.bufferedSeconds < 2 * this.#runningDry) this.#state = "starting";
          else this.#release();
        },
      });
    } finally {
      if (this.#asked === asked) this.#asked = undefined;
    }
  }

  /** Goes on with other audio languages, from the next out point. */
  selectAudio(audio: readonly string[]): void {
    const { pidMap, items } = this.#options;
    const formats = items.all.map(({ title }) => title.start.format);
    if (!pidMap.selectAudio(audio, formats)) throw lacksPmt(items.of(this.#reached).name);
    this.poll();
    if (!this.#splicer.hold()) return;
    this.#splicer.remap();
    this.#goOn();
  }

  /** Gives up a `goTo` that is not ready. What is playing goes on. */
  abandonGoTo(): void {
    this.#measuring?.abort(CALLED_OFF);
    this.#feeder.abandonGoTo();
  }

  /** Brings the output's status up to date. */
  poll(): StreamStatus {
    const status = this.#options.output.poll();
    this.#played.count(status, this.#state === "playing" ? this.#released?.time : undefined, this.#splicer.end);
    return status;
  }

  pause(): void {
    this.poll();
    if (!this.#splicer.hold()) return;
    if (this.#state === "stalled") this.#onEvent("resumed");
    this.#state = "paused";
    this.#promised = this.#splicer.next;
  }

  /** Starts in a pause, which keeps the QAM's session alive. */
  beginPaused(): void {
    this.#splicer.beginWithStuffing();
    this.#options.output.start();
  }

  /** Starts with stuffing, while the list waits at an item's number. */
  beginInGap(number: number): void {
    this.beginPaused();
    this.#splicer.discardRest();
    this.#feeder.goOnFrom(number);
  }

  /** Why another process could not take the stream over just now. */
  get obstacle(): string | undefined {
    if (this.#asked || this.#measuring || this.#state === "starting") return "It is starting, or seeking.";
    if (this.#state === "stalled") return "It has stalled, and waits for its title.";
    return this.failure === undefined ? undefined : "Its title has failed.";
  }

  get revision(): number {
    return this.#splicer.revision;
  }

  /** For how long it is sure what the stream sends. */
  get foreseeable(): Seconds {
    return this.#state === "paused" ? Number.POSITIVE_INFINITY : this.bufferedSeconds - 2 * this.#runningDry;
  }

  remainderAt(forecast: ProgramForecast): RemainderRecord | undefined {
    const standing = { reached: this.#reached, gapAt: this.#feeder.gapAt };
    return writeRemainder(this.#splicer.remainderAt(forecast), this.#options.items, standing);
  }

  /** Gets ready to go on with another process's stream. Nothing is sent until `beginTakenOver`. */
  async takeOver({ remainder, output: record }: StreamRecord, wait: Wait): Promise<void> {
    const { items, output, slicer } = this.#options;
    const arrived = await readRemainder(remainder, items, wait);
    await slicer.next(wait.signal);
    wait.signal.throwIfAborted();
    const { leg } = arrived.held?.runs.at(-1) ?? (arrived.queued.at(-1) as Run);
    this.#reached = arrived.reached;
    this.#splicer.takeOver(arrived, items.of(leg).title.start.format);
    output.restore(record);
    await this.#feeder.takeOver(arrived, wait);
  }

  beginTakenOver({ isPaused, output }: StreamRecord, timing: Timing): void {
    this.#options.output.start(timing);
    this.#released = { time: output.shaper.time, sequence: output.rtp?.sequence ?? 0 };
    if (isPaused) this.#promised = this.#splicer.next;
    else this.#state = "playing";
  }

  resume(): void {
    if (this.#state !== "paused") return;
    this.#state = "starting";
    this.#releaseIfReady();
  }

  /** All that came before a pause has left. */
  get isQuiet(): boolean {
    return this.#splicer.isAtLastRun(this.#options.output.status.firstRunInUse);
  }

  /** Set while the stream has less in hand than it should. */
  get trouble(): SessionInfo["trouble"] {
    if (this.#options.memory.isShort && !this.#splicer.isEnded) {
      const detail =
        'The edge is short of memory for this part of the title, so it reads less far ahead. Raise "memory".';
      return { at: "edge", detail };
    }
    const { title } = this.#options.items.of(this.#reached);
    if (this.#feeder.isInGap && this.#options.items.isExhausted)
      return { at: "origin", detail: 'No item of the list can play. See "skippedItems".' };
    if (title.trouble) return { at: "source", detail: title.trouble };
    const isKeptWaiting = this.#state === "starting" && this.#options.clock() - this.#readyAt > LONGEST_START;
    const isDry = this.#state === "stalled" || (isKeptWaiting && this.#options.output.hasStarted);
    // A title that can tell of its source has no origin. It is low at its live edge, and refills after a silence.
    if ("trouble" in title)
      return isDry ? { at: "source", detail: "The stream has stalled, and waits for its channel." } : undefined;
    if (isDry) return { at: "origin", detail: "The stream has stalled, and waits for the origin." };
    const isBehind = this.#state === "playing" && !this.#splicer.isEnded && this.#feeder.behindFor > ORIGIN_LATE;
    const isLow = isBehind && this.bufferedSeconds < this.#options.readAhead / 4;
    return isLow ? { at: "origin", detail: "The origin is slower than the stream, which is running low." } : undefined;
  }

  /** Does what is due. Returns how long it may rest, or that the stream is over. */
  step(sinceLastStep: Seconds, onPlayhead: (playhead: Playhead) => void): Seconds | "finished" {
    const { output, rules } = this.#options;
    const splicer = this.#splicer;
    output.pull();
    if (this.#state !== "starting") this.#readyAt = this.#options.clock();
    const status = this.poll();
    if (status.state === "overrun") {
      const position = splicer.playheadAt(status.time)?.position ?? 0;
      const detail = `Near ${position.toFixed(1)} s the title has a peak that "padTo" cannot carry before its decode time.`;
      throw new SlicecastError("rate-too-low", `${detail} Raise "padTo".`);
    }
    for (const run of splicer.retire(status.firstRunInUse, this.#reached)) this.#reach(run);
    if (status.state === "finished") return "finished";
    // A multiplex has held it back past its decode times, so the rest leaves that much later.
    if (status.latePackets > this.#latePackets && this.#state === "playing" && splicer.hold()) this.#goOn();
    this.#latePackets = status.latePackets;
    // Whatever is added once the shaper has run dry is already late, so the rest is taken back first.
    if (
      status.state === "starved" &&
      this.#state === "playing" &&
      output.stream.whileHeld(({ state }) => state) === "starved"
    ) {
      if (sinceLastStep > 2 * this.#rest)
        output.blameEdge("The event loop was blocked for longer than the stream had queued.");
      this.#stall();
    }
    // A session that is held before its start will often be sent elsewhere, so it reads nothing yet.
    if (output.hasStarted || this.#state !== "paused") this.#feeder.feed();
    const { playhead } = this;
    const { run, leg } = playhead;
    onPlayhead(playhead);
    this.#followSource(playhead);
    if (run) this.#reach(run);
    if (this.#state === "playing" && leg.scale === 1 && !splicer.isEnded && rules.strategy !== "exact") {
      if (this.bufferedSeconds < this.#runningDry && !this.#feeder.isFull) this.#stall();
    }
    if (this.#state === "starting" || this.#state === "stalled") this.#releaseIfReady();
    if (splicer.isEmpty && this.#state !== "paused") return "finished";

    this.#options.items.retry();
    const rest = Math.min(this.#rest, this.#timetable.step(this.#asked !== undefined));
    if (output.isPulled) return TICK;
    if (this.#state !== "playing") return rest;
    const untilNextLeg = (splicer.startOfLegAfter(leg, output.now()) - output.now()) / SECOND;
    return Math.min(rest, this.bufferedSeconds / 2, untilNextLeg);
  }

  /** Stops all work. Its blocks stay pinned until `unpin`. */
  stop(): void {
    this.abandonGoTo();
    this.#feeder.stop();
  }

  unpin(): void {
    this.#feeder.release();
  }

  get #runningDry(): Seconds {
    return Math.min(RUNNING_DRY, this.#options.readAhead / 4);
  }

  /** A live title sets the pace of the stream's clock, and its window takes along whoever is at its end. */
  #followSource({ leg, position }: Playhead): void {
    if (this.#moveFailure) throw this.#moveFailure;
    const { window, clockRate = 1 } = this.#options.items.of(leg).title;
    this.#options.output.setClockRate(clockRate);
    if (this.#asked || !window?.hasLeft(position)) return;
    // Before its first run, and in a gap of its list, it holds nothing of the title.
    if (this.#feeder.isInGap || !(this.#options.output.hasStarted || this.#splicer.next)) return;
    this.goTo({ position: window.from }).catch((error: unknown) => {
      if (!(error instanceof SlicecastError && PASSING.includes(error.code)) && !this.#options.items.skipsFailures)
        this.#moveFailure = error;
    });
  }

  #reach(run: Run): void {
    const isStale = this.#promised !== undefined && run.start < this.#promised.after && run.leg !== this.#promised.leg;
    if (run.leg === this.#reached || isStuffing(run) || isStale) return;
    this.#reached = run.leg;
    if (run.leg.event && this.#options.output.hasStarted) this.#onEvent(run.leg.event);
  }

  #stall(): void {
    if (!this.#splicer.hold()) return;
    this.#promised = this.#splicer.next;
    // Between two keyframes of trick play, waiting only shows the last for longer.
    if (this.#reached.scale !== 1) {
      this.#state = "starting";
      return;
    }
    this.#state = "stalled";
    this.#underruns++;
    this.#onEvent("stalled");
  }

  #releaseIfReady(): void {
    const { readAhead, cache } = this.#options;
    const { next } = this.#splicer;
    const usual = (this.#state === "stalled" ? 2 : 1) * ENOUGH + cache.advisedReadAhead / 4;
    // Waiting for more than that would only put the viewer further behind the source.
    const wanted = this.#feeder.isAtLiveEdge ? ENOUGH : usual;
    const isEnough = this.bufferedSeconds >= Math.min(wanted, 0.75 * Math.max(readAhead, cache.advisedReadAhead));
    const isAll = this.#splicer.isEnded || this.#feeder.isFull || next?.leg.scale !== 1;
    if (!next || !(isEnough || isAll)) return;
    const wasStalled = this.#state === "stalled";
    this.#release();
    this.#state = "playing";
    this.#feeder.feed();
    if (wasStalled) this.#onEvent("resumed");
  }

  /** Ends a hold that only served to change what is queued. */
  #goOn(): void {
    if (this.#state !== "playing") return;
    if (this.#splicer.next) this.#release();
    else this.#state = "starting";
  }

  #release(): void {
    const { output } = this.#options;
    this.#released = this.#splicer.release(output.now());
    if (!output.hasStarted) output.start();
  }
}
