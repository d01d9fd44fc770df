// Opens a file or a playlist, from a few small reads.
import { SlicecastError } from "../../adapters/errors.ts";
import { SECOND, unwrapNear } from "../../adapters/mpegts/clock.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import type { SurveyOptions } from "../../adapters/mpegts/timing/survey.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Cache, Version } from "../cache/cache.ts";
import { type FileOpening, type FileRuler, FileTitle, wholeOf } from "./file/file-title.ts";
import { meanRateOf, type Schedule } from "./file/schedule.ts";
import { type Break, outlineOf, steadyPace } from "./file/time-index.ts";
import { isPlaylist, openPlaylist } from "./hls/playlist.ts";
import { FIRST_PROBE_BYTES, type Head, probeClock, probeHead } from "./probe.ts";
import type { Cursor } from "./reading.ts";
import type { Extent, Source, Wait } from "./source.ts";

export interface TitleOptions extends SurveyOptions {
  readonly maxVariantBitrate?: number;
  readonly schedule?: Schedule;
  /** Play is about to begin at the title's first byte. */
  readonly startsAtHead?: boolean;
}

export interface Title {
  readonly cache: Cache;
  readonly key: string;
  /** Where play begins when no position is asked for. */
  readonly start: Cursor;
  readonly duration: Seconds;
  /** The mean, of 188-byte packets. */
  readonly bitrate: number;
  /** In its head. */
  readonly hasNulls: boolean;
  /** It is still being added to. */
  readonly isLive: boolean;
  readonly lostSegments: number;
  /** Times the packets in place of the title's clock. */
  readonly schedule?: Schedule | undefined;
  /** How positions map to bytes: by a file's own clock, or by a playlist. */
  readonly ruler: FileRuler | { readonly kind: "playlist" };
  /** Takes in a break that a reader has met. A file may then have another `ruler` and `duration`. */
  noteBreak?(met: Break): void;
  bytesPerSecondOf(extent: Extent): number;
  /** The extent that holds a position, with its format. */
  cursorAt(position: Seconds, wait: Wait): Promise<Cursor>;
  /** The next extent, and its format if it is another recording; nothing at the end. At a live edge it waits. */
  after(extent: Extent, wait: Wait): Promise<{ extent: Extent; format?: Format } | undefined>;
}

const FETCHED_AHEAD: Seconds = 1.5;
const MOST_FETCHED_AHEAD = 4 << 20;
/** A title whose clock asks for more is damaged. */
const HIGHEST_BITRATE = 1e9;

/** What a probe found stays with the version that it read, for every session. So no caller's signal cancels it. */
class Findings<T> {
  readonly #byVersion = new WeakMap<Version, Map<string, Promise<T>>>();

  of(version: Version, question: readonly unknown[], find: () => Promise<T>): Promise<T> {
    const answers = this.#byVersion.get(version) ?? new Map<string, Promise<T>>();
    this.#byVersion.set(version, answers);
    const key = question.join();
    let answer = answers.get(key);
    if (!answer) {
      if (answers.size >= 4) answers.delete(answers.keys().next().value as string);
      answer = find();
      answers.set(key, answer);
      answer.catch(() => answers.delete(key));
    }
    return answer;
  }
}

type Opening = Pick<Head, "format" | "hasNulls">;
const segmentFindings = new Findings<Opening>();
const fileFindings = new Findings<FileOpening | "playlist">();

async function probeFile(cache: Cache, extent: Extent, options: TitleOptions, deadline: Seconds) {
  if (isPlaylist(await cache.read(extent.version, 0, Math.min(extent.to, 1024), { deadline }))) return "playlist";
  const { format, hasNulls, points, frames, to } = await probeHead(cache, extent, options, deadline);
  const sample = (share: number) => probeClock(cache, extent, format, Math.floor(extent.to * share), deadline);
  const outlineWith = (samples: (typeof points)[]) => outlineOf([points, ...samples], format, extent.to);
  let outline = outlineWith([]);
  if (to < extent.to && format.clock.kind !== "bitrate") {
    // What play needs first is fetched beside the probes, which saves a start one round trip.
    const headRate = (format.stride * SECOND) / format.ticksPerPacket;
    const fetchAhead = (bytes: number) =>
      options.startsAtHead &&
      cache.prefetch(extent.version, to, Math.min(bytes, MOST_FETCHED_AHEAD), deadline + FETCHED_AHEAD);
    fetchAhead(headRate * FETCHED_AHEAD);
    // Head and tail agree on a constant rate, or else two more samples show whether the clock breaks between them.
    const tail = sample(1);
    if (steadyPace(points)) outline = outlineWith([await tail]);
    if (!steadyPace(points) || outline.kind !== "constant") {
      // A head says little of a variable rate.
      fetchAhead(Math.max(2 * headRate * FETCHED_AHEAD, MOST_FETCHED_AHEAD / 2));
      outline = outlineWith(await Promise.all([sample(1 / 3), sample(2 / 3), tail]));
    }
  }
  const start = outline.landmarks[0]?.time ?? 0;
  const zero = frames.length > 0 ? Math.min(...frames.slice(0, 16).map(({ pts }) => unwrapNear(pts, start))) : start;
  return { format, hasNulls, sampled: { ...outline, zero }, breaks: [] };
}

async function playlistTitle(
  cache: Cache,
  key: string,
  source: Source,
  options: SurveyOptions,
  wait: Wait,
): Promise<Title> {
  const bytesPerSecondOf = ({ from, to, duration }: Extent): number => (to - from) / Math.max(duration ?? 0, 0.01);
  const extentAt = async (index: number, waiting: Wait): Promise<Extent | undefined> => {
    const extent = await source.extent(index, waiting);
    if (extent) {
      const { version, start, from } = extent;
      cache.place(version, { title: key, start, from, bytesPerSecond: bytesPerSecondOf(extent) });
    }
    return extent;
  };
  const opening = (extent: Extent, { deadline }: Wait): Promise<Opening> =>
    segmentFindings.of(extent.version, [extent.from, options.program], async () => {
      const bitrate = bytesPerSecondOf(extent) * 8;
      const { format, hasNulls } = await probeHead(cache, extent, { ...options, bitrate }, deadline);
      return { format, hasNulls };
    });
  const cursorOf = async (index: number, waiting: Wait): Promise<Cursor & Opening> => {
    const extent = await extentAt(index, waiting);
    if (!extent) throw new SlicecastError("invalid-playlist", "The playlist has no segment to play there.");
    return { extent, offset: extent.from, ...(await opening(extent, waiting)) };
  };

  const start = await cursorOf(source.firstIndex, wait);
  return {
    cache,
    key,
    start,
    get duration() {
      return source.duration;
    },
    bitrate: source.bitrate ?? bytesPerSecondOf(start.extent) * 8,
    hasNulls: start.hasNulls,
    get isLive() {
      return source.live;
    },
    get lostSegments() {
      return source.lostSegments;
    },
    ruler: { kind: "playlist" },
    bytesPerSecondOf,
    cursorAt: (position, waiting) => cursorOf(source.indexAt(position), waiting),
    async after({ index }, waiting) {
      const extent = await extentAt(index + 1, waiting);
      return extent && { extent, format: extent.discontinuous ? (await opening(extent, waiting)).format : undefined };
    },
  };
}

export async function openTitle(cache: Cache, key: string, options: TitleOptions, wait: Wait): Promise<Title> {
  const version = await cache.open(key, { ...wait, want: { from: 0, to: FIRST_PROBE_BYTES }, staleIfError: true });
  const extent = wholeOf(version);
  const { schedule } = options;
  const asked = schedule ? { ...options, bitrate: meanRateOf(schedule), ignoresClock: true } : options;
  const found = await fileFindings.of(version, [extent.to, options.program, asked.bitrate, asked.ignoresClock], () =>
    probeFile(cache, extent, asked, wait.deadline),
  );
  const title =
    found === "playlist"
      ? await playlistTitle(cache, key, await openPlaylist(cache, version, options, wait), options, wait)
      : new FileTitle(cache, extent, found, schedule);
  if (!(title.bitrate <= HIGHEST_BITRATE)) {
    const rate = `${Math.round(title.bitrate / 1e6)} Mb/s`;
    throw new SlicecastError("no-clock", `The title's clock asks for ${rate}, and the limit is 1,000 Mb/s.`);
  }
  return title;
}
