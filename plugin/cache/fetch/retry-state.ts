import type { OriginError, OriginRequest } from "../../../adapters/origins/exchange.ts";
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
/** A stream cannot wait for hours, whatever the origin asks. */
const LONGEST_RETRY_AFTER: Seconds = 30;
const MAX_RETRY_AFTERS = 4096;

/** The objects that a mirror has told us not to ask for yet. Retries meanwhile fail here, and reach only other mirrors. */
export class RetryAfter {
  readonly #until = new Map<string, { at: Seconds; error: OriginError }>();

  note({ mirror, key }: OriginRequest, error: OriginError, now: Seconds): void {
    if (!error.retryAfter) return;
    if (this.#until.size >= MAX_RETRY_AFTERS) {
      for (const [name, { at }] of this.#until)
        if (at <= now || this.#until.size > MAX_RETRY_AFTERS / 2) this.#until.delete(name);
    }
    this.#until.set(`${mirror} ${key}`, { at: now + Math.min(error.retryAfter, LONGEST_RETRY_AFTER), error });
  }

  refusal({ mirror, key }: OriginRequest, now: Seconds): OriginError | undefined {
    if (this.#until.size === 0) return undefined;
    const entry = this.#until.get(`${mirror} ${key}`);
    if (entry && entry.at > now) return entry.error;
    this.#until.delete(`${mirror} ${key}`);
    return undefined;
  }
}

/** The failures in a row of one job, and what to do about them. */
export class RetryState {
  attempts = 0;
  /** The mirror that failed last. */
  mirror = -1;
  /** The one that says most: a mirror's refusal outranks another's silence. */
  error: OriginError | undefined;
  #since: Seconds = 0;
  #faults = 0;
  #askedDelay: Seconds = 0;
  #refusedBy: Set<number> | undefined;

  note(error: OriginError, mirror: number, now: Seconds): void {
    if (this.attempts++ === 0) this.#since = now;
    this.mirror = mirror;
    this.#askedDelay = Math.min(LONGEST_BACKOFF, error.retryAfter ?? 0);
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

  /** The first retry is at once, as a kept-alive connection may just have been closed, or another mirror is next. */
  get backoff(): Seconds {
    if (this.attempts <= 1) return 0;
    if (this.#askedDelay > 0) return this.#askedDelay;
    return Math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** (this.attempts - 2)) * (0.5 + Math.random() / 2);
  }
}
