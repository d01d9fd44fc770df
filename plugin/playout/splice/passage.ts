import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { type Patch, RunFlag } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { patchOf, type Routing } from "../program/pid-map.ts";
import type { InPoint } from "./in-point.ts";
import { type Leg, Run, THINNED, WRITTEN } from "./run.ts";
import type { SpliceKind, SplicePlan, SpliceRules } from "./strategy.ts";

export interface Splice {
  readonly kind: SpliceKind;
  readonly leg: Leg;
  readonly position: Seconds;
  readonly inPoint?: InPoint;
  /** It is no splice at all: another process had the first packet queued, as this run. */
  readonly continues?: Run | undefined;
  /** The title's own tables and PCRs may be too far apart, so the output repeats them. */
  readonly hasSparseTables: boolean;
}

const LINK_FLAGS = { whole: 0, gap: RunFlag.rebase, frayed: RunFlag.renumber, break: RunFlag.rebase } as const;

/** `before` are the tables that go out until the format's own. */
export type Router = (format: Format, before: Uint8Array) => Routing;

/** The packets from one splice to the next. It puts their spans on the stream's clock, as runs. */
export class Passage {
  readonly splice: Splice;
  format: Format;
  patch: Patch;
  readonly #rules: SpliceRules;
  readonly #origin: Ticks;
  readonly #route: Router;
  #replacesTables: boolean;
  #shift: Ticks;
  /** Until it would let everything in. */
  #inPoint: InPoint | undefined;
  /** For the next run only. */
  #openingFlags: number;

  /** `route` is asked when the title's tables change on the way. */
  constructor(
    splice: Splice,
    format: Format,
    { origin, routing }: { origin: Ticks; routing: Pick<Routing, "replacesTables"> },
    plan: SplicePlan,
    rules: SpliceRules,
    route: Router,
  ) {
    this.splice = splice;
    this.format = format;
    this.patch = plan.patch;
    this.#rules = rules;
    this.#origin = origin;
    this.#route = route;
    this.#replacesTables = routing.replacesTables;
    this.#shift = plan.shift;
    this.#inPoint = splice.inPoint;
    this.#openingFlags = plan.openingFlags;
  }

  get isEntering(): boolean {
    return this.#inPoint?.isPassed === false;
  }

  /** The position that a span's start will have. */
  positionOf(span: Span): Seconds {
    const { kind, position } = this.splice;
    return kind === "trick-frame" ? position : position + (span.start - this.#origin) / SECOND;
  }

  /** The runs for what the in point lets in of a span. */
  runsOf(span: Span): Run[] {
    if (this.#inPoint?.isPassed) this.#inPoint = undefined;
    return this.#inPoint ? this.#inPoint.pass(span).map((part) => this.runOf(part, THINNED)) : [this.runOf(span, 0)];
  }

  runOf(span: Span, extraFlags: number): Run {
    if (span.stretch.format !== this.format) {
      this.format = span.stretch.format;
      this.reroute(this.patch.tables);
      // A PID that carries something else from here on must not be read by the old PMT, or from the old counter.
      if (this.patch.dropsUnlisted) this.#openingFlags |= RunFlag.rebase | RunFlag.announce;
    }
    const isLeftAlone = this.#rules.strategy === "exact" || (this.#rules.keepsBreaks && span.link !== "gap");
    if (span.link === "frayed" && !isLeftAlone) this.patch = { ...this.patch, rewrites: true };
    const flags =
      extraFlags |
      this.#openingFlags |
      (isLeftAlone ? 0 : LINK_FLAGS[span.link]) |
      (this.splice.kind === "trick-frame" ? WRITTEN : 0) |
      (this.#replacesTables ? RunFlag.repeatTables | RunFlag.addPcrs : 0);
    this.#openingFlags = 0;
    const [start, end] = [span.start + this.#shift, span.end + this.#shift];
    return new Run(span, start, end, flags, this.patch, this.splice.leg, this.positionOf(span));
  }

  /** Routes what is still to come afresh, after the tables `before`. */
  reroute(before: Uint8Array): void {
    const routing = this.#route(this.format, before);
    const { rewrites, offset, clock } = this.patch;
    this.#replacesTables = routing.replacesTables;
    this.patch = patchOf(routing, rewrites || routing.replacesTables, offset, clock);
  }

  /** What is still to come leaves that much later, with another patch. */
  delay(delay: Ticks, patch: Patch): void {
    this.#shift += delay;
    this.patch = patch;
  }
}
