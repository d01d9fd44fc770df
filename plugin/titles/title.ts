// A title is whatever can be played: it gives timed packets from a position, finds keyframes and describes its tracks.
// Each kind has a folder, and `open.ts` picks one. The files here read and search the packets of every kind.
import type { Track } from "../../adapters/mpegts/format.ts";
import type { SurveyOptions } from "../../adapters/mpegts/timing/survey.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Sharing } from "../cache/cache.ts";
import type { Reading, ReadingOptions, ScanOptions } from "./reading.ts";
import type { Cursor, Frame, Location, Mark, Schedule, Wait } from "./source.ts";
import type { Span } from "./span.ts";

export interface TitleOptions extends SurveyOptions {
  readonly maxVariantBitrate?: number;
  readonly schedule?: Schedule;
  /** The stream cannot rise far above its booking, so a playlist's rate is worth a few more segments to measure. */
  readonly samplesRate?: boolean;
  /** Play is about to begin at the title's first byte. */
  readonly startsAtHead?: boolean;
}

/** What trick play knows that makes its next keyframe cheaper to find. */
export interface TrickHint {
  /** The keyframe that it shows now. */
  readonly last: Frame;
  /** The rate that it expects from there on. */
  readonly bytesPerSecond: number;
  readonly scale: number;
  /** How long each keyframe is shown. */
  readonly stillSeconds: Seconds;
}

/** The part of a live title that can be played. It moves on as the source sends. */
export interface LiveWindow {
  /** The oldest position. */
  readonly from: Seconds;
  /** Where a viewer begins who asks for no position. */
  readonly live: Seconds;
  /** Whether a viewer who is still there must move on, since the memory is wanted. */
  hasLeft(position: Seconds): boolean;
}

export interface Title {
  readonly key: string;
  /** Where play begins when no position is asked for. */
  readonly start: Cursor;
  readonly duration: Seconds;
  /** The mean, of 188-byte packets. */
  readonly bitrate: number;
  /** The highest rate over a second that is known so far. It rises as viewers read on. */
  readonly peakBitrate: number;
  /** Set where its viewers together need book no more than its size. */
  readonly sharing?: Sharing | undefined;
  /** At its start. */
  readonly tracks: readonly Track[];
  /** It is still being added to. */
  readonly isLive: boolean;
  /** Set where only its latest part is kept. */
  readonly window?: LiveWindow | undefined;
  /** Set where its source has a clock of its own: the seconds of that for each of ours. */
  readonly clockRate?: number | undefined;
  /** A position means the same to every opening of the title. */
  readonly hasFixedPositions: boolean;
  /** It was not made for broadcast, so its PAT and PMT must be repeated. */
  readonly hasSparseTables: boolean;
  /** Segments that play has passed over. */
  readonly lostSegments: number;
  /** What its viewers should be told, such as a track that is left out. */
  readonly notes: readonly string[];
  /** Set while a live source is not delivering, to say so. */
  readonly trouble?: string | undefined;
  /** Rises whenever reading has shown that positions lie elsewhere than was thought. */
  readonly revision: number;
  /** The mean rate between two positions without null packets, where that is known for sure. */
  payloadBitrate(from: Seconds, to: Seconds | undefined): number | undefined;
  /** Between positions and times of day, in milliseconds since the epoch, where the title tells those. */
  positionAt?(time: number): Seconds | undefined;
  timeAt?(position: Seconds): number | undefined;
  /** Between positions and places in the source, which mean the same to every opening of a playlist. */
  markAt?(position: Seconds): Mark | undefined;
  positionOfMark?(mark: Mark): Seconds | undefined;
  /** Timed packets for a stream, which reads ahead within its reserve and waits through an outage. */
  read(cursor: Cursor, options: Omit<ReadingOptions, "isStream">): Reading;
  /** Hands timed packets to `visit`, which must not keep them, until it returns true or the title ends. */
  scan(cursor: Cursor, options: ScanOptions, visit: (span: Span) => boolean): Promise<void>;
  /** The last keyframe at or before a position; if there is none, the title's first. */
  keyframeAt(position: Seconds, wait: Wait): Promise<Frame>;
  /** A keyframe about there, for as few bytes as can be; nothing in a stretch that has none. */
  keyframeNear(position: Seconds, hint: TrickHint, wait: Wait): Promise<Frame | undefined>;
  /** A place's position as its bytes tell it, which is the measure of the cache's heat. */
  heatPositionOf(location: Location): Seconds;
}
