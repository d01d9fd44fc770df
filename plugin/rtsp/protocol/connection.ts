// RTSP on the wire: one client's connection here, and beside it the messages, their headers, SDP and RTCP.
import type { Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { type Fields, formatFrames, formatMessage, type Message, MessageParser } from "./message.ts";
import { hostOf } from "./ports.ts";
import { PHRASES, Refusal, refusalOf, type Status } from "./status.ts";

/** What may wait for a client, beyond the kernel's buffer. */
const MAX_BACKLOG_BYTES = 4 * 1024 * 1024;
/** From a message's first byte to its last. */
export const MESSAGE_TIMEOUT: Seconds = 10;
/** Above the time-outs of any one step, such as opening a title, so that those say what went wrong first. */
export const REPLY_TIMEOUT: Seconds = 90;
/** Closing with input unread resets the connection, and the client would lose the reply that says why. */
const LINGER: Seconds = 2;
/** A long pipeline gives way to other clients and to the feeder. */
const MESSAGES_PER_TURN = 32;

export interface Request {
  readonly method: string;
  readonly url: string;
  readonly headers: ReadonlyMap<string, string>;
  readonly body: string;
  readonly connection: Connection;
}

export interface Reply {
  readonly fields?: Fields;
  readonly body?: string;
}

export interface ConnectionOptions {
  readonly clock: Clock;
  /** How long a connection without a session may be silent. */
  readonly timeout: Seconds;
  answer(request: Request): Promise<Reply>;
  onRefused(error: unknown, connection: Connection): void;
  onDropped(connection: Connection): void;
}

/** What a connection knows of the sessions that were set up or controlled over it. */
export interface Attached {
  detach(connection: Connection): void;
}

type State = "idle" | "midway" | "answering" | "unread" | "closing";

/** Answers one client's requests in order. It reads no further while it answers, which bounds a pipeline. */
export class Connection {
  readonly client: string;
  readonly clientPort: number;
  readonly local: { readonly host: string; readonly port: number };
  readonly sessions = new Set<Attached>();
  /** The interleaved channels that are taken. */
  readonly channels = new Set<number>();
  readonly #socket: Socket;
  readonly #options: ConnectionOptions;
  readonly #parser = new MessageParser();
  #state: State = "idle";
  #since: Seconds;
  #sequence = 0;
  readonly #frames: Buffer[] = [];

  constructor(socket: Socket, options: ConnectionOptions) {
    this.#socket = socket;
    this.#options = options;
    this.#since = options.clock();
    this.client = hostOf(socket.remoteAddress);
    this.clientPort = socket.remotePort ?? 0;
    this.local = { host: hostOf(socket.localAddress), port: socket.localPort ?? 0 };
    // A broken connection is the client's way of leaving; "close" follows.
    socket.on("error", () => {});
    socket.on("close", () => {
      for (const session of this.sessions) session.detach(this);
    });
    this.#read().then(
      () => this.end(),
      () => socket.destroy(),
    );
  }

  get open(): boolean {
    return this.#socket.writable;
  }

  /** `afterReply`: a reply made in this turn goes first, since players discard what precedes the one to PLAY. */
  sendFrames(channel: number, packets: readonly Buffer[], afterReply = false): void {
    this.#frames.push(formatFrames(channel, packets));
    if (afterReply && this.#state === "answering") setImmediate(() => this.#flushFrames());
    else this.#flushFrames();
  }

  /** The client's answer is not waited for. */
  sendRequest(method: string, url: string, fields: Fields): void {
    this.#flushFrames();
    this.#send(formatMessage(`${method} ${url} RTSP/1.0`, { CSeq: ++this.#sequence, ...fields }));
  }

  tick(now: Seconds): void {
    const waited = now - this.#since;
    if (this.#state === "closing" && waited > LINGER) this.#socket.destroy();
    else if (this.#state === "midway" && waited > MESSAGE_TIMEOUT)
      this.refuse(new Refusal(408, `The request was not complete within ${MESSAGE_TIMEOUT} s.`));
    else if (this.#state === "answering" && waited > REPLY_TIMEOUT)
      this.refuse(new Refusal(503, `No answer was ready within ${REPLY_TIMEOUT} s. Connect and ask again.`));
    else if (this.#state === "unread" && waited > this.#options.timeout) this.end();
    else if (this.#state === "idle" && waited > this.#options.timeout && this.sessions.size === 0) this.end();
  }

  /** Says why, and ends the connection. */
  refuse(error: unknown): void {
    this.#fail(error, { Connection: "close" });
    this.end();
  }

  end(): void {
    this.#enter("closing");
    this.#socket.end();
  }

  destroy(): void {
    this.#socket.destroy();
  }

  #enter(state: State): void {
    if (this.#state === "closing") return;
    this.#state = state;
    this.#since = this.#options.clock();
  }

  async #read(): Promise<void> {
    let messages = 0;
    for await (const chunk of this.#socket.iterator({ destroyOnReturn: false })) {
      if (!this.open) continue;
      try {
        for (const message of this.#parser.push(chunk)) {
          if (!this.open) break;
          if (message !== "frame" && !message.startLine.startsWith("RTSP/")) await this.#answer(message);
          this.#enter("idle");
          if (++messages % MESSAGES_PER_TURN === 0) await nextTurn();
          if (this.#socket.writableNeedDrain && message !== "frame") await this.#drained();
        }
        if (this.#parser.midway && this.#state === "idle") this.#enter("midway");
      } catch (error) {
        this.refuse(error);
      }
    }
  }

  /** A write's callback also runs when the socket is destroyed, which "drain" does not. */
  async #drained(): Promise<void> {
    this.#enter("unread");
    await new Promise((resolve) => this.#socket.write("", resolve));
    this.#enter("idle");
  }

  async #answer({ startLine, headers, body }: Message): Promise<void> {
    this.#enter("answering");
    const [first, last] = [startLine.indexOf(" "), startLine.lastIndexOf(" ")];
    const method = startLine.slice(0, first).toUpperCase();
    const url = startLine.slice(first, last).replace(/^ +/, "");
    const CSeq = headers.get("cseq");
    try {
      if (!startLine.endsWith("RTSP/1.0")) throw new Refusal(505, "The edge speaks RTSP/1.0.");
      if (!CSeq) throw new Refusal(400, "The request has no CSeq.");
      const reply = await this.#options.answer({ method, url, headers, body, connection: this });
      this.#reply(200, { CSeq, ...reply.fields }, reply.body);
    } catch (error) {
      this.#fail(error, { CSeq });
    }
  }

  #fail(error: unknown, fields: Fields): void {
    const refusal = refusalOf(error);
    this.#options.onRefused(error, this);
    this.#reply(
      refusal.status,
      { ...fields, ...refusal.fields, "Content-Type": "text/plain" },
      `${refusal.message}\r\n`,
    );
  }

  #reply(status: Status, fields: Fields, body?: string): void {
    this.#send(formatMessage(`RTSP/1.0 ${status} ${PHRASES[status]}`, fields, body));
    this.#flushFrames();
  }

  #flushFrames(): void {
    for (const frames of this.#frames.splice(0)) this.#send(frames);
  }

  #send(bytes: Buffer): void {
    if (!this.open) return;
    if (this.#socket.writableLength <= MAX_BACKLOG_BYTES) {
      this.#socket.write(bytes);
      return;
    }
    // A reset frees the kernel's buffer too.
    this.#socket.resetAndDestroy();
    this.#options.onDropped(this);
  }
}
