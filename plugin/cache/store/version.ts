import type { Fields } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";

/** One state of one object. It keeps its identity, and stays usable by those who hold it after eviction or a purge. */
export interface Version {
  readonly key: string;
  /** Rises while the object grows. */
  readonly length: number;
  readonly growing: boolean;
  /** A new object after each revalidation. */
  readonly headers: Fields;
  /** False for what the origin marks private or no-store: each `open` then gets a version of its own. */
  readonly shared: boolean;
  readonly lifetime: Seconds;
  /** Includes the age that the origin stated. */
  age(now: Seconds): Seconds;
  isFresh(now: Seconds, maxAge?: Seconds): boolean;
}
