import type { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Job, OriginPool } from "./pool/origin-pool.ts";
import { RetryState } from "./retry-state.ts";

/** A job that goes back into the queue after each failure, later each time. */
export abstract class RetryJob implements Job {
  heapIndex = -1;
  deadline: Seconds = Number.POSITIVE_INFINITY;
  /** Unset while all is well. */
  retries: RetryState | undefined = undefined;
  protected readonly pool: OriginPool;
  #timer: NodeJS.Timeout | undefined = undefined;

  constructor(pool: OriginPool) {
    this.pool = pool;
  }

  abstract start(): void;

  get queued(): boolean {
    return this.heapIndex >= 0;
  }

  get backingOff(): boolean {
    return this.#timer !== undefined;
  }

  hurry(deadline: Seconds): void {
    if (deadline >= this.deadline) return;
    this.deadline = deadline;
    if (this.queued) this.pool.enqueue(this, deadline);
  }

  schedule(delay: Seconds = this.retries?.backoff ?? 0): void {
    this.unschedule();
    if (delay > 0) this.#timer = setTimeout(() => this.schedule(0), delay * 1000);
    else this.pool.enqueue(this, this.deadline);
  }

  unschedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.pool.dequeue(this);
  }

  /** `home` is the mirror that the object last came from. */
  pickMirror(home = 0): number {
    return this.pool.pickMirror(this.retries?.mirror ?? -1, home);
  }

  /** Notes a failure; the result gives the error to end on, or nothing if it is worth another try. */
  failed(error: SlicecastError, mirror: number, now: Clock): (patient: boolean) => SlicecastError | undefined {
    if (!(error instanceof OriginError)) return () => error;
    this.retries ??= new RetryState();
    const { retries } = this;
    retries.note(error, mirror, now());
    return (patient) => (retries.isExhausted(patient, this.pool.origin.mirrors, now()) ? retries.error : undefined);
  }
}
