import type { OriginError } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";

/** How long a stream's fill is retried through an outage. */
export const STREAM_RETRY_TIMEOUT: Seconds = 120;
/** The same for an open or an HTTP reader, which has someone waiting for an answer. */
export const REQUEST_RETRY_TIMEOUT: Seconds = 5;
const REQUEST_RETRIES = 5;
/** Answers in a row that make no sense, or say no, before a stream gives up. */
const STREAM_FAULTS = 10;
const FIRST_BACKOFF: Seconds = 0.05;
const LONGEST_BACKOFF: Seconds = 1;

/** The failures in a row of one job, and what to do about them. */
export class RetryState {
  attempts = 0;
  /** The mirror that failed last. */
  mirror = -1;
  /** The one that says most: a mirror's refusal outranks another's silence. */
  error: OriginError | undefined;
  #since: Seconds = 0;
  #faults = 0;
  #refusedBy: Set<number> | undefined;

  note(error: OriginError, mirror: number, now: Seconds): void {
    if (this.attempts++ === 0) this.#since = now;
    this.mirror = mirror;
    if (error.kind !== "outage") this.#faults++;
    if (error.kind === "refusal") this.#refusedBy = (this.#refusedBy ?? new Set()).add(mirror);
    if (error.kind === "refusal" || this.error?.kind !== "refusal") this.error = error;
  }

  isExhausted(patient: boolean, mirrors: number, now: Seconds): boolean {
    const refused = this.#refusedBy?.size === mirrors;
    if (refused && (!patient || this.error?.code === "title-changed")) return true;
    if (patient) return this.#faults >= STREAM_FAULTS || now - this.#since >= STREAM_RETRY_TIMEOUT;
    return this.attempts >= mirrors + (now - this.#since >= REQUEST_RETRY_TIMEOUT ? 0 : REQUEST_RETRIES);
  }

  /** The first retry is at once, as a kept-alive connection may just have been closed. */
  get backoff(): Seconds {
    if (this.attempts <= 1) return 0;
    return Math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (this.attempts - 2)) * (0.5 + Math.random() / 2);
  }
}
