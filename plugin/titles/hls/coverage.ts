// Finds the segments of a playlist that hold a span of time, by their own timestamps.
import { SECOND, type Ticks, unwrapNear, WRAP } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Wait } from "../source.ts";
import { type Listing, type Outline, openPart, outlineOf, type Part, segmentOf } from "./part.ts";

/** No picture or frame of sound lasts longer. After a longer step, the clock has jumped. */
const LONGEST_STEP: Ticks = 5 * SECOND;
/** Bounds the requests that a playlist of tiny segments can cause. */
const MOST_PARTS = 64;

/** A part on the session's timeline, which does not wrap. */
export interface TimedPart extends Outline {
  readonly part: Part;
  /** What is added to its own times. `first` and `last` include it. */
  readonly shift: Ticks;
}

export async function timed(cache: Cache, part: Part, near: Ticks, wait: Wait): Promise<TimedPart> {
  const { tracks, first, last } = await outlineOf(cache, part, wait);
  const shift = Math.round((unwrapNear(first, near) - first) / WRAP) * WRAP;
  return { part, tracks, shift, first: first + shift, last: last + shift };
}

export const openTimed = async (cache: Cache, listing: Listing, near: Ticks, wait: Wait): Promise<TimedPart> =>
  timed(cache, await openPart(cache, listing, wait), near, wait);

/** `lost` is how long the segments between them last. */
export const continues = (before: TimedPart, after: TimedPart, lost: Seconds = 0): boolean =>
  after.first > before.last && after.first - before.last <= LONGEST_STEP + lost * SECOND;

/** The segment next to this one in the same recording, as far as the playlist tells. */
export function neighbourOf(listing: Listing, step: 1 | -1): Listing | undefined {
  const other = { ...listing, n: listing.n + step };
  const segment = listing.snapshot.playlist.segments[other.n];
  return segment && !segment.gap && !segmentOf(step > 0 ? other : listing).discontinuous ? other : undefined;
}

/** Nothing, for a segment that play goes without. */
export type Open = (listing: Listing) => Promise<TimedPart | undefined>;

/**
 * The parts before one (`step` -1) or after it, in order, as far as the one that holds `time` or the recording's
 * limit. `isShort` says that the playlist ends first.
 */
export async function partsTowards(time: Ticks, step: 1 | -1, listing: Listing, anchor: TimedPart, open: Open) {
  const parts: TimedPart[] = [];
  let [outer, at, lost, isShort] = [anchor, listing, 0, false];
  for (let tries = 0; tries < MOST_PARTS; tries++) {
    if (step > 0 ? outer.last + lost * SECOND >= time : outer.first - lost * SECOND <= time) break;
    const next = neighbourOf(at, step);
    isShort = !at.snapshot.playlist.segments[at.n + step];
    if (!next) break;
    at = next;
    const found = await open(next);
    if (!found) lost += segmentOf(next).duration;
    else if (step > 0 ? continues(outer, found, lost) : continues(found, outer, lost)) {
      parts.push(found);
      [outer, lost] = [found, 0];
    } else break;
  }
  return { parts: step > 0 ? parts : parts.reverse(), isShort };
}
