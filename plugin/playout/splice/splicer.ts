// splice/ makes one unbroken stream of whatever spans it is given. The old packets stop at an out point, the new ones
// enter at an in point, and a strategy carries the clock across. The splicer alone touches a stream's runs.
import { MILLISECOND, roundUpTo, SECOND, STAMP, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { type Patch, type ProgramForecast, RunFlag, type Stream } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { type PidMap, patchOf } from "../program/pid-map.ts";
import { findOutPoint, runsFrom, tailRunOf, takeTail } from "./out-point.ts";
import { Passage, type Router, type Splice } from "./passage.ts";
import { endlessStuffing, isStuffing, type Leg, OPENING_FLAGS, partOf, positionIn, Run, timeIn } from "./run.ts";
import { type BlockRange, RunQueue } from "./run-queue.ts";
import { LastStamps } from "./stamps.ts";
import { type SpliceFacts, type SpliceRules, strategyFor } from "./strategy.ts";
import { withoutOverlap } from "./track-change.ts";

/** What the addon's last packets leave behind, for the next to follow. */
interface OutPoint {
  readonly stamps: LastStamps;
  readonly patch: Patch;
  readonly end: Ticks;
}

type State =
  /** The addon has nothing yet. */
  | { readonly phase: "unstarted"; readonly held: Run[] }
  /** Each run goes straight to the addon. */
  | { readonly phase: "sending" }
  /** The addon sends stuffing after the out point: in a pause, in an underrun, or in the middle of a seek. */
  | { readonly phase: "holding"; readonly held: Run[]; readonly outPoint: OutPoint };

/** What is yet to be sent from some packet on. */
export interface Remainder {
  readonly queued: readonly Run[];
  readonly held: { readonly runs: readonly Run[]; readonly outPoint: OutPoint } | undefined;
  /** The stream's time at which packets last followed a hold. */
  readonly releasedAt: Ticks;
  /** An in point may yet leave out some of what follows the last run. */
  readonly isEntering?: boolean;
}

/** When released packets start to leave, and the RTP sequence number of their first datagram. */
export interface Release {
  readonly time: Ticks;
  readonly sequence: number;
}

/** Where the viewer is. */
export interface Playhead {
  readonly leg: Leg;
  readonly position: Seconds;
  readonly run?: Run;
}

/** A pacer with nothing to send looks again within this. */
const RESUME_MARGIN: Ticks = 20 * MILLISECOND;
/** Well under the addon's own limit, which leaves room for what a splice adds at once. */
const MOST_RUNS = 4096;
/** Enough for the next I or P picture, and for each PID to finish its PES after that. */
const BACK_TO_OUT_POINT: Ticks = SECOND;
const NO_RUNS: readonly Run[] = [];

export class Splicer {
  /** Rises whenever what is queued may be changed, and not just added to. */
  revision = 0;
  readonly #stream: Stream;
  readonly #queue: RunQueue;
  readonly #pidMap: PidMap;
  readonly #rules: SpliceRules;
  #state: State = { phase: "unstarted", held: [] };
  #passage: Passage | undefined;
  #end: Ticks = 0;
  #endPosition: Seconds = 0;
  #isEnded = false;
  #releasedAt: Ticks = 0;

  constructor(stream: Stream, pidMap: PidMap, rules: SpliceRules) {
    this.#stream = stream;
    this.#queue = new RunQueue(stream);
    this.#pidMap = pidMap;
    this.#rules = rules;
  }

  get phase(): State["phase"] {
    return this.#state.phase;
  }

  /** The stream's time at the end of the last run. */
  get end(): Ticks {
    return this.#end;
  }

  get endPosition(): Seconds {
    return this.#endPosition;
  }

  /** The stream's last run has been added. */
  get isEnded(): boolean {
    return this.#isEnded;
  }

  get hasRoom(): boolean {
    return this.#queue.length + this.#held.length < MOST_RUNS;
  }

  /** The blocks that runs still refer to. */
  get blocks(): BlockRange {
    return this.#queue.blocksWith(this.#held);
  }

  /** What `release` would send first, and the stream's time at which the packets before it end. */
  get next(): (Playhead & { readonly after: Ticks }) | undefined {
    const run = this.#firstHeld;
    return run && { leg: run.leg, position: run.position, run, after: this.#queue.last?.start ?? 0 };
  }

  /** How much there is to send after the stream's time `now`. */
  secondsAhead(now: Ticks): Seconds {
    const from = this.#state.phase === "sending" ? now : (this.#firstHeld?.start ?? this.#end);
    return Math.max(0, this.#end - from) / SECOND;
  }

  /** What is being sent at the stream's time `now`; in stuffing, what comes next. */
  playheadAt(now: Ticks): Playhead | undefined {
    const sent = this.#queue.runAt(now);
    const held = sent ? undefined : this.#firstHeld;
    const run = sent ?? held ?? this.#queue.last;
    return run && { leg: run.leg, position: held ? run.position : positionIn(run, now), run };
  }

  /** When the first run after `now` that is not on `leg` starts. */
  startOfLegAfter(leg: Leg, now: Ticks): Ticks {
    return this.#queue.startOfLegAfter(leg, now);
  }

  /** Whether the addon has come to its last run, given the first that it still uses. */
  isAtLastRun(firstRunInUse: number): boolean {
    return (this.#queue.last?.id ?? firstRunInUse) === firstRunInUse;
  }

  /** Forgets the runs that have been sent. Returns those of them that are not on the leg `known`. */
  retire(firstRunInUse: number, known: Leg): Run[] {
    return this.#queue.retire(firstRunInUse, known);
  }

  /** The position that a span's start will have. */
  positionOf(span: Span): Seconds {
    return this.#current.positionOf(span);
  }

  /** Goes on with the first spans of something else, which must reach to each PID's first frame. */
  splice(splice: Splice, first: readonly Span[]): void {
    const rules = this.#rules;
    const { kind, inPoint, leg, position } = splice;
    const { start: origin, stretch } = first[0] as Span;
    const { format } = stretch;
    const repeatsTables = rules.strategy !== "exact" && (rules.isPadded || splice.hasSparseTables);
    if (splice.continues) {
      this.#pidMap.route(format, false, repeatsTables, splice.continues.patch.tables);
      this.#continue(splice, splice.continues, format, origin, repeatsTables);
      for (const span of first) this.append(span);
      return;
    }
    const before = this.#before();
    const facts: SpliceFacts = {
      kind,
      origin,
      end: this.#end,
      before,
      spans: first.flatMap((span) => inPoint?.pass(span) ?? span),
      earliest: inPoint?.earliest,
      routing: this.#pidMap.route(format, format !== this.#passage?.format, repeatsTables, before?.patch.tables),
    };
    const plan = strategyFor(rules, format, kind).plan(facts, rules);
    if (plan.stuffs && facts.before)
      this.#add(new Run(undefined, this.#end, origin + plan.shift, RunFlag.filler, facts.before.patch, leg, position));
    const passage = new Passage(splice, format, facts, plan, rules, this.#router(repeatsTables));
    this.#passage = passage;
    for (const span of facts.spans) this.#add(passage.runOf(span, plan.flags));
  }

  append(span: Span): void {
    for (const run of this.#current.runsOf(span)) this.#add(run);
  }

  /** Appends spans up to their first out point. */
  appendToOutPoint(spans: readonly Span[]): void {
    this.#addToOutPoint(spans.flatMap((span) => this.#current.runsOf(span)));
  }

  /** For a turn whose packets have broken off: ends it at an out point shortly before. A splice must follow. */
  backToOutPoint({ turn }: Leg): void {
    const from = this.#end - BACK_TO_OUT_POINT;
    const taken = this.#takeBack(
      (runs) => runs.findLastIndex((run) => run.leg.turn !== turn || !run.span || run.end < from) + 1,
    );
    this.#addToOutPoint(taken ?? []);
  }

  /**
   * Forgets what follows a leg's turn, and the stream's end. A splice must follow. Returns the leg that was kept, which is
   * a later one if the addon has just got there; nothing if the stream is over.
   */
  discardAfter(leg: Leg): Leg | undefined {
    let kept = leg;
    const taken = this.#takeBack((runs) => {
      if (this.phase === "sending" && !runs.some((run) => run.leg.turn === leg.turn)) kept = runs[0]?.leg ?? leg;
      return runs.findLastIndex((run) => run.leg.turn === kept.turn && run.span) + 1;
    });
    if (taken) this.#isEnded = false;
    return taken && kept;
  }

  /** Takes back all runs but the first so many, and never the one that is being sent. Nothing if the stream is over. */
  #takeBack(countKept: (runs: readonly Run[]) => number): Run[] | undefined {
    this.revision++;
    const state = this.#state;
    const split = (runs: readonly Run[], least: number): Run[] => {
      const kept = runs.slice(0, Math.max(least, countKept(runs)));
      const last = kept.at(-1);
      if (kept.length === runs.length) return [];
      if (state.phase !== "sending") return this.#endWith(kept, state.held.splice(kept.length));
      this.#queue.cut(last as Run, last?.span?.count ?? 0, (last as Run).end);
      return this.#endWith(kept, runs.slice(kept.length));
    };
    if (state.phase !== "sending") return split(state.held, 0);
    return this.#stream.whileHeld((standing) => {
      const runs = this.#queue.runsAt(standing);
      const isOver =
        standing.state === "finished" || standing.state === "overrun" || (runs[0] as Run).flags & RunFlag.last;
      return isOver ? undefined : split(runs, 1);
    });
  }

  /** Goes on from the end of `kept`, and returns `taken`. */
  #endWith(kept: readonly Run[], taken: Run[]): Run[] {
    const last = kept.at(-1);
    const passage = this.#current;
    this.#end = last?.end ?? (this.#state.phase === "holding" ? this.#state.outPoint.end : 0);
    if (last) [this.#endPosition, passage.patch] = [positionIn(last, last.end), last.patch];
    passage.format = kept.findLast(({ span }) => span)?.span?.stretch.format ?? passage.format;
    return taken;
  }

  #addToOutPoint(runs: readonly Run[]): void {
    if (runs.length === 0) return;
    const stamps = this.#lastStamps();
    const point = findOutPoint(runs, { run: 0, index: 0 }, stamps);
    const last = runs[point.run] as Run;
    for (const run of runs.slice(0, point.run)) this.#add(run);
    if (last.span && point.index > 0) this.#add(partOf(last, last.span.slice(0, point.index)));
    const tail = tailRunOf(last, point, takeTail(runsFrom(runs, point), stamps).tail, this.#rules.bookedRate);
    if (tail) this.#add(tail);
  }

  stuffUntil(end: Ticks): void {
    const { patch, splice } = this.#current;
    const { leg } = this.#held.at(-1) ?? this.#queue.last ?? splice;
    const until = Math.max(end, this.#end);
    this.#add(new Run(undefined, this.#end, until, RunFlag.filler, patch, leg, this.#endPosition));
  }

  /** Ends the stream after what it has. */
  finish(): void {
    const last = this.#held.at(-1) ?? this.#queue.last;
    if (last && !this.#isEnded)
      this.#push(new Run(undefined, this.#end, this.#end, RunFlag.last, last.patch, last.leg, this.#endPosition));
    this.#isEnded = true;
  }

  /** It has ended with nothing left to release, so the addon will never report its end. */
  get isEmpty(): boolean {
    return this.#isEnded && this.#state.phase !== "sending" && this.#held.length === 0;
  }

  /** Stops at the next out point, and holds the rest back while stuffing goes out. False if the stream is over. */
  hold(): boolean {
    this.revision++;
    if (this.#state.phase !== "sending") return true;
    return this.#stream.whileHeld((standing) => {
      if (standing.state === "finished" || standing.state === "overrun") return false;
      const stamps = new LastStamps(standing.stamps);
      const runs = this.#queue.runsAt(standing);
      const here = { run: 0, index: standing.index };
      const isClean = standing.state === "flowing" && this.#rules.strategy !== "exact";
      const point = isClean ? findOutPoint(runs, here, stamps) : here;
      const after = runsFrom(runs, point);
      const { tail, rest } = isClean ? takeTail(after, stamps) : { tail: [], rest: after };
      const last = runs[point.run] as Run;
      // Padding may be behind the source's times, and the new packets should not start out so.
      const backlog = isClean && runs[0]?.span ? standing.time - timeIn(runs[0], standing.index) : 0;
      const tailRun = tailRunOf(last, point, tail, this.#rules.bookedRate);
      const end = (tailRun?.end ?? timeIn(last, point.index)) + Math.max(0, backlog);
      this.#queue.cut(last, point.index, last.start);
      if (tailRun) this.#queue.push(tailRun);
      this.#queue.push({ ...endlessStuffing(last, end), position: positionIn(last, timeIn(last, point.index)) });
      this.#state = { phase: "holding", held: rest, outPoint: { stamps, patch: last.patch, end } };
      return true;
    });
  }

  /** Has a stream that is yet to start begin with stuffing, as if it had been paused before its first run. */
  beginWithStuffing(): void {
    const [first, ...later] = this.#held;
    if (this.#state.phase !== "unstarted" || !first) return;
    this.#queue.push({ ...endlessStuffing(first, 0), flags: RunFlag.filler | (first.flags & RunFlag.newClock) });
    const held = [{ ...first, flags: first.flags & ~RunFlag.newClock }, ...later];
    this.#state = { phase: "holding", held, outPoint: { stamps: new LastStamps(), patch: first.patch, end: 0 } };
  }

  /** Stops at the next out point, and forgets the rest. A splice must follow. False if the stream is over. */
  discardRest(): boolean {
    const state = this.hold() && this.#state;
    if (!state || state.phase === "sending") return false;
    state.held.length = 0;
    this.#end = state.phase === "holding" ? state.outPoint.end : 0;
    this.#isEnded = false;
    return true;
  }

  /** Maps what is held back, and all that follows, onto the programme as it is now. `hold` must come first. */
  remap(): void {
    const state = this.#state;
    if (state.phase === "sending") return;
    const outPoint = state.phase === "holding" ? state.outPoint : undefined;
    let tables = outPoint?.patch.tables;
    const repeats = this.#rules.isPadded || this.#passage?.splice.hasSparseTables === true;
    const patches = new Map<Patch, Patch>();
    const remapped = state.held.map(({ span, start, end, flags, patch, leg, position }) => {
      if (span && !patches.has(patch)) {
        const routing = this.#pidMap.route(span.stretch.format, false, repeats, tables);
        tables = routing.tables;
        patches.set(patch, patchOf(routing, true, patch.offset, patch.clock));
      }
      const added = span ? RunFlag.repeatTables | RunFlag.addPcrs : 0;
      return new Run(span, start, end, flags | added, patches.get(patch) ?? patch, leg, position);
    });
    this.#state = { ...state, held: outPoint ? withoutOverlap(remapped, outPoint.patch, outPoint.stamps) : remapped };
    this.#passage?.reroute(tables ?? this.#passage.patch.tables);
  }

  /** Sends what was held back, as much later as it must be. `now` is the stream's time. */
  release(now: Ticks): Release | undefined {
    const state = this.#state;
    const runs = this.#held.slice(Math.max(0, this.#held.indexOf(this.#firstHeld as Run)));
    const [first] = runs;
    if (!first) return undefined;
    this.revision++;
    this.#state = { phase: "sending" };
    return this.#stream.whileHeld((standing) => {
      const sequence = standing.rtpSequence;
      if (state.phase !== "holding") {
        for (const run of runs) this.#queue.push(run);
        return { time: first.start, sequence };
      }
      const queued = this.#queue.runsAt(standing);
      const soonest = Math.max(standing.time, now) + (isStuffing(queued[0] as Run) ? RESUME_MARGIN : 0);
      const beat = this.#current.format.lead?.beat ?? STAMP;
      const delay = roundUpTo(beat, Math.max(0, Math.max(state.outPoint.end, soonest) - first.start));
      this.#queue.cut(queued.at(-1) as Run, 0, first.start + delay);
      this.#queueLater(runs, delay);
      this.#releasedAt = first.start + delay;
      return { time: first.start + delay, sequence };
    });
  }

  /** All from where the shaper will stand. */
  remainderAt(forecast: ProgramForecast): Remainder {
    const state = this.#state;
    const [current, ...later] = this.#queue.runsAt(forecast) as [Run, ...Run[]];
    const first = current.span ? partOf(current, current.span.slice(forecast.index)) : current;
    // Its flags still tell that it was edited. They do not act again, since the snapshot has what entering it did.
    const queued = [{ ...first, flags: first.flags | (current.flags & OPENING_FLAGS) }, ...later];
    const held = state.phase === "holding" ? { runs: state.held, outPoint: state.outPoint } : undefined;
    return { queued, held, releasedAt: this.#releasedAt, isEntering: this.#current.isEntering };
  }

  /** Starts with what another process had yet to send. `format` is that of the title that it ends in. */
  takeOver({ queued, held, releasedAt }: Remainder, format: Format): void {
    for (const run of queued) this.#queue.push(run);
    this.#state = held ? { phase: "holding", held: [...held.runs], outPoint: held.outPoint } : { phase: "sending" };
    this.#releasedAt = releasedAt;
    const last = (held?.runs.at(-1) ?? queued.at(-1)) as Run;
    this.#end = held?.runs.length === 0 ? held.outPoint.end : last.end;
    this.#endPosition = positionIn(last, this.#end);
    this.#isEnded = (last.flags & RunFlag.last) !== 0;
    const splice = { kind: "in-point", leg: last.leg, position: last.position, hasSparseTables: false } as const;
    this.#continue(splice, last, format, last.start, this.#rules.isPadded);
  }

  /** Makes the title's time `origin` the start of a run that another process made, with that run's patch. */
  #continue(splice: Splice, { start, patch, flags }: Run, format: Format, origin: Ticks, repeatsTables: boolean): void {
    const plan = { shift: start - origin, patch, stuffs: false, openingFlags: 0, flags: 0 };
    const routing = { replacesTables: (flags & RunFlag.repeatTables) !== 0 };
    this.#passage = new Passage(splice, format, { origin, routing }, plan, this.#rules, this.#router(repeatsTables));
  }

  get #held(): readonly Run[] {
    return this.#state.phase === "sending" ? NO_RUNS : this.#state.held;
  }

  get #firstHeld(): Run | undefined {
    return this.#held.find((run) => !isStuffing(run));
  }

  get #current(): Passage {
    if (!this.#passage) throw new Error("A stream must begin with a splice.");
    return this.#passage;
  }

  /** A method of its own, so that the closure keeps none of a splice's spans alive. */
  #router(repeatsTables: boolean): Router {
    return (format, before) => this.#pidMap.route(format, false, repeatsTables, before);
  }

  #queueLater(runs: readonly Run[], delay: Ticks): void {
    const passage = this.#current;
    const strategy = strategyFor(this.#rules, passage.format);
    const patches = new Map<Patch, Patch>();
    const later = (patch: Patch): Patch => {
      const result = patches.get(patch) ?? strategy.delayed(patch, delay);
      patches.set(patch, result);
      return result;
    };
    runs.forEach(({ span, start, end, flags, patch, leg, position }, n) => {
      const opening = n === 0 ? strategy.flagsAfter(delay) : 0;
      this.#queue.push(new Run(span, start + delay, end + delay, flags | opening, later(patch), leg, position));
    });
    passage.delay(delay, later(passage.patch));
    this.#end += delay;
  }

  /** What a splice must follow. */
  #before(): SpliceFacts["before"] {
    const state = this.#state;
    const isBare = state.phase !== "sending" && state.held.length === 0;
    const patch = isBare ? (state.phase === "holding" ? state.outPoint.patch : undefined) : this.#passage?.patch;
    return patch && { patch, stamps: this.#lastStamps() };
  }

  /** The timestamps at the end of all that has been added. */
  #lastStamps(): LastStamps {
    const state = this.#state;
    if (state.phase === "unstarted") return new LastStamps().noteRuns(state.held);
    if (state.phase === "holding") return state.outPoint.stamps.copy().noteRuns(state.held);
    const standing = this.#stream.whileHeld((held) => held);
    return new LastStamps(standing.stamps).noteRuns(this.#queue.runsAt(standing), standing.index);
  }

  #push(run: Run): void {
    if (this.#state.phase === "sending") this.#queue.push(run);
    else this.#state.held.push(run);
  }

  #add(run: Run): void {
    if (this.#isEnded) return;
    const { limit } = this.#rules;
    if (run.end <= limit) this.#push(run);
    else if (!run.span) this.#push({ ...run, end: limit });
    else {
      const fits = Math.ceil(((limit - run.start) / (run.end - run.start)) * run.span.count);
      if (fits > 0) this.#push(partOf(run, run.span.slice(0, fits)));
    }
    this.#end = Math.min(run.end, limit);
    this.#endPosition = positionIn(run, this.#end);
    if (run.end >= limit) this.finish();
  }
}
