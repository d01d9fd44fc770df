import type { Seconds } from "../../adapters/time.ts";

export interface CacheStats {
  memoryBytes: number;
  usedBytes: number;
  /** Booked by streams. */
  reservedBytes: number;
  /** In use by readers or fills. */
  pinnedBytes: number;
  /** Fetched for a reader that has yet to come. */
  prefetchedBytes: number;
  protectedBytes: number;
  /** Seeks, probes and HTTP readers that wait for memory now, and those that have been refused after waiting. */
  memoryWaits: number;
  memoryTimeouts: number;
  objects: number;
  slices: number;
  /** Of the blocks that readers have pinned: those that cost the origin nothing, and the others. */
  hitBytes: number;
  missBytes: number;
  originBytes: number;
  originRequests: number;
  originErrors: number;
  /** Those of the errors that were a clear no, such as 403 or 404. */
  originRefusals: number;
  /** It fails or refuses whatever it is asked, and why. */
  originDown: boolean;
  originFault?: string | undefined;
  evictions: number;
  evictedBytes: number;
  /** Blocks that a reader waited for, and those waits added up. */
  fills: number;
  fillSeconds: Seconds;
  fillsActive: number;
  fillsWaiting: number;
  connectionLimit: number;
  roundTripSeconds: Seconds;
  advisedReadAhead: Seconds;
}
