// How the clock crosses a splice. All of it is pure: the splicer gathers the facts, and queues what is planned here.
import { roundUpTo, SECOND, STAMP, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { type Patch, RunFlag } from "../../../addon/addon.ts";
import type { Span } from "../../titles/span.ts";
import { patchOf, type Routing } from "../program/pid-map.ts";
import { THINNED } from "./run.ts";
import { type LastStamps, leastShift } from "./stamps.ts";

/** How one session splices. They are fixed when it starts. */
export interface SpliceRules {
  /** Unset, each title's format decides. */
  readonly strategy: keyof typeof STRATEGIES | undefined;
  /** A title's own clock breaks are sent as they are. */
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

/** `start` is a title's first packet, `in-point` any other way in, and `break` a break in the title's own clock. */
export type SpliceKind = "start" | "in-point" | "break" | "trick-frame";

export interface SpliceFacts {
  readonly kind: SpliceKind;
  /** The stream's time at the end of what comes before. */
  readonly end: Ticks;
  /** Unset at the stream's start. */
  readonly before: { readonly patch: Patch; readonly stamps: LastStamps } | undefined;
  /** The title's time at the splice. */
  readonly origin: Ticks;
  /** The new packets, as far as each PID's first frame. */
  readonly spans: readonly Span[];
  /** None of the new frames is shown before this. */
  readonly earliest: Ticks | undefined;
  readonly routing: Routing;
}

export interface SplicePlan {
  /** From the title's clock to the stream's. */
  readonly shift: Ticks;
  readonly patch: Patch;
  /** Stuffing goes before the new packets, until their time. */
  readonly stuffs: boolean;
  /** Run flags for the first new run, and for all the runs of `spans`. */
  readonly openingFlags: number;
  readonly flags: number;
}

export interface SpliceStrategy {
  plan(facts: SpliceFacts, rules: SpliceRules): SplicePlan;
  /** The patch for packets that leave `delay` later than planned, as after a pause. */
  delayed(patch: Patch, delay: Ticks): Patch;
  /** Run flags for the first of those packets. */
  flagsAfter(delay: Ticks): number;
}

const ANNOUNCED = RunFlag.rebase | RunFlag.announce;

const startFlags = ({ isRestarted }: SpliceRules): number => ANNOUNCED | (isRestarted ? RunFlag.newClock : 0);

/** Whatever the strategy, offset = shift + clock + padSlack. */
const patchFor = (routing: Routing, rewrites: boolean, offset: Ticks, shift: Ticks, { padSlack }: SpliceRules): Patch =>
  patchOf(routing, rewrites, offset, offset - shift - padSlack);

/** The least shift at which each PID's first new frame follows its last old one. */
function cleanShift({ end, origin, before, spans, routing, earliest }: SpliceFacts, { padSlack }: SpliceRules): Ticks {
  const shift = Math.ceil(end - origin);
  return before ? leastShift(before.stamps, spans, { routing, atLeast: shift + padSlack, earliest }) - padSlack : shift;
}

/** A stream that starts with its title's first packet, under the title's own tables, is sent byte for byte. */
function planStart(facts: SpliceFacts, rules: SpliceRules, offset: Ticks): SplicePlan {
  const shift = cleanShift(facts, rules);
  const rewrites = facts.routing.replacesTables || facts.kind !== "start";
  return {
    shift,
    patch: patchFor(facts.routing, rewrites, offset, shift, rules),
    stuffs: false,
    openingFlags: rewrites ? startFlags(rules) : 0,
    flags: rewrites ? THINNED : 0,
  };
}

/** Shifts every timestamp, so that the clock never jumps. */
const restamp: SpliceStrategy = {
  plan(facts, rules) {
    const { before, routing } = facts;
    const lead = cleanShift(facts, rules) + rules.padSlack;
    if (!before) {
      // A PCR that is added before a title's first should not start the stream with a wrap.
      const short = routing.replacesTables ? -stepBetween(0, -lead) : 0;
      return planStart(facts, rules, short > 0 && short < SECOND ? roundUpTo(STAMP, short) : 0);
    }
    const offset = roundUpTo(STAMP, lead + before.patch.clock);
    const shift = offset - before.patch.clock - rules.padSlack;
    const patch = patchFor(routing, true, offset, shift, rules);
    return { shift, patch, stuffs: true, openingFlags: ANNOUNCED, flags: THINNED };
  },
  delayed: (patch, delay) => patchOf(patch, true, patch.offset + delay, patch.clock),
  flagsAfter: () => ANNOUNCED,
};

/** Keeps the source's timestamps, and sets the discontinuity indicator. */
const flag: SpliceStrategy = {
  plan(facts, rules) {
    if (!facts.before) return planStart(facts, rules, 0);
    const shift = cleanShift(facts, rules);
    const patch = patchFor(facts.routing, true, 0, shift, rules);
    return { shift, patch, stuffs: true, openingFlags: ANNOUNCED | RunFlag.newClock, flags: THINNED };
  },
  delayed: (patch, delay) => patchOf(patch, true, patch.offset, patch.clock - delay),
  flagsAfter: (delay) => ANNOUNCED | (delay > 0 ? RunFlag.newClock : 0),
};

/** Changes no packet, and adds none. */
const exact: SpliceStrategy = {
  plan({ end, origin, before, routing }, rules) {
    const shift = Math.ceil(end - origin);
    const rewrites = routing.replacesTables || before?.patch.rewrites === true;
    const patch = patchFor(routing, rewrites, before?.patch.offset ?? 0, shift, rules);
    return { shift, patch, stuffs: false, openingFlags: rewrites && !before ? startFlags(rules) : 0, flags: 0 };
  },
  delayed: (patch, delay) => patchOf(patch, false, patch.offset, patch.clock - delay),
  flagsAfter: () => 0,
};

const STRATEGIES = { restamp, flag, exact } as const;

/** Timestamps that are hidden, or that belong to several clocks or to none, cannot be shifted. */
const canRestamp = ({ isScrambled, isMultiplex, clock }: Format): boolean =>
  !isScrambled && !isMultiplex && clock.kind !== "bitrate";

/** The strategy for a splice into `format`. Without a `kind`, for going on in it after a pause. */
export function strategyFor(rules: SpliceRules, format: Format, kind?: SpliceKind): SpliceStrategy {
  if (rules.strategy === "exact" || (kind === "break" && rules.keepsBreaks)) return exact;
  if (kind === "trick-frame") return restamp;
  return STRATEGIES[rules.strategy ?? (canRestamp(format) ? "restamp" : "flag")];
}
