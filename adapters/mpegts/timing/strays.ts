// Leaves out a reading of the clock that the readings on both its sides contradict, such as a PCR with a wrong bit.
import { MILLISECOND, stepBetween, type Ticks } from "../clock.ts";
import { LONGEST_STEP, ORDINARY_STEP } from "./timeline.ts";

/** A reading of the clock, and where it is: a packet's number or a byte's index. */
export interface Point {
  readonly at: number;
  readonly reading: Ticks;
  readonly flagged: boolean;
  /** It ends a line of readings that vouch for it, so the step to it is many intervals long. */
  readonly endsLine?: boolean;
}

/** A step that is longer than both the last one and what its packets suggest waits for the next reading. */
const SURPRISE = 1.25;
const JITTER: Ticks = 2 * MILLISECOND;
/** A first or last reading has only one neighbour, so it must be this many times further off to be left out. */
const LONE_SURPRISE = 4;

const stepOf = (from: Point, to: Point): Ticks => stepBetween(from.reading, to.reading);

/** Takes readings in order, and passes on those that can be trusted. A doubtful one waits for the next. */
export class StrayFilter {
  readonly #accept: (point: Point) => void;
  /** What the clock is expected to gain for each unit of `at`; zero if that is not known. */
  readonly #pace: () => Ticks;
  readonly #isAtHead: boolean;
  /** The last that was passed on, and the step that led to it. */
  #last: Point | undefined;
  #step: Ticks = 0;
  /** Before anything has been passed on, the first reading waits here. */
  #first: Point | undefined;
  #doubtful: Point | undefined;

  /** `start` is the reading where the filter starts if that is known, or else whether a recording starts there. */
  constructor(accept: (point: Point) => void, pace: () => Ticks, start: Point | "head" | "middle") {
    this.#accept = accept;
    this.#pace = pace;
    this.#last = typeof start === "string" ? undefined : start;
    this.#isAtHead = start === "head";
  }

  push(point: Point): void {
    if (this.#doubtful) this.#judge(this.#doubtful, point);
    const before = this.#last ?? this.#first;
    if (!before) this.#first = point;
    else if (point.flagged || point.endsLine || this.#isExpected(before, point, SURPRISE, JITTER)) this.#pass(point);
    else this.#doubtful = point;
  }

  /** No reading follows on from these. */
  flush(): void {
    const [before, doubtful] = [this.#last ?? this.#first, this.#doubtful];
    this.#doubtful = undefined;
    const hasNoMeasure = this.#step === 0 && this.#pace() === 0;
    if (before && doubtful && (hasNoMeasure || this.#isExpected(before, doubtful, LONE_SURPRISE, ORDINARY_STEP)))
      this.#pass(doubtful);
    else if (this.#first) this.#accept(this.#first);
    this.#first = this.#last = undefined;
    this.#step = 0;
  }

  #isExpected(from: Point, to: Point, factor: number, slack: Ticks, usual = this.#step): boolean {
    const step = stepOf(from, to);
    return step >= 0 && step <= factor * Math.max(usual, (to.at - from.at) * this.#pace()) + slack;
  }

  #judge(doubtful: Point, next: Point): void {
    const before = (this.#last ?? this.#first) as Point;
    const [into, out, over] = [stepOf(before, doubtful), stepOf(doubtful, next), stepOf(before, next)];
    this.#doubtful = undefined;
    if (!next.flagged && (into < 0 || out < 0) && over >= 0 && over <= LONGEST_STEP) return;
    // Further on, a first reading that is far off may be the last of another clock, and the break must be seen.
    const mayDropFirst = this.#isAtHead || (into > 0 && into <= LONGEST_STEP);
    const usual = Math.max(next.endsLine ? 0 : out, (out * (doubtful.at - before.at)) / (next.at - doubtful.at));
    if (mayDropFirst && out > 0 && !this.#isExpected(before, doubtful, LONE_SURPRISE, ORDINARY_STEP, usual))
      this.#first = undefined;
    this.#pass(doubtful);
  }

  #pass(point: Point): void {
    const before = this.#last ?? this.#first;
    if (this.#first) this.#accept(this.#first);
    const step = before ? stepOf(before, point) : 0;
    if (point.endsLine) this.#step = 0;
    else if (step > 0 && step <= LONGEST_STEP) this.#step = step;
    this.#first = undefined;
    this.#last = point;
    this.#accept(point);
  }
}

export function withoutStrays(points: readonly Point[]): Point[] {
  const kept: Point[] = [];
  const filter = new StrayFilter(
    (point) => kept.push(point),
    () => 0,
    "head",
  );
  for (const point of points) filter.push(point);
  filter.flush();
  return kept;
}
