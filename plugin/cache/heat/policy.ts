import type { Seconds } from "../../../adapters/time.ts";
import type { TitleAudience } from "./title-audience.ts";

export const HEAT_NAMES = ["audience", "frequency", "lru"] as const;
export type HeatName = (typeof HEAT_NAMES)[number];

/** What a policy may know of a cached slice. */
export interface Usage {
  readonly title: TitleAudience;
  /** False for a plain HTTP object, whose positions are only its byte offsets at a nominal rate. */
  readonly placed: boolean;
  /** The stretch of the title that eviction would take. */
  readonly start: Seconds;
  readonly end: Seconds;
  /** Whole reads of the slice, decayed up to `readAt`. */
  readonly reads: number;
  readonly readAt: Seconds;
}

export interface Policy {
  /** How much the slice is wanted; 1 is about that of a slice that has just been prefetched. */
  heat(slice: Usage, now: Seconds): number;
  /** A number in the same order as `heat` that time alone does not change, if the policy has one. */
  rank?(slice: Usage): number;
}
