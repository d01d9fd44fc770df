// How much memory a window takes.
import { SlicecastError } from "../../../../adapters/errors.ts";
import { PACKET_BYTES } from "../../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../../adapters/time.ts";
import type { Cache } from "../../../cache/cache.ts";

export interface WindowOptions {
  readonly window: Seconds;
  readonly bitrate?: number | undefined;
  readonly program?: number | undefined;
}

/** Kept beyond the window, for viewers that are about to be moved on. */
export const GRACE: Seconds = 4;
/** What is booked before the rate is known, and the most that is read to learn the format. */
export const SURVEY_BYTES = 2 << 20;
/** One block is being filled, and one is leaving. */
export const SPARE_BLOCKS = 2;

/** A block holds whole packets only. */
export const packetBytesIn = ({ blockBytes }: Cache): number => blockBytes - (blockBytes % PACKET_BYTES);

export const blocksFor = (cache: Cache, window: Seconds, bitrate: number): number =>
  Math.ceil(((window + GRACE) * bitrate) / 8 / packetBytesIn(cache)) + SPARE_BLOCKS;

export const leastBlocksFor = (cache: Cache, { window, bitrate = 0 }: WindowOptions): number =>
  Math.max(Math.ceil(SURVEY_BYTES / cache.blockBytes), blocksFor(cache, window, bitrate));

export function memoryError({ blockBytes }: Cache, blocks: number): SlicecastError {
  const needed = `${((blocks * blockBytes) / 2 ** 20).toFixed(1)} MiB`;
  const detail = `Live channels need ${needed} of memory, and that is not free. Raise "memory", or shorten "window".`;
  return new SlicecastError("no-capacity", detail);
}
