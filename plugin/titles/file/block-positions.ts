// Where the rate varies, bytes do not tell a position, so a report of the cache asks the blocks' own clock readings.
import { SECOND, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { framePackets } from "../../../adapters/mpegts/framing.ts";
import type { Point } from "../../../adapters/mpegts/timing/strays.ts";
import { pointsIn } from "../../../adapters/mpegts/timing/survey.ts";
import type { BlockBytes, Place } from "../../cache/heat/place.ts";
import { jumpsUpTo } from "./breaks.ts";
import type { TimeIndex } from "./time-index.ts";

/** Enough for a reading at ordinary rates. Failing that, the whole block is read. */
const NEAR_BYTES = 32 << 10;

type Side = "start" | "end";

const readings = { start: new WeakMap<BlockBytes, Point | null>(), end: new WeakMap<BlockBytes, Point | null>() };

function readingIn({ chunk, at, length, offset }: BlockBytes, side: Side, { stride, clock }: Format): Point | null {
  for (const size of [Math.min(NEAR_BYTES, length), length]) {
    const from = side === "start" ? 0 : length - size;
    const bytes = chunk.subarray(at + from, at + from + size);
    const points = pointsIn(bytes, framePackets({ bytes, from: 0, to: size, synced: false }, stride), stride, clock);
    const point = points.at(side === "start" ? 0 : -1);
    if (point) return { ...point, at: offset + from + point.at };
  }
  return null;
}

export function blockPositions({ kind, points, breaks, duration }: TimeIndex, format: Format): Place["positionOf"] {
  const [first] = points;
  if (kind !== "variable" || !first) return undefined;
  return (block, side) => {
    if (!readings[side].has(block)) readings[side].set(block, readingIn(block, side, format));
    const point = readings[side].get(block);
    if (!point) return undefined;
    const time = unwrapNear(point.reading - jumpsUpTo(breaks, point.at), first.time + duration / 2) - first.time;
    // One that is outside the title lies past a break that nobody has met yet.
    return time >= 0 && time <= duration ? time / SECOND : undefined;
  };
}
