// `GET /live/<channel>.ts`: a channel's own bytes without end, for players and for another edge.
import type { ServerResponse } from "node:http";
import { SlicecastError } from "../../../adapters/errors.ts";
import { type Arena, loadAddon } from "../../../addon/addon.ts";
import type { Channel } from "../../titles/live/channel.ts";
import { formatOffset, OFFSET_HEADER, parseOffset } from "../../titles/live/sources/http-source.ts";
import type { RingBlock } from "../../titles/live/window/ring.ts";
import { positionOf, type Start, startSchema } from "../../titles/start.ts";
import { validate } from "../../validation.ts";
import { cutResponse } from "../bridge.ts";
import { triesDirectly } from "./delivery.ts";
import { socketUnder } from "./direct.ts";
import type { Fields } from "./representation.ts";
import { COPY_BYTES, type Meter, WINDOW_BYTES } from "./transfer.ts";

const MOST_RESPONSES = 8192;
/** A write costs about as much as copying this many bytes, so less waits for one more of the channel's ticks. */
const BATCH_BYTES = 128 << 10;

export function startIn(query: string): Start | undefined {
  const text = new URLSearchParams(query).get("start");
  if (text === null) return undefined;
  // A query turns the plus sign of a time zone into a space.
  return validate(startSchema, /^-?[\d.]+$/.test(text) ? Number(text) : text.replace(" ", "+"), "invalid-request");
}

/** The byte that another edge asks to go on from, if the channel still has it; else a keyframe. */
export function firstByteOf({ window, streamId }: Channel, start: Start | undefined, resume: unknown): number {
  const { stream, offset = -1 } = parseOffset(resume) ?? {};
  if (stream === streamId && offset >= window.ring.from && offset <= window.ring.to) return offset;
  const title = { isLive: true, duration: window.end, positionAt: (time: number) => window.positionAt(time) };
  return window.keyframeAt(start === undefined ? window.live : positionOf(title, start)).offset;
}

export const liveHeaders = ({ streamId }: Channel, offset: number): Fields => ({
  "content-type": "video/mp2t",
  "cache-control": "no-store",
  "accept-ranges": "none",
  // nginx would otherwise hold the stream back.
  "x-accel-buffering": "no",
  [OFFSET_HEADER]: formatOffset(streamId, offset),
});

/** The live responses under way. */
export class LiveTransfers {
  readonly arena: Arena;
  readonly active = new Set<LiveTransfer>();
  sentBytes = 0;
  aborted = 0;

  constructor(arena: Arena) {
    this.arena = arena;
  }

  /** Throws unless one more may start. */
  admit(): void {
    if (this.active.size < MOST_RESPONSES) return;
    throw new SlicecastError("no-capacity", `${MOST_RESPONSES} live HTTP responses are already under way.`);
  }

  close(): void {
    for (const transfer of this.active) transfer.abort(new SlicecastError("closed", "The edge is closed."));
  }
}

/** A channel on its way to one client. The kernel or the client gets copies, so it pins nothing. */
export class LiveTransfer {
  readonly #all: LiveTransfers;
  readonly #channel: Channel;
  readonly #meter: Meter | undefined;
  #offset: number;
  #hasWaited = true;
  /** Sends what there is. Unset while the client has yet to take the last bytes. */
  #send: (() => void) | undefined;
  #end: (failure?: unknown) => void = () => {};

  constructor(all: LiveTransfers, channel: Channel, offset: number, meter: Meter | undefined) {
    this.#all = all;
    this.#channel = channel;
    this.#offset = offset;
    this.#meter = meter;
    all.active.add(this);
    channel.httpViewers.add(this.#onTick);
    if (meter) meter.responses++;
  }

  /** For a response whose head is set. */
  writeTo(response: ServerResponse): void {
    response.on("close", () => this.close());
    // At 1% loss and 40 ms, a connection that backs off at every loss carries less than one SD channel.
    const socket = response.req.headers[OFFSET_HEADER] === undefined ? undefined : socketUnder(response);
    if (socket !== undefined) loadAddon().setCongestionControl(socket, "bbr");
    this.#end = (failure) => (failure ? cutResponse(response) : response.end());
    const send = (): void => {
      this.#send = send;
      if (!this.#isHeld()) return;
      triesDirectly(this, response);
      if (this.#waiting === 0) return;
      // Node says when the socket has room again.
      this.#send = undefined;
      if (response.write(this.#copy())) setImmediate(send);
      else onDrain = send;
    };
    let onDrain: (() => void) | undefined;
    // One listener for good: compression middleware moves listeners to where they cannot be removed.
    response.on("drain", () => {
      const resume = onDrain;
      onDrain = undefined;
      resume?.();
    });
    if (this.#waiting === 0) response.flushHeaders();
    send();
  }

  toWeb(): ReadableStream<Uint8Array> {
    return new ReadableStream({
      start: (controller) => {
        this.#end = (failure) => (failure ? controller.error(failure) : controller.close());
      },
      pull: (controller) => {
        this.#send = () => {
          this.#send = undefined;
          controller.enqueue(this.#copy());
        };
        if (this.#isHeld() && this.#waiting > 0) this.#send();
      },
      cancel: () => void this.close(),
    });
  }

  /** Puts `head` and what has come on a socket, as far as it has room. Returns how many bytes it took. */
  pour(socket: number, head: string): number {
    const { ring } = this.#channel.window;
    let taken = 0;
    for (let lead = head; this.#waiting > 0 && taken < WINDOW_BYTES; lead = "") {
      const { memory, offset } = ring.blockAt(this.#offset) as RingBlock;
      const bytes = Math.min(this.#waiting, offset + ring.blockBytes - this.#offset);
      const address = memory.address + this.#offset - offset;
      const sent = this.#all.arena.send(address, bytes, socket, lead, false, bytes < this.#waiting);
      taken += sent;
      this.#pass(Math.max(0, sent - lead.length));
      if (sent < lead.length + bytes) break;
    }
    return taken;
  }

  close(): boolean {
    if (!this.#all.active.delete(this)) return false;
    this.#channel.httpViewers.delete(this.#onTick);
    if (this.#meter) this.#meter.responses--;
    return true;
  }

  abort(reason: unknown): boolean {
    if (!this.close()) return false;
    this.#all.aborted++;
    this.#end(reason);
    return true;
  }

  get #waiting(): number {
    return this.#channel.window.ring.to - this.#offset;
  }

  /** Ends the response unless its next byte is still to be had. A jump would go unnoticed by an edge that counts bytes. */
  #isHeld(): boolean {
    const { error, ring } = this.#channel.window;
    if (error && this.close()) this.#end();
    else if (this.#offset < ring.from) this.abort(new Error("The client has fallen behind the channel's window."));
    return this.#all.active.has(this);
  }

  readonly #onTick = (): void => {
    if (!this.#isHeld() || this.#waiting === 0) return;
    this.#hasWaited = !this.#hasWaited && this.#waiting < BATCH_BYTES;
    if (!this.#hasWaited) this.#send?.();
  };

  #copy(): Buffer {
    const bytes = Buffer.from(this.#channel.window.ring.viewAt(this.#offset).subarray(0, COPY_BYTES));
    this.#pass(bytes.length);
    return bytes;
  }

  #pass(bytes: number): void {
    this.#offset += bytes;
    this.#all.sentBytes += bytes;
    if (this.#meter) this.#meter.sentBytes += bytes;
  }
}
