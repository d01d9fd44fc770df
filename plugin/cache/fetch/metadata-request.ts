import type { SlicecastError } from "../../../adapters/errors.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Store } from "../store/store.ts";
import type { CachedVersion } from "../store/version.ts";
import type { Fills } from "./fills.ts";
import { ENOUGH } from "./origin-pool.ts";
import { RetryJob } from "./retry-job.ts";

export interface Parts {
  readonly store: Store;
  readonly fills: Fills;
  readonly now: Clock;
}

interface Asker {
  /** A stream, which outlasts an outage. */
  readonly patient: boolean;
  resolve(version: CachedVersion): void;
  reject(error: SlicecastError): void;
}

/** A question to the origin about one object, shared by all who ask it at the same time. */
export abstract class MetadataRequest extends RetryJob {
  readonly key: string;
  readonly since: Seconds;
  protected settled = false;
  protected readonly parts: Parts;
  readonly #askers = new Set<Asker>();
  readonly #onSettled: () => void;

  constructor(parts: Parts, key: string, onSettled: () => void) {
    super(parts.fills.link);
    this.parts = parts;
    this.key = key;
    this.since = parts.now();
    this.#onSettled = onSettled;
  }

  /** When the last asker has left, the question is dropped unless it is under way. */
  async wait(deadline: Seconds, signal: AbortSignal | undefined, patient = false): Promise<CachedVersion> {
    this.hurry(deadline);
    let asker!: Asker;
    const answer = new Promise<CachedVersion>((resolve, reject) => {
      asker = { patient, resolve, reject };
    });
    this.#askers.add(asker);
    try {
      return await unlessAborted(answer, signal);
    } finally {
      this.#askers.delete(asker);
      if (this.#askers.size === 0 && (this.queued || this.backingOff)) this.fail(ENOUGH);
    }
  }

  /** Fails each asker for whom the verdict is an error. */
  dismiss(verdict: (patient: boolean) => SlicecastError | undefined): void {
    for (const asker of this.#askers) {
      const error = verdict(asker.patient);
      if (!error) continue;
      this.#askers.delete(asker);
      asker.reject(error);
    }
    if (this.#askers.size === 0) this.#settle();
  }

  fail(error: SlicecastError): void {
    this.dismiss(() => error);
  }

  protected succeed(version: CachedVersion): void {
    for (const asker of this.#askers) asker.resolve(version);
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
