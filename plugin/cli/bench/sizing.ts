// What an audience needs, from what a measured load cost.
import type { Seconds } from "../../../adapters/time.ts";
import { HIGHEST_LOAD } from "../../playout/output/pacers.ts";
import { blocksFor } from "../../playout/session/stream-memory.ts";
import type { Step } from "./ramp.ts";

const BLOCK_BYTES = 256 << 10;

/** The cache keeps one block in 16, and at least four, from being booked. */
const capacityFor = (booked: number): number => booked + Math.max(4, Math.ceil(booked / 15));

/** No two viewers are taken to share a title. */
export function needsOf(
  viewers: number,
  {
    streams,
    gbps,
    cores,
    pacerCores,
    bookedBitrate,
  }: Pick<Step, "streams" | "gbps" | "cores" | "pacerCores" | "bookedBitrate">,
  { readAhead, sliceSize }: { readAhead: Seconds; sliceSize: number },
) {
  const scale = viewers / streams;
  const threads = Math.max(1, Math.ceil((scale * pacerCores) / HIGHEST_LOAD));
  const blocks = capacityFor(viewers * blocksFor(readAhead, bookedBitrate, BLOCK_BYTES));
  return {
    viewers,
    gbps: scale * gbps,
    threads,
    // Admission counts whole pacers, and JavaScript cannot use what they leave.
    cores: threads + Math.max(1, Math.ceil((scale * (cores.total - pacerCores)) / HIGHEST_LOAD)),
    memoryBytes: Math.ceil((blocks * BLOCK_BYTES) / sliceSize) * sliceSize,
  };
}
