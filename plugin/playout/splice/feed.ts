import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Reading } from "../../titles/reading.ts";
import { type Span, takeSpans } from "../../titles/span.ts";
import type { Splice } from "./passage.ts";
import type { Leg } from "./run.ts";
import type { SourceFaultLog } from "./source-faults.ts";
import type { Splicer } from "./splicer.ts";

/** A splice looks this far into the new spans for each PID's first frame. */
export const SPLICE_SIGHT: Seconds = 1.2;

/** Moves one reading's spans into the splicer: with a splice at its start and at each break, and up to a cue point. */
export class Feed {
  readonly reading: Reading;
  readonly leg: Leg;
  /** It has queued something. */
  hasBegun = false;
  readonly #splicer: Splicer;
  readonly #faults: SourceFaultLog;
  readonly #to: Seconds;
  readonly #hasSparseTables: boolean;
  /** Set while the next spans must be spliced in. */
  #splice: Splice | undefined;

  constructor(
    splicer: Splicer,
    faults: SourceFaultLog,
    reading: Reading,
    splice: Splice,
    to = Number.POSITIVE_INFINITY,
  ) {
    this.reading = reading;
    this.leg = splice.leg;
    this.#splicer = splicer;
    this.#faults = faults;
    this.#to = to;
    this.#hasSparseTables = splice.hasSparseTables;
    this.#splice = splice;
  }

  /** Spans that were left in the reading wait for a splice too. */
  get awaitsSplice(): boolean {
    return this.#splice !== undefined || this.reading.spans.length > 0;
  }

  /** Queues what has been read, up to a little over `target` ahead of the stream's time `now`. */
  queue(target: Seconds, now: Ticks): "nothing" | "some" | "all" {
    const splicer = this.#splicer;
    const { reading, leg } = this;
    const { spans } = reading;
    const [count, stopAt] = [spans.length, splicer.end + (target - splicer.secondsAhead(now) + 1) * SECOND];
    for (let span = spans[0]; span && splicer.hasRoom && splicer.end < stopAt && !splicer.isEnded; span = spans[0]) {
      if (span.link === "break" && !this.#splice) {
        const position = span.stretch.extent.discontinuous ? span.stretch.extent.start : splicer.endPosition;
        this.#splice = { kind: "break", leg, position, hasSparseTables: this.#hasSparseTables };
      }
      const splice = this.#splice;
      const untilCue = this.#to - (splice?.position ?? splicer.positionOf(span));
      if ((splice || untilCue <= 0) && !this.#seesEnough(now)) break;
      if (splice) {
        const first = takeSpans(spans, Math.min(SPLICE_SIGHT, untilCue));
        splicer.splice(splice, first);
        this.hasBegun = true;
        this.#faults.begin(leg);
        for (const one of first) this.#noteDamage(one);
        this.#splice = undefined;
      } else if (untilCue <= 0) {
        splicer.appendToOutPoint(takeSpans(spans, Number.POSITIVE_INFINITY));
        return "all";
      } else if ((span.end - span.start) / SECOND <= untilCue) this.#append(spans.shift() as Span);
      else for (const early of takeSpans(spans, untilCue)) this.#append(early);
    }
    if (spans.length === 0 && reading.error === undefined && reading.isComplete) return "all";
    return spans.length < count && !splicer.isEnded ? "some" : "nothing";
  }

  #append(span: Span): void {
    this.#splicer.append(span);
    this.#noteDamage(span);
  }

  #noteDamage(span: Span): void {
    const { damage } = span;
    if (!damage) return;
    this.#faults.queue(this.leg, this.#splicer.positionOf(span) + (damage.time - span.start) / SECOND, damage.counts);
  }

  /** Where memory cuts a splice's sight short, it waits for what is queued to leave, for as long as it can. */
  #seesEnough(now: Ticks): boolean {
    const { reading } = this;
    if (this.#splicer.secondsAhead(now) <= SPLICE_SIGHT / 2) return reading.has(SPLICE_SIGHT);
    return reading.isComplete || reading.error !== undefined || reading.seconds >= SPLICE_SIGHT;
  }
}
