import type { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Job, OriginPool } from "./origin-pool.ts";
import { RetryState } from "./retry-state.ts";

/** A job that goes back into the queue after each failure, later each time. */
export abstract class RetryJob implements Job {
  heapIndex = -1;
  deadline: Seconds = Number.POSITIVE_INFINITY;
  /** Unset while all is well. */
  trouble: RetryState | undefined = undefined;
  protected readonly link: OriginPool;
  #timer: NodeJS.Timeout | undefined = undefined;

  constructor(link: OriginPool) {
    this.link = link;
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
    if (this.queued) this.link.enqueue(this, deadline);
  }

  schedule(delay: Seconds = this.trouble?.backoff ?? 0): void {
    this.unschedule();
    if (delay > 0) this.#timer = setTimeout(() => this.schedule(0), delay * 1000);
    else this.link.enqueue(this, this.deadline);
  }

  unschedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.link.dequeue(this);
  }

  /** `home` is the mirror that the object last came from. */
  pickMirror(home = 0): number {
    return this.link.pickMirror(this.trouble?.mirror ?? -1, home);
  }

  /** Notes a failure; the result gives the error to end on, or nothing if it is worth another try. */
  failed(error: SlicecastError, mirror: number, now: Clock): (patient: boolean) => SlicecastError | undefined {
    if (!(error instanceof OriginError)) return () => error;
    this.trouble ??= new RetryState();
    const { trouble } = this;
    trouble.note(error, mirror, now());
    return (patient) => (trouble.isHopeless(patient, this.link.origin.mirrors, now()) ? trouble.error : undefined);
  }
}
