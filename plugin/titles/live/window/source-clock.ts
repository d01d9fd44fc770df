// Follows a live source's clock against ours, by when its packets arrive.
import type { Seconds } from "../../../../adapters/time.ts";

/** The earliest arrival of each period counts, since the network only ever delays. */
const PERIOD: Seconds = 10;
/** An error is worked off over about this long, so that jitter hardly moves the rate. */
const TIME_CONSTANT: Seconds = 600;
const MOST_DRIFT = 500e-6;
/** A larger error is no drift: the source has sent a backlog, or has been held up for good. */
const LARGEST_ERROR: Seconds = MOST_DRIFT * TIME_CONSTANT;

export class SourceClock {
  /** Seconds of the source for each of ours. */
  rate = 1;
  /** The position that was due at a time of ours. */
  #position: Seconds = 0;
  #at: Seconds | undefined;
  #greatestError = Number.NEGATIVE_INFINITY;
  #periods = 0;

  /** The position that a source that is on time has reached. */
  positionAt(now: Seconds): Seconds {
    return this.#position + (now - (this.#at ?? now)) * this.rate;
  }

  /** The source has just reached a position. */
  note(position: Seconds, now: Seconds): void {
    const error = position - this.positionAt(now);
    const isFirstPeriod = this.#periods === 0;
    if (this.#at === undefined || error > 2 * LARGEST_ERROR) {
      this.#periods = 0;
      this.#startPeriod(position, now);
      return;
    }
    this.#greatestError = Math.max(this.#greatestError, error);
    if (now - this.#at < PERIOD) return;
    const due = this.positionAt(now);
    const isStep = isFirstPeriod || Math.abs(this.#greatestError) > LARGEST_ERROR;
    // After a step, the error that is left is the one that keeps the rate as it is.
    const step = isStep ? this.#greatestError - (this.rate - 1) * TIME_CONSTANT : 0;
    this.rate = 1 + (this.#greatestError - step) / TIME_CONSTANT;
    this.#periods++;
    this.#startPeriod(due + step, now);
  }

  /** Positions after a break are only about right, so their error is a step and no drift. */
  noteBreak(now: Seconds): void {
    if (this.#at === undefined) return;
    this.#periods = 0;
    this.#startPeriod(this.positionAt(now), now);
  }

  #startPeriod(position: Seconds, now: Seconds): void {
    this.#position = position;
    this.#at = now;
    this.#greatestError = Number.NEGATIVE_INFINITY;
  }
}
