// What the kinds of title share that come in segments: a list gives each one's place, and its own clock the rest.
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { SurveyOptions } from "../../../adapters/mpegts/timing/survey.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Sharing } from "../../cache/cache.ts";
import { CachedTitle, type Peak } from "../cached-title.ts";
import { Findings } from "../findings.ts";
import { probeHead } from "../probe.ts";
import { LONGEST_GOP, LOOK_BACK, ROUNDING, readFrames, searchKeyframe } from "../seek.ts";
import type { Approach, Cursor, Extent, Frame, Location, Mark, NextExtent, Positioner, Wait } from "../source.ts";
import type { Title, TrickHint } from "../title.ts";
import type { SegmentList } from "./segment-list.ts";

const MOST_PROBED = 4;

interface Probed {
  readonly extent: Extent;
  readonly format: Format;
}

function unlessJunk(error: unknown): undefined {
  if (!(error instanceof SlicecastError && error.code === "not-transport-stream")) throw error;
}

const formats = new Findings<Format>();

/** Kept with a title's first segment, so that each viewer is booked by what those before have met. */
const peaks = new Findings<Peak>();

export type RateSample = Pick<Extent, "from" | "to" | "duration">;

const rateOf = ({ from, to, duration }: RateSample): number => (to - from) / Math.max(duration ?? 0, 0.01);

/** In bits a second, and over a second at least. */
function meanOf(samples: readonly RateSample[]): number {
  const bytes = samples.reduce((sum, { from, to }) => sum + to - from, 0);
  const seconds = samples.reduce((sum, { duration }) => sum + (duration ?? 0), 0);
  return (bytes * 8) / Math.max(seconds, 1);
}

/** A list's extents, placed in the cache's heat and probed for their formats. */
class Segments {
  readonly #cache: Cache;
  readonly #key: string;
  readonly list: SegmentList;
  readonly #options: SurveyOptions;

  constructor(cache: Cache, key: string, list: SegmentList, options: SurveyOptions) {
    this.#cache = cache;
    this.#key = key;
    this.list = list;
    this.#options = options;
  }

  async extent(index: number, wait: Wait): Promise<Extent | undefined> {
    const extent = await this.list.extent(index, wait);
    if (extent && extent.to > extent.from) {
      const { version, start, from } = extent;
      const { duration } = this.list;
      this.#cache.place(version, { title: this.#key, start, from, bytesPerSecond: rateOf(extent), duration });
    }
    return extent;
  }

  /**
   * The first extent from this one on that has a clock, with its format. A packager may start or end a recording with a
   * segment of only tables, padding or junk, which says nothing of the rest.
   */
  async firstClocked(extent: Extent, wait: Wait): Promise<Probed | undefined> {
    let next: Extent | undefined = extent;
    for (let n = 0; next; next = ++n < MOST_PROBED ? await this.extent(next.index + 1, wait) : undefined) {
      const format = await this.#formatOf(next, wait).catch(unlessJunk);
      if (format && format.clock.kind !== "bitrate") return { extent: next, format };
    }
    return undefined;
  }

  /** `usual` stands in where no segment nearby has a clock. */
  async cursor(index: number, wait: Wait, usual?: Format): Promise<Cursor & { probed: Extent }> {
    const extent = await this.extent(index, wait);
    if (!extent) throw new SlicecastError("invalid-playlist", "The playlist has no segment to play there.");
    const clocked = await this.firstClocked(extent, wait);
    const format = clocked?.format ?? usual ?? (await this.#formatOf(extent, wait));
    return { extent, offset: extent.from, format, probed: clocked?.extent ?? extent };
  }

  async #formatOf(extent: Extent, wait: Wait): Promise<Format> {
    return (
      this.list.format ??
      formats.of(extent.version, [extent.from, this.#options.program, this.#options.extract], async () => {
        const options = { ...this.#options, bitrate: rateOf(extent) * 8 };
        return (await probeHead(this.#cache, extent, options, wait)).format;
      })
    );
  }
}

export class SegmentedTitle extends CachedTitle implements Title {
  readonly bitrate: number;
  readonly hasSparseTables: boolean;
  readonly revision = 0;
  readonly rateDoubt = 1;
  readonly #segments: Segments;
  readonly #list: SegmentList;
  #brokenSegments = 0;

  /** With `sample`, its rates are at least those of the first segment and of the samples. */
  static async open(
    cache: Cache,
    key: string,
    list: SegmentList,
    options: SurveyOptions,
    wait: Wait,
    sample?: () => Promise<RateSample[]>,
  ): Promise<Title> {
    const segments = new Segments(cache, key, list, options);
    const { probed, ...start } = await segments.cursor(list.firstIndex, wait);
    const samples = sample ? [probed, ...(await sample())] : [];
    const peak = await peaks.of(probed.version, [key, probed.from, list.peakBitrate], async () => ({ bitrate: 0 }));
    peak.bitrate = Math.max(peak.bitrate, list.peakBitrate ?? 0, ...samples.map((one) => meanOf([one])));
    const stated = list.bitrate ?? (samples.length > 1 ? 0 : rateOf(probed) * 8);
    return new SegmentedTitle(cache, key, segments, start, { mean: Math.max(stated, meanOf(samples)), peak });
  }

  private constructor(
    cache: Cache,
    key: string,
    segments: Segments,
    start: Cursor,
    { mean, peak }: { mean: number; peak: Peak },
  ) {
    const { list } = segments;
    super(cache, key, start, peak);
    this.#segments = segments;
    this.#list = list;
    this.hasSparseTables = !list.hasFrequentTables;
    this.bitrate = mean;
  }

  get duration(): Seconds {
    return this.#list.duration;
  }

  /** Each extent may end in a block of its own. */
  get sharing(): Sharing | undefined {
    const { bytes, live, duration } = this.#list;
    if (bytes === undefined || live) return undefined;
    const blocks = Math.ceil(bytes / this.cache.blockBytes) + this.#list.indexAt(duration) + 1;
    return { id: this.start.extent.version, blocks };
  }

  get isLive(): boolean {
    return this.#list.live;
  }

  /** Each opening of a live list counts positions from its own first segment. */
  get hasFixedPositions(): boolean {
    return !this.isLive;
  }

  get lostSegments(): number {
    return this.#list.lostSegments + this.#brokenSegments;
  }

  goesOnAfter({ code }: SlicecastError): boolean {
    const goesOn = this.isLive && ["title-not-found", "title-changed", "origin-failed"].includes(code);
    if (goesOn) this.#brokenSegments++;
    return goesOn;
  }

  get notes(): readonly string[] {
    return this.#list.notes ?? [];
  }

  payloadBitrate(): undefined {}

  markAt(position: Seconds): Mark | undefined {
    return this.#list.places?.markAt(position);
  }

  positionOfMark(mark: Mark): Seconds | undefined {
    return this.#list.places?.positionOfMark(mark);
  }

  timeAt(position: Seconds): number | undefined {
    return this.#list.places?.timeAt(position);
  }

  positionAt(time: number): Seconds | undefined {
    return this.#list.places?.positionAt(time);
  }

  bytesPerSecondOf(extent: Extent): number {
    return rateOf(extent);
  }

  heatPositionOf({ extent, offset }: Location): Seconds {
    return extent.start + (offset - extent.from) / (rateOf(extent) || 1);
  }

  async after({ index }: Extent, wait: Wait): Promise<NextExtent | undefined> {
    const extent = await this.#segments.extent(index + 1, wait);
    if (!extent?.discontinuous) return extent && { extent };
    return { extent, format: (await this.#segments.firstClocked(extent, wait))?.format ?? this.start.format };
  }

  #cursorAt(position: Seconds, wait: Wait): Promise<Cursor> {
    return this.#segments.cursor(this.#list.indexAt(Math.max(0, position)), wait, this.start.format);
  }

  async approach(position: Seconds, wait: Wait): Promise<Approach> {
    const from = await this.#cursorAt(position, wait);
    return { from, early: position - from.extent.start };
  }

  /** Unless the list has a `zero`, a segment's first frame has the position that the list gives it. */
  positioner(from: Cursor): Positioner {
    let base: { index: number; pts: Ticks; position: Seconds } | undefined;
    return (frame, { pts, dts }) => {
      const { index, start } = frame.extent;
      if (base?.index !== index) {
        const isFromStart = index !== from.extent.index || from.offset === from.extent.from;
        base = { index, pts, position: isFromStart ? start : this.heatPositionOf(frame) };
      }
      const { zero } = this.#list;
      const position =
        zero === undefined
          ? base.position + (pts - base.pts) / SECOND
          : (unwrapNear(pts, zero + start * SECOND) - zero) / SECOND;
      return { position, decodePosition: position - (pts - dts) / SECOND };
    };
  }

  /** A segment nearly always starts with a keyframe, so the first try looks no further back. */
  async keyframeAt(position: Seconds, wait: Wait): Promise<Frame> {
    return (await searchKeyframe(this, position, [-ROUNDING, ...LOOK_BACK], wait)).frame;
  }

  async keyframeNear(position: Seconds, { scale, stillSeconds }: TrickHint, wait: Wait): Promise<Frame | undefined> {
    // A segment is read from its start, which is where its positions count from.
    const from = await this.#cursorAt(position, wait);
    const takesFirst = Math.abs(scale) * stillSeconds >= (from.extent.duration ?? 0);
    let found: Frame | undefined;
    await readFrames(this, from, { ahead: 0, signal: wait.signal }, (frame) => {
      if (found && frame.position > position) return true;
      if (frame.picture !== "dependent") found = frame;
      return frame.position > position + LONGEST_GOP || (found !== undefined && takesFirst);
    });
    return found;
  }
}
