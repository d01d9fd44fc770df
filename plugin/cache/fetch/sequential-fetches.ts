import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { CachedVersion } from "../store/version.ts";
import type { Fill } from "./fill.ts";
import { ENOUGH } from "./origin-pool.ts";

const MAX_PARKED = 512;
const PARKING: Seconds = 30;

/**
 * The open answers of origins that ignore Range. Each can only go forward, and a new one starts at byte 0. So one
 * that is ahead of its reader is paused, not closed, and a title of any size takes one pass in bounded memory.
 */
export class SequentialFetches {
  readonly #now: Clock;
  readonly #open = new Map<CachedVersion, Set<Fill>>();
  /** Oldest first. */
  readonly #parked = new Map<Fill, { since: Seconds; resumed: Promise<void>; resume: () => void }>();

  constructor(now: Clock) {
    this.#now = now;
  }

  add(fill: Fill): void {
    this.#open.set(fill.version, (this.#open.get(fill.version) ?? new Set()).add(fill));
  }

  has(fill: Fill): boolean {
    return this.#open.get(fill.version)?.has(fill) ?? false;
  }

  delete(fill: Fill): void {
    const fills = this.#open.get(fill.version);
    if (fills?.delete(fill) && fills.size === 0) this.#open.delete(fill.version);
    this.#parked.delete(fill);
  }

  /** The answer that has the least to pass before it comes to the block. */
  nearest(block: CachedBlock): Fill | undefined {
    let nearest: Fill | undefined;
    for (const fill of this.#open.get(block.version) ?? []) {
      if (fill.canReach(block) && fill.position >= (nearest?.position ?? 0)) nearest = fill;
    }
    return nearest;
  }

  park(fill: Fill): Promise<void> {
    if (!this.has(fill)) throw ENOUGH;
    let parked = this.#parked.get(fill);
    if (!parked) {
      let resume = () => {};
      const resumed = new Promise<void>((resolve) => {
        resume = resolve;
      });
      parked = { since: this.#now(), resumed, resume };
      if (this.#parked.set(fill, parked).size > MAX_PARKED) this.closeParked();
    }
    return parked.resumed;
  }

  /** Lets it go on, if it is parked short of its goal. */
  resume(fill: Fill): void {
    if (fill.position >= fill.goal) return;
    this.#parked.get(fill)?.resume();
    this.#parked.delete(fill);
  }

  closeParked(after: Seconds = PARKING): void {
    for (const [fill, { since }] of this.#parked) {
      if (this.#parked.size <= MAX_PARKED && this.#now() - since < after) break;
      this.delete(fill);
      fill.control.abort(ENOUGH);
    }
  }
}
