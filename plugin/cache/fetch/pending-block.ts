import type { Seconds } from "../../../adapters/time.ts";
import type { BlockPin } from "../quota/reserve.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Fill } from "./fill.ts";
import type { Fills } from "./fills.ts";
import { RetryJob } from "./retry-job.ts";

/** A block that is not ready, and those who wait for it. */
export class PendingBlock extends RetryJob {
  readonly block: CachedBlock;
  readonly pins = new Set<BlockPin>();
  fill: Fill | undefined = undefined;
  /** One of its readers will read on. */
  ahead = false;
  readonly since: Seconds;
  /** When the origin was first asked for it. */
  askedAt: Seconds | undefined = undefined;
  readonly #fills: Fills;

  constructor(fills: Fills, block: CachedBlock, now: Seconds) {
    super(fills.link);
    this.#fills = fills;
    this.block = block;
    this.since = now;
  }

  start(): void {
    this.#fills.start(this);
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
    const want = this.block.version.blocks.get(this.block.index + step)?.want;
    return want?.queued || want?.backingOff ? want : undefined;
  }
}
