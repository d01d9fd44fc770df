import type { Seconds } from "../../adapters/time.ts";
import type { Plot } from "./report.ts";

const MOST_POINTS = 1000;

type Merge = (a: number, b: number) => number;

export const sum: Merge = (a, b) => a + b;

/** A value over time in constant memory: when it is full, neighbours merge and the step doubles. */
export class Series {
  /** NaN where nothing was measured. */
  #values: number[] = [];
  #step: Seconds;
  readonly #merge: Merge;

  constructor(step: Seconds, merge: Merge) {
    this.#step = step;
    this.#merge = merge;
  }

  add(time: Seconds, value: number): void {
    if (time >= this.#step * MOST_POINTS) this.#reach(time);
    this.#put(Math.max(0, Math.floor(time / this.#step)), value);
  }

  /** Shares an amount evenly over a stretch of time. */
  spread(from: Seconds, to: Seconds, amount: number): void {
    if (to >= this.#step * MOST_POINTS) this.#reach(to);
    const step = this.#step;
    const first = Math.floor(from / step);
    if (to <= (first + 1) * step) this.#put(first, amount);
    else {
      for (let n = first; n * step < to; n++) {
        this.#put(n, (amount * (Math.min(to, (n + 1) * step) - Math.max(from, n * step))) / (to - from));
      }
    }
  }

  plot(): Plot {
    return { step: this.#step, values: this.#values.map((value) => (Number.isNaN(value) ? null : value)) };
  }

  #put(index: number, value: number): void {
    while (this.#values.length <= index) this.#values.push(Number.NaN);
    const held = this.#values[index] as number;
    this.#values[index] = Number.isNaN(held) ? value : this.#merge(held, value);
  }

  #reach(time: Seconds): void {
    while (time >= this.#step * MOST_POINTS) {
      const fine = this.#values;
      this.#values = [];
      this.#step *= 2;
      fine.forEach((value, n) => {
        if (!Number.isNaN(value)) this.#put(n >> 1, value);
      });
    }
  }
}
