// What an audience needs, from what a measured load cost.
import type { Seconds } from "../../../adapters/time.ts";
import { spareBlocksOf } from "../../cache/quota/quota.ts";
import { BLOCK_BYTES } from "../../cache/store/store.ts";
import { HIGHEST_LOAD } from "../../playout/output/pacers.ts";
import { blocksFor } from "../../playout/session/stream-memory.ts";
import type { Step } from "./ramp.ts";

/** The least arena, in blocks, in which so many can be booked. */
function capacityFor(booked: number): number {
  let capacity = booked;
  while (capacity < booked + spareBlocksOf(capacity)) capacity = booked + spareBlocksOf(capacity);
  return capacity;
}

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
