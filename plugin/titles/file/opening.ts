// What a few samples of a file tell, which every session of it shares.
import { SECOND, type Ticks, unwrapNear, wrapped } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Point } from "../../../adapters/mpegts/timing/strays.ts";
import type { ByteRange } from "../../../adapters/mpegts/timing/survey.ts";
import { ORDINARY_STEP } from "../../../adapters/mpegts/timing/timeline.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Peak } from "../cached-title.ts";
import { type Head, probeHead, Sampler } from "../probe.ts";
import type { Break, Extent } from "../source.ts";
import type { TitleOptions } from "../title.ts";
import { findBreaks } from "./break-search.ts";
import { jumpsUpTo } from "./breaks.ts";
import { highestRateIn, indexFrom, steadyPace, type TimeIndex } from "./time-index.ts";

export interface FileOpening extends Pick<Head, "format" | "hasNulls"> {
  /** The file without the junk and padding at its head and tail. */
  readonly media: ByteRange;
  readonly sampled: TimeIndex;
  /** The presentation time of position zero, on the index's timeline. */
  readonly zero: Ticks;
  /** Those that any session has met since. */
  readonly breaks: Break[];
  /** The search for those that no session has met, once a seek has needed it. */
  breakSearch: Promise<readonly Break[]> | undefined;
  readonly peak: Peak;
  /** The longest time between two keyframes that seeks have met. */
  longestGop: Seconds;
}

const FETCHED_AHEAD: Seconds = 1.5;
const MOST_FETCHED_AHEAD = 4 << 20;

type Samples = readonly (readonly Point[])[];

/** A few tables or null packets at either end are part of an ordinary stream. */
const mostPadding = ({ stride, ticksPerPacket }: Format): number => (ORDINARY_STEP / ticksPerPacket) * stride;

/** Samples the clock after the head, and finds where the media ends. */
async function sampleBody(
  sampler: Sampler,
  head: Head,
  media: ByteRange,
  onVariable: () => void,
): Promise<{ samples: Samples; media: ByteRange }> {
  const { format, extent } = sampler;
  const thirds = () => {
    onVariable();
    return Promise.all([1, 2].map((n) => sampler.at(media.from + ((media.to - media.from) * n) / 3)));
  };
  // Head and tail agree on a constant rate, or else two more samples show whether the clock breaks between them.
  const [tail, early] = await Promise.all([sampler.before(media.to), steadyPace(head.points) ? undefined : thirds()]);
  if (media.to === extent.to) {
    const to = tail.mediaTo ?? (await sampler.mediaEnd(head.media?.to ?? 0));
    if (media.to - to > mostPadding(format)) return sampleBody(sampler, head, { ...media, to }, onVariable);
  }
  const isConstant = !early && indexFrom([head.points, tail.points], format, media).kind === "constant";
  const middle = isConstant ? [] : (early ?? (await thirds()));
  return { samples: [head, ...middle, tail].map(({ points }) => points), media };
}

/** Where the rate varies, bytes are no measure of time, so the breaks that the samples show are looked for. */
async function indexOver(sampler: Sampler, samples: Samples, media: ByteRange): Promise<TimeIndex> {
  const index = indexFrom(samples, sampler.format, media);
  const mayBreak = index.kind === "broken" || sampler.hasMetOtherClock;
  if (!mayBreak || index.isSteady || sampler.format.clock.kind === "bitrate") return index;
  const breaks = await findBreaks(sampler, media);
  const unbroken = samples.map((points) =>
    points.map(({ at, reading }) => ({ at, reading: wrapped(reading - jumpsUpTo(breaks, at)), flagged: false })),
  );
  const whole = indexFrom(unbroken, sampler.format, media);
  return whole.kind === "broken" ? index : { ...whole, kind: "variable", breaks };
}

export async function probeFile(
  cache: Cache,
  extent: Extent,
  options: TitleOptions,
  deadline: Seconds,
): Promise<FileOpening> {
  const head = await probeHead(cache, extent, options, { deadline });
  const { format, hasNulls, frames, media: seen } = head;
  const sampler = new Sampler(cache, extent, format, deadline);
  const isClocked = format.clock.kind !== "bitrate";
  const isPadded = (bytes: number): boolean => isClocked && bytes > mostPadding(format);
  let media = {
    from: seen && isPadded(seen.from) ? seen.from : 0,
    to: seen && head.to === extent.to && isPadded(extent.to - seen.to) ? seen.to : extent.to,
  };
  let samples: Samples = [head.points];
  if (head.to < extent.to && isClocked) {
    // What play needs first is fetched beside the probes, which saves a start one round trip.
    const headBytes = (format.stride * SECOND * FETCHED_AHEAD) / format.ticksPerPacket;
    const fetchAhead = (bytes: number) =>
      options.startsAtHead &&
      cache.prefetch(extent.version, head.to, Math.min(bytes, MOST_FETCHED_AHEAD), deadline + FETCHED_AHEAD);
    fetchAhead(headBytes);
    // A head says little of a variable rate.
    const onVariable = () => fetchAhead(Math.max(2 * headBytes, MOST_FETCHED_AHEAD / 2));
    ({ samples, media } = await sampleBody(sampler, head, media, onVariable));
  }
  const sampled = await indexOver(sampler, samples, media);
  const start = sampled.points[0]?.time ?? 0;
  const shown = frames.slice(0, 16).map(({ at, pts }) => unwrapNear(pts - jumpsUpTo(sampled.breaks, at), start));
  const peak = { bitrate: sampled.kind === "variable" ? (highestRateIn(sampled) / format.stride) * PACKET_BITS : 0 };
  const zero = shown.length > 0 ? Math.min(...shown) : start;
  const breakSearch = sampled.breaks.length > 0 ? Promise.resolve([]) : undefined;
  return { format, hasNulls, media, sampled, zero, breaks: [], breakSearch, peak, longestGop: 0 };
}
