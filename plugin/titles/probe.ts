// Small reads that tell a title's format, and what its clock reads at some place.
import { SlicecastError } from "../../adapters/errors.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import { framePackets } from "../../adapters/mpegts/framing.ts";
import type { Point } from "../../adapters/mpegts/timing/strays.ts";
import {
  clockIn,
  mediaIn,
  pointsIn,
  type Survey,
  type SurveyOptions,
  survey,
} from "../../adapters/mpegts/timing/survey.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Cache } from "../cache/cache.ts";
import type { Extent, Wait } from "./source.ts";

/** A probe reads each of these in turn until it knows enough. The last is the limit. */
const PROBE_BYTES = [64 << 10, 256 << 10, 4 << 20] as const;
export const FIRST_PROBE_BYTES = PROBE_BYTES[0];
const SAMPLES_A_ROUND = 4;

export interface Head extends Survey {
  /** Where the probe ended. The places in `points` and `frames` count from the extent's start. */
  readonly to: number;
}

export async function probeHead(
  cache: Cache,
  extent: Extent,
  options: SurveyOptions,
  { deadline, patient }: Omit<Wait, "signal">,
): Promise<Head> {
  for (let n = 0; ; n++) {
    const to = Math.min(extent.to, extent.from + (PROBE_BYTES[n] ?? 0));
    const isLast = to === extent.to || n === PROBE_BYTES.length - 1;
    const found = await cache.inspect(extent.version, extent.from, to, { deadline, patient }, (bytes) => {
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

/** What some bytes of an extent show. Its places are offsets. */
export interface Sample {
  readonly points: readonly Point[];
  /** Where the last packet that is no padding ends. */
  readonly mediaTo: number | undefined;
}

/** Reads samples of one extent. */
export class Sampler {
  /** A sample had its clock on another PID, so it is of another recording. */
  hasMetOtherClock = false;
  readonly cache: Cache;
  readonly extent: Extent;
  readonly format: Format;
  readonly deadline: Seconds;

  constructor(cache: Cache, extent: Extent, format: Format, deadline: Seconds) {
    this.cache = cache;
    this.extent = extent;
    this.format = format;
    this.deadline = deadline;
  }

  /** From about `offset` on, as far as it takes to find a reading. */
  at(offset: number): Promise<Sample> {
    // Starting on a block's edge costs one block and not two.
    const from = Math.max(this.extent.from, Math.floor(offset / this.cache.blockBytes) * this.cache.blockBytes);
    return this.#untilReading((size) => [from, Math.min(this.extent.to, from + size)]);
  }

  /** The same, backwards from `to`. */
  before(to: number): Promise<Sample> {
    return this.#untilReading((size) => [Math.max(this.extent.from, to - size), to]);
  }

  /** Where the media ends, in an extent that has some at `low` and then ends in junk or padding. */
  async mediaEnd(low: number): Promise<number> {
    let high = this.extent.to;
    // Doubling steps back from the end find the last of several stretches of media, which halving might miss.
    for (let step = 2 * FIRST_PROBE_BYTES; high - low > FIRST_PROBE_BYTES; step *= 2 ** SAMPLES_A_ROUND) {
      const offsets = Array.from({ length: SAMPLES_A_ROUND }, (_, n) =>
        Math.floor(Math.max(high - step * 2 ** n, high - ((high - low) * (n + 1)) / (SAMPLES_A_ROUND + 1))),
      );
      const samples = await Promise.all(
        offsets.map((from) => this.#read(from, Math.min(high, from + FIRST_PROBE_BYTES))),
      );
      const found = samples.findIndex(({ mediaTo }) => mediaTo !== undefined);
      low = samples[found]?.mediaTo ?? low;
      high = found === 0 ? high : (offsets.at(found < 0 ? -1 : found - 1) as number);
    }
    return (await this.#read(low, Math.min(this.extent.to, low + 2 * FIRST_PROBE_BYTES))).mediaTo ?? low;
  }

  async #untilReading(rangeOf: (size: number) => [number, number]): Promise<Sample> {
    for (let n = 0; ; n++) {
      const size = PROBE_BYTES[n] ?? 0;
      const [from, to] = rangeOf(size);
      const sample = await this.#read(from, to);
      const isAllJunk = n > 0 && sample.mediaTo === undefined;
      if (sample.points.length > 0 || isAllJunk || to - from < size || n === PROBE_BYTES.length - 1) return sample;
    }
  }

  #read(from: number, to: number): Promise<Sample> {
    const { format, deadline } = this;
    return this.cache.inspect(this.extent.version, from, to, { deadline }, (bytes) => {
      const frames = framePackets({ bytes, from: 0, to: bytes.length, synced: false }, format.stride);
      const media = mediaIn(bytes, frames, format);
      const own = pointsIn(bytes, frames, format.stride, format.clock);
      const clock = own.length > 0 ? format.clock : clockIn(bytes, frames, format);
      const found = clock === format.clock ? own : pointsIn(bytes, frames, format.stride, clock);
      const points = found.map((point) => ({ ...point, at: from + point.at }));
      this.hasMetOtherClock ||= clock !== format.clock;
      return { points, mediaTo: media && from + media.to };
    });
  }
}
