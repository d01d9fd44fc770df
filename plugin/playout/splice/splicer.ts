// Makes one unbroken stream of whatever spans it is given. Every join goes through here.

import { MILLISECOND, roundUpTo, SECOND, STAMP, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { type Patch, RunFlag, type Stream } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { PidMap, patchOf, type Routing } from "../program/pid-map.ts";
import type { InPoint } from "./in-point.ts";
import { findLeavingPoint, type Point, runsFrom, takeTail } from "./out-point.ts";
import { isFiller, type Leg, partOf, positionIn, Run, THINNED, timeIn } from "./run.ts";
import { endlessFiller, RunQueue } from "./run-queue.ts";
import { LastStamps, leastShift } from "./stamps.ts";

export interface Style {
  /** `exact` changes no packet and adds none. */
  readonly joins: "restamp" | "flag" | "exact" | undefined;
  readonly keepsBreaks: boolean;
  /** The destination has had this stream from an earlier process, on another clock. */
  readonly isRestarted: boolean;
  readonly isPadded: boolean;
  /** How much earlier than in the source every frame arrives, which is what padding may use up. */
  readonly padSlack: Ticks;
  /** In bits a second. */
  readonly bookedRate: number;
  /** The stream ends here at the latest. */
  readonly limit: Ticks;
}

export interface Join {
  /** `break` is the source's own; `wind` is one keyframe. */
  readonly kind: "start" | "enter" | "break" | "wind";
  readonly leg: Leg;
  readonly position: Seconds;
  readonly entrance?: InPoint;
  /** Another title or recording than the last, which may have other PIDs. */
  readonly isOther: boolean;
  readonly isPlaylist: boolean;
}

/** A pacer with nothing to send looks again within this. */
const RESUME_MARGIN: Ticks = 20 * MILLISECOND;
const WRITTEN = RunFlag.renumber | RunFlag.retime | RunFlag.addPcrs | RunFlag.repeatTables;
const LINK_FLAGS = { whole: 0, gap: RunFlag.rebase, frayed: RunFlag.renumber, break: RunFlag.rebase } as const;

/** What the spans since the last join are queued with. */
interface Course {
  readonly leg: Leg;
  readonly position: Seconds;
  readonly isWind: boolean;
  readonly repeatsTables: boolean;
  format: Format;
  routing: Routing;
  patch: Patch;
  /** From the title's clock to the stream's. */
  shift: Ticks;
  /** The title's time at the join. */
  readonly origin: Ticks;
  entrance: InPoint | undefined;
  /** For the next run only. */
  opening: number;
}

export class Splicer {
  readonly ledger: RunQueue;
  /** The stream's time at the end of the last run. */
  end: Ticks = 0;
  /** The position there. */
  endPosition: Seconds = 0;
  /** The stream's last run has been added. */
  isEnded = false;
  readonly #style: Style;
  readonly #lineup = new PidMap();
  #course: Course | undefined;
  /** The last patch and timestamps that the addon has, while later runs are kept back. */
  #left: { readonly stamps: LastStamps; readonly patch: Patch; readonly end: Ticks } | undefined;

  constructor(stream: Stream, style: Style) {
    this.ledger = new RunQueue(stream);
    this.#style = style;
  }

  /** How much there is to send after the stream's time `now`. */
  secondsAhead(now: Ticks): Seconds {
    const { kept } = this.ledger;
    const from = kept ? (kept.find((run) => !isFiller(run))?.start ?? this.end) : now;
    return Math.max(0, this.end - from) / SECOND;
  }

  /** The position that a span's start will have. */
  positionOf(span: Span): Seconds {
    const { isWind, position, origin } = this.#course as Course;
    return isWind ? position : position + (span.start - origin) / SECOND;
  }

  /** Goes on with the first spans of something else, which must reach to each PID's first frame. */
  join(join: Join, first: readonly Span[]): void {
    const style = this.#style;
    const spans = first.flatMap((span) => join.entrance?.pass(span) ?? span);
    const { start: origin, stretch } = first[0] as Span;
    const { format } = stretch;
    const before = this.ledger.kept?.length === 0 ? this.#left?.patch : this.#course?.patch;
    const repeatsTables = style.joins !== "exact" && (style.isPadded || join.isPlaylist);
    const routing = this.#lineup.route(format, join.isOther, repeatsTables);
    const isAsItIs = style.joins === "exact" || (join.kind === "break" && style.keepsBreaks);

    let shift = Math.ceil(this.end - origin);
    if (before && !isAsItIs) {
      const bounds = { routing, atLeast: shift + style.padSlack, earliest: join.entrance?.earliest };
      shift = leastShift(this.#lastStamps(), spans, bounds) - style.padSlack;
    }
    // Whatever the join does, offset = shift + clock + padSlack.
    let offset = before && isAsItIs ? before.offset : 0;
    const restamps = !isAsItIs && (join.kind === "wind" || this.#restamps(format));
    if (restamps && before) {
      offset = roundUpTo(STAMP, shift + before.clock + style.padSlack);
      shift = offset - before.clock - style.padSlack;
    } else if (restamps && routing.replacesTables) {
      // A PCR that is added before a title's first should not start the stream with a wrap.
      const short = -stepBetween(0, -shift - style.padSlack);
      if (short > 0 && short < SECOND) offset = roundUpTo(STAMP, short);
    }
    const isUntouched = !routing.replacesTables && (isAsItIs ? !before?.rewrites : !before && join.kind === "start");
    const patch = patchOf(routing, !isUntouched, offset, offset - shift - style.padSlack);

    const { leg, position, entrance } = join;
    if (before && !isAsItIs) {
      this.#add(new Run(undefined, this.end, origin + shift, RunFlag.filler, before, leg, position));
    }
    const opening =
      isUntouched || (isAsItIs && before)
        ? 0
        : RunFlag.rebase | RunFlag.announce | ((before ? !restamps : style.isRestarted) ? RunFlag.newClock : 0);
    this.#course = {
      leg,
      position,
      isWind: join.kind === "wind",
      repeatsTables,
      format,
      routing,
      patch,
      shift,
      origin,
      entrance,
      opening,
    };
    const guard = isUntouched || isAsItIs ? 0 : THINNED;
    for (const span of spans) this.#add(this.#runOf(span, guard));
  }

  append(span: Span): void {
    const course = this.#course as Course;
    if (course.entrance?.isPassed) course.entrance = undefined;
    if (course.entrance) for (const part of course.entrance.pass(span)) this.#add(this.#runOf(part, THINNED));
    else this.#add(this.#runOf(span, 0));
  }

  /** Appends spans up to the first place where they can be left. */
  appendUntilLeaving(spans: readonly Span[]): void {
    const { entrance } = this.#course as Course;
    const runs = spans
      .flatMap((span) => entrance?.pass(span) ?? span)
      .map((span) => this.#runOf(span, entrance ? THINNED : 0));
    if (runs.length === 0) return;
    const stamps = this.#lastStamps();
    const point = findLeavingPoint(runs, { run: 0, index: 0 }, stamps);
    const last = runs[point.run] as Run;
    for (const run of runs.slice(0, point.run)) this.#add(run);
    if (last.span && point.index > 0) this.#add(partOf(last, last.span.slice(0, point.index)));
    const tail = this.#tailRun(last, point, takeTail(runsFrom(runs, point), stamps).tail);
    if (tail) this.#add(tail);
  }

  /** Fills the time up to `end`. */
  fillUntil(end: Ticks): void {
    const { patch, leg, position } = this.#course as Course;
    this.#add(new Run(undefined, this.end, Math.max(end, this.end), RunFlag.filler, patch, leg, position));
  }

  /** Ends the stream after what it has. */
  finish(): void {
    const last = this.ledger.kept?.at(-1) ?? this.ledger.queued.last;
    if (last && !this.isEnded) {
      const position = this.endPosition;
      this.ledger.add({ ...last, span: undefined, start: this.end, end: this.end, flags: RunFlag.last, position });
    }
    this.isEnded = true;
  }

  /** Leaves the stream as soon as that is clean, and keeps the rest back while filler goes out. */
  keepBack(): void {
    const { ledger } = this;
    if (ledger.kept) return;
    ledger.stream.whileHeld((standing) => {
      if (standing.state === "finished" || standing.state === "overrun") return;
      const stamps = new LastStamps(standing.stamps);
      const runs = ledger.runsAt(standing);
      const here = { run: 0, index: standing.index };
      const isClean = standing.state === "flowing" && this.#style.joins !== "exact";
      const point = isClean ? findLeavingPoint(runs, here, stamps) : here;
      const after = runsFrom(runs, point);
      const { tail, rest } = isClean ? takeTail(after, stamps) : { tail: [], rest: after };
      const last = runs[point.run] as Run;
      // Padding may be behind the source's times, and the new packets should not start out so.
      const backlog = isClean && runs[0]?.span ? standing.time - timeIn(runs[0], standing.index) : 0;
      const tailRun = this.#tailRun(last, point, tail);
      const end = (tailRun?.end ?? timeIn(last, point.index)) + Math.max(0, backlog);
      ledger.cut(last, point.index, last.start);
      if (tailRun) ledger.queue(tailRun);
      ledger.queue({ ...endlessFiller(last, end), position: positionIn(last, timeIn(last, point.index)) });
      ledger.kept = rest;
      this.#left = { stamps, patch: last.patch, end };
    });
  }

  /** Has a stream that is yet to start begin with filler, as if it had been paused before its first run. */
  beginWithFiller(): void {
    const { kept = [] } = this.ledger;
    const [first] = kept;
    if (!first) return;
    this.ledger.queue({ ...endlessFiller(first, 0), flags: RunFlag.filler | (first.flags & RunFlag.newClock) });
    kept[0] = { ...first, flags: first.flags & ~RunFlag.newClock };
    this.#left = { stamps: new LastStamps(), patch: first.patch, end: 0 };
  }

  /** Forgets what is kept back. A join must follow. */
  dropKept(): void {
    this.ledger.kept?.splice(0);
    this.end = this.#left?.end ?? 0;
    this.isEnded = false;
  }

  /**
   * Sends what was kept back, as much later as it must be. `now` is the stream's time. Returns when it starts, and the
   * next RTP sequence number as it then stood.
   */
  release(now: Ticks): { time: Ticks; sequence: number } | undefined {
    const { ledger } = this;
    const leadingFillers = ledger.kept?.findIndex((run) => !isFiller(run)) ?? 0;
    const kept = ledger.kept?.slice(Math.max(0, leadingFillers));
    const [first] = kept ?? [];
    if (!kept || !first) return undefined;
    const left = this.#left;
    ledger.kept = this.#left = undefined;
    return ledger.stream.whileHeld((standing) => {
      const sequence = standing.rtpSequence;
      if (!left) {
        for (const run of kept) ledger.queue(run);
        return { time: first.start, sequence };
      }
      const runs = ledger.runsAt(standing);
      const isWaiting = isFiller(runs[0] as Run);
      const soonest = Math.max(standing.time, now) + (isWaiting ? RESUME_MARGIN : 0);
      const beat = this.#course?.format.lead?.beat ?? STAMP;
      const delay = roundUpTo(beat, Math.max(0, Math.max(left.end, soonest) - first.start));
      ledger.cut(runs.at(-1) as Run, 0, first.start + delay);
      this.#queueLater(kept, delay);
      return { time: first.start + delay, sequence };
    });
  }

  #queueLater(runs: readonly Run[], delay: Ticks): void {
    const course = this.#course as Course;
    const isExact = this.#style.joins === "exact";
    const restamps = !isExact && this.#restamps(course.format);
    const patches = new Map<Patch, Patch>();
    const later = (patch: Patch): Patch => {
      const [offset, clock] = restamps ? [patch.offset + delay, patch.clock] : [patch.offset, patch.clock - delay];
      const result = patches.get(patch) ?? patchOf(patch, !isExact, offset, clock);
      patches.set(patch, result);
      return result;
    };
    let opening = isExact ? 0 : RunFlag.rebase | RunFlag.announce | (restamps || delay === 0 ? 0 : RunFlag.newClock);
    for (const run of runs) {
      const { span, start, end, flags, patch, leg, position } = run;
      this.ledger.queue(new Run(span, start + delay, end + delay, flags | opening, later(patch), leg, position));
      opening = 0;
    }
    course.patch = later(course.patch);
    course.shift += delay;
    this.end += delay;
  }

  #restamps({ isScrambled, isMultiplex, clock }: Format): boolean {
    const isOpaque = isScrambled || isMultiplex || clock.kind === "bitrate";
    return (this.#style.joins ?? (isOpaque ? "flag" : "restamp")) === "restamp";
  }

  /** The timestamps at the end of all that has been added. */
  #lastStamps(): LastStamps {
    const { kept, stream } = this.ledger;
    if (kept) return (this.#left?.stamps.copy() ?? new LastStamps()).noteRuns(kept);
    const standing = stream.whileHeld((held) => held);
    return new LastStamps(standing.stamps).noteRuns(this.ledger.runsAt(standing), standing.index);
  }

  #runOf(span: Span, extraFlags: number): Run {
    const course = this.#course as Course;
    if (span.stretch.format !== course.format) {
      course.format = span.stretch.format;
      course.routing = this.#lineup.route(course.format, false, course.repeatsTables);
      course.patch = patchOf(course.routing, course.patch.rewrites, course.patch.offset, course.patch.clock);
    }
    const isLeftAlone = this.#style.joins === "exact" || (this.#style.keepsBreaks && span.link !== "gap");
    if (span.link === "frayed" && !isLeftAlone) course.patch = { ...course.patch, rewrites: true };
    const flags =
      extraFlags |
      course.opening |
      (isLeftAlone ? 0 : LINK_FLAGS[span.link]) |
      (course.isWind ? WRITTEN : 0) |
      (course.routing.replacesTables ? RunFlag.repeatTables | RunFlag.addPcrs : 0);
    course.opening = 0;
    const { shift, patch } = course;
    return new Run(span, span.start + shift, span.end + shift, flags, patch, course.leg, this.positionOf(span));
  }

  /** The packets that finish the open PES go out together, at the booked rate. */
  #tailRun(last: Run, point: Point, tail: readonly Uint8Array[]): Run | undefined {
    if (!last.span || tail.length === 0) return undefined;
    const start = timeIn(last, point.index);
    const end = start + (tail.length * PACKET_BITS * SECOND) / this.#style.bookedRate;
    const span = last.span.withPackets(Buffer.concat(tail));
    const flags = WRITTEN & ~RunFlag.repeatTables;
    return {
      ...last,
      span,
      start,
      end,
      flags,
      patch: { ...last.patch, rewrites: true },
      position: positionIn(last, start),
    };
  }

  #add(run: Run): void {
    if (this.isEnded) return;
    const { limit } = this.#style;
    const fits =
      run.span && run.end > limit
        ? Math.ceil(((limit - run.start) / (run.end - run.start)) * run.span.count)
        : undefined;
    if (fits === undefined) this.ledger.add(run.end > limit ? { ...run, end: limit } : run);
    else if (run.span && fits > 0) this.ledger.add(partOf(run, run.span.slice(0, fits)));
    this.end = Math.min(run.end, limit);
    this.endPosition = positionIn(run, this.end);
    if (run.end >= limit) this.finish();
  }
}
