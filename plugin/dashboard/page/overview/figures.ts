import type { FaultCounts, Stats } from "../shapes.ts";

export type Figures = ReturnType<typeof figuresOf>;

/** Nothing, where there is nothing to divide by: a gap in a chart, not a zero. */
const ratio = (part: number, whole: number): number | undefined => (whole > 0 ? part / whole : undefined);

export const faultsIn = ({ continuityErrors, transportErrors, syncLosses }: FaultCounts): number =>
  continuityErrors + transportErrors + syncLosses;

/** The bound of the bucket that holds this share of the bursts. Past the last bound, that bound. */
function quantile(bounds: readonly number[], counts: readonly number[], share: number): number | undefined {
  let left = share * counts.reduce((sum, count) => sum + count, 0);
  if (left === 0) return undefined;
  const bucket = counts.findIndex((count) => {
    left -= count;
    return left <= 0;
  });
  return bounds[bucket] ?? bounds.at(-1);
}

/**
 * Turns counters into what has happened lately. Rates are since `last`. Faults are since `earlier`, so that a
 * brief one stays on the screen for long enough to be read.
 */
export function figuresOf(earlier: Stats, last: Stats, now: Stats) {
  const { playout, cache } = now;
  const rise = (read: (stats: Stats) => number, since = last): number => read(now) - read(since);
  const perSecond = (read: (stats: Stats) => number) => ratio(rise(read), now.uptimeSeconds - last.uptimeSeconds);
  const hits = rise((stats) => stats.cache.hitBytes, earlier);
  const misses = rise((stats) => stats.cache.missBytes, earlier);
  const fills = rise((stats) => stats.cache.fills, earlier);
  const fillSeconds = rise((stats) => stats.cache.fillSeconds, earlier);
  const bursts = playout.lateness.counts.map((_, n) => rise((stats) => stats.playout.lateness.counts[n] ?? 0));
  const loads = playout.pacers.map((_, n) => perSecond((stats) => stats.playout.pacers[n]?.cpuSeconds ?? 0) ?? 0);
  const { starting, playing, paused, stalled } = playout.sessions;
  return {
    at: Date.now() / 1000,
    sessions: starting + playing + paused + stalled,
    troubles: now.troubles,
    /** The channels and multiplexes that are in trouble, whether or not anyone watches them. */
    troubled: [
      ...now.channels.flatMap(({ name, trouble }) => (trouble ? { ...trouble, of: `Channel ${name}` } : [])),
      ...now.multiplexes.flatMap(({ name, trouble }) => (trouble ? { ...trouble, of: `Multiplex ${name}` } : [])),
    ],

    sourceFaults: rise((stats) => faultsIn(stats.playout.sourceFaults), earlier),
    sourceFaultsInAll: playout.sourceFaults,

    originBitrate: perSecond((stats) => stats.cache.originBytes * 8),
    originDown: cache.originDown,
    originFault: cache.originFault,
    // A refusal may be a mistyped title. If the origin refuses everything, it is down.
    originErrors: rise((stats) => stats.cache.originErrors - stats.cache.originRefusals, earlier),
    fillSeconds: ratio(fillSeconds, fills),
    fillsWaiting: cache.fillsWaiting,
    advisedReadAhead: cache.advisedReadAhead,

    hitRatio: ratio(hits, hits + misses),
    memoryBytes: cache.memoryBytes,
    usedBytes: cache.usedBytes,
    pacerLoad: Math.max(0, ...loads),
    loopLoad: perSecond((stats) => stats.eventLoop.activeSeconds) ?? 0,
    lateness50: quantile(playout.lateness.bounds, bursts, 0.5),
    lateness99: quantile(playout.lateness.bounds, bursts, 0.99),
    slips: rise((stats) => stats.playout.slips, earlier),
    refusals: rise((stats) => stats.playout.refusals, earlier),

    streamBitrate: perSecond((stats) => stats.playout.sentBytes * 8),
    httpBitrate: perSecond((stats) => stats.http.sentBytes * 8),
    bookedBitrate: playout.bookedBitrate,
    dropped: rise((stats) => stats.playout.droppedDatagrams, earlier),
    droppedInAll: playout.droppedDatagrams,
  };
}
