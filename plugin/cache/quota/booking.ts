import type { Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { Account } from "./account.ts";
import type { WorkLease } from "./lease.ts";
import type { Quota } from "./quota.ts";
import type { Booking, Pin, Sharing } from "./reserve.ts";

export class StreamBooking extends Account implements Booking {
  readonly patient = true;
  blocks = 0;
  #isReleased = false;

  constructor(quota: Quota) {
    super(quota);
    quota.streams++;
  }

  get hasRoom(): boolean {
    return this.pins.size + this.waiting.size < this.blocks;
  }

  pin(version: Version, offset: number, deadline: Seconds, ahead = false): Pin {
    return this.request(version, offset, deadline, ahead, "booked");
  }

  resize(blocks: number, sharing?: Sharing | null): boolean {
    const { quota, allotment: from } = this;
    const to = sharing === undefined || sharing?.id === from.id ? from : quota.allotmentFor(sharing);
    const growth = (of: typeof from, by: number): number => Math.min(of.requested + by, of.limit) - of.size;
    const needed = to === from ? growth(to, blocks - this.blocks) : growth(to, blocks) + growth(from, -this.blocks);
    if (this.#isReleased || !(needed <= quota.unbooked)) return false;
    if (to === from) quota.book(to, blocks - this.blocks);
    else {
      quota.book(from, -this.blocks);
      this.takePins(this, to);
      quota.book(to, blocks);
    }
    this.blocks = blocks;
    return true;
  }

  absorb(lease: WorkLease): void {
    lease.release();
    this.takePins(lease, this.allotment);
    lease.successor = this;
  }

  release(): void {
    if (!this.resize(0)) return;
    this.#isReleased = true;
    this.quota.streams--;
  }

  protected fits(block: CachedBlock | undefined): boolean {
    const { allotment } = this;
    if (this.pins.size >= this.blocks) return false;
    if (block && allotment.holders?.has(block)) return true;
    if (allotment.pinned >= allotment.granted) this.quota.raiseLimit(allotment);
    return allotment.pinned < allotment.granted;
  }
}
