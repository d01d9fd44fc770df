import type { Clock, Seconds } from "../../../adapters/time.ts";
import { authority } from "../../http/listen.ts";
import type { EndReason, SessionEvent } from "../../playout/session/request.ts";
import type { Attached, Connection } from "../protocol/connection.ts";
import type { Fields } from "../protocol/message.ts";
import { formatDate, formatTime } from "../protocol/range.ts";
import { senderReport } from "../protocol/rtcp.ts";
import type { MediaPath } from "./media-path.ts";
import { noticeOf } from "./ngod.ts";
import type { PlaybackControl } from "./playback-control.ts";
import type { SetupRecord } from "./setup-record.ts";

/** RFC 3550, 6.2. */
const REPORT_INTERVAL: Seconds = 5;
/** Players stop reading at a BYE, which comes on another port and could overtake the last packets. */
const BYE_DELAY: Seconds = 0.25;

export interface RtspSessionOptions {
  readonly id: string;
  /** It is in the state file, so the next process takes it over. */
  readonly isSaved: boolean;
  /** Unset if its client would not follow it to another process. */
  readonly setup: (() => SetupRecord) | undefined;
  readonly playback: PlaybackControl;
  readonly mediaPath: MediaPath;
  readonly track: string | undefined;
  readonly announces: boolean;
  /** The client needs no other word of the end than RTCP's. */
  readonly endsByBye: boolean;
  readonly fields: Fields | undefined;
  readonly clock: Clock;
  readonly timeout: Seconds;
  onClosed(reason: EndReason): void;
}

/** What RTSP adds to a stream: a secret id, a time-out, reports and notices. It outlives its connections and its stream. */
export class RtspSession implements Attached {
  readonly id: string;
  readonly options: RtspSessionOptions;
  readonly #connections = new Set<Connection>();
  #heardAt: Seconds;
  #reportAt: Seconds = 0;
  #byeDue = false;
  #turn: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(options: RtspSessionOptions) {
    this.id = options.id;
    this.options = options;
    this.#heardAt = options.clock();
    options.playback.on("event", (event) => this.#tell(event));
  }

  /** For every message about this session. */
  get fields(): Fields {
    return { Session: `${this.id};timeout=${this.options.timeout}`, ...this.options.fields };
  }

  /** Its stream is on another edge, or in the state file as it was, so nothing here may change it or say that it has ended. */
  get isHandedOver(): boolean {
    const { isSaved, playback } = this.options;
    const { isOver, endReason } = playback.stream;
    return isOver && (endReason === "handover" || (isSaved && playback.over && endReason === "shutdown"));
  }

  controlUrl({ local }: Connection): string {
    return `rtsp://${authority(local)}/${this.id}`;
  }

  heard(): void {
    this.#heardAt = this.options.clock();
  }

  attach(connection: Connection): void {
    this.heard();
    this.#connections.add(connection);
    connection.sessions.add(this);
  }

  detach(connection: Connection): void {
    this.#connections.delete(connection);
    if (connection === this.options.mediaPath.interleaved) void this.close("stopped");
  }

  /** Whoever tears a session down needs no notice of it. */
  tearDown(by: Connection): Promise<void> {
    this.#connections.delete(by);
    by.sessions.delete(this);
    return this.close("stopped");
  }

  /** The box and the back office may ask at once. Each connection has one request waiting at most. */
  inTurn<T>(act: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(act);
    this.#turn = done.catch(() => {});
    return done;
  }

  tick(now: Seconds): void {
    const { playback, mediaPath, timeout } = this.options;
    if (mediaPath.interleaved) this.heard();
    if (playback.pastRange) this.inTurn(() => playback.pause()).catch(() => {});
    if (now - this.#heardAt > timeout) void this.close("timeout");
    else if (now >= this.#reportAt && (this.#byeDue || playback.stream.state === "playing")) this.#report(now);
  }

  async close(reason: EndReason): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.options.onClosed(reason);
    await this.options.playback.stop(reason);
    if (this.#byeDue) this.#report(this.options.clock());
    for (const connection of this.#connections) connection.sessions.delete(this);
  }

  #report(now: Seconds): void {
    const { playback, mediaPath } = this.options;
    mediaPath.sendRtcp(senderReport(playback.sender, Date.now(), this.#byeDue && playback.over));
    this.#reportAt = now + REPORT_INTERVAL;
    this.#byeDue = false;
  }

  #tell(event: SessionEvent): void {
    if (this.isHandedOver) return;
    if (event.type === "ended") {
      this.#byeDue = true;
      this.#reportAt = this.options.clock() + BYE_DELAY;
    }
    const notice = this.options.announces && noticeOf(event);
    if (!notice) return;
    const date = formatDate(event.at);
    const Notice = `${notice} event-date=${date} npt=${formatTime(this.options.playback.position)}`;
    for (const connection of this.#connections)
      connection.sendRequest("ANNOUNCE", this.controlUrl(connection), { ...this.fields, Notice });
  }
}
