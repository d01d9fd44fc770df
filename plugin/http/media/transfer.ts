import { setImmediate as nextTurn } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Block, Cache, Pin, Version } from "../../cache/cache.ts";

/** Pinned at once, so that a miss is one request to the origin and a hit one turn of the event loop. */
export const WINDOW_BYTES = 2 << 20;
/** The most that a client holds outside the arena. Larger copies are slower, too. */
export const COPY_BYTES = 64 << 10;
/** HTTP has no play-out time. This puts its fills behind those of any stream that is running low. */
export const FILL_DUE_IN: Seconds = 2;
export const SEND_TIMEOUT: Seconds = 60;
/** For a block from the origin. The cache gives up sooner on one that fails, but not on one that trickles or is queued. */
export const ORIGIN_TIMEOUT: Seconds = 30;
const MAX_TRANSFERS = 8192;
/** Near the limit, clients that have stopped reading make way sooner. */
const CROWDED_TIMEOUT: Seconds = 2;

/** Where a response counts itself while it lasts, and its bytes. */
export interface Meter {
  responses: number;
  sentBytes: number;
}

export const originTooSlow = (): SlicecastError =>
  new SlicecastError("origin-failed", `The origin did not deliver within ${ORIGIN_TIMEOUT} s.`);

/**
 * The responses under way. Together they may keep half of the cache's spare blocks pinned while they wait for clients.
 * Past that they copy and unpin, so clients that stop reading keep no memory from other clients or from sessions.
 */
export class Transfers {
  readonly cache: Cache;
  /** Blocks that may still be lent. */
  credit: number;
  sentBytes = 0;
  /** Responses that the edge cut short. */
  aborted = 0;
  /** Read once a second, which is exact enough for time-outs. */
  now: Seconds;
  /** Each knows its slot. A Set that gains and loses a member for every request keeps the garbage collector busy. */
  readonly active: Transfer[] = [];
  readonly #sweeper = setInterval(() => this.#sweep(), 1000).unref();
  #closed = false;

  constructor(cache: Cache) {
    this.cache = cache;
    this.credit = cache.spareBlocks >> 1;
    this.now = cache.now();
  }

  /** Throws unless one more may start. */
  admit(): void {
    if (this.#closed) throw new SlicecastError("closed", "The edge is closed.");
    if (this.active.length < MAX_TRANSFERS) return;
    throw new SlicecastError("no-capacity", `${MAX_TRANSFERS} HTTP responses are already under way.`);
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#sweeper);
    for (const transfer of [...this.active]) transfer.abort(new SlicecastError("closed", "The edge is closed."));
  }

  #sweep(): void {
    this.now = this.cache.now();
    const timeout = this.active.length > 0.9 * MAX_TRANSFERS ? CROWDED_TIMEOUT : SEND_TIMEOUT;
    for (const transfer of [...this.active]) {
      const waited = this.now - transfer.waitingSince;
      if (transfer.waitsFor === "client" && waited > timeout)
        transfer.abort(new Error("The client has stopped reading."));
      else if (transfer.waitsFor === "origin" && waited > ORIGIN_TIMEOUT) transfer.abort(originTooSlow());
    }
  }
}

/** The bytes `[from, to)` of one version, on their way to one client. Await `start`, then `ready` between takes. */
export class Transfer {
  waitsFor: "client" | "origin" = "client";
  waitingSince: Seconds;
  /** Must end the client's use of lent views before it returns. */
  onAbort: ((reason: unknown) => void) | undefined;
  readonly #all: Transfers;
  readonly #version: Version;
  readonly #to: number;
  readonly #onWindow: (from: number, to: number) => void;
  readonly #meter: Meter | undefined;
  #offset: number;
  /** Its place among the active ones, until it closes. */
  #slot: number | undefined;
  #pins: Pin[] = [];
  /** The pin that holds the offset. Those before it are released, or lent until the next `ready`. */
  #next = 0;
  /** Credit taken for the window. With none, the window is one block, which is not kept for a client that stalls. */
  #borrowed = 0;
  #failure: unknown;
  #wake: (() => void) | undefined;

  constructor(
    all: Transfers,
    version: Version,
    from: number,
    to: number,
    onWindow: (from: number, to: number) => void,
    meter?: Meter,
  ) {
    all.admit();
    this.#all = all;
    this.#version = version;
    this.#offset = from;
    this.#to = to;
    this.#onWindow = onWindow;
    this.#meter = meter;
    this.waitingSince = all.now;
    this.#pinWindow();
    this.#slot = all.active.push(this) - 1;
    if (meter) meter.responses++;
  }

  get done(): boolean {
    return this.#offset === this.#to;
  }

  get isReady(): boolean {
    return this.#pins[this.#next]?.block !== undefined;
  }

  /**
   * Nothing if the first window is in RAM. Otherwise waits for its first missing block, which shows whether the origin
   * still has this version while the status line can still say so. A failure closes the transfer.
   */
  start(): Promise<void> | undefined {
    const missing = this.#pins.find((pin) => !pin.block);
    return (
      missing &&
      this.#arrival(missing).catch((error) => {
        this.close();
        throw error;
      })
    );
  }

  /** Takes back what was lent, and waits for the next bytes. */
  async ready(): Promise<void> {
    if (this.#next === this.#pins.length) {
      this.#unpinWindow();
      // A client that keeps up would otherwise hold the event loop for a whole title.
      await nextTurn();
      if (!this.#failure) this.#pinWindow();
    }
    await this.#arrival(this.#pins[this.#next]);
  }

  /** Puts `head` and what is ready on a socket, as far as it has room. Returns how many bytes it took. */
  pour(socket: number, head: string): number {
    const { cache } = this.#all;
    let taken = 0;
    for (let lead = head; this.isReady; lead = "") {
      const block = this.#block();
      const bytes = this.#bytesIn(block);
      const address = block.address + this.#offset - block.offset;
      const hasMore = this.#pins[this.#next + 1]?.block !== undefined;
      const sent = cache.arena.send(address, bytes, socket, lead, cache.mayGive(block, bytes), hasMore);
      taken += sent;
      this.#pass(block, Math.max(0, sent - lead.length));
      if (sent < lead.length + bytes) break;
    }
    return taken;
  }

  /** Views of the arena, valid until `ready`, `close` or `onAbort`; none if there was no credit for them. */
  lend(): Buffer[] | undefined {
    if (this.#borrowed === 0) return undefined;
    const views = [];
    while (this.isReady) views.push(this.#take(WINDOW_BYTES));
    return views;
  }

  copy(most = COPY_BYTES): Buffer {
    const bytes = Buffer.from(this.#take(most));
    const offset = this.#offset;
    if (this.#next === this.#pins.length) this.#unpinWindow();
    // Unpinned at once, a block could be evicted and fetched again for each copy. A client that keeps up is back sooner.
    else if (this.#borrowed === 0) setImmediate(() => this.#offset === offset && this.#unpinWindow());
    return bytes;
  }

  /** The response is over, whole or not, and nothing reads its views any more. */
  close(): void {
    if (this.#slot === undefined) return;
    const last = this.#all.active.pop() as Transfer;
    if (last !== this) this.#all.active[this.#slot] = last;
    last.#slot = this.#slot;
    this.#slot = undefined;
    if (this.#meter) this.#meter.responses--;
    this.#unpinWindow();
    if (this.done) return;
    this.#failure ??= new SlicecastError("closed", "The client has gone.");
    this.#wake?.();
  }

  /** Cuts the response, unless it is over already. */
  abort(reason: unknown): boolean {
    if (this.#slot === undefined) return false;
    this.#all.aborted++;
    this.#failure = reason;
    this.onAbort?.(reason);
    this.close();
    return true;
  }

  async #arrival(pin: Pin | undefined): Promise<void> {
    if (pin && !pin.block && !pin.error) {
      this.waitsFor = "origin";
      this.waitingSince = this.#all.now;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        pin.onSettled(resolve);
      });
    }
    if (this.#failure ?? pin?.error) throw this.#failure ?? pin?.error;
    this.waitsFor = "client";
    this.waitingSince = this.#all.now;
  }

  /** The block that holds the offset. */
  #block(): Block {
    // An abort can come between `ready` and its caller's next step.
    if (this.#failure) throw this.#failure;
    return this.#pins[this.#next]?.block as Block;
  }

  #bytesIn(block: Block): number {
    return Math.min(block.offset + block.length, this.#to) - this.#offset;
  }

  #pass(block: Block, bytes: number): void {
    if (bytes === this.#bytesIn(block)) this.#next++;
    this.#all.sentBytes += bytes;
    if (this.#meter) this.#meter.sentBytes += bytes;
    this.#offset += bytes;
  }

  #take(most: number): Buffer {
    const block = this.#block();
    const at = block.at + this.#offset - block.offset;
    const view = block.chunk.subarray(at, at + Math.min(most, this.#bytesIn(block)));
    this.#pass(block, view.length);
    return view;
  }

  #pinWindow(): void {
    const { cache } = this.#all;
    const from = this.#offset;
    const start = from - (from % cache.blockBytes);
    const wanted = Math.ceil((Math.min(this.#to, from + WINDOW_BYTES) - start) / cache.blockBytes);
    this.#borrowed = Math.min(wanted, this.#all.credit);
    this.#all.credit -= this.#borrowed;
    const end = Math.min(this.#to, start + Math.max(1, this.#borrowed) * cache.blockBytes);
    const deadline = cache.now() + FILL_DUE_IN;
    for (let offset = start; offset < end; offset += cache.blockBytes) {
      this.#pins.push(cache.spare.pin(this.#version, Math.max(offset, from), deadline, end < this.#to));
    }
    this.#onWindow(from, end);
  }

  #unpinWindow(): void {
    for (const pin of this.#pins) pin.release();
    this.#pins = [];
    this.#next = 0;
    this.#all.credit += this.#borrowed;
    this.#borrowed = 0;
  }
}
