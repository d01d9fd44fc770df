// Breaks in a file's clock that its samples did not show, and its time index once they have been met.
import { SECOND, stepBetween, type Ticks, wrapped } from "../../../adapters/mpegts/clock.ts";
import type { Break } from "../source.ts";
import type { IndexPoint, TimeIndex } from "./time-index.ts";

const MOST_BREAKS = 256;
/** Two readers may place one break differently, by less than these. */
const SAME_PLACE = 64 << 10;
const SAME_JUMP: Ticks = SECOND;
/**
 * Breaks that would put the rate between two points this many times further from that of the rest are undone by one
 * that has not been met yet: an insert with a clock of its own has begun.
 */
const IMPLAUSIBLE = 1.5;

/** Returns whether the break was new, and there was room for it. */
export function addBreak(breaks: Break[], met: Break, known: readonly Break[] = []): boolean {
  const isSame = ({ offset, jump }: Break): boolean =>
    Math.abs(offset - met.offset) < SAME_PLACE && Math.abs(stepBetween(jump, met.jump)) < SAME_JUMP;
  if (breaks.length >= MOST_BREAKS || breaks.some(isSame) || known.some(isSame)) return false;
  breaks.push(met);
  return true;
}

/** What to take off a reading at `offset` to have a time between the points. */
export const jumpsUpTo = (breaks: readonly Break[], offset: number): Ticks =>
  breaks.reduce((sum, one) => (one.offset <= offset ? sum + one.jump : sum), 0);

/** An index as its samples gave it, with the jumps of `met` taken out of its times. */
export function mended(index: TimeIndex, met: readonly Break[]): TimeIndex {
  const { duration, points: sampled, breaks: known } = index;
  const [first, last] = [sampled[0], sampled.at(-1)] as [IndexPoint, IndexPoint];
  const [points, breaks] = [[first], [...known, ...met]];
  let time = first.time;
  sampled.slice(1).forEach((high, n) => {
    const low = sampled[n] as IndexPoint;
    const [bytes, ticks] = [high.offset - low.offset, high.time - low.time];
    const usual = (bytes * (duration - ticks)) / (last.offset - first.offset - bytes);
    const misfit = (lasts: Ticks): number => Math.max(lasts / usual, usual / lasts);
    const jump = jumpsUpTo(met, high.offset) - jumpsUpTo(met, low.offset);
    const isPlausible = misfit(wrapped(ticks - jump)) <= IMPLAUSIBLE * misfit(ticks);
    if (!isPlausible) breaks.push({ offset: high.offset, jump: -jump });
    time += isPlausible ? wrapped(ticks - jump) : ticks;
    points.push({ offset: high.offset, time });
  });
  return { ...index, duration: time - first.time, points, breaks };
}
