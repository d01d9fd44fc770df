// One viewing, as its caller sees it: its figures, its events, its buttons and its end.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Viewer } from "../../cache/heat/viewers.ts";
import { byBytes } from "../../titles/seek.ts";
import { validate } from "../../validation.ts";
import type { Item } from "./item.ts";
import { type Place, Player, type PlayerOptions } from "./player.ts";
import {
  type EndReason,
  type PlayExtras,
  positionSchema,
  type SessionEvent,
  type SessionInfo,
  type SessionState,
  scaleSchema,
  sessionSchema,
  type ValidRequest,
} from "./request.ts";
import { type Alarm, TICK, type Ticker } from "./ticker.ts";

export interface SessionOptions extends PlayerOptions {
  readonly id: string;
  readonly request: ValidRequest;
  readonly extras: PlayExtras;
  readonly ticker: Ticker;
  readonly maxPause: Seconds;
  /** Gives back what admission booked. */
  readonly unbook: () => void;
}

const PROGRESS_EVERY: Seconds = 60;

const toMilliseconds = (seconds: Seconds): Seconds => Math.round(seconds * 1000) / 1000;

function errorOf(error: unknown): SessionInfo["error"] {
  if (error instanceof SlicecastError) return { code: error.code, detail: error.detail };
  return { code: "internal", detail: error instanceof Error ? error.message : String(error) };
}

// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the fields are defined below, from the schema
export class Session extends EventEmitter<{ event: [SessionEvent] }> {
  readonly id: string;
  readonly request: ValidRequest;
  /** Its last state, once it has given everything back. It never rejects. */
  readonly finished: Promise<SessionInfo>;
  readonly startedAt: string;
  #live: { readonly options: SessionOptions; readonly player: Player; readonly alarm: Alarm } | undefined;
  /** Set once it is over; its figures are final once `#live` is unset. */
  #last: SessionInfo | undefined;
  #resolve: (info: SessionInfo) => void = () => {};
  #viewer: { readonly item: Item; readonly viewer: Viewer } | undefined;
  /** Whoever waits for the stream to reach some state. */
  #waiting: (() => boolean)[] = [];
  #playedSeconds: Seconds;
  #steppedAt: Seconds;
  #wasPlaying = false;
  #pausedAt: Seconds;
  #progressAt: Seconds;
  #isAnnounced = false;
  #isAtScaleZero = false;
  #lastReport = { timestamp: 0, packets: 0, octets: 0 };

  constructor(options: SessionOptions) {
    super();
    const { id, request, extras, cache, ticker } = options;
    this.id = id;
    this.request = request;
    this.startedAt = extras.resume?.startedAt ?? new Date().toISOString();
    this.#playedSeconds = extras.resume?.playedSeconds ?? 0;
    this.#steppedAt = this.#pausedAt = cache.now();
    this.#progressAt = cache.now() + PROGRESS_EVERY;
    this.finished = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    const onProgress = (): void => this.#step();
    const player = new Player(options, onProgress, (type) => this.#tell(type));
    player.state = "paused";
    this.#live = { options, player, alarm: ticker.alarm(onProgress) };
  }

  /** Finds the first packet. If that fails, the session is over and has had no event. */
  async open(): Promise<void> {
    const { options, player } = this.#running();
    const { items, extras } = options;
    const { item = 0, position = this.request.start ?? items[0]?.from } = extras.resume ?? {};
    try {
      if (!extras.resume && !position && (this.request.start === undefined || !items[0]?.title.isLive))
        player.feeder.startPlainly(0);
      else await player.goTo({ item, position: extras.resume ? items[item]?.bounded(position ?? 0) : position });
      this.#running();
    } catch (error) {
      this.#end("failed", error);
      await this.finished;
      throw error;
    }
  }

  /** Starts to send, unless it is held. */
  begin(): void {
    const { options, player } = this.#running();
    this.#isAnnounced = true;
    const { hold, resume } = options.extras;
    // One that was still held when it was saved has no session at the QAM to keep alive.
    if (resume?.paused && resume.sentBytes > 0) player.beginPaused();
    else if (!hold && !resume?.paused) player.resume();
    this.#tell("started");
    this.#step();
  }

  get state(): SessionState {
    return this.#last?.state ?? this.#running().player.state;
  }

  get trouble(): SessionInfo["trouble"] {
    return this.#last ? undefined : (this.#live?.options.outlet.trouble ?? this.#live?.player.trouble);
  }

  /** How long each item lasts, between its cue points. */
  get durations(): Seconds[] {
    return this.#live?.options.items.map(({ duration }) => duration) ?? [];
  }

  /** A title is still being added to. */
  get isLive(): boolean {
    return this.#live?.options.items.some(({ title }) => title.isLive) ?? false;
  }

  /** The first RTP packet after the latest `resume()` of a held or silent session. */
  get rtp(): { ssrc: number; seq: number; timestamp: number } {
    const { options, player } = this.#running();
    const { rtp } = options.outlet;
    const { time = 0, sequence = rtp?.sequence ?? 0 } = player.released ?? {};
    return { ssrc: rtp?.ssrc ?? 0, seq: sequence, timestamp: options.outlet.rtpTimestampAt(time) };
  }

  /** For an RTCP sender report. */
  rtpNow(): { timestamp: number; packets: number; octets: number } {
    const outlet = this.#live?.options.outlet;
    if (outlet) {
      const packets = outlet.poll().sentDatagrams;
      this.#lastReport = { timestamp: outlet.rtpTimestampAt(outlet.now()), packets, octets: outlet.sentBytes };
    }
    return this.#lastReport;
  }

  toJSON(): SessionInfo {
    if (this.#last) return this.#last;
    const { options, player } = this.#running();
    const { outlet, extras, items, style, cache } = options;
    const { leg, position } = player.place;
    const { name, title } = items[leg.item] as Item;
    outlet.poll();
    return {
      id: this.id,
      title: name,
      item: leg.item,
      destination: this.request.destination,
      state: player.state,
      position: toMilliseconds(Math.min(position, title.duration)),
      duration: toMilliseconds(title.duration),
      scale: this.#isAtScaleZero ? 0 : leg.scale,
      bitrate: Math.round(style.bookedRate),
      sentBytes: outlet.sentBytes + (extras.resume?.sentBytes ?? 0),
      underruns: player.underruns,
      startedAt: this.startedAt,
      playedSeconds: toMilliseconds(this.#playedSeconds + (this.#wasPlaying ? cache.now() - this.#steppedAt : 0)),
      bufferedSeconds: toMilliseconds(player.bufferedSeconds),
      skippedBytes: player.feeder.skippedBytes,
      lostSegments: items.reduce((sum, item) => sum + item.title.lostSegments, 0),
      metadata: this.request.metadata,
      trouble: this.trouble,
    };
  }

  /** Lands on the keyframe at or before a position, in the current item or in another. */
  async seek(position: Seconds, item?: number): Promise<void> {
    await this.#running().player.goTo({ item, position: validate(positionSchema, position, "invalid-request") });
    this.#step();
  }

  /** 1 is normal play. 0 is a pause, which any other scale ends. */
  async setScale(scale: number): Promise<void> {
    if (validate(scaleSchema, scale, "invalid-request") === 0) {
      await this.pause();
      this.#isAtScaleZero = true;
      return;
    }
    await this.#running().player.goTo({ scale });
    if (this.#isAtScaleZero) await this.resume();
    else this.#step();
  }

  async pause(): Promise<void> {
    const { options, player } = this.#running();
    if (player.state !== "paused") this.#pausedAt = options.cache.now();
    this.#isAtScaleZero = false;
    player.pause();
    this.#step();
  }

  async resume(): Promise<void> {
    const { options, player } = this.#running();
    this.#isAtScaleZero = false;
    // Where no filler runs through a pause, the caller is told of the first packet after it, so both must be known.
    const isExacting = options.extras.silent === true || !options.outlet.hasStarted;
    if (isExacting) await this.#until(() => player.state !== "paused" || player.isQuiet);
    this.#running().player.resume();
    this.#step();
    if (isExacting) await this.#until(() => player.state !== "starting");
  }

  /** Resolves to its last state, with the position to resume from. */
  stop(reason: EndReason = "stopped"): Promise<SessionInfo> {
    this.#end(reason);
    return this.finished;
  }

  #running(): { options: SessionOptions; player: Player } {
    if (this.#live && !this.#last) return this.#live;
    throw new SlicecastError("session-over", `The session has ${this.#last?.state === "failed" ? "failed" : "ended"}.`);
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
    if (!this.#live) return;
    const { options, player, alarm } = this.#live;
    const now = options.cache.now();
    let rest: Seconds | "finished" = TICK;
    try {
      if (!this.#last) rest = player.step(now - this.#steppedAt, (place) => this.#showAudience(place, now));
      if (rest === "finished")
        this.#end(player.feeder.failure === undefined ? "finished" : "failed", player.feeder.failure);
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
    if (this.#wasPlaying) this.#playedSeconds += now - this.#steppedAt;
    this.#steppedAt = now;
    this.#wasPlaying = player.state === "playing";
    if (now >= this.#progressAt) {
      this.#progressAt = now + PROGRESS_EVERY;
      this.#tell("progress");
    }
    if (player.state === "paused" && now - this.#pausedAt > options.maxPause) this.#end("pause-timeout");
  }

  /** Tells the cache where this viewer is, in the cache's own measure. */
  #showAudience({ leg, position, run }: Place, now: Seconds): void {
    const { cache, items } = this.#running().options;
    const item = items[leg.item] as Item;
    if (!run?.span) return;
    const place =
      byBytes(item.title, { extent: run.span.stretch.extent, offset: run.span.offsetOf(0) }) + position - run.position;
    if (this.#viewer?.item !== item) {
      this.#viewer?.viewer.leave();
      this.#viewer = { item, viewer: cache.audience.join(item.title.key, place, now) };
    }
    this.#viewer.viewer.move(place, this.state === "paused" || this.state === "stalled" ? 0 : leg.scale, now);
  }

  #end(endReason: EndReason, error?: unknown): void {
    if (!this.#live || this.#last) return;
    const { trouble, ...info } = this.toJSON();
    const outcome =
      endReason === "failed" ? ({ state: "failed", error: errorOf(error) } as const) : ({ state: "ended" } as const);
    this.#last = { ...info, ...outcome, bufferedSeconds: 0, endedAt: new Date().toISOString(), endReason };
    this.#live.player.feeder.stop();
    this.#viewer?.viewer.leave();
    for (const isDone of this.#waiting.splice(0)) isDone();
    this.#giveBack();
  }

  /** Blocks are unpinned only once the pacer and the kernel have let go of them. */
  #giveBack(): void {
    if (!this.#live || !this.#last) return;
    const { options, player, alarm } = this.#live;
    this.rtpNow();
    if (!options.outlet.stream.free()) {
      alarm.set(0);
      return;
    }
    this.#live = undefined;
    alarm.cancel();
    player.feeder.release();
    options.unbook();
    this.#last = { ...this.#last, sentBytes: options.outlet.sentBytes + (options.extras.resume?.sentBytes ?? 0) };
    this.#tell("ended");
    this.#resolve(this.#last);
  }

  /** Listeners run in a later turn, so that none can reach into a change that is half made. */
  #tell(type: SessionEvent["type"]): void {
    if (!this.#isAnnounced) return;
    const event = { id: randomUUID(), type, at: new Date().toISOString(), session: this.toJSON() };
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
