// Puts streams on an edge in this process, and measures what they cost.
import { performance } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { monotonic, type Seconds } from "../../../adapters/time.ts";
import { measureCeiling } from "../../../addon/addon.ts";
import type { Edge, PlayRequest, Session } from "../../index.ts";
import { coresBetween, type Usage, usage } from "./usage.ts";

export interface Started {
  readonly sessions: Session[];
  /** Why streams were refused, if any were. */
  readonly refusal: string | undefined;
  /** From the first request until every stream has sent something. */
  readonly seconds: Seconds;
}

export interface Measured {
  readonly seconds: Seconds;
  /** Of UDP payload. */
  readonly gbps: number;
  readonly cores: Usage;
  readonly gbpsPerCore: number;
  readonly messagesPerSecond: number;
  readonly datagramsPerMessage: number;
  /** How late bursts left: the bound of the histogram's bucket for each percentile. Infinity is past the last. */
  readonly latenessMs: Record<"p50" | "p99" | "p999", number>;
  readonly originGbps: number;
  /** The origin had a request to answer at least half of the time. */
  readonly isOriginBusy: boolean;
  readonly underruns: number;
  readonly slips: number;
  readonly droppedDatagrams: number;
  /** The share of the time for which the busiest pacer, and the event loop, were at work. */
  readonly pacerLoad: number;
  readonly eventLoopLoad: number;
  /** The part of `cores` that is the pacers'. */
  readonly pacerCores: number;
}

/** The stretch at a title's start over which streams are scattered. */
export const SPREAD: Seconds = 20;
const POLL_MS = 20;
const ORIGIN_SAMPLES = 10;

/** Evenly scattered over `[0, 1)`, for any run of `n`. */
export const scattered = (n: number): number => (n * 0.618033988749895) % 1;

export const gigabits = (bytes: number) => (bytes * 8) / 1e9;

/** Fetches titles into RAM. */
export async function warm(edge: Edge, titles: Iterable<string>): Promise<void> {
  for (const title of titles) {
    const headers = { authorization: `Bearer ${edge.token}` };
    const request = new Request(`http://edge/_slicecast/cache/${title}`, { method: "PUT", headers });
    const response = await edge.control.fetch(request);
    const { code, detail } = (await response.json()) as SlicecastError;
    if (!response.ok) throw new SlicecastError(code, detail);
  }
}

export async function untilSending(sessions: readonly Session[]): Promise<void> {
  for (const session of sessions) while (session.sentBytes === 0 && !session.endedAt) await sleep(POLL_MS);
}

/** Asks for all at once. A refusal for want of capacity is a result; any other failure is thrown. */
export async function startStreams(edge: Edge, requests: readonly PlayRequest[]): Promise<Started> {
  const begun = monotonic();
  const outcomes = await Promise.allSettled(requests.map((request) => edge.play(request)));
  const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
  const failure = errors.find((error) => error.code !== "no-capacity");
  if (failure) throw failure;
  const sessions = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : []));
  await untilSending(sessions);
  return { sessions, refusal: errors[0]?.detail, seconds: monotonic() - begun };
}

export async function measure(edge: Edge, duration: Seconds): Promise<Measured> {
  const reading = () => {
    const stats = edge.stats();
    return { ...stats, cpu: usage(stats.playout.pacers), at: monotonic(), loop: performance.eventLoopUtilization() };
  };
  const before = reading();
  let busy = 0;
  for (let n = 0; n < ORIGIN_SAMPLES; n++) {
    await sleep((duration * 1000) / ORIGIN_SAMPLES);
    if (edge.stats().cache.fillsActive > 0) busy++;
  }
  const after = reading();
  const seconds = after.at - before.at;
  const grown = (count: (stats: typeof after) => number | undefined) => (count(after) ?? 0) - (count(before) ?? 0);

  const { bounds, counts } = after.playout.lateness;
  const bursts = counts.map((_, n) => grown(({ playout }) => playout.lateness.counts[n]));
  const percentileMs = (share: number): number => {
    let left = share * bursts.reduce((sum, count) => sum + count, 0);
    const bucket = bursts.findIndex((count) => {
      left -= count;
      return left <= 0;
    });
    return (bounds[bucket] ?? Number.POSITIVE_INFINITY) * 1000;
  };
  const cores = coresBetween(before.cpu, after.cpu, seconds);
  const gbps = gigabits(grown(({ playout }) => playout.sentBytes)) / seconds;
  const messages = grown(({ playout }) => playout.sentMessages);
  const pacerSeconds = after.playout.pacers.map((_, n) => grown(({ playout }) => playout.pacers[n]?.cpuSeconds));
  return {
    seconds,
    gbps,
    cores,
    gbpsPerCore: gbps / cores.total,
    messagesPerSecond: messages / seconds,
    datagramsPerMessage: grown(({ playout }) => playout.sentDatagrams) / Math.max(1, messages),
    latenessMs: { p50: percentileMs(0.5), p99: percentileMs(0.99), p999: percentileMs(0.999) },
    originGbps: gigabits(grown(({ cache }) => cache.originBytes)) / seconds,
    isOriginBusy: busy >= ORIGIN_SAMPLES / 2,
    underruns: grown(({ playout }) => playout.underruns),
    slips: grown(({ playout }) => playout.slips),
    droppedDatagrams: grown(({ playout }) => playout.droppedDatagrams),
    pacerLoad: Math.max(...pacerSeconds) / seconds,
    pacerCores: pacerSeconds.reduce((sum, one) => sum + one, 0) / seconds,
    eventLoopLoad: performance.eventLoopUtilization(after.loop, before.loop).utilization,
  };
}

/** The Gb/s that a core sends unpaced. A mean message size between two whole ones is taken as a mix of both. */
export function ceilingGbpsPerCore(
  to: { host: string; port: number; fastPath?: boolean | undefined },
  meanDatagrams: number,
  seconds: Seconds,
): number {
  const smaller = Math.max(1, Math.floor(meanDatagrams));
  const mix = [
    { size: smaller, share: 1 - Math.max(0, meanDatagrams - smaller) },
    { size: smaller + 1, share: meanDatagrams - smaller },
  ].filter(({ share }) => share > 0);
  let datagrams = 0;
  let cost = 0;
  for (const { size, share } of mix) {
    const { bytes, cpuSeconds } = measureCeiling({ ...to, datagramsPerMessage: size, seconds: seconds / mix.length });
    datagrams += share * size;
    cost += (share * size * cpuSeconds) / gigabits(bytes);
  }
  return datagrams / cost;
}
