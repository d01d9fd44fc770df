// This folder finds out when each packet of a stream is due: `survey` picks the clock, and `scan` reads it.
// This file turns readings of a stream's clock into unwrapped times for its packets.
import { MILLISECOND, SECOND, stepBetween, type Ticks } from "../clock.ts";
import type { Clocking } from "../format.ts";

/** A longer step is a break in the clock; a shorter one is just time. */
export const LONGEST_STEP: Ticks = 10 * SECOND;
/** A flag on a step this short announces a break that did not happen. */
export const ORDINARY_STEP: Ticks = 100 * MILLISECOND;
/** Readings that are closer share the next interval, or their packets would leave in a spike. */
export const SHORTEST_INTERVAL: Ticks = 5 * MILLISECOND;
/** A stream that gives presentation times only has them out of order by up to this. */
const REORDERING: Ticks = 500 * MILLISECOND;
/** Muxers flush their last sound after their last PCR. Before a join that is sent in this time, if need be faster. */
const HURRIED: Ticks = 80 * MILLISECOND;
const MOST_HURRY = 5;
/** The mean rate is taken over about this long. */
const NEARBY: Ticks = 2 * SECOND;

/** A step is taken for lost packets if it is this long, and this many times what the packets that came would last. */
const SHORTEST_LOSS: Ticks = 250 * MILLISECOND;
const LOSS_FACTOR = 4;

export function isClockBreak({ kind }: Clocking, step: Ticks, flagged: boolean): boolean {
  return step < (kind === "dts" ? -REORDERING : 0) || step > (flagged ? ORDINARY_STEP : LONGEST_STEP);
}

/** One stretch of clock. It times packets in order: those before `packet` have their times. */
export class Timeline {
  packet: number;
  /** The time of that packet; unset until the first reading. */
  time: Ticks | undefined;
  #lastReading: Ticks | undefined;
  /** Time that has passed at the mean rate since the last reading. */
  #guessed: Ticks = 0;
  #nearbyTicks: Ticks;
  #nearbyPackets: number;

  /** `time` is that of `packet`, where an earlier pass has found it. */
  constructor(packet: number, ticksPerPacket: number, time?: Ticks) {
    this.packet = packet;
    this.time = time;
    this.#lastReading = time === undefined ? undefined : time - ORDINARY_STEP;
    this.#nearbyTicks = ORDINARY_STEP;
    this.#nearbyPackets = ORDINARY_STEP / ticksPerPacket;
  }

  get ticksPerPacket(): number {
    return this.#nearbyTicks / this.#nearbyPackets;
  }

  isBreak(clock: Clocking, reading: Ticks, flagged: boolean): boolean {
    if (this.#lastReading === undefined) return false;
    const step = stepBetween(this.#lastReading, reading);
    return isClockBreak(clock, step > 0 ? Math.max(0, step - this.#guessed) : step, flagged);
  }

  /** Whether far more time has passed than the packets before `packet` account for. */
  isLoss(packet: number, reading: Ticks): boolean {
    if (this.time === undefined) return false;
    const usual = (packet - this.packet) * this.ticksPerPacket;
    return stepBetween(this.time, reading) > Math.max(SHORTEST_LOSS, LOSS_FACTOR * usual);
  }

  /**
   * Takes a reading that is no break. If it times the packets before `packet`, the result is when they start, and
   * `time` is when they end.
   */
  reach(packet: number, reading: Ticks): Ticks | undefined {
    const packets = packet - this.packet;
    const start = this.time ?? reading - packets * this.ticksPerPacket;
    const ticks = stepBetween(start, reading);
    this.#lastReading = reading;
    this.#guessed = 0;
    if (this.time !== undefined) {
      if (ticks < SHORTEST_INTERVAL || packets === 0) return undefined;
      const kept = Math.min(1, NEARBY / this.#nearbyTicks);
      this.#nearbyTicks = this.#nearbyTicks * kept + ticks;
      this.#nearbyPackets = this.#nearbyPackets * kept + packets;
    }
    this.packet = packet;
    this.time = start + ticks;
    return start;
  }

  /**
   * Times the packets before `packet` at the mean rate nearby, and returns when they start. With `hurries` a join comes
   * next, whose first PCR should not be overdue.
   */
  guess(packet: number, hurries = false): Ticks {
    const start = this.time ?? 0;
    const usual = (packet - this.packet) * this.ticksPerPacket;
    const ticks = hurries && usual < MOST_HURRY * HURRIED ? Math.min(usual, HURRIED) : usual;
    this.#lastReading ??= start;
    this.#guessed += ticks;
    this.packet = packet;
    this.time = start + ticks;
    return start;
  }
}
