// Chooses what drives the stream's time: the first PID with PCRs, another if that falls silent, else decode times.
import { SECOND, type Ticks } from "../../adapters/mpegts/clock.ts";
import { LONGEST_STEP } from "../../adapters/mpegts/timeline.ts";
import type { StreamTime } from "./stream-time.ts";

/** A series of readings: the PCRs of one PID, or its decode times. */
export class Witness {
  offset = -1;
  /** The time that it has seen pass since the stream's time last advanced. */
  waited: Ticks = 0;
  readonly kind: "pcr" | "dts";

  constructor(kind: "pcr" | "dts") {
    this.kind = kind;
  }
}

const PATIENCE: Ticks = SECOND;

export class Timekeeper {
  #keeper: Witness | undefined;
  /** The witness that has waited longest. */
  #next: Witness | undefined;
  readonly #time: StreamTime;

  constructor(time: StreamTime) {
    this.#time = time;
  }

  /** Whether PCRs have moved the time on since an offset, so that no decode time is needed. */
  hasPcrSince(offset: number): boolean {
    return this.#keeper?.kind === "pcr" && this.#time.offset >= offset;
  }

  /** Takes a reading, `step` after the witness's last; no step is a break. */
  read(witness: Witness, offset: number, step: Ticks | undefined): void {
    if (witness.offset <= this.#time.offset) witness.waited = 0;
    if (witness.offset >= this.#time.offset) witness.waited += step ?? 0;
    witness.offset = offset;
    const keeperIsPcr = this.#keeper?.kind === "pcr";
    // PCRs may be seconds apart, and are still the better clock.
    const patience = witness.kind === "dts" && keeperIsPcr ? LONGEST_STEP : PATIENCE;
    if (witness === this.#keeper) this.#advance(witness, step);
    else if (witness.kind === "pcr" && !keeperIsPcr) this.#advance(witness, undefined);
    else if (witness.waited > patience) this.#advance(witness, witness.waited);
    else if (witness.waited > (this.#next?.waited ?? 0)) this.#next = witness;
  }

  /** Gives the bytes after the last reading their time. */
  end(offset: number): void {
    const waited = this.#next?.waited ?? 0;
    this.#time.advance(offset, waited > (this.#time.isKnown ? PATIENCE : 0) ? waited : undefined);
    this.#time.flush();
  }

  #advance(witness: Witness, step: Ticks | undefined): void {
    this.#keeper = witness;
    this.#next = undefined;
    witness.waited = 0;
    this.#time.advance(witness.offset, step);
  }
}
