import type { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import { STREAM_RETRY_TIMEOUT } from "./retry-state.ts";

/** How long anyone but a stream waits in a queue for a block. */
const QUEUE_TIMEOUT: Seconds = 30;
/** When a block that was promised memory finds none, a prefetch that is under way has it. It tries again after this. */
export const MEMORY_RETRY: Seconds = 0.02;

/** Holds a block, and waits for its bytes. It is told the outcome once, and only when the source's own change is over. */
export interface Waiter {
  readonly deadline: Seconds;
  /** It will read on, so spare memory may buy a longer fill. */
  readonly ahead: boolean;
  /** A stream, which outlasts an outage. */
  readonly patient: boolean;
  /** It is itself deriving an object. */
  readonly isDeriving?: boolean;
  settle(block: CachedBlock): void;
  fail(error: SlicecastError): void;
}

/** Where missing blocks get their bytes. A source knows nothing of who may pin what. */
export interface BlockSource {
  demand(block: CachedBlock, waiter: Waiter): void;
  withdraw(block: CachedBlock, waiter: Waiter): void;
  hurry(block: CachedBlock, deadline: Seconds): void;
  /** Gets a block that nobody pins yet. It has one try. */
  prefetch(block: CachedBlock, deadline: Seconds): void;
}

export type Failure = readonly [Waiter, SlicecastError];

export const isOverdue = (patient: boolean, waited: Seconds): boolean =>
  waited >= (patient ? STREAM_RETRY_TIMEOUT : QUEUE_TIMEOUT);

/** Removes each waiter for whom the verdict is an error, without telling it yet. */
export function dismiss(waiters: Set<Waiter>, verdict: (patient: boolean) => SlicecastError | undefined): Failure[] {
  const failures: Failure[] = [];
  for (const waiter of waiters) {
    const error = verdict(waiter.patient);
    if (error && waiters.delete(waiter)) failures.push([waiter, error]);
  }
  return failures;
}

export function report(failures: readonly Failure[]): void {
  for (const [waiter, error] of failures) waiter.fail(error);
}
