import type { Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import type { Waiter } from "./block-source.ts";
import type { Fill } from "./fill.ts";
import type { OriginPool } from "./pool/origin-pool.ts";
import { RetryJob } from "./retry-job.ts";

export interface PendingBlocks {
  readonly pool: OriginPool;
  pendingAt(version: OriginVersion, index: number): PendingBlock | undefined;
  /** A connection is free for the block. */
  start(pending: PendingBlock): void;
}

/** A block that is not ready, and those who wait for it. */
export class PendingBlock extends RetryJob {
  readonly block: CachedBlock;
  readonly version: OriginVersion;
  readonly waiters = new Set<Waiter>();
  fill: Fill | undefined = undefined;
  /** One of its readers will read on. */
  ahead = false;
  readonly since: Seconds;
  /** When the origin was first asked for it. */
  askedAt: Seconds | undefined = undefined;
  readonly #all: PendingBlocks;

  constructor(all: PendingBlocks, block: CachedBlock, now: Seconds) {
    super(all.pool);
    this.#all = all;
    this.version = block.version as OriginVersion;
    this.block = block;
    this.since = now;
  }

  start(): void {
    this.#all.start(this);
  }

  /** Itself and its waiting neighbours that are due by then, in order and at most `most`: one request brings them all. */
  stretch(most: number, dueBy: Seconds): PendingBlock[] {
    const run: PendingBlock[] = [this];
    for (let step = -1; run.length < most; step--) {
      const before = this.#neighbour(step);
      // Bytes that are less urgent, or that we have already, must not come first.
      if (!before || before.deadline > this.deadline || (run[0] as PendingBlock).block.received > 0) break;
      run.unshift(before);
    }
    for (let step = 1; run.length < most; step++) {
      const after = this.#neighbour(step);
      if (!after || after.deadline > dueBy) break;
      run.push(after);
    }
    return run;
  }

  #neighbour(step: number): PendingBlock | undefined {
    const other = this.#all.pendingAt(this.version, this.block.index + step);
    return other?.queued || other?.backingOff ? other : undefined;
  }
}
