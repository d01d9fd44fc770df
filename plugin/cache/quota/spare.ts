import type { Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { Account } from "./account.ts";
import type { Quota } from "./quota.ts";
import type { Pin, Reserve } from "./reserve.ts";

/**
 * The reserve of all who read a block and let it go. Misses take turns with the leases. Hits go before them, and so
 * does what a playing stream needs to find its next item.
 */
export class SpareReserve extends Account implements Reserve {
  readonly patient = false;
  readonly #queue: "urgent" | "ordinary";

  constructor(quota: Quota, queue: "urgent" | "ordinary") {
    super(quota);
    this.#queue = queue;
  }

  get hasRoom(): boolean {
    return this.fits(undefined, false);
  }

  pin(version: Version, offset: number, deadline: Seconds, ahead = false): Pin {
    return this.request(version, offset, deadline, ahead, this.#queue);
  }

  release(): void {}

  protected fits(block: CachedBlock | undefined, isQueued: boolean): boolean {
    const goesFirst = block?.ready === true || this.#queue === "urgent";
    return (goesFirst || isQueued || this.quota.queued === 0) && this.quota.canLend(1, goesFirst);
  }
}
