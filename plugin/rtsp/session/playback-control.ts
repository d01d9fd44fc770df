import { EventEmitter } from "node:events";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { EndReason, SessionEvent } from "../../playout/session/request.ts";
import type { Session } from "../../playout/session/session.ts";
import type { Range } from "../protocol/range.ts";
import type { SenderState } from "../protocol/rtcp.ts";
import { Refusal } from "../protocol/status.ts";

/** Times go out with three decimals, and come back so. */
const ROUNDING: Seconds = 0.002;

const sum = (times: readonly Seconds[]): Seconds => times.reduce((total, time) => total + time, 0);

/** The reply then states the scale that holds (RFC 2326, 12.34). */
function ignoreCannotWind(error: unknown): void {
  if (!(error instanceof SlicecastError && error.code === "cannot-wind")) throw error;
}

/** Controls a stream in normal play time, which runs from 0 through all the items of a playlist. */
export class PlaybackControl extends EventEmitter<{ event: [SessionEvent] }> {
  stream: Session;
  /** Where the latest PLAY is to pause. */
  until: Seconds | undefined;
  /** The same as a time of day, in milliseconds since the epoch. */
  untilTime: number | undefined;
  /** The end of the programme that the URL asked for. */
  endTime: number | undefined;
  readonly #reopen: () => Promise<Session>;
  readonly #silent: boolean;
  /** These two are kept, since a stream that is over no longer tells them. */
  #durations: readonly Seconds[] = [];
  #ssrc = 0;
  #hasPlayed = false;
  #isStopped = false;

  /** `reopen` gives another stream like the first, held at its start. */
  constructor(stream: Session, reopen: () => Promise<Session>, silent: boolean) {
    super();
    this.#reopen = reopen;
    this.#silent = silent;
    this.stream = this.#adopt(stream);
  }

  get over(): boolean {
    return this.stream.state === "ended" || this.stream.state === "failed";
  }

  get position(): Seconds {
    const { item, position } = this.stream.toJSON();
    return sum(this.#itemDurations.slice(0, item)) + Math.max(0, position - this.#cueOf(item));
  }

  /** Where the play that is under way stops; undefined while a title grows. */
  get end(): Seconds | undefined {
    return this.until ?? (this.stream.isLive ? undefined : sum(this.#itemDurations));
  }

  get pastRange(): boolean {
    const { until, untilTime, stream } = this;
    if (untilTime !== undefined) return (Date.parse(stream.time ?? "") - untilTime) * stream.scale >= 0;
    return until !== undefined && (this.position - until) * stream.scale >= 0;
  }

  get sender(): SenderState {
    return { ssrc: this.#ssrc, ...this.stream.rtpNow() };
  }

  /** Gives where the new play starts, and its first packet where that is known exactly. */
  async play(
    { from, to, clock }: Range,
    scale: number,
  ): Promise<{ start: Seconds; time?: string; first?: Session["rtp"] }> {
    if (clock && this.stream.time === undefined)
      throw new Refusal(457, "This title has no times of day. Use npt=FROM-[TO].");
    if (this.over) {
      if (this.stream.endReason !== "finished" || ((from ?? clock?.from) === undefined && scale > 0))
        throw new Refusal(455, "The stream has ended.");
      from ??= this.position;
      await this.#startAgain();
    }
    const { stream } = this;
    // A first PLAY from 0 is not a seek, so a file keeps every byte and a live playlist starts near its edge.
    const isAtStart = !this.#hasPlayed && from === 0;
    const position = from === undefined || isAtStart || Math.abs(from - this.position) < ROUNDING ? undefined : from;
    const target = clock?.from === undefined ? position : new Date(clock.from).toISOString();
    const wasPaused = stream.state === "paused";
    // Only a gap lets a player be told which packet is the first from the new place.
    const breaks = this.#silent && !wasPaused && (target !== undefined || scale !== stream.scale);
    const isExact = !this.#hasPlayed || breaks || (this.#silent && wasPaused);
    if (breaks) await stream.pause();
    try {
      if (target !== undefined) await (typeof target === "string" ? stream.seek(target) : this.#seek(target));
      await stream.setScale(scale).catch(ignoreCannotWind);
    } catch (error) {
      if (breaks) await stream.resume();
      throw error;
    }
    const [start, { time }] = [this.position, stream];
    await stream.resume();
    this.#hasPlayed = true;
    this.until = to !== undefined && to > ROUNDING && to < sum(this.#itemDurations) - ROUNDING ? to : undefined;
    const isInProgramme = scale > 0 && Date.parse(time ?? "") < (this.endTime ?? 0);
    this.untilTime = clock?.to ?? (isInProgramme && this.until === undefined ? this.endTime : undefined);
    return { start, time, first: isExact && !this.over ? stream.rtp : undefined };
  }

  async pause(): Promise<void> {
    this.until = this.untilTime = undefined;
    if (!this.over) await this.stream.pause();
  }

  async stop(reason: EndReason): Promise<void> {
    this.#isStopped = true;
    await this.stream.stop(reason);
  }

  get #itemDurations(): readonly Seconds[] {
    if (!this.over) this.#durations = this.stream.durations;
    return this.#durations;
  }

  #cueOf(item: number): Seconds {
    return this.stream.request.items?.[item]?.from ?? 0;
  }

  #seek(time: Seconds): Promise<void> {
    const durations = this.#itemDurations;
    let item = 0;
    for (; item < durations.length - 1 && time >= (durations[item] ?? 0); item++) time -= durations[item] ?? 0;
    return this.stream.seek(this.#cueOf(item) + (Number.isFinite(time) ? time : (durations[item] ?? 0)), item);
  }

  /** A box keeps its session at the end of a title, so that the viewer can go back. */
  async #startAgain(): Promise<void> {
    await this.stream.finished;
    this.stream = this.#adopt(await this.#reopen());
    if (this.#isStopped) await this.stream.stop();
  }

  #adopt(stream: Session): Session {
    this.#durations = stream.durations;
    this.#ssrc = stream.rtp.ssrc;
    // One that an earlier process began is no longer at its start.
    this.#hasPlayed = stream.sentBytes > 0;
    return stream.on("event", (event) => this.emit("event", event));
  }
}
