import type { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Block } from "../store/block.ts";
import type { Version } from "../store/version.ts";

/** The right to pin blocks. */
export interface Reserve {
  /** Whether one more block may be pinned. */
  readonly hasRoom: boolean;
  /** Memory holds it back, and not the origin: it has no room, or one of its pins waits for memory. */
  readonly isShort: boolean;
  /**
   * Pins the block that holds `offset`; never throws. A missing block is queued by deadline, and adjacent ones share
   * a request. `ahead` says that the caller will read on, so spare memory may buy a longer fill.
   */
  pin(version: Version, offset: number, deadline: Seconds, ahead?: boolean): Pin;
  /** In place of `release` on a pin that has its block, for a holder that has kept only the block. */
  unpin(block: Block): void;
  /** Gives up the right. The pins are released by their holders, maybe later. */
  release(): void;
}

/** Bookings with one `id` read only one title, so together they need no more than its `blocks`. */
export interface Sharing {
  readonly id: unknown;
  readonly blocks: number;
}

/** A stream's reserve, for as long as it lasts. A pin without room waits for the stream to release another. */
export interface Booking extends Reserve {
  readonly blocks: number;
  /** False, and nothing has changed, if that does not fit. Without `sharing` it keeps its own; `null` ends that. */
  resize(blocks: number, sharing?: Sharing | null): boolean;
  /** Takes over the lease's pins and ends it. Whoever still calls the lease calls this booking. */
  absorb(lease: Lease): void;
}

/** The reserve of one scan or seek. A pin without room fails at once, so its holder never waits for memory. */
export interface Lease extends Reserve {
  /** On a full edge it may be less than was asked for. */
  readonly blocks: number;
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
