// The PCRs of one PID: checks 2.3a, 2.3b and 2.4.
import { MILLISECOND, SECOND, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { LONGEST_STEP } from "../../../adapters/mpegts/timing/timeline.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { PcrReport } from "../report.ts";
import type { Series } from "../series.ts";
import { type ClockSelector, ClockSource } from "../time/clock-selector.ts";
import { LONGEST_SILENCE, type StreamTime } from "../time/stream-time.ts";
import { fitConstantRate, Interval } from "./accuracy.ts";
import type { Faults } from "./faults.ts";

export const PCR_INTERVAL: Ticks = 100 * MILLISECOND;
const NANOSECOND: Ticks = SECOND / 1e9;
const TOLERANCE: Ticks = 500 * NANOSECOND;
/** Intervals to which one rate is fitted. */
const WINDOW = 64;
/** Intervals held back from a fit, so that the last one has enough and holes in sparse PIDs have come to light. */
const HELD_BACK = 16;

export interface PcrContext {
  readonly faults: Faults;
  readonly time: StreamTime;
  readonly clocks: ClockSelector;
  readonly intervalsMs: Series;
  readonly accuracyNs: Series;
  /** The stream's null packets so far. */
  nulls(): number;
  /** Told of packets that a constant rate shows to be missing between two offsets. */
  onMissing(pid: number, packets: number, from: number, to: number): void;
}

const isTime = (step: Ticks): boolean => step >= 0 && step <= LONGEST_STEP;
const inMs = (ticks: Ticks): string => `${(ticks / MILLISECOND).toFixed(1)} ms`;

export class PcrTrack {
  /** A discontinuity indicator has come since the last PCR. */
  flagged = false;
  /** Where and when the last PCR came. */
  offset = 0;
  time: Seconds = 0;
  #count = 0;
  /** How often the latest PCR has come again, and how much time has been counted for that. */
  #repeats = 0;
  #frozen: Ticks = 0;
  #flags = 0;
  #pcr: Ticks = Number.NaN;
  #packet = 0;
  #lastStep: Ticks | undefined;
  #steps = { count: 0, total: 0, longest: 0 };
  #window: Interval[] = [];
  #nulls = 0;
  #constantIntervals = 0;
  #worstError: Ticks = 0;
  readonly #source = new ClockSource("pcr");
  readonly #pid: number;
  readonly #context: PcrContext;

  constructor(pid: number, context: PcrContext) {
    this.#pid = pid;
    this.#context = context;
  }

  /** The next PCR starts a new clock. */
  forget(): void {
    this.#pcr = Number.NaN;
  }

  /** Takes a PCR, in the stream's `packet`th packet. */
  read(pcr: Ticks, offset: number, packet: number): void {
    const { time, clocks, intervalsMs, nulls } = this.#context;
    if (pcr === this.#pcr && !this.flagged) {
      this.#readRepeat(offset);
      return;
    }
    if (this.#frozen > 0) this.forget();
    this.#repeats = this.#frozen = 0;
    if (this.#window.length >= WINDOW + HELD_BACK) this.fit(WINDOW);
    if (this.#count > 0 && this.flagged) this.#flags++;
    const step = !Number.isNaN(this.#pcr) && !this.flagged ? this.#check(pcr, offset) : undefined;
    clocks.read(this.#source, offset, step);
    this.time = time.near(offset);
    if (step === undefined) this.fit();
    else {
      const interval = new Interval(this.offset, offset, packet - this.#packet, step);
      interval.time = this.time;
      interval.hasNulls = nulls() > this.#nulls;
      this.#window.push(interval);
      intervalsMs.add(this.time, step / MILLISECOND);
    }
    this.#count++;
    this.#pcr = pcr;
    this.#packet = packet;
    this.#nulls = nulls();
    this.offset = offset;
    this.flagged = false;
  }

  /** A few equal PCRs share the next interval. More are a clock that stands still, while time passes at their usual pace. */
  #readRepeat(offset: number): void {
    const { faults, clocks, time } = this.#context;
    const { count, total } = this.#steps;
    const frozen = (++this.#repeats * total) / Math.max(1, count);
    this.#count++;
    if (frozen <= LONGEST_SILENCE * SECOND) return;
    if (this.#frozen === 0) faults.raise({ check: "2.3a", pid: this.#pid, offset, detail: "the PCR stands still" });
    clocks.read(this.#source, offset, frozen - this.#frozen);
    this.#frozen = frozen;
    this.time = time.near(offset);
  }

  #check(pcr: Ticks, offset: number): Ticks | undefined {
    // Only a long step can be a wrap, and the remainders of doubles are slow.
    const step = Math.abs(pcr - this.#pcr) <= LONGEST_STEP ? pcr - this.#pcr : stepBetween(this.#pcr, pcr);
    const wasRegular = this.#lastStep !== undefined && this.#lastStep <= PCR_INTERVAL;
    if (isTime(step)) {
      this.#lastStep = step;
      this.#steps.count++;
      this.#steps.total += step;
      this.#steps.longest = Math.max(this.#steps.longest, step);
    }
    return step >= 0 && step <= PCR_INTERVAL ? step : this.#raise(step, offset, wasRegular);
  }

  #raise(step: Ticks, offset: number, wasRegular: boolean): Ticks | undefined {
    // Only the bytes in between tell a PCR that came late from a clock that jumped.
    const byBytes = this.#context.time.estimate(offset - this.offset);
    const { faults } = this.#context;
    // No network takes the clock far back.
    const hole = step < -SECOND ? undefined : faults.holeBetween(this.offset, offset);
    // Where in the interval it lies is not known exactly, so it explains whatever is late in any part of that.
    if (hole) faults.addHole(this.offset, offset, hole);
    const jumped = wasRegular && !hole && byBytes <= PCR_INTERVAL && step > 4 * byBytes;
    const wasLate = isTime(step) ? !jumped : byBytes > LONGEST_STEP / 2;
    const where = { pid: this.#pid, offset, since: hole && this.offset };
    if (wasLate) faults.raise({ ...where, check: "2.3a", detail: `no PCR for ${inMs(isTime(step) ? step : byBytes)}` });
    faults.raise({ ...where, check: "2.3b", detail: `the PCR stepped by ${inMs(step)} with no flag` });
    return isTime(step) && !jumped ? step : undefined;
  }

  /** Judges the accuracy of the PCRs since the last fit. */
  fit(count = this.#window.length): void {
    const { faults, accuracyNs, onMissing } = this.#context;
    const intervals = this.#window.splice(0, count);
    if (faults.holeBetween(intervals[0]?.from ?? this.offset, this.offset)) {
      for (const interval of intervals) interval.hasHole = faults.holeBetween(interval.from, interval.to) !== undefined;
    }
    if (!fitConstantRate(intervals)) return;
    this.#constantIntervals += intervals.length;
    let before: Interval | undefined;
    for (let n = 0; n < intervals.length; before = intervals[n++]) {
      const { packets, ticks, from, to: offset, time, missing, error: rest } = intervals[n] as Interval;
      const returns = missing + (before?.missing ?? 0) === 0;
      const lasts = missing > 0 && !returns && missing + (intervals[n + 1]?.missing ?? 0) !== 0;
      if (lasts) onMissing(this.#pid, missing, from, offset);
      // Packets known to be lost have been reported as that, and are not the clock's fault.
      const excused = missing === 0 || returns || faults.holeBetween(from, offset) !== undefined;
      const error = excused ? rest : rest + (missing * ticks) / Math.max(1, packets + missing);
      this.#worstError = Math.max(this.#worstError, Math.abs(error));
      accuracyNs.add(time, Math.abs(error) / NANOSECOND);
      // A clock that shifts and stays there is one fault, not one for each later PCR.
      if (Math.abs(error) > TOLERANCE && Math.abs(error - (before?.error ?? 0)) > TOLERANCE) {
        const detail = `the PCR is ${Math.round(error / NANOSECOND)} ns from its place`;
        faults.raise({ check: "2.4", pid: this.#pid, offset, detail }, time);
      }
    }
  }

  report(): PcrReport {
    const { count, total, longest } = this.#steps;
    const constantBitrate = this.#constantIntervals > count / 2;
    return {
      pid: this.#pid,
      count: this.#count,
      meanIntervalMs: count > 0 ? total / count / MILLISECOND : null,
      maxIntervalMs: count > 0 ? longest / MILLISECOND : null,
      flaggedDiscontinuities: this.#flags,
      constantBitrate,
      accuracyNs: constantBitrate ? Math.round(this.#worstError / NANOSECOND) : null,
    };
  }
}
