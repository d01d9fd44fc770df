import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Extent, Wait } from "../source.ts";
import type { Title } from "../title.ts";

/** Names for positions that mean the same to another opening of the title. */
export type Places = Required<Pick<Title, "markAt" | "positionOfMark" | "timeAt" | "positionAt">>;

/** What a segmented kind of title provides: its extents, each with a duration. */
export interface SegmentList {
  /** What the playlist says that the title lasts so far. */
  readonly duration: Seconds;
  /** What a master playlist says of the chosen variant, in bits a second. */
  readonly bitrate?: number;
  /** The highest rate that a playlist or an index states. */
  readonly peakBitrate?: number;
  /** Of all its extents, where an index tells. */
  readonly bytes?: number;
  /** Of every extent, where it is known without a probe. */
  readonly format?: Format | undefined;
  /** The presentation time of position zero, where one clock runs through every extent. */
  readonly zero?: Ticks;
  readonly places?: Places;
  readonly notes?: readonly string[];
  /** Its PAT and PMT come as often as broadcast needs them. */
  readonly hasFrequentTables?: boolean;
  /** It is still being added to. */
  readonly live: boolean;
  /** Segments that play has passed over: gaps, and live ones that were gone before their turn. */
  readonly lostSegments: number;
  /** Where play begins when no position is asked for. */
  readonly firstIndex: number;
  /** The extent that holds a position, or the nearest one. A list that knows its keyframes gives that of the last one. */
  indexAt(position: Seconds): number;
  /** The first extent at or after `index`; nothing at the title's end. At a live edge it waits. */
  extent(index: number, wait: Wait): Promise<Extent | undefined>;
}
