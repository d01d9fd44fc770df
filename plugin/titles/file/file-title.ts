// A title that is one file, measured by its own clock.
import { setTimeout as sleep } from "node:timers/promises";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { Head } from "../probe.ts";
import type { Cursor } from "../reading.ts";
import type { Extent, Wait } from "../source.ts";
import type { Title } from "../title.ts";
import { addBreak, mended } from "./breaks.ts";
import type { Schedule } from "./schedule.ts";
import type { Break, Outline } from "./time-index.ts";

export interface FileRuler extends Outline {
  /** The presentation time of position zero, on the landmarks' timeline. */
  readonly zero: Ticks;
}

/** What its samples showed, which every session of the file shares. */
export interface FileOpening extends Pick<Head, "format" | "hasNulls"> {
  readonly sampled: FileRuler;
  /** Those that any session has met since. */
  readonly breaks: Break[];
}

/** A growing file has ended when it has not grown for this long. */
const GROWTH_TIMEOUT: Seconds = 30;
const GROWTH_POLL_MS = 250;

export const wholeOf = (version: Version, from = 0): Extent => ({
  index: 0,
  version,
  from,
  to: version.length,
  start: 0,
  discontinuous: false,
});

export class FileTitle implements Title {
  readonly cache: Cache;
  readonly key: string;
  readonly start: Cursor;
  readonly bitrate: number;
  readonly hasNulls: boolean;
  readonly isLive: boolean;
  readonly lostSegments = 0;
  readonly schedule: Schedule | undefined;
  ruler: FileRuler;
  readonly #opening: FileOpening;
  /** A copy, since what another session meets later must not change the meaning of this one's position. */
  readonly #breaks: Break[];
  #bytesPerSecond: number;

  constructor(cache: Cache, extent: Extent, opening: FileOpening, schedule?: Schedule) {
    const { format } = opening;
    this.cache = cache;
    this.key = extent.version.key;
    this.start = { extent, offset: 0, format };
    this.hasNulls = opening.hasNulls;
    this.isLive = extent.version.growing;
    this.schedule = schedule;
    this.ruler = opening.sampled;
    this.#opening = opening;
    this.#breaks = [...opening.breaks];
    this.#bytesPerSecond = this.#measure();
    this.bitrate = (this.#bytesPerSecond / format.stride) * PACKET_BITS;
  }

  get duration(): Seconds {
    return this.start.extent.version.length / this.#bytesPerSecond;
  }

  noteBreak(met: Break): void {
    // The other kinds can tell a position from its bytes.
    if (this.#opening.sampled.kind !== "variable" || !addBreak(this.#breaks, met)) return;
    addBreak(this.#opening.breaks, met);
    this.#bytesPerSecond = this.#measure();
  }

  bytesPerSecondOf(): number {
    return this.#bytesPerSecond;
  }

  async cursorAt(): Promise<Cursor> {
    return { ...this.start, extent: wholeOf(this.start.extent.version) };
  }

  async after({ to, version }: Extent, { signal }: Wait): Promise<{ extent: Extent } | undefined> {
    const { cache } = this;
    for (const since = cache.now(); version.growing && version.length <= to; ) {
      if (await cache.grow(version, { signal })) continue;
      if (cache.now() - since > GROWTH_TIMEOUT) break;
      await sleep(GROWTH_POLL_MS, undefined, { signal });
    }
    return version.length > to ? { extent: wholeOf(version, to) } : undefined;
  }

  /** Takes the known breaks out of the ruler, and tells the cache. Returns the mean bytes a second. */
  #measure(): number {
    const { sampled } = this.#opening;
    const { version, to } = this.start.extent;
    if (this.#breaks.length > 0) this.ruler = { ...sampled, ...mended(sampled, this.#breaks) };
    const bytesPerSecond = to / (this.ruler.duration / SECOND);
    this.cache.place(version, { title: this.key, start: 0, from: 0, bytesPerSecond });
    return bytesPerSecond;
  }
}
