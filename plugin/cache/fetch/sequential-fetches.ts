import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import type { Fill } from "./fill.ts";
import { CANCELLED } from "./pool/origin-pool.ts";

const MAX_PAUSED = 512;
const PAUSE_TIMEOUT: Seconds = 30;

/**
 * The open answers of origins that ignore Range. Each can only go forward, and a new one starts at byte 0. So one
 * that is ahead of its reader is paused, not closed, and a title of any size takes one pass in bounded memory.
 */
export class SequentialFetches {
  readonly #now: Clock;
  readonly #open = new Map<OriginVersion, Set<Fill>>();
  /** Oldest first. */
  readonly #paused = new Map<Fill, { since: Seconds; resumed: Promise<void>; resume: () => void }>();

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
    this.#paused.delete(fill);
  }

  /** The answer that has the least to pass before it comes to the block. */
  nearest(block: CachedBlock): Fill | undefined {
    let nearest: Fill | undefined;
    for (const fill of this.#open.get(block.version as OriginVersion) ?? []) {
      if (fill.canReach(block) && fill.position >= (nearest?.position ?? 0)) nearest = fill;
    }
    return nearest;
  }

  pause(fill: Fill): Promise<void> {
    if (!this.has(fill)) throw CANCELLED;
    let paused = this.#paused.get(fill);
    if (!paused) {
      let resume = () => {};
      const resumed = new Promise<void>((resolve) => {
        resume = resolve;
      });
      paused = { since: this.#now(), resumed, resume };
      if (this.#paused.set(fill, paused).size > MAX_PAUSED) this.closePaused();
    }
    return paused.resumed;
  }

  /** Lets it go on, if it is paused short of its goal. */
  resume(fill: Fill): void {
    if (fill.position >= fill.goal) return;
    this.#paused.get(fill)?.resume();
    this.#paused.delete(fill);
  }

  closePaused(after: Seconds = PAUSE_TIMEOUT): void {
    for (const [fill, { since }] of this.#paused) {
      if (this.#paused.size <= MAX_PAUSED && this.#now() - since < after) break;
      this.delete(fill);
      fill.control.abort(CANCELLED);
    }
  }
}
