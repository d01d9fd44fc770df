import type { Seconds } from "../../adapters/time.ts";
import type { Plot } from "./report.ts";

const MOST_POINTS = 1000;

type Merge = (a: number, b: number) => number;

export const sum: Merge = (a, b) => a + b;

/** A value over time in constant memory: when it is full, neighbours merge and the step doubles. */
export class Series {
  #values: (number | undefined)[] = [];
  #step: Seconds;
  readonly #merge: Merge;

  constructor(step: Seconds, merge: Merge) {
    this.#step = step;
    this.#merge = merge;
  }

  add(time: Seconds, value: number): void {
    this.#reach(time);
    this.#put(Math.max(0, Math.floor(time / this.#step)), value);
  }

  /** Shares an amount evenly over a stretch of time. */
  spread(from: Seconds, to: Seconds, amount: number): void {
    this.#reach(to);
    const step = this.#step;
    if (to <= from) this.add(from, amount);
    for (let n = Math.floor(from / step); to > from && n * step < to; n++) {
      this.#put(n, (amount * (Math.min(to, (n + 1) * step) - Math.max(from, n * step))) / (to - from));
    }
  }

  plot(): Plot {
    return { step: this.#step, values: Array.from(this.#values, (value) => value ?? null) };
  }

  #put(index: number, value: number): void {
    const held = this.#values[index];
    this.#values[index] = held === undefined ? value : this.#merge(held, value);
  }

  #reach(time: Seconds): void {
    while (time >= this.#step * MOST_POINTS) {
      const fine = this.#values;
      this.#values = [];
      this.#step *= 2;
      for (const [n, value] of fine.entries()) if (value !== undefined) this.#put(n >> 1, value);
    }
  }
}
