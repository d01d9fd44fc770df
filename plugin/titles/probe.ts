// Small reads that tell a title's format, and what its clock reads at some place.
import { SlicecastError } from "../../adapters/errors.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import { framePackets } from "../../adapters/mpegts/framing.ts";
import { type Point, pointsIn, type Survey, type SurveyOptions, survey } from "../../adapters/mpegts/timing/survey.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Cache } from "../cache/cache.ts";
import type { Extent } from "./source.ts";

/** A probe reads each of these in turn until it knows enough. The last is the limit. */
const PROBE_BYTES = [64 << 10, 256 << 10, 4 << 20] as const;
export const FIRST_PROBE_BYTES = PROBE_BYTES[0];

export interface Head extends Survey {
  /** Where the probe ended. The places in `points` and `frames` count from the extent's start. */
  readonly to: number;
}

export async function probeHead(
  cache: Cache,
  extent: Extent,
  options: SurveyOptions,
  deadline: Seconds,
): Promise<Head> {
  for (let n = 0; ; n++) {
    const to = Math.min(extent.to, extent.from + (PROBE_BYTES[n] ?? 0));
    const isLast = to === extent.to || n === PROBE_BYTES.length - 1;
    const found = await cache.inspect(extent.version, extent.from, to, { deadline }, (bytes) => {
      try {
        return survey(bytes, options);
      } catch (error) {
        if (error instanceof SlicecastError) return error;
        throw error;
      }
    });
    if (found instanceof SlicecastError) {
      if (isLast) throw new SlicecastError(found.code, `${nameOf(extent)} cannot be played. ${found.detail}`);
    } else if (found.isComplete || isLast) return { ...found, to };
  }
}

/** A query may hold a signature. */
const nameOf = ({ version }: Extent): string => version.key.replace(/\?.*/s, "");

/** Readings of the clock from `offset` on, or up to it if it is the extent's end. Their places are offsets. */
export async function probeClock(
  cache: Cache,
  extent: Extent,
  { stride, clock }: Format,
  offset: number,
  deadline: Seconds,
): Promise<Point[]> {
  let points: Point[] = [];
  for (const size of PROBE_BYTES) {
    // Starting on a block's edge costs one block and not two.
    const aligned = offset - (offset % Math.min(cache.blockBytes, PROBE_BYTES[1]));
    const from = Math.max(extent.from, offset === extent.to ? offset - size : aligned);
    const to = Math.min(extent.to, from + size);
    points = await cache.inspect(extent.version, from, to, { deadline }, (bytes) => {
      const frames = framePackets({ bytes, from: 0, to: bytes.length, synced: false }, stride);
      return pointsIn(bytes, frames, stride, clock).map((point) => ({ ...point, at: from + point.at }));
    });
    if (points.length > 0 || to - from < size) break;
  }
  return points;
}
