import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { closedError } from "../fetch/pool/origin-pool.ts";
import type { CachedBlock, CachedVersion } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { BlockPin, type PinOwner } from "./pin.ts";
import { Allotment, memoryError, type QueueName, type Quota } from "./quota.ts";
import type { Pin } from "./reserve.ts";

/** The pins of one reserve. Each kind of reserve says when a block fits, and where a pin waits if it does not. */
export abstract class Account implements PinOwner {
  abstract readonly patient: boolean;
  protected readonly quota: Quota;
  protected allotment = new Allotment();
  /** Pins by block: many on one block take the memory of one. */
  protected readonly pins = new Map<CachedBlock, number>();
  /** Those that wait for memory. */
  protected readonly waiting = new Set<BlockPin>();

  constructor(quota: Quota) {
    this.quota = quota;
  }

  abstract get hasRoom(): boolean;

  /** Whether a block that it has not pinned fits now. `block` is unset if the cache has no record of it. */
  protected abstract fits(block: CachedBlock | undefined, isQueued: boolean): boolean;

  get isShort(): boolean {
    return this.waiting.size > 0 || !this.hasRoom;
  }

  admit(pin: BlockPin): boolean {
    const { quota } = this;
    const { store, counts } = quota;
    const found = pin.version.blocks.get(pin.index);
    const count = (found && this.pins.get(found)) ?? 0;
    if (count === 0 && !this.fits(found, this.waiting.has(pin))) return false;
    const block = found ?? store.blockOf(pin.version, pin.index);
    this.waiting.delete(pin);
    this.pins.set(block, count + 1);
    if (count === 0) quota.count(this.allotment, block, 1);
    pin.held = block;
    store.hold(block);
    if (block.wasPinned) counts.hitBytes += block.length;
    else counts.missBytes += block.length;
    block.wasPinned = true;
    store.endPrefetch(block);
    if (block.ready) pin.settle(block);
    else {
      pin.source = quota.sourceOf(pin.version);
      pin.source.demand(block, pin);
    }
    return true;
  }

  withdraw(pin: BlockPin, block: CachedBlock | undefined): void {
    if (block) {
      if (!block.ready) pin.source?.withdraw(block, pin);
      this.unpin(block);
    } else if (this.waiting.delete(pin)) this.quota.dequeue(pin);
  }

  unpin(block: CachedBlock): void {
    this.quota.store.release(block, block.ready);
    const count = this.pins.get(block) as number;
    if (count > 1) return void this.pins.set(block, count - 1);
    this.pins.delete(block);
    this.quota.count(this.allotment, block, -1);
  }

  /** A pin that does not fit waits in `queue`, or without one fails. */
  protected request(version: Version, offset: number, deadline: Seconds, ahead: boolean, queue?: QueueName): Pin {
    const { quota } = this;
    const index = Math.floor(offset / quota.store.blockBytes);
    const pin = new BlockPin(this, version as Version & CachedVersion, index, deadline, ahead);
    if (quota.closed) pin.error = closedError();
    else if (!(offset >= 0 && offset < version.length)) {
      pin.error = new SlicecastError(
        "position-out-of-range",
        `Byte ${offset} is outside an object of ${version.length}.`,
      );
    } else if (this.admit(pin)) return pin;
    else if (queue) {
      this.waiting.add(pin);
      quota.enqueue(pin, queue);
    } else pin.error = memoryError();
    return pin;
  }

  /** Counts its pins, and those that it takes from `other`, against an allotment. */
  protected takePins(other: Account, allotment: Allotment): void {
    const taken = [...other.pins];
    other.pins.clear();
    for (const [block] of taken) this.quota.count(other.allotment, block, -1);
    this.allotment = allotment;
    for (const [block, count] of taken) {
      const own = this.pins.get(block) ?? 0;
      this.pins.set(block, own + count);
      if (own === 0) this.quota.count(allotment, block, 1);
    }
  }
}
