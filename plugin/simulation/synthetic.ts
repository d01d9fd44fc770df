import type { Seconds } from "../../adapters/time.ts";
import { append, type Viewing } from "./viewing.ts";

const DAY: Seconds = 86_400;
const BUSIEST_HOUR = 21;
/** Arrivals at the quietest hour, as a share of those at the busiest. */
const QUIETEST = 0.1;
const SHORTEST_TITLE: Seconds = 20 * 60;
const LONGEST_TITLE: Seconds = 130 * 60;
/** The share of viewers who pick up in the middle of a title. */
const RETURNING = 0.15;

export interface SyntheticAudience {
  titles: number;
  /** Streams at the busiest hour. */
  viewers: number;
  bitrate: number;
  /** Zipf's exponent: the title of rank r is chosen in proportion to r ** -skew. */
  skew: number;
  seed: number;
}

/** Uniform numbers in (0, 1) that depend only on the seed: a counter through an integer hash. */
export function seededRandom(seed: number): () => number {
  let counter = Math.imul(seed, 0x632be5ab);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    const mixed = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    const again = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return (((again ^ (again >>> 16)) >>> 0) + 0.5) / 2 ** 32;
  };
}

/** One day of viewing from midnight, with an evening peak. Many give up early, and a fifth watch to the end. */
export function synthesize({ titles, viewers, bitrate, skew, seed }: SyntheticAudience): Viewing[] {
  const random = seededRandom(seed);
  const lengths = Float64Array.from(
    { length: titles },
    () => SHORTEST_TITLE + random() * (LONGEST_TITLE - SHORTEST_TITLE),
  );
  const weights = lengths.map((_, rank) => (rank + 1) ** -skew);
  let sum = 0;
  const cumulative = weights.map((weight) => (sum += weight));

  const draw = () => {
    const point = random() * sum;
    let rank = 0;
    for (let step = 2 ** Math.floor(Math.log2(titles)); step >= 1; step /= 2) {
      if ((cumulative[rank + step - 1] ?? Infinity) < point) rank += step;
    }
    const length = lengths[rank] as number;
    const position = random() < RETURNING ? random() * length : 0;
    return { rank, length, position, watch: (length - position) * Math.min(1, (random() / 0.8) ** 3) };
  };

  // Little's law: streams are arrivals a second times the mean stay.
  const sample = Array.from({ length: 10_000 }, () => draw().watch);
  const peakRate = (viewers * sample.length) / sample.reduce((a, b) => a + b);
  const trace: Viewing[] = [];
  for (let now = 0; now < DAY; now += -Math.log(random()) / peakRate) {
    const evening = Math.cos(Math.PI * (now / DAY - BUSIEST_HOUR / 24)) ** 4;
    if (now > 0 && random() > QUIETEST + (1 - QUIETEST) * evening) continue;
    const { rank, length, position, watch } = draw();
    append(trace, {
      startMs: Math.round(now * 1000),
      watchMs: Math.ceil(Math.min(watch, DAY - now) * 1000),
      title: `title-${rank + 1}`,
      titleBytes: Math.round((length * bitrate) / 8),
      bitrate,
      offset: Math.floor((position * bitrate) / 8),
    });
  }
  return trace;
}
