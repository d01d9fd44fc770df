import { Refusal } from "./status.ts";

export const MAX_HEAD_BYTES = 16 * 1024;
export const MAX_BODY_BYTES = 64 * 1024;

/** A request or a response. The head is Latin-1, one character a byte, so that a path keeps its bytes. */
export interface Message {
  readonly startLine: string;
  /** By lower-case name. Repeated fields are joined with commas. */
  readonly headers: Map<string, string>;
  body: string;
}

export type Fields = Record<string, string | number | undefined>;

const FRAME_MARK = 0x24;
const FRAME_HEADER_BYTES = 4;
const LINE_FEED = 0x0a;
const CONTROL = /[^\t -~\x80-\xff]/;
const FIELD = /^([\w!#$%&'*+.^`|~-]+)[ \t]*:(.*)$/;
const START_LINE = /^(?:RTSP\/\d\.\d \d{3}|[A-Za-z_-]+ .* RTSP\/\d\.\d *$)/;

type State =
  | { at: "start" }
  | { at: "frame-header"; bytes: number[] }
  | { at: "frame"; missing: number }
  | { at: "fields"; message: Message; last?: string }
  | { at: "body"; message: Message; bytes: Buffer; filled: number };

/** Splits a connection's bytes into messages, looking at each byte once. Interleaved frames are skipped. */
export class MessageParser {
  #state: State = { at: "start" };
  #line = "";
  /** Blank lines before a message count too, so that no input is endless. */
  #headBytes = 0;

  /** Whether a message or a frame has begun and not ended. */
  get midway(): boolean {
    return this.#state.at !== "start" || this.#line !== "";
  }

  /** Yields each message that ends in the chunk, and "frame" for each frame. After a Refusal the framing is lost. */
  *push(chunk: Buffer): Generator<Message | "frame"> {
    for (let at = 0; at < chunk.length; ) {
      at = this.#consume(chunk, at);
      const state = this.#state;
      if (state.at === "frame" && state.missing === 0) {
        yield this.#finish("frame");
      } else if (state.at === "body" && state.filled === state.bytes.length) {
        state.message.body = state.bytes.toString();
        yield this.#finish(state.message);
      }
    }
  }

  #finish<T>(result: T): T {
    this.#state = { at: "start" };
    this.#headBytes = 0;
    return result;
  }

  #consume(chunk: Buffer, at: number): number {
    if (!this.midway && chunk[at] === FRAME_MARK) this.#state = { at: "frame-header", bytes: [] };
    const state = this.#state;
    switch (state.at) {
      case "frame-header":
        if (state.bytes.push(chunk.readUInt8(at)) === FRAME_HEADER_BYTES)
          this.#state = { at: "frame", missing: Buffer.from(state.bytes).readUInt16BE(2) };
        return at + 1;
      case "frame": {
        const skipped = Math.min(state.missing, chunk.length - at);
        state.missing -= skipped;
        return at + skipped;
      }
      case "body": {
        const copied = chunk.copy(state.bytes, state.filled, at);
        state.filled += copied;
        return at + copied;
      }
      default: {
        const end = chunk.indexOf(LINE_FEED, at) + 1 || chunk.length;
        this.#headBytes += end - at;
        if (this.#headBytes > MAX_HEAD_BYTES)
          throw new Refusal(413, `The request line and headers are over ${MAX_HEAD_BYTES} bytes.`);
        this.#line += chunk.toString("latin1", at, end);
        if (chunk[end - 1] === LINE_FEED) this.#endLine();
        return end;
      }
    }
  }

  #endLine(): void {
    const line = this.#line.replace(/\r?\n$/, "");
    const state = this.#state;
    this.#line = "";
    if (CONTROL.test(line)) throw new Refusal(400, "The request has a control character.");
    if (state.at !== "fields") {
      if (line === "") return;
      if (!START_LINE.test(line)) throw new Refusal(400, "This port speaks RTSP: expected METHOD URL RTSP/1.0.");
      this.#state = { at: "fields", message: { startLine: line.trimEnd(), headers: new Map(), body: "" } };
      return;
    }
    const { message } = state;
    if (line === "") {
      this.#state = { at: "body", message, bytes: Buffer.alloc(bodyLength(message)), filled: 0 };
    } else if (state.last && /^[ \t]/.test(line)) {
      message.headers.set(state.last, `${message.headers.get(state.last)} ${line.trim()}`.trim());
    } else {
      const [, name, value = ""] = FIELD.exec(line) ?? [];
      if (!name) throw new Refusal(400, "A header is not of the form Name: value.");
      state.last = name.toLowerCase();
      const earlier = message.headers.get(state.last);
      message.headers.set(state.last, earlier === undefined ? value.trim() : `${earlier}, ${value.trim()}`);
    }
  }
}

function bodyLength({ headers }: Message): number {
  const stated = headers.get("content-length") ?? "0";
  if (!/^\d+$/.test(stated)) throw new Refusal(400, "Content-Length is not one whole number.");
  if (Number(stated) > MAX_BODY_BYTES) throw new Refusal(413, `The body is over ${MAX_BODY_BYTES} bytes.`);
  return Number(stated);
}

/** Fields that are undefined are left out. */
export function formatMessage(startLine: string, fields: Fields, body = ""): Buffer {
  const content = Buffer.from(body);
  let head = `${startLine}\r\n`;
  for (const [name, value] of Object.entries({ ...fields, "Content-Length": content.length || undefined }))
    if (value !== undefined) head += `${name}: ${value}\r\n`;
  return Buffer.concat([Buffer.from(`${head}\r\n`, "latin1"), content]);
}

/** Copies packets into one buffer of interleaved frames (RFC 2326, 10.12). */
export function formatFrames(channel: number, packets: readonly Buffer[]): Buffer {
  const frames = Buffer.allocUnsafe(packets.reduce((sum, packet) => sum + FRAME_HEADER_BYTES + packet.length, 0));
  let at = 0;
  for (const packet of packets) {
    frames[at] = FRAME_MARK;
    frames[at + 1] = channel;
    at = frames.writeUInt16BE(packet.length, at + 2);
    at += packet.copy(frames, at);
  }
  return frames;
}
