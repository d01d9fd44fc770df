import undici from "undici/lib/util/cache.js";
import type { Fields } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";

/** Where the origin states no lifetime: a tenth of the time since the last change (RFC 9111, 4.2.2), within these. */
const SHORTEST_GUESS: Seconds = 5;
const LONGEST_GUESS: Seconds = 3600;
/** With no date to judge by. */
const BLIND_GUESS: Seconds = 60;
/** For what may change at any moment. */
const LIVE_GUESS: Seconds = 0.5;

/** What RFC 9111 lets a shared cache do with an answer. */
export interface Freshness {
  readonly shared: boolean;
  /** The age at which it becomes stale. */
  readonly lifetime: Seconds;
  /** It may not be served stale. */
  readonly mustRevalidate: boolean;
}

/** `Date.parse` alone would read "-1" as a year. */
export const secondsOf = (date = ""): Seconds => (/\d\d:\d\d:\d\d/.test(date) ? Date.parse(date) / 1000 : Number.NaN);

/** `date` is the origin's own, so its clock need not agree with ours. `age` is what a cache on the way has stated. */
export function freshnessOf(headers: Fields, date: string | undefined, live: boolean, age: Seconds = 0): Freshness {
  const control = undici.parseCacheControlHeader(headers["cache-control"] ?? "");
  const now = secondsOf(date) || Date.now() / 1000;
  // An Expires that is no date, such as 0, means "already".
  const expires = headers.expires === undefined ? undefined : Math.max(0, secondsOf(headers.expires) - now || 0);
  const stated = control["no-cache"] === true ? 0 : (control["s-maxage"] ?? control["max-age"] ?? expires);
  const mustRevalidate = ["no-cache", "must-revalidate", "proxy-revalidate", "s-maxage"].some(
    (name) => name in control,
  );
  const guessed = live ? LIVE_GUESS : guess(now - secondsOf(headers["last-modified"]));
  // A CDN that keeps an object for longer than it lets us would give the same answer if it were asked again at once.
  const lifetimeOf = (seconds: Seconds) =>
    age < seconds || "must-revalidate" in control ? seconds : age + Math.min(seconds, guessed, SHORTEST_GUESS);
  return {
    shared: control.private !== true && !control["no-store"] && !headers.vary?.includes("*"),
    lifetime: typeof stated === "number" ? lifetimeOf(stated) : age + guessed,
    mustRevalidate,
  };
}

const guess = (unchanged: Seconds): Seconds =>
  Number.isNaN(unchanged) ? BLIND_GUESS : Math.min(LONGEST_GUESS, Math.max(SHORTEST_GUESS, unchanged / 10));
