// A start or a seek takes a millisecond or so. Thousands of them in one turn of the event loop would keep it from
// feeding the streams that run, so they go through here.
import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 5;

/** Node runs this only once the promise jobs have run out. */
const afterPromiseJobs = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

export class TimeSlicer {
  readonly #waiting: { readonly job: object; readonly resolve: () => void }[] = [];
  #isDraining = false;
  /** The job that was last let through, until it waits for something. */
  #running: object | undefined;

  /**
   * Resolves when `job`, which is any object that stands for it, may work. Jobs go one at a time and in order, and timers
   * and sockets go between them. A job asks again after each wait, which costs nothing if it did not have to wait.
   */
  next(job: object): Promise<void> | undefined {
    if (job === this.#running) return undefined;
    if (!this.#isDraining) void this.#drain();
    return new Promise((resolve) => this.#waiting.push({ job, resolve }));
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    do {
      await nextTurn();
      const until = performance.now() + SLICE_MS;
      while (this.#waiting.length > 0 && performance.now() < until) {
        const next = this.#waiting.shift();
        this.#running = next?.job;
        next?.resolve();
        await afterPromiseJobs();
      }
      this.#running = undefined;
    } while (this.#waiting.length > 0);
    this.#isDraining = false;
  }
}
