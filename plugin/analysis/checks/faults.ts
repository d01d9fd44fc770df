// The record of faults, and of the holes in the stream that explain some of them.
import type { Seconds } from "../../../adapters/time.ts";
import { type Cause, CHECKS, type Check, type Fault } from "../report.ts";
import type { StreamTime, Timed } from "../time/stream-time.ts";

const MOST_LISTED = 1000;
const MOST_HOLES = 256;

export interface Finding {
  readonly check: Check;
  readonly pid: number | null;
  readonly offset: number;
  readonly detail: string;
  /** For a fault that missing packets would explain: the offset at which all was last well. */
  readonly since?: number;
}

export const noErrors = () =>
  Object.fromEntries(Object.keys(CHECKS).map((check) => [check, 0])) as Record<Check, number>;

export class Faults {
  readonly errors = noErrors();
  readonly causes = { source: noErrors(), delivery: noErrors(), analyser: noErrors() };
  readonly listed: Fault[] = [];
  readonly #holes: { from: number; to: number; cause: Cause }[] = [];
  readonly #time: StreamTime;

  constructor(time: StreamTime) {
    this.#time = time;
  }

  /** Packets are missing somewhere after `from`, and before the byte at `to`. */
  addHole(from: number, to: number, cause: Cause): void {
    this.#time.markHole(to);
    if (this.#holes.push({ from, to, cause }) > MOST_HOLES) this.#holes.shift();
  }

  /** What made a hole between two offsets, if there is one. */
  holeBetween(from: number, to: number): Cause | undefined {
    return this.#holes.findLast((hole) => hole.to > from && hole.from < to)?.cause;
  }

  /** Without a `time`, the fault gets that of its offset as soon as the stream's clock tells it. */
  raise({ check, pid, offset, detail, since }: Finding, time?: Seconds | null): void {
    const cause = (since === undefined ? undefined : this.holeBetween(since, offset + 1)) ?? "source";
    this.causes[cause][check]++;
    if (++this.errors[check] > MOST_LISTED) return;
    const list = (time: Seconds | null) => this.listed.push({ check, pid, time, offset, cause, detail });
    if (time === undefined) this.#time.when(offset, list);
    else list(time);
  }
}

/** Something that must come again within a time. Each gap is one fault, however long it lasts. */
export class Repetition {
  #last: Seconds | undefined;
  #lastOffset = 0;
  #raised = false;
  readonly #rule: { check: Check; pid: number; limit: Seconds; what: string };
  readonly #faults: Faults;

  constructor(faults: Faults, rule: { check: Check; pid: number; limit: Seconds; what: string }) {
    this.#faults = faults;
    this.#rule = rule;
  }

  /** Raises the fault if it is overdue. The first call starts the wait. */
  readonly expect: Timed = (time, offset) => {
    if (time === null || this.#raised) return;
    if (this.#last === undefined) this.restart(time, offset);
    const { check, pid, limit, what } = this.#rule;
    // A table sent exactly at the limit is in time, whatever the rounding.
    if (time - (this.#last ?? time) <= limit + 1e-6) return;
    this.#raised = true;
    const detail = `no ${what} for over ${limit} s, since ${this.#last?.toFixed(3)} s`;
    this.#faults.raise({ check, pid, offset, detail, since: this.#lastOffset }, time);
  };

  readonly see: Timed = (time, offset) => {
    this.expect(time, offset);
    if (time !== null) this.restart(time, offset);
  };

  restart(time: Seconds, offset: number): void {
    this.#last = time;
    this.#lastOffset = offset;
    this.#raised = false;
  }
}
