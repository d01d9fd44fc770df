// A start or a seek takes a millisecond or so. Thousands of them in one turn of the event loop would keep it from
// feeding the streams that run, so they go through here.
import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 5;
/** After so many jobs, a group waits behind the others again. */
const MOST_IN_A_ROW = 64;

/** Node runs this only once the promise jobs have run out. */
const afterPromiseJobs = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

interface Waiter {
  readonly job: object;
  readonly resolve: () => void;
}

export class TimeSlicer {
  /** By group, in the order in which the groups first came. */
  readonly #waiting = new Map<unknown, Waiter[]>();
  #inARow = 0;
  #isDraining = false;
  /** The job that was last let through, until it waits for something. */
  #running: object | undefined;

  /**
   * Resolves when `job`, which is any object that stands for it, may work. Jobs go one at a time and in order, and timers
   * and sockets go between them. A job asks again after each wait, which costs nothing if it did not have to wait.
   *
   * Jobs of one `group` go together. Viewers of a title who start together then read its bytes at nearly the same moment
   * for as long as they play, so the CPU loads them from RAM only once.
   */
  next(job: object, group: unknown = job): Promise<void> | undefined {
    if (job === this.#running) return undefined;
    if (!this.#isDraining) void this.#drain();
    const waiters = this.#waiting.get(group) ?? [];
    this.#waiting.set(group, waiters);
    return new Promise((resolve) => waiters.push({ job, resolve }));
  }

  #take(): Waiter | undefined {
    const [group, waiters = []] = this.#waiting.entries().next().value ?? [];
    const waiter = waiters.shift();
    if (waiters.length === 0 || ++this.#inARow === MOST_IN_A_ROW) {
      this.#inARow = 0;
      this.#waiting.delete(group);
      if (waiters.length > 0) this.#waiting.set(group, waiters);
    }
    return waiter;
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    do {
      await nextTurn();
      const until = performance.now() + SLICE_MS;
      while (this.#waiting.size > 0 && performance.now() < until) {
        const next = this.#take();
        this.#running = next?.job;
        next?.resolve();
        await afterPromiseJobs();
      }
      this.#running = undefined;
    } while (this.#waiting.size > 0);
    this.#isDraining = false;
  }
}
