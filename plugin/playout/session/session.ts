// session/ is one viewing. This file is what its caller sees: figures, events, buttons and the end. Below it, the player
// knows whether the stream runs, and the feeder reads the items into the splicer.

import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { errorInfoOf, SlicecastError } from "../../../adapters/errors.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { positionOf, type Start, startSchema } from "../../titles/start.ts";
import { validate } from "../../validation.ts";
import { failureOf, SessionTimeline } from "../history/timeline.ts";
import type { ItemList } from "../list/item-list.ts";
import { type ListChange, type ListState, listChangeSchema } from "../list/options.ts";
import type { Output } from "../output/output.ts";
import { languagesSchema } from "../program/options.ts";
import type { ProgramState } from "../program/pid-map.ts";
import { describeProgram } from "../program/program.ts";
import { BUTTON_TIMEOUT, START_TIMEOUT, within } from "../scheduling/deadlines.ts";
import { type Alarm, TICK, type Ticker } from "../scheduling/ticker.ts";
import type { FaultCounts } from "../splice/source-faults.ts";
import type { Playhead } from "../splice/splicer.ts";
import type { StreamRecord, Timing } from "../takeover/record.ts";
import { type Checkpoint, checkpointIn, type PlayOptions } from "./options.ts";
import { Player, type PlayerOptions } from "./player.ts";
import {
  type EndReason,
  type SessionEvent,
  type SessionInfo,
  type SessionState,
  scaleSchema,
  sessionSchema,
  type ValidRequest,
} from "./request.ts";
import { ViewerReport } from "./viewer-report.ts";

export interface SessionOptions extends PlayerOptions {
  readonly id: string;
  readonly request: ValidRequest;
  /** The request's, or its multiplex's. */
  readonly destination: string;
  readonly play: PlayOptions;
  readonly ticker: Ticker;
  readonly maxPause: Seconds;
  /** Of all sessions. This one adds those that it plays. */
  readonly faultTotals: FaultCounts;
  /** Gives back what admission booked. */
  readonly unbook: () => void;
}

const PROGRESS_EVERY: Seconds = 60;

const toMilliseconds = (seconds: Seconds): Seconds => Math.round(seconds * 1000) / 1000;

// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the fields are defined below, from the schema
export class Session extends EventEmitter<{ event: [SessionEvent]; edit: [] }> {
  readonly id: string;
  readonly request: ValidRequest;
  /** Its last state, once it has given everything back. It never rejects. */
  readonly finished: Promise<SessionInfo>;
  readonly startedAt: string;
  readonly timeline = new SessionTimeline();
  /** The title's key, where that is more than its name: an RTSP request's has a query. */
  readonly sourceKey: string | undefined;
  #live: { readonly options: SessionOptions; readonly player: Player; readonly alarm: Alarm } | undefined;
  /** Set once it is over; its figures are final once `#live` is unset. */
  #last: SessionInfo | undefined;
  #resolve: (info: SessionInfo) => void = () => {};
  readonly #viewer: ViewerReport;
  /** Whoever waits for the stream to reach some state. */
  #waiting: (() => boolean)[] = [];
  /** Where an earlier process left it. */
  readonly #checkpoint: Checkpoint | undefined;
  readonly #first: ReturnType<ItemList["startFrom"]>;
  /** The last edit. Each waits for the one before. */
  #editing: Promise<unknown> = Promise.resolve();
  /** Cancels the titles of an edit, or a takeover. */
  #preparing: AbortController | undefined;
  /** Of a stream that is taken over, once the other process has let go. */
  #timing: Timing | undefined;
  /** Set while it is being handed over, with the first reason for which it was told to stop meanwhile. */
  #frozen: { stopFor?: EndReason } | undefined;
  #steppedAt: Seconds;
  #pausedAt: Seconds;
  #progressAt: Seconds;
  #isAnnounced = false;
  #isAtScaleZero = false;
  #lastReport = { timestamp: 0, packets: 0, octets: 0 };

  constructor(options: SessionOptions) {
    super();
    const { id, request, clock, ticker } = options;
    this.#checkpoint = checkpointIn(options.play);
    this.id = id;
    this.request = request;
    this.sourceKey = options.play.source?.key;
    this.startedAt = this.#checkpoint?.startedAt ?? new Date().toISOString();
    this.#viewer = new ViewerReport(options.cache.audience);
    this.#steppedAt = this.#pausedAt = clock();
    this.#progressAt = clock() + PROGRESS_EVERY;
    this.finished = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    const onProgress = (): void => this.#step();
    const { item = 0, isFallback } = this.#checkpoint ?? {};
    this.#first = this.#checkpoint?.takeover?.stream
      ? { item, isFallback }
      : options.items.startFrom({ item, isFallback });
    options.items.onSkip = () => this.#last || this.#tell("skipped");
    const player = new Player(options, this.#first, onProgress, (type) => this.#tell(type));
    this.#live = { options, player, alarm: ticker.alarm(onProgress) };
  }

  /** Finds the first packet. If that fails, the session is over and has had no event. */
  async open(): Promise<void> {
    const takeover = this.#checkpoint?.takeover;
    try {
      await (takeover?.stream ? this.#takeOver(takeover.stream) : this.#findStart());
      if (takeover) this.#timing = await takeover.ready();
      this.#running();
    } catch (error) {
      this.#end("failed", error);
      await this.finished;
      throw error;
    }
  }

  async #findStart(): Promise<void> {
    const { options, player } = this.#running();
    const checkpoint = this.#checkpoint;
    const { start } = this.request;
    const first = this.#first;
    const item = options.items.at(first);
    const isAsAsked =
      first.item === (checkpoint?.item ?? 0) &&
      !first.isFallback === !checkpoint?.isFallback &&
      first.gapAt === undefined;
    const { title } = item;
    const asked = (isAsAsked ? start : undefined) ?? item.start;
    const position = checkpoint ? item.resumeAt(checkpoint) : positionOf(title, asked);
    const isAtHead = position === 0 && !title.window && (start === undefined || !title.isLive);
    if (isAsAsked && !checkpoint && isAtHead) player.startPlainly();
    else
      await within(options.ticker, START_TIMEOUT, player.startAt(isAsAsked ? position : undefined), () =>
        player.abandonGoTo(),
      );
  }

  #takeOver(stream: StreamRecord): Promise<void> {
    const { options, player } = this.#running();
    this.#preparing = new AbortController();
    const { signal } = this.#preparing;
    const ready = player.takeOver(stream, { deadline: options.clock(), signal });
    return within(options.ticker, START_TIMEOUT, unlessAborted(ready, signal));
  }

  /** Starts to send, unless it is held. */
  begin(): void {
    const { options, player } = this.#running();
    const { takeover, scale } = this.#checkpoint ?? {};
    this.#isAnnounced = true;
    this.#isAtScaleZero = takeover !== undefined && scale === 0;
    if (this.#first.gapAt !== undefined) player.beginInGap(this.#first.gapAt);
    if (takeover?.stream && this.#timing) player.beginTakenOver(takeover.stream, this.#timing);
    else if (this.#checkpoint?.state === "paused") {
      // One that was still held when it was saved has no session at the QAM to keep alive.
      if (this.#checkpoint.sentBytes > 0 && !options.output.hasStarted) player.beginPaused();
    } else if (options.play.begin !== "held") player.resume();
    // To whoever bills it, a session that is taken over has started long ago.
    if (!takeover) this.#tell("started");
    if (options.items.skipped && !takeover) this.#tell("skipped");
    this.#step();
  }

  get state(): SessionState {
    return this.#last?.state ?? this.#running().player.state;
  }

  get isOver(): boolean {
    return this.#last !== undefined;
  }

  get trouble(): SessionInfo["trouble"] {
    return this.#last ? undefined : (this.#deliveryTrouble ?? this.timeline.recentDamage(this.#steppedAt));
  }

  get #deliveryTrouble(): SessionInfo["trouble"] {
    return this.#live?.options.output.trouble ?? this.#live?.player.trouble;
  }

  /** How long each item lasts, between its cue points. */
  get durations(): Seconds[] {
    return this.#live?.options.items.all.map(({ duration }) => duration) ?? [];
  }

  /** A title is still being added to. */
  get isLive(): boolean {
    return this.#live?.options.items.all.some(({ title }) => title.isLive) ?? false;
  }

  /** For a checkpoint. Unset while the title is sent as it is. */
  get programState(): ProgramState | undefined {
    const live = this.#live;
    return live?.options.pidMap.program && live.options.pidMap.stateWith(live.player.playhead.run?.patch.tables);
  }

  /** For a checkpoint. Unset while the list is as the request says. */
  get listState(): ListState | undefined {
    return this.#live?.options.items.state;
  }

  /** The first RTP packet after the latest `resume()` of a held or silent session. */
  get rtp(): { ssrc: number; seq: number; timestamp: number } {
    const { options, player } = this.#running();
    const { rtp } = options.output;
    const { time = 0, sequence = rtp?.sequence ?? 0 } = player.released ?? {};
    return { ssrc: rtp?.ssrc ?? 0, seq: sequence, timestamp: options.output.rtpTimestampAt(time) };
  }

  /** For an RTCP sender report. */
  rtpNow(): { timestamp: number; packets: number; octets: number } {
    const output = this.#live?.options.output;
    if (output) {
      const packets = output.poll().sentDatagrams;
      this.#lastReport = { timestamp: output.rtpTimestampAt(output.now()), packets, octets: output.sentBytes };
    }
    return this.#lastReport;
  }

  toJSON(): SessionInfo {
    if (this.#last) return this.#last;
    const { options, player } = this.#running();
    const { output, items, rules, pidMap } = options;
    const { leg, position } = player.playhead;
    const { name, title } = items.of(leg);
    const time = title.timeAt?.(position);
    const mark = title.markAt?.(position);
    player.poll();
    return {
      id: this.id,
      title: name,
      item: leg.item,
      isFallback: leg.isFallback || undefined,
      skippedItems: items.skipped,
      destination: options.destination,
      multiplex: this.request.multiplex,
      state: player.state,
      position: toMilliseconds(Math.min(position, title.duration)),
      duration: toMilliseconds(title.duration),
      time: time === undefined ? undefined : new Date(time).toISOString(),
      segment: mark && { sequence: mark.sequence, offset: toMilliseconds(mark.offset) },
      scale: this.#isAtScaleZero ? 0 : leg.scale,
      bitrate: Math.round(rules.bookedRate),
      sentBytes: output.sentBytes + (this.#checkpoint?.sentBytes ?? 0),
      underruns: player.underruns,
      startedAt: this.startedAt,
      playedSeconds: toMilliseconds(player.playedSeconds + (this.#checkpoint?.playedSeconds ?? 0)),
      bufferedSeconds: toMilliseconds(player.bufferedSeconds),
      skippedBytes: player.skippedBytes,
      sourceFaults: player.sourceFaults,
      lostSegments: items.lostSegments,
      notes: title.notes.length > 0 ? [...title.notes] : undefined,
      service: pidMap.program && describeProgram(pidMap.program),
      user: this.request.user,
      metadata: this.request.metadata,
      trouble: this.trouble,
    };
  }

  /** Lands on the keyframe at or before a position, in the current item or in another. */
  async seek(asked: Start, item?: number): Promise<void> {
    const { options, player } = this.#running();
    const { title } = item === undefined ? options.items.of(player.playhead.leg) : options.items.at({ item });
    const position = positionOf(title, validate(startSchema, asked, "invalid-request"));
    const to = { item, position };
    const from = this.#position();
    try {
      await this.#goTo(to);
    } catch (error) {
      if (!this.#last) this.timeline.add("seek", from, { to: position, ...failureOf(errorInfoOf(error)) });
      throw error;
    }
    if (!this.#last) this.timeline.add("seek", from, { to: this.#position() });
    this.#step();
  }

  /** 1 is normal play. 0 is a pause, which any other scale ends. */
  async setScale(scale: number): Promise<void> {
    if (validate(scaleSchema, scale, "invalid-request") === 0) {
      await this.pause();
      this.#isAtScaleZero = true;
      return;
    }
    const before = this.#running().player.playhead.leg.scale;
    await this.#goTo({ scale });
    if (scale !== before && !this.#last) this.timeline.add("scale", this.#position(), { to: scale });
    if (this.#isAtScaleZero) await this.resume();
    else this.#step();
  }

  /** Keeps other audio languages from now on, on the same PIDs. */
  async setAudio(audio: readonly string[]): Promise<void> {
    this.#steerable().player.selectAudio(validate(languagesSchema, audio, "invalid-request"));
    this.timeline.add("audio", this.#position(), { detail: audio.join(", ") });
    this.#step();
  }

  /** Puts `items` in place of all that follow the current one, with no break. If it fails, the list is as it was. */
  async edit(change: ListChange): Promise<void> {
    const { items, loop } = validate(listChangeSchema, change, "invalid-request");
    const { options, player } = this.#running();
    if (options.play.source)
      throw new SlicecastError("invalid-request", "This session was set up over RTSP, so its items cannot be changed.");
    const edited = this.#editing.then(async () => {
      this.#running();
      this.#preparing = new AbortController();
      const entries = items && (await unlessAborted(options.items.prepare(items, loop), this.#preparing.signal));
      this.#steerable();
      player.edit(entries, loop);
      this.emit("edit");
      // By then the next item is queued.
      await nextTurn();
      this.#step();
    });
    this.#editing = edited.catch(() => {});
    await edited;
  }

  async pause(): Promise<void> {
    const { options, player } = this.#steerable();
    if (player.state !== "paused") {
      this.#pausedAt = options.clock();
      this.timeline.add("pause", this.#position());
    }
    this.#isAtScaleZero = false;
    player.pause();
    this.#step();
  }

  async resume(): Promise<void> {
    const { options, player } = this.#steerable();
    this.#isAtScaleZero = false;
    // Where no stuffing runs through a pause, the caller is told of the first packet after it, so both must be known.
    const isExacting = options.play.delivery?.silent === true || !options.output.hasStarted;
    if (isExacting) await this.#until(() => player.state !== "paused" || player.isQuiet);
    if (this.#steerable().player.state === "paused") this.timeline.add("resume", this.#position());
    player.resume();
    this.#step();
    if (!isExacting) return;
    const started = this.#until(() => player.state !== "starting");
    await within(options.ticker, BUTTON_TIMEOUT, started, () => void this.pause());
  }

  /** Resolves to its last state, with the position to resume from. */
  stop(reason: EndReason = "stopped"): Promise<SessionInfo> {
    if (this.#frozen) this.#frozen.stopFor ??= reason;
    else this.#end(reason);
    return this.finished;
  }

  /** For takeover/ alone. */
  get internals(): { output: Output; player: Player } {
    const { options, player } = this.#running();
    return { output: options.output, player };
  }

  /** While it is frozen, another process has been told how its stream goes on, so nothing may change that. */
  setFrozen(isFrozen: boolean): void {
    const { stopFor } = this.#frozen ?? {};
    this.#frozen = isFrozen ? {} : undefined;
    if (stopFor) this.#end(stopFor);
    this.#step();
  }

  get isStopWanted(): boolean {
    return this.#frozen?.stopFor !== undefined;
  }

  /** Ends a frozen session. It has no event, unless it has a `failure`. */
  endAtCut(failure: unknown): Promise<SessionInfo> {
    this.#frozen = undefined;
    this.#end(failure === undefined ? "handover" : "failed", failure);
    return this.finished;
  }

  /** For whatever would change the stream's course. */
  #steerable(): { options: SessionOptions; player: Player } {
    if (!this.#frozen) return this.#running();
    throw new SlicecastError("session-moving", "The session is moving to another edge. Make this call there.");
  }

  #running(): { options: SessionOptions; player: Player } {
    if (this.#live && !this.#last) return this.#live;
    throw new SlicecastError("session-over", `The session has ${this.#last?.state === "failed" ? "failed" : "ended"}.`);
  }

  readonly #position = (): Seconds => toMilliseconds(this.#live?.player.playhead.position ?? 0);

  #goTo(to: Parameters<Player["goTo"]>[0]): Promise<void> {
    const { options, player } = this.#steerable();
    return within(options.ticker, BUTTON_TIMEOUT, player.goTo(to), () => player.abandonGoTo());
  }

  #until(isReached: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push(() => {
        const isDone = this.#last !== undefined || isReached();
        if (isDone) resolve();
        return isDone;
      });
      this.#step();
    });
  }

  #step(): void {
    if (!this.#live || this.#frozen) return;
    const { options, player, alarm } = this.#live;
    const now = options.clock();
    let rest: Seconds | "finished" = TICK;
    try {
      if (!this.#last) rest = player.step(now - this.#steppedAt, (playhead) => this.#reportViewer(playhead, now));
      if (rest === "finished") this.#end(player.failure === undefined ? "finished" : "failed", player.failure);
      else if (!this.#last) this.#account(now);
    } catch (error) {
      this.#end("failed", error);
    }
    if (this.#waiting.length > 0) this.#waiting = this.#waiting.filter((isDone) => !isDone());
    if (this.#last) this.#giveBack();
    else alarm.set(now + (this.#waiting.length > 0 || rest === "finished" ? TICK : rest));
  }

  #account(now: Seconds): void {
    const { options, player } = this.#running();
    this.#steppedAt = now;
    this.timeline.noteFaults(player.sourceFaults, options.faultTotals, now);
    this.timeline.noteTrouble(this.#deliveryTrouble, this.#position);
    if (now >= this.#progressAt) {
      this.#progressAt = now + PROGRESS_EVERY;
      this.#tell("progress");
    }
    if (player.state === "paused" && now - this.#pausedAt > options.maxPause) this.#end("pause-timeout");
  }

  #reportViewer(playhead: Playhead, now: Seconds): void {
    const { leg } = playhead;
    const isStill = this.state === "paused" || this.state === "stalled";
    this.#viewer.move(this.#running().options.items.of(leg).title, playhead, isStill ? 0 : leg.scale, now);
  }

  #end(endReason: EndReason, error?: unknown): void {
    if (!this.#live || this.#last) return;
    const { trouble, ...info } = this.toJSON();
    const outcome =
      endReason === "failed"
        ? ({ state: "failed", error: errorInfoOf(error) } as const)
        : ({ state: "ended" } as const);
    this.#last = { ...info, ...outcome, bufferedSeconds: 0, endedAt: new Date().toISOString(), endReason };
    this.timeline.noteFaults(info.sourceFaults, this.#live.options.faultTotals, this.#steppedAt);
    this.#live.player.stop();
    this.#preparing?.abort(new SlicecastError("session-over", "The session has ended."));
    this.#viewer.leave();
    for (const isDone of this.#waiting.splice(0)) isDone();
    this.#giveBack();
  }

  /** Blocks are unpinned only once the pacer and the kernel have let go of them. */
  #giveBack(): void {
    if (!this.#live || !this.#last) return;
    const { options, player, alarm } = this.#live;
    this.rtpNow();
    if (!options.output.stream.free()) {
      alarm.set(0);
      return;
    }
    this.#live = undefined;
    alarm.cancel();
    player.unpin();
    options.unbook();
    this.#last = { ...this.#last, sentBytes: options.output.sentBytes + (this.#checkpoint?.sentBytes ?? 0) };
    if (this.#last.endReason !== "handover") this.#tell("ended");
    this.#resolve(this.#last);
  }

  /** Listeners run in a later turn, so that none can reach into a change that is half made. */
  #tell(type: SessionEvent["type"]): void {
    if (!this.#isAnnounced) return;
    const event = { id: randomUUID(), type, at: new Date().toISOString(), session: this.toJSON() };
    this.timeline.noteEvent(event);
    queueMicrotask(() => this.emit("event", event));
  }
}

/** Each field of a session's state can be read from the session itself. */
export interface Session extends Readonly<Omit<SessionInfo, "id" | "state" | "startedAt" | "trouble">> {}
for (const name of Object.keys(sessionSchema.shape) as (keyof SessionInfo)[]) {
  if (name === "id" || name === "startedAt" || name in Session.prototype) continue;
  Object.defineProperty(Session.prototype, name, {
    get(this: Session) {
      return this.toJSON()[name];
    },
  });
}
