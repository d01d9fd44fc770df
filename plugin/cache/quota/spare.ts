import type { Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { Account } from "./account.ts";
import type { Pin, Reserve } from "./reserve.ts";

/** The reserve of all who read a block and let it go. Misses take turns with the leases; hits go before them. */
export class SpareReserve extends Account implements Reserve {
  readonly patient = false;

  get hasRoom(): boolean {
    return this.fits(undefined, false);
  }

  pin(version: Version, offset: number, deadline: Seconds, ahead = false, isUrgent = false): Pin {
    return this.request(version, offset, deadline, ahead, isUrgent ? "urgent" : "ordinary");
  }

  release(): void {}

  protected fits(block: CachedBlock | undefined, isQueued: boolean): boolean {
    const isHit = block?.ready === true;
    return (isHit || isQueued || this.quota.queued === 0) && this.quota.canLend(1, isHit);
  }
}
