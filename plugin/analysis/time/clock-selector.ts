// Chooses what drives the stream's time: the first PID with PCRs, another if that falls silent, else decode times.
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { LONGEST_STEP } from "../../../adapters/mpegts/timing/timeline.ts";
import type { StreamTime } from "./stream-time.ts";

/** A series of readings: the PCRs of one PID, or its decode times. */
export class ClockSource {
  offset = -1;
  /** The time that it has seen pass since the stream's time last advanced. */
  waited: Ticks = 0;
  readonly kind: "pcr" | "dts";

  constructor(kind: "pcr" | "dts") {
    this.kind = kind;
  }
}

const SWITCH_TIMEOUT: Ticks = SECOND;

export class ClockSelector {
  #selected: ClockSource | undefined;
  /** The source that has waited longest. */
  #next: ClockSource | undefined;
  readonly #time: StreamTime;

  constructor(time: StreamTime) {
    this.#time = time;
  }

  /** Whether PCRs have moved the time on since an offset, so that no decode time is needed. */
  hasPcrSince(offset: number): boolean {
    return this.#selected?.kind === "pcr" && this.#time.offset >= offset;
  }

  /** Takes a reading, `step` after the source's last; no step is a break. */
  read(source: ClockSource, offset: number, step: Ticks | undefined): void {
    if (source.offset <= this.#time.offset) source.waited = 0;
    if (source.offset >= this.#time.offset) source.waited += step ?? 0;
    source.offset = offset;
    const selectedIsPcr = this.#selected?.kind === "pcr";
    // PCRs may be seconds apart, and are still the better clock.
    const timeout = source.kind === "dts" && selectedIsPcr ? LONGEST_STEP : SWITCH_TIMEOUT;
    if (source === this.#selected) this.#advance(source, step);
    else if (source.kind === "pcr" && !selectedIsPcr) this.#advance(source, undefined);
    else if (source.waited > timeout) this.#advance(source, source.waited);
    else if (source.waited > (this.#next?.waited ?? 0)) this.#next = source;
  }

  /** Gives the bytes after the last reading their time. */
  end(offset: number): void {
    const waited = this.#next?.waited ?? 0;
    this.#time.advance(offset, waited > (this.#time.isKnown ? SWITCH_TIMEOUT : 0) ? waited : undefined);
    this.#time.flush();
  }

  #advance(source: ClockSource, step: Ticks | undefined): void {
    this.#selected = source;
    this.#next = undefined;
    source.waited = 0;
    this.#time.advance(source.offset, step);
  }
}
