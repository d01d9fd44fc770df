// Jitter and the delay factor, from each datagram's transit: its arrival time less its time in the stream.
import { createHistogram } from "node:perf_hooks";
import type { Seconds } from "../../../adapters/time.ts";
import { Series } from "../series.ts";

export interface Transit {
  readonly arrival: Seconds;
  readonly transit: Seconds;
  /** How long the datagram's bytes last. */
  readonly lasts: Seconds;
}

/** Transits are compared within a window, because the sender's clock and ours drift apart: 0.3 ms in this at 30 ppm. */
const WINDOW: Seconds = 10;
const MOST_IN_WINDOW = 1 << 17;
const LONGEST_MICROSECONDS = 3.6e9;

export class Jitter {
  readonly delaysMs = new Series(0.25, Math.max);
  readonly delayFactorsMs = new Series(1, Math.max);
  readonly #microseconds = createHistogram({ highest: LONGEST_MICROSECONDS });
  #window: Transit[] = [];
  #worstMs = 0;
  #worstDelayFactorMs = 0;

  add(sample: Transit): void {
    const last = this.#window.at(-1);
    const isNewWindow = last && Math.floor(sample.arrival / WINDOW) > Math.floor(last.arrival / WINDOW);
    if (last && (isNewWindow || this.#window.length >= MOST_IN_WINDOW)) {
      this.restart();
      // The windows overlap by one, so that a step in the delay cannot fall between them.
      this.#window.push(last);
    }
    this.#window.push(sample);
  }

  /** Closes the window: later transits are not compared with earlier ones. */
  restart(): void {
    const samples = this.#window;
    this.#window = [];
    const earliest = samples.reduce((least, { transit }) => Math.min(least, transit), Infinity);
    let [second, fullest, emptiest] = [-1, 0, 0];
    for (const { arrival, transit, lasts } of samples) {
      const delayMs = (transit - earliest) * 1e3;
      this.#worstMs = Math.max(this.#worstMs, delayMs);
      this.delaysMs.add(arrival, delayMs);
      this.#microseconds.record(Math.min(LONGEST_MICROSECONDS, 1 + Math.round(delayMs * 1e3)));

      // RFC 4445's virtual buffer, in seconds of media, just before and just after each arrival.
      if (Math.floor(arrival) !== second) [second, fullest, emptiest] = [Math.floor(arrival), -Infinity, Infinity];
      emptiest = Math.min(emptiest, -transit);
      fullest = Math.max(fullest, lasts - transit);
      this.delayFactorsMs.add(second, (fullest - emptiest) * 1e3);
      this.#worstDelayFactorMs = Math.max(this.#worstDelayFactorMs, (fullest - emptiest) * 1e3);
    }
  }

  /** Nothing if no datagram could be timed. */
  finish(): { worstMs: number; usualMs: number; delayFactorMs: number } | undefined {
    this.restart();
    if (this.#microseconds.count === 0) return undefined;
    const usualMs = Math.min(this.#worstMs, (this.#microseconds.percentile(99.9) - 1) / 1e3);
    return { worstMs: this.#worstMs, usualMs, delayFactorMs: this.#worstDelayFactorMs };
  }
}
