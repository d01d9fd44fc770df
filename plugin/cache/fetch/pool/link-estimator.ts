import type { Seconds } from "../../../../adapters/time.ts";

export const MIN_CONNECTIONS = 16;
export const MAX_CONNECTIONS = 256;
export const MAX_FILL_BLOCKS = 8;
const MAX_ADVISED_READ_AHEAD: Seconds = 30;
/** A fill should be over in about this long, so that a more urgent one never waits long for its connection. */
const FILL_TIME: Seconds = 0.25;
/** Blocks that come quicker than this call for no extra read-ahead. */
const QUICK: Seconds = 0.5;
const SHORTEST_ROUND_TRIP: Seconds = 1e-5;
const LONGEST_ROUND_TRIP: Seconds = 1;
/** A longer wait is more often a queue, which more connections would only lengthen, than a longer way. */
const ROUND_TRIP_DOUBLING: Seconds = 30;
const SLOWNESS_HALF_LIFE: Seconds = 60;
const BEST_RATE_HALF_LIFE: Seconds = 10;
/** The weight of a new sample in the running means. */
const GAIN = 1 / 16;
/** Below this share of their best rate, connections are in each other's way. */
const CROWDED = 2 / 3;

/** The highest recent value: it halves with time until a higher one comes. */
class Peak {
  readonly #halfLife: Seconds;
  #value = 0;
  #at: Seconds = 0;

  constructor(halfLife: Seconds) {
    this.#halfLife = halfLife;
  }

  at(now: Seconds): number {
    return this.#value * 2 ** (Math.min(0, this.#at - now) / this.#halfLife);
  }

  note(value: number, now: Seconds): void {
    this.#value = Math.max(value, this.at(now));
    this.#at = now;
  }
}

/** What the way to the origin has been like, and how to use it. */
export class LinkEstimator {
  /** The least recent wait for an answer: the round trip, and the origin's own thinking. */
  roundTrip: Seconds = 0;
  #bytes = 0;
  #seconds: Seconds = 0;
  #extraConnections = 0;
  readonly #bestRate = new Peak(BEST_RATE_HALF_LIFE);
  readonly #quickness = new Peak(ROUND_TRIP_DOUBLING);
  readonly #slowness = new Peak(SLOWNESS_HALF_LIFE);

  /** Of one connection, in bytes a second; 0 until it is known. */
  get rate(): number {
    return this.#bytes / this.#seconds || 0;
  }

  /** A request idles its connection for a round trip, so each millisecond of that earns one more. */
  get connections(): number {
    return Math.min(MAX_CONNECTIONS, MIN_CONNECTIONS + Math.floor(this.roundTrip * 1000 + this.#extraConnections));
  }

  /** Where a connection is slow, fills are short, and one stream's blocks come over several at once. */
  fillBlocks(blockBytes: number): number {
    if (this.#seconds === 0) return MAX_FILL_BLOCKS;
    const blocks = Math.floor((this.rate * Math.max(FILL_TIME, 4 * this.roundTrip)) / blockBytes);
    return Math.max(1, Math.min(MAX_FILL_BLOCKS, blocks));
  }

  advisedReadAhead(now: Seconds): Seconds {
    const slowness = this.#slowness.at(now);
    return slowness < QUICK ? 0 : Math.min(MAX_ADVISED_READ_AHEAD, 4 * slowness);
  }

  answered(wait: Seconds, now: Seconds): void {
    this.#quickness.note(1 / Math.max(SHORTEST_ROUND_TRIP, Math.min(LONGEST_ROUND_TRIP, wait)), now);
    this.roundTrip = 1 / this.#quickness.at(now);
  }

  /** A block came this long after it was first asked for, retries included. */
  delivered(wait: Seconds, now: Seconds): void {
    this.#slowness.note(wait, now);
  }

  /**
   * While fills wait, connections are added for as long as each keeps most of its best rate. That holds where loss or
   * the origin limits each one. On a full link it does not, and more would only take from the urgent fills.
   */
  transferred(bytes: number, seconds: Seconds, backlog: boolean, now: Seconds): void {
    this.#bytes += (bytes - this.#bytes) * GAIN;
    this.#seconds += (seconds - this.#seconds) * GAIN;
    this.#bestRate.note(this.rate, now);
    const crowded = this.rate < CROWDED * this.#bestRate.at(now);
    // The effect of a step shows only a fill later, so the way up is the slower one.
    const step = crowded ? -1 : backlog && seconds > FILL_TIME / 4 ? 0.25 : 0;
    this.#extraConnections = Math.max(0, Math.min(MAX_CONNECTIONS, this.#extraConnections + step));
  }
}
