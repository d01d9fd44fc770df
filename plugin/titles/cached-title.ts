// What all kinds of title share whose packets lie in cached objects.
import { type Track, tracksOf } from "../../adapters/mpegts/format.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Cache } from "../cache/cache.ts";
import { CachedReading, readSpans } from "./cached-reading.ts";
import type { Reading, ReadingOptions, ScanOptions } from "./reading.ts";
import type { Cursor, Extent, Location, NextExtent, Source, Wait } from "./source.ts";
import type { Span } from "./span.ts";

/** The highest rate over a second that any viewer of a title has met. */
export interface Peak {
  bitrate: number;
}

export abstract class CachedTitle implements Source {
  readonly cache: Cache;
  readonly key: string;
  readonly start: Cursor;
  abstract readonly bitrate: number;
  readonly #peak: Peak;

  constructor(cache: Cache, key: string, start: Cursor, peak: Peak) {
    this.cache = cache;
    this.key = key;
    this.start = start;
    this.#peak = peak;
  }

  abstract bytesPerSecondOf(extent: Extent): number;
  abstract after(extent: Extent, wait: Wait): Promise<NextExtent | undefined>;

  get peakBitrate(): number {
    return Math.max(this.bitrate, this.#peak.bitrate);
  }

  get tracks(): readonly Track[] {
    return tracksOf(this.start.format);
  }

  noteBitrate(bitrate: number): void {
    this.#peak.bitrate = Math.max(this.#peak.bitrate, bitrate);
  }

  read(cursor: Cursor, options: Omit<ReadingOptions, "isStream">): Reading {
    return new CachedReading(this, cursor, { ...options, isStream: true });
  }

  scan(cursor: Cursor, options: ScanOptions, visit: (span: Span) => boolean): Promise<void> {
    return readSpans(this, cursor, options, visit);
  }

  abstract heatPositionOf(location: Location): Seconds;
}
