import type { SlicecastError } from "../../../adapters/errors.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import type { Store } from "../store/store.ts";
import type { Fills } from "./fills.ts";
import { CANCELLED } from "./pool/origin-pool.ts";
import { RetryJob } from "./retry-job.ts";

export interface Parts {
  readonly store: Store;
  readonly fills: Fills;
  readonly now: Clock;
}

interface Caller {
  /** A stream, which outlasts an outage. */
  readonly patient: boolean;
  resolve(version: OriginVersion): void;
  reject(error: SlicecastError): void;
}

/** A question to the origin about one object, shared by all who ask it at the same time. */
export abstract class MetadataRequest extends RetryJob {
  readonly key: string;
  readonly since: Seconds;
  protected settled = false;
  protected readonly parts: Parts;
  readonly #callers = new Set<Caller>();
  readonly #onSettled: () => void;

  constructor(parts: Parts, key: string, onSettled: () => void) {
    super(parts.fills.pool);
    this.parts = parts;
    this.key = key;
    this.since = parts.now();
    this.#onSettled = onSettled;
  }

  /** When the last caller has left, the question is dropped unless it is under way. */
  async wait(deadline: Seconds, signal: AbortSignal | undefined, patient = false): Promise<OriginVersion> {
    this.hurry(deadline);
    let caller!: Caller;
    const answer = new Promise<OriginVersion>((resolve, reject) => {
      caller = { patient, resolve, reject };
    });
    this.#callers.add(caller);
    try {
      return await unlessAborted(answer, signal);
    } finally {
      this.#callers.delete(caller);
      if (this.#callers.size === 0 && (this.queued || this.backingOff)) this.fail(CANCELLED);
    }
  }

  /** Fails each caller for whom the verdict is an error. */
  dismiss(verdict: (patient: boolean) => SlicecastError | undefined): void {
    for (const caller of this.#callers) {
      const error = verdict(caller.patient);
      if (!error) continue;
      this.#callers.delete(caller);
      caller.reject(error);
    }
    if (this.#callers.size === 0) this.#settle();
  }

  fail(error: SlicecastError): void {
    this.dismiss(() => error);
  }

  protected succeed(version: OriginVersion): void {
    for (const caller of this.#callers) caller.resolve(version);
    this.#settle();
  }

  protected retry(error: SlicecastError, mirror: number): void {
    if (!this.settled) this.dismiss(this.failed(error, mirror, this.parts.now));
    if (!this.settled) this.schedule();
  }

  #settle(): void {
    if (this.settled) return;
    this.settled = true;
    this.unschedule();
    this.#onSettled();
  }
}
