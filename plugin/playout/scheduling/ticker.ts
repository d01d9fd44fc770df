// scheduling/ says when sessions get the event loop, and how long their calls may wait.
// This is one timer for all sessions. Thousands of their own would wake the event loop every millisecond.
import type { Clock, Seconds } from "../../../adapters/time.ts";

export const TICK: Seconds = 0.02;

/** Distant alarms go off early, in one of so many ticks: the more share a tick, the warmer the caches are for each. */
const GATHERED = 5;

/** Wakes once, at the time that it was last set to or a little before. */
export interface Alarm {
  set(time: Seconds): void;
  cancel(): void;
}

interface Entry {
  tick: number | undefined;
  readonly wake: () => void;
}

export class Ticker {
  readonly now: Clock;
  readonly #due = new Map<number, Entry[]>();
  #nextTick = 0;
  #alarms = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(now: Clock) {
    this.now = now;
  }

  /** The process stays alive until every alarm is cancelled. */
  alarm(wake: () => void): Alarm {
    const entry: Entry = { tick: undefined, wake };
    let isCancelled = false;
    if (this.#alarms++ === 0) {
      this.#nextTick = Math.floor(this.now() / TICK);
      this.#timer = setInterval(() => this.run(), TICK * 1000);
    }
    return {
      set: (time) => {
        const exact = Math.max(this.#nextTick, Math.floor(time / TICK));
        const tick = exact - this.#nextTick > 4 * GATHERED ? exact - (exact % GATHERED) : exact;
        if (tick === entry.tick) return;
        entry.tick = tick;
        const due = this.#due.get(tick);
        if (due) due.push(entry);
        else this.#due.set(tick, [entry]);
      },
      cancel: () => {
        if (isCancelled) return;
        isCancelled = true;
        entry.tick = undefined;
        if (--this.#alarms > 0) return;
        clearInterval(this.#timer);
        this.#due.clear();
      },
    };
  }

  /** Wakes all that are due. The timer calls it, and so may a test that moves the clock itself. */
  run(): void {
    const first = this.#nextTick;
    const last = Math.floor(this.now() / TICK);
    this.#nextTick = Math.max(first, last + 1);
    for (let tick = first; tick <= last; tick++) {
      const due = this.#due.get(tick);
      this.#due.delete(tick);
      for (const entry of due ?? []) {
        if (entry.tick !== tick) continue;
        entry.tick = undefined;
        entry.wake();
      }
    }
  }
}
