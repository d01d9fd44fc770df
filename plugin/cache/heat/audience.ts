import type { Seconds } from "../../../adapters/time.ts";
import { READS_HALF_LIFE, readsAt } from "./frequency.ts";
import type { Policy } from "./policy.ts";

/** The playing time of 8 MiB at 3.75 Mb/s: a slice that a viewer reaches in this time has heat 1. */
const UNIT: Seconds = 18;

/** The sooner a slice is read again, the hotter: by the nearest viewer, or by one who has yet to start the title. */
export const audience: Policy = {
  heat(slice, now) {
    const { title, start, end } = slice;
    const present = 1 / (1 + title.distance(start, end, now));
    const future = 1 / (start + 1 / title.startRate(now));
    // A plain object may be read in any order, so its repeated reads count too.
    const repeated = slice.placed ? 0 : ((readsAt(slice, now) - 1) * Math.LN2) / READS_HALF_LIFE;
    return UNIT * Math.max(present, future, repeated);
  },
};
