// A start or a seek takes a millisecond or so. Thousands of them in one turn of the event loop would keep it from
// feeding the streams that run, so they go through here.
import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 5;

/** Node runs this only once the promise jobs have run out. */
const afterPromiseJobs = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

export class TimeSlicer {
  readonly #waiting: (() => void)[] = [];
  #isDraining = false;
  /** What runs now was let through here. */
  #isInSlice = false;

  /** Resolves when the caller may work: callers go one at a time, in order, and timers and sockets go between them. */
  next(): Promise<void> | undefined {
    if (this.#isInSlice) return undefined;
    if (!this.#isDraining) void this.#drain();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    do {
      await nextTurn();
      const until = performance.now() + SLICE_MS;
      this.#isInSlice = true;
      while (this.#waiting.length > 0 && performance.now() < until) {
        this.#waiting.shift()?.();
        await afterPromiseJobs();
      }
      this.#isInSlice = false;
    } while (this.#waiting.length > 0);
    this.#isDraining = false;
  }
}
