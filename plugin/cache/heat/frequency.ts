import type { Seconds } from "../../../adapters/time.ts";
import type { Policy, Usage } from "./policy.ts";

export const READS_HALF_LIFE: Seconds = 1800;

const decay = (slice: Usage, now: Seconds): number => 2 ** ((slice.readAt - now) / READS_HALF_LIFE);

export const readsAt = (slice: Usage, now: Seconds): number => slice.reads * decay(slice, now);

/** A count of reads that halves every 30 minutes. The fetch counts as the first, read or not. */
export const frequency: Policy = {
  heat: (slice, now) => Math.max(1, slice.reads) * decay(slice, now),
  rank: (slice) => Math.log2(Math.max(1, slice.reads)) + slice.readAt / READS_HALF_LIFE,
};
