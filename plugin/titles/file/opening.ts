// What a few samples of a file tell, which every session of it shares.
import { SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Peak } from "../cached-title.ts";
import { type Head, probeClock, probeHead } from "../probe.ts";
import type { Break, Extent } from "../source.ts";
import type { TitleOptions } from "../title.ts";
import { indexFrom, steadyPace, type TimeIndex } from "./time-index.ts";

export interface FileOpening extends Pick<Head, "format" | "hasNulls"> {
  readonly sampled: TimeIndex;
  /** The presentation time of position zero, on the index's timeline. */
  readonly zero: Ticks;
  /** Those that any session has met since. */
  readonly breaks: Break[];
  readonly peak: Peak;
  /** The longest time between two keyframes that seeks have met. */
  longestGop: Seconds;
}

const FETCHED_AHEAD: Seconds = 1.5;
const MOST_FETCHED_AHEAD = 4 << 20;

export async function probeFile(
  cache: Cache,
  extent: Extent,
  options: TitleOptions,
  deadline: Seconds,
): Promise<FileOpening> {
  const { format, hasNulls, points, frames, to } = await probeHead(cache, extent, options, deadline);
  const sample = (share: number) => probeClock(cache, extent, format, Math.floor(extent.to * share), deadline);
  const indexWith = (samples: (typeof points)[]) => indexFrom([points, ...samples], format, extent.to);
  let index = indexWith([]);
  if (to < extent.to && format.clock.kind !== "bitrate") {
    // What play needs first is fetched beside the probes, which saves a start one round trip.
    const headRate = (format.stride * SECOND) / format.ticksPerPacket;
    const fetchAhead = (bytes: number) =>
      options.startsAtHead &&
      cache.prefetch(extent.version, to, Math.min(bytes, MOST_FETCHED_AHEAD), deadline + FETCHED_AHEAD);
    fetchAhead(headRate * FETCHED_AHEAD);
    // Head and tail agree on a constant rate, or else two more samples show whether the clock breaks between them.
    const tail = sample(1);
    if (steadyPace(points)) index = indexWith([await tail]);
    if (!steadyPace(points) || index.kind !== "constant") {
      // A head says little of a variable rate.
      fetchAhead(Math.max(2 * headRate * FETCHED_AHEAD, MOST_FETCHED_AHEAD / 2));
      index = indexWith(await Promise.all([sample(1 / 3), sample(2 / 3), tail]));
    }
  }
  const start = index.points[0]?.time ?? 0;
  const zero = frames.length > 0 ? Math.min(...frames.slice(0, 16).map(({ pts }) => unwrapNear(pts, start))) : start;
  return { format, hasNulls, sampled: index, zero, breaks: [], peak: { bitrate: 0 }, longestGop: 0 };
}
