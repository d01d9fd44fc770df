import type { Policy } from "./policy.ts";

/** The slice that was read longest ago is the coldest. */
export const lru: Policy = {
  heat: (slice, now) => 1 / (1 + now - slice.readAt),
  rank: (slice) => slice.readAt,
};
