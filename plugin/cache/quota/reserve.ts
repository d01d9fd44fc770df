import type { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Fills } from "../fetch/fills.ts";
import type { Block, CachedBlock } from "../store/block.ts";
import type { Store } from "../store/store.ts";
import type { CachedVersion, Version } from "../store/version.ts";

export interface Reserve {
  /** Whether one more pin would get memory at once: within the booking, or borrowed from what nobody has booked. */
  readonly hasRoom: boolean;
  /**
   * Pins the block that holds `offset`; never throws. A missing block is queued by deadline, and adjacent ones share
   * a request. `ahead` says that the caller will read on, so spare memory may buy a longer fill.
   */
  pin(version: Version, offset: number, deadline: Seconds, ahead?: boolean): Pin;
  /** In place of `release` on a pin that has its block, for a holder that has kept only the block. */
  unpin(block: Block): void;
  /** Ends the booking. Its pins are released by their holders, maybe later. */
  release(): void;
}

export interface Pin {
  /** Set once all its bytes are in; at once on a hit. */
  readonly block: Block | undefined;
  /** Set if it never will be. */
  readonly error: SlicecastError | undefined;
  /** Called once, after `block` or `error` is set; never after `release`. */
  onSettled(callback: () => void): void;
  /** Moves its fill up to an earlier deadline. */
  hurry(deadline: Seconds): void;
  release(): void;
}

/**
 * The promises of memory. Booked and borrowed blocks never add up to more than the arena, and every pin is counted
 * in one or the other, so eviction can always find room for a pin that has been let in.
 */
export class Ledger {
  readonly store: Store;
  readonly fills: Fills;
  booked = 0;
  borrowed = 0;
  streams = 0;
  /** Those with pins that wait for room. */
  readonly waiting = new Set<Booking>();
  readonly counts = { hitBytes: 0, missBytes: 0 };

  constructor(store: Store, fills: Fills) {
    this.store = store;
    this.fills = fills;
  }

  get unpromised(): number {
    return this.store.capacity - this.booked - this.borrowed;
  }

  /** A loan cannot be called in, so half of what is unbooked stays free for new streams. */
  get canLend(): boolean {
    return this.borrowed + 1 < this.unpromised;
  }

  /** How many more blocks may be prefetched. Half is left to hold what viewers share. */
  get prefetchRoom(): number {
    return (this.unpromised >> 1) - this.store.prefetched.size;
  }

  /** One reader's fair part of that. */
  get prefetchShare(): number {
    return Math.min(this.prefetchRoom, Math.floor(this.unpromised / (this.streams + 1)));
  }

  admitWaiting(): void {
    for (const booking of this.waiting) booking.admitWaiting();
  }
}

export class Booking implements Reserve {
  readonly ledger: Ledger;
  /** A stream's: its pins outlast an outage. */
  readonly patient: boolean;
  #booked: number;
  /** Blocks that misses leave for hits, which come and go quickly. */
  readonly #margin: number;
  #released = false;
  /** Pins by block: many on one block take the memory of one. */
  readonly #pins = new Map<CachedBlock, number>();
  readonly #waiting = new Set<BlockPin>();

  constructor(ledger: Ledger, blocks: number, kind: "stream" | "spare") {
    this.ledger = ledger;
    this.patient = kind === "stream";
    this.#booked = blocks;
    this.#margin = this.patient ? 0 : blocks >> 3;
    ledger.booked += blocks;
    if (this.patient) ledger.streams++;
  }

  get hasRoom(): boolean {
    return this.#pins.size < this.#booked - this.#margin || this.ledger.canLend;
  }

  pin(version: Version, offset: number, deadline: Seconds, ahead = false): Pin {
    const pin = new BlockPin(this, version as CachedVersion, offset, deadline, ahead);
    const refusal = this.ledger.fills.refusal(version, offset);
    if (refusal) pin.error = refusal;
    else if (!this.#admit(pin)) {
      this.#waiting.add(pin);
      this.ledger.waiting.add(this);
    }
    return pin;
  }

  release(): void {
    if (this.#released || !this.patient) return;
    this.#released = true;
    this.ledger.streams--;
    this.ledger.booked -= this.#booked;
    this.ledger.borrowed += Math.min(this.#pins.size, this.#booked);
    this.#booked = 0;
    this.ledger.admitWaiting();
  }

  admitWaiting(): void {
    for (const pin of this.#waiting) {
      if (!this.#admit(pin)) return;
      this.#waiting.delete(pin);
    }
    this.ledger.waiting.delete(this);
  }

  failWaiting(error: SlicecastError): void {
    for (const pin of this.#waiting) pin.fail(error);
  }

  withdraw(pin: BlockPin, block: CachedBlock | undefined): void {
    const { ledger } = this;
    if (!block) {
      if (this.#waiting.delete(pin) && this.#waiting.size === 0) ledger.waiting.delete(this);
      return;
    }
    if (!block.ready) ledger.fills.withdraw(block, pin);
    this.unpin(block);
  }

  unpin(block: CachedBlock): void {
    const { ledger } = this;
    ledger.store.release(block, block.ready);
    const count = this.#pins.get(block) as number;
    if (count > 1) return void this.#pins.set(block, count - 1);
    this.#pins.delete(block);
    const repaid = this.#pins.size >= this.#booked;
    if (repaid) ledger.borrowed--;
    if (this.#waiting.size > 0) this.admitWaiting();
    if (repaid && ledger.waiting.size > 0 && ledger.canLend) ledger.admitWaiting();
  }

  #admit(pin: BlockPin): boolean {
    const { ledger } = this;
    const { store, counts } = ledger;
    const index = Math.floor(pin.offset / store.blockBytes);
    const found = pin.version.blocks.get(index);
    const count = (found && this.#pins.get(found)) ?? 0;
    if (count === 0) {
      if (!this.hasRoom && !(found?.ready && this.#pins.size < this.#booked)) return false;
      if (this.#pins.size >= this.#booked) ledger.borrowed++;
    }
    const block = found ?? store.blockOf(pin.version, index);
    this.#pins.set(block, count + 1);
    pin.held = block;
    store.hold(block);
    if (block.wasPinned) counts.hitBytes += block.length;
    else counts.missBytes += block.length;
    block.wasPinned = true;
    store.endPrefetch(block);
    if (block.ready) pin.settle(block);
    else ledger.fills.demand(block, pin);
    return true;
  }
}

export class BlockPin implements Pin {
  block: Block | undefined = undefined;
  error: SlicecastError | undefined = undefined;
  /** Set from when it has room until it is released or fails. */
  held: CachedBlock | undefined = undefined;
  readonly booking: Booking;
  readonly version: CachedVersion;
  readonly offset: number;
  readonly deadline: Seconds;
  readonly ahead: boolean;
  #callback: (() => void) | undefined = undefined;

  constructor(booking: Booking, version: CachedVersion, offset: number, deadline: Seconds, ahead: boolean) {
    this.booking = booking;
    this.version = version;
    this.offset = offset;
    this.deadline = deadline;
    this.ahead = ahead;
  }

  onSettled(callback: () => void): void {
    const earlier = this.#callback;
    this.#callback = earlier
      ? () => {
          earlier();
          callback();
        }
      : callback;
  }

  hurry(deadline: Seconds): void {
    this.held?.want?.hurry(deadline);
  }

  release(): void {
    this.#callback = undefined;
    this.#unpin();
  }

  settle(block: Block): void {
    this.block = block;
    this.#notify();
  }

  fail(error: SlicecastError): void {
    this.error = error;
    this.#unpin();
    this.#notify();
  }

  #unpin(): void {
    const { held } = this;
    this.held = undefined;
    this.booking.withdraw(this, held);
  }

  /** Later, so that the callback never finds the cache in the middle of a change. */
  #notify(): void {
    if (this.#callback) queueMicrotask(() => this.#callback?.());
  }
}
