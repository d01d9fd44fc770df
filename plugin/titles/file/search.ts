// Finds the place of a time in a file, by interpolating and probing. Nothing is indexed beforehand.
import { SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import type { Sampler } from "../probe.ts";
import { jumpsUpTo } from "./breaks.ts";
import type { IndexPoint, TimeIndex } from "./time-index.ts";

/** Probing stops this close before its goal: reading the rest is quicker than another round. */
const CLOSE_ENOUGH: Ticks = 3 * SECOND;
const CLOSE_ENOUGH_BYTES = 2 << 20;
/** A reading that is this far behind an earlier one lies past a break. */
const OUT_OF_ORDER: Ticks = SECOND;
const MOST_ROUNDS = 24;

function between(low: IndexPoint, high: IndexPoint, time: Ticks): number {
  const share = Math.min(1, Math.max(0, (time - low.time) / (high.time - low.time || 1)));
  return Math.floor(low.offset + (high.offset - low.offset) * share);
}

/**
 * A place in a file at or shortly before `time`, or before a break that is in the way and has not been met yet. Each
 * round probes a guess and both its sides at once.
 */
export async function probeFor(
  sampler: Sampler,
  index: TimeIndex,
  time: Ticks,
  signal: AbortSignal,
): Promise<IndexPoint> {
  const { to, version } = sampler.extent;
  const [first, last] = [index.points[0], index.points.at(-1)] as [IndexPoint, IndexPoint];
  if (time <= first.time) return { offset: 0, time: first.time };
  const grown = (to - first.offset) / (last.offset - first.offset);
  const end = version.growing ? { offset: to, time: first.time + index.duration * grown } : last;
  if (index.kind === "constant") return { offset: between(first, end, time), time };
  let low = index.points.findLast((mark) => mark !== last && mark.time <= time) ?? first;
  let high = index.points.find((mark) => mark.time > time) ?? end;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const width = high.offset - low.offset;
    if (time - low.time <= CLOSE_ENOUGH || width <= CLOSE_ENOUGH_BYTES) break;
    const guess = between(low, high, time - CLOSE_ENOUGH / 2);
    const doubt = Math.min(guess - low.offset, high.offset - guess);
    const offsets = [
      guess,
      guess - doubt / 12,
      guess + doubt / 12,
      guess - doubt / 2,
      guess + doubt / 2,
      low.offset + width / 2,
    ];
    const samples = await Promise.all(offsets.map((offset) => sampler.at(offset)));
    signal.throwIfAborted();
    for (const { at, reading } of samples.flatMap(({ points }) => points)) {
      if (at <= low.offset || at >= high.offset) continue;
      const mark = { offset: at, time: unwrapNear(reading - jumpsUpTo(index.breaks, at), (low.time + high.time) / 2) };
      if (mark.time < low.time - OUT_OF_ORDER || mark.time > high.time) high = { offset: at, time: high.time };
      else if (mark.time <= time) low = mark;
      else high = mark;
    }
    if (high.offset - low.offset === width) break;
  }
  return low;
}
