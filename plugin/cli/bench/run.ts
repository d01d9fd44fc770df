// This folder has the parts of `bench`. Here is one whole benchmark: an edge in this process, under a rising load.

import { lookup } from "node:dns/promises";
import { availableParallelism, cpus, release } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { configure } from "../../config.ts";
import { authority } from "../../http/listen.ts";
import { createEdge, type Edge, type PlayRequest } from "../../index.ts";
import type { FarEnd } from "./far-end.ts";
import { ceilingGbpsPerCore, gigabits, measure, SPREAD, scattered, startStreams, warm } from "./load.ts";
import type { BenchOptions } from "./options.ts";
import { faultOf, type Limit, nextLoad, originShortfall, refusalOf, type Step } from "./ramp.ts";
import { readMachine, settingsOf } from "./settings.ts";
import { needsOf } from "./sizing.ts";
import { untilFaultedIn } from "./usage.ts";

export type Result = Awaited<ReturnType<typeof runBench>>;

/** What a title has beyond that and a step, for the streams to start in. */
const MARGIN: Seconds = 20;
const MOST_CACHED_TITLES = 100;
/** An origin that seems too slow gets this much longer to show otherwise. */
const ORIGIN_RECHECK: Seconds = 4;
/** Burstiness is measured with the port this full, by at most this many streams, since all of them are received. */
const PORT_FILL = 0.75;
const MOST_PORT_STREAMS = 500;

export async function runBench(options: BenchOptions, farEnd: FarEnd, onStep: (step: Step) => void) {
  const { bitrate, missRatio, seconds, viewers, memory, burstMs, threads, gso, zeroCopy, fastPath } = options;
  const { address: host } = await lookup(farEnd.url.hostname.replace(/[[\]]/g, ""));
  const title = options.origin ?? new URL("/title.ts", farEnd.url).href;
  // Under whatever name it is asked for, the origin gives the one title.
  const source = { origin: new URL("/", title).href, sign: () => title };
  const edgeOptions = {
    ...source,
    destinations: [host],
    memory,
    burstMs,
    minBurstMs: options.minBurstMs,
    threads,
    cpus: options.cpus,
    gso,
    zeroCopy,
    fastPath,
  };
  const config = configure(edgeOptions);
  const duration = SPREAD + seconds + MARGIN;
  const fitting = Math.floor(config.memory / 4 / ((bitrate / 8) * duration));
  const cached = Array.from({ length: Math.max(1, Math.min(MOST_CACHED_TITLES, fitting)) }, (_, n) => `hit-${n}.ts`);
  const steps: Step[] = [];
  let ports: number[] = [];

  async function runStep(
    edge: Edge,
    asked: number,
    { refused, portSpeed }: { refused?: string; portSpeed?: number } = {},
  ): Promise<Step> {
    ports = await farEnd.prepare({ streams: asked, bitrate, duration, portSpeed });
    if (missRatio < 1) await warm(edge, cached);
    await untilFaultedIn();
    const requests = ports.map((port, n): PlayRequest => {
      const misses = Math.floor((n + 1) * missRatio) > Math.floor(n * missRatio);
      return {
        title: misses ? `miss-${steps.length}-${asked}-${n}.ts` : (cached[n % cached.length] ?? ""),
        destination: `${options.rtp ? "rtp" : "udp"}://${authority({ host, port })}`,
        // Started together, misses would all reach their next slice together.
        start: misses ? scattered(n) * SPREAD : 0,
      };
    });
    const { originBytes } = edge.stats().cache;
    const { sessions, refusal = refused, seconds: startSeconds } = await startStreams(edge, requests);
    // While streams start, the edge pulls as fast as it can.
    const startGbps = gigabits(edge.stats().cache.originBytes - originBytes) / startSeconds;
    const stop = () => Promise.all(sessions.map((session) => session.stop()));
    if (sessions.length === 0) throw new SlicecastError("no-capacity", refusal ?? "");
    // Hits are admitted first, so what got in is not the mix that was asked for.
    if (refusal && !refused) return stop().then(() => runStep(edge, sessions.length, { refused: refusal, portSpeed }));
    if (options.restamp) await Promise.all(sessions.map((session, n) => session.seek(scattered(n + 1) * SPREAD)));
    await sleep(Math.min(2, seconds / 2) * 1000);
    await farEnd.start();
    const measured = await measure(edge, seconds);
    const received = await farEnd.finish();
    const missShare = Math.floor(asked * missRatio) / asked;
    const otherGbps = [startGbps];
    if (originShortfall(measured, missShare, otherGbps) && measured.underruns === 0)
      otherGbps.push((await measure(edge, ORIGIN_RECHECK)).originGbps);
    const shortfall = originShortfall(measured, missShare, otherGbps);
    const bookedBitrate = Math.max(...sessions.map((session) => session.toJSON().bitrate));
    const ended = sessions.find((session) => session.endedAt)?.toJSON();
    if (ended) {
      const why = ended.error?.detail ?? `the title should last ${duration} s or more`;
      throw new SlicecastError("origin-failed", `a stream ended during the measurement: ${why}`);
    }
    await stop();
    const seen = faultOf(measured, received, options.limitMs);
    // Other work on the machine may pass, but the origin would still be too slow.
    const fault = seen?.resource === "scheduling" ? (shortfall ?? seen) : (seen ?? shortfall);
    return {
      asked,
      streams: sessions.length,
      ...measured,
      bookedBitrate,
      received,
      fault,
      refusal: refusal ? refusalOf(refusal) : undefined,
    };
  }

  const edge = await createEdge(edgeOptions);
  try {
    for (let load = nextLoad(steps, options.maxStreams); load; load = nextLoad(steps, options.maxStreams)) {
      const step = await runStep(edge, load);
      steps.push(step);
      onStep(step);
    }
    const byLoad = steps.toSorted((a, b) => a.streams - b.streams);
    const carried = byLoad.findLast(({ fault }) => !fault);
    const unreached: Limit = { resource: "none", detail: "--max-streams was reached" };
    const limit = carried?.refusal ?? byLoad.find(({ fault }) => fault)?.fault ?? unreached;
    const { portSpeed } = options;
    const filling = Math.ceil((PORT_FILL * portSpeed) / (carried?.bookedBitrate ?? bitrate) - 0.5);
    const toPort =
      carried &&
      (await runStep(edge, Math.max(1, Math.min(filling, carried.streams, MOST_PORT_STREAMS)), { portSpeed }));
    // Of this many ports, the second is not a metered one.
    ports = await farEnd.prepare({ streams: 100, bitrate, duration });
    const { playout } = edge.stats();
    const realtime = playout.pacers.every((pacer) => pacer.realtime);
    const size = (carried ?? steps.at(-1))?.datagramsPerMessage ?? 1;
    return {
      path: options.to ? `to ${host}` : "loopback",
      machine: { cpu: cpus()[0]?.model, cores: availableParallelism(), kernel: release(), node: process.version },
      load: { bitrate, missRatio, rtp: options.rtp, restamp: options.restamp, burstMs: config.burstMs },
      pacers: playout.pacers.length,
      carried: carried ?? null,
      limit,
      ceilingGbpsPerCore: ceilingGbpsPerCore({ host, port: ports[1] ?? 0, fastPath }, size, Math.min(2, seconds)),
      settings: settingsOf(await readMachine(), {
        gso: playout.gso,
        realtime,
        fastPath: options.to ? playout.fastPathMessages > 0 : undefined,
      }),
      burstiness: toPort?.received.portQueue ? { streams: toPort.streams, ...toPort.received.portQueue } : null,
      needed: carried && needsOf(viewers, carried, config),
      steps,
    };
  } finally {
    await edge.close();
  }
}
