import { type Block, CachedBlock, CachedVersion } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { StreamBooking } from "./booking.ts";
import type { Quota } from "./quota.ts";

/** Bytes that only their writer has. No key leads to them, and they are never evicted. */
class WrittenVersion extends CachedVersion implements Version {
  readonly growing = true;
  readonly headers = {};
  readonly shared = false;
  readonly lifetime = 0;

  age(): number {
    return 0;
  }

  isFresh(): boolean {
    return false;
  }
}

/** A booking whose holder takes empty blocks and fills them itself. */
export class WritableBooking extends StreamBooking {
  readonly version: WrittenVersion;

  constructor(quota: Quota, key: string) {
    super(quota);
    this.version = new WrittenVersion(key);
  }

  /** The most that it could be resized to now. */
  get largest(): number {
    return this.blocks + this.quota.unbooked;
  }

  give(block: Block): void {
    this.unpin(block as CachedBlock);
  }

  /** Nothing if all that is booked has been taken, or is still lent to others. */
  take(): Block | undefined {
    if (!this.fits(undefined)) return undefined;
    const { store } = this.quota;
    const block = new CachedBlock(this.version, 0, store.blockBytes);
    store.hold(block);
    if (!store.allocate(block)) return undefined;
    this.pins.set(block, 1);
    this.quota.count(this.allotment, block, 1);
    return block;
  }
}
