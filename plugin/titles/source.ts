import type { Seconds } from "../../adapters/time.ts";
import type { Version } from "../cache/cache.ts";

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
}

export interface Wait {
  /** When the answer is needed, on the cache's clock. */
  readonly deadline: Seconds;
  readonly signal: AbortSignal;
  /** It is for a playing stream, which goes before new sessions and waits through an outage. */
  readonly patient?: boolean;
}

/** A playlist as a list of extents. */
export interface Source {
  /** What the playlist says that the title lasts so far. */
  readonly duration: Seconds;
  /** What a master playlist says of the chosen variant, in bits a second. */
  readonly bitrate?: number;
  /** It is still being added to. */
  readonly live: boolean;
  /** Segments that play has passed over: gaps, and live ones that were gone before their turn. */
  readonly lostSegments: number;
  /** Where play begins when no position is asked for. */
  readonly firstIndex: number;
  /** The extent that holds a position, or the nearest one. */
  indexAt(position: Seconds): number;
  /** The first extent at or after `index`; nothing at the title's end. At a live edge it waits. */
  extent(index: number, wait: Wait): Promise<Extent | undefined>;
}
