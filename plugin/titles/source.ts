// What each kind of title gives to the code that reads and searches all kinds.
import type { SlicecastError } from "../../adapters/errors.ts";
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import type { Picture } from "../../adapters/mpegts/keyframes.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Cache, Version } from "../cache/cache.ts";

/** A stretch of one cached object: a whole file, or one segment of a playlist. */
export interface Extent {
  /** Its number in the title. A live playlist keeps a segment's number as older ones leave. */
  readonly index: number;
  readonly version: Version;
  readonly from: number;
  readonly to: number;
  /** Where it starts in the title. */
  readonly start: Seconds;
  /** What the playlist says that it lasts. A file does not say. */
  readonly duration?: Seconds;
  /** It does not continue the extent before it: a discontinuity, or a gap that was skipped. */
  readonly discontinuous: boolean;
  /** Its continuity counters are known to follow those of the segment before it. */
  readonly isSeamless?: boolean;
}

export interface Wait {
  /** When the answer is needed, on the cache's clock. */
  readonly deadline: Seconds;
  readonly signal: AbortSignal;
  /** It is for a playing stream, which goes before new sessions and waits through an outage. */
  readonly patient?: boolean;
}

export interface Location {
  readonly extent: Extent;
  readonly offset: number;
}

/** A place to read from. */
export interface Cursor extends Location {
  readonly format: Format;
  /** Set where the place is known to start a packet, which has this time. */
  readonly time?: Ticks;
}

/** A frame of the lead PID, as a place to start from. */
export interface Frame extends Cursor {
  readonly time: Ticks;
  readonly picture: Picture;
  /** On the same timeline as `time`. Unset where it cannot be read. */
  readonly pts: Ticks | undefined;
  readonly position: Seconds;
  /** No frame was met before it. */
  readonly isFirst: boolean;
  /** No later frame is shown before this position. */
  readonly decodePosition: Seconds;
}

/** A place in a playlist: so many seconds after the start of the segment with this media sequence number. */
export interface Mark {
  readonly sequence: number;
  readonly offset: Seconds;
}

/** From this byte on, the clock reads this much more than if it had run on. */
export interface Break {
  readonly offset: number;
  readonly jump: Ticks;
}

/** When a title's packets are sent, where something else than its clock says so: a capture's times. */
export interface Schedule {
  /** Rising numbers of packets in the title. */
  readonly packets: ArrayLike<number>;
  /** The time of each. */
  readonly seconds: ArrayLike<Seconds>;
}

export interface NextExtent {
  readonly extent: Extent;
  /** Set if it is another recording. */
  readonly format?: Format | undefined;
}

/** A title's bytes, as extents of cached objects. */
export interface Source {
  readonly cache: Cache;
  /** Times the packets in place of the title's clock. */
  readonly schedule?: Schedule | undefined;
  /** Set where samples found only junk and padding from this offset to the end. */
  readonly mediaEnd?: number | undefined;
  bytesPerSecondOf(extent: Extent): number;
  /** Nothing at the end. At a live edge it waits. */
  after(extent: Extent, wait: Wait): Promise<NextExtent | undefined>;
  /** Takes in that the rest of an extent cannot be read. True if a stream is to go on with the next one. */
  goesOnAfter?(error: SlicecastError): boolean;
  /** Takes in a break that a reader has met, which may move the positions after it. */
  noteBreak?(met: Break): void;
  /** Takes in the rate of a second that a reader has timed. */
  noteBitrate(bitrate: number): void;
}

/** Gives the frames of one scan their positions, in order. */
export type Positioner = (
  frame: Location,
  stamps: { pts: Ticks; dts: Ticks },
) => Pick<Frame, "position" | "decodePosition">;

/** Where to start scanning to pass a position. */
export interface Approach {
  readonly from: Cursor;
  /** How far before the position that is. */
  readonly early: Seconds;
}

/** A source in which positions can be found. */
export interface Seekable extends Source {
  readonly duration: Seconds;
  readonly revision: number;
  /** A second somewhere may take this many times the bytes that `bytesPerSecondOf` says. */
  readonly rateDoubt: number;
  approach(position: Seconds, wait: Wait): Promise<Approach>;
  positioner(from: Cursor): Positioner;
}
