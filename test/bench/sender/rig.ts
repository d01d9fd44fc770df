// The test network with an origin and a probe in it, and one run of the edge there.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { SPREAD, scattered } from "../../../plugin/cli/bench/load.ts";
import { withMetered } from "../../../plugin/cli/bench/meter.ts";
import type { EdgeOptions } from "../../../plugin/index.ts";
import { createNetwork, FIRST_DROPPED_PORT, NETWORKS, QAM, qamHost } from "../../support/network.ts";
import type { Remote } from "../../support/remote.ts";
import { startOrigin, titleFile } from "./origin.ts";
import { measureQueue } from "./queue.ts";

export type Subject = Remote<typeof import("./subject.ts")>["call"];
export type Rig = Awaited<ReturnType<typeof createRig>>;
export type Run = Awaited<ReturnType<Rig["run"]>>;

export const DEFAULT_LOAD = {
  streams: 2000,
  seconds: 60,
  bitrate: 3_750_000,
  vbr: false,
  rtp: false,
  /** An FEC matrix for RTP, such as 10x10. */
  fec: "",
  /** How many titles the streams share. Zero gives each stream its own. */
  titles: 100,
  /** Whether shared titles are fetched into RAM first. */
  cached: true,
  /** Streams start anywhere in their titles' first so many seconds. One that skips any is restamped. */
  spread: 0,
  /** How many hosts the streams go to. */
  hosts: 40,
  /** Puts the streams into multiplexes of 38.8 Mb/s, so many to each. */
  programsPerCarrier: 0,
  /** The streams are asked for one by one over so many seconds, or else all at once. */
  startOver: 0,
  /** If set, so many are asked for at a time, and each answer is followed by the next request. */
  callsAtOnce: 0,
  /** The streams are asked for as soon as a new edge is open, while its arena is still being faulted in. */
  justStarted: false,
  segmentation: "device" as "device" | "kernel",
  /** The folder whose build is measured. */
  checkout: fileURLToPath(new URL("../../..", import.meta.url)),
};

export type Load = typeof DEFAULT_LOAD & {
  edge?: Partial<EdgeOptions>;
  other?: string;
  /** One in the origin's folder, in place of a synthetic title. */
  file?: string;
  /** How stream `n` differs from the rest. */
  vary?: (n: number) => Partial<Pick<Load, "vbr" | "rtp" | "titles">>;
};

export interface Hooks {
  /** Runs once the streams have started, before the measurement. */
  before?(subject: Subject): Promise<unknown>;
  during?(subject: Subject, pid: number): Promise<unknown>;
  /** Leaves the streams playing. */
  keep?: boolean;
}

const SETTLE_MS = 1500;
/** Titles come in few lengths, so that runs share files and cached titles. They leave time to start and seek in. */
export const titleOf = ({ bitrate, vbr, seconds, spread }: Load) =>
  titleFile({ bitrate, vbr, duration: 50 * Math.ceil((Math.max(spread, SPREAD) + Math.max(seconds, 60) + 20) / 50) });

/** `flags` outrank what a benchmark asks for. */
export async function createRig(flags: Partial<Load>, { switchPort = false } = {}) {
  const network = createNetwork({ switchPort });
  const probe = network.qam.load<typeof import("./probe.ts")>(new URL("./probe.ts", import.meta.url));
  const [origin, metered] = await Promise.all([startOrigin(network.sender), probe.call.ports()]);
  let current: { key: string; process: Remote<typeof import("./subject.ts")>; idleBytes: number } | undefined;
  let runs = 0;

  /** The last edge is used again where the options are the same, since to fault its arena in takes seconds. */
  async function edgeWith({ checkout, edge: options, justStarted }: Load) {
    const key = JSON.stringify([checkout, options]);
    if (current?.key === key && !justStarted) return current;
    await current?.process.close();
    const process = network.sender.load<typeof import("./subject.ts")>(new URL("./subject.ts", import.meta.url));
    await process.call.open(checkout, { origin: origin.url, destinations: NETWORKS, ...options }, justStarted);
    current = { key, process, idleBytes: (await process.call.memory()).rss };
    return current;
  }

  const loadOf = (wanted: Partial<Load>): Load => ({
    ...DEFAULT_LOAD,
    ...wanted,
    ...flags,
    // A flag may shorten a part of a benchmark, but not lengthen it.
    seconds: Math.min(
      wanted.seconds ?? Number.POSITIVE_INFINITY,
      flags.seconds ?? wanted.seconds ?? DEFAULT_LOAD.seconds,
    ),
    edge: { memory: "8GiB", ...wanted.edge, ...flags.edge },
  });

  const destinations = (streams: number, hosts: number) =>
    withMetered(
      streams,
      metered.map((port) => ({ host: QAM.v4, port })),
      (n) => ({
        host: n % hosts === 0 ? QAM.v4 : qamHost(n % hosts),
        port: FIRST_DROPPED_PORT + 6 * Math.floor(n / hosts),
      }),
    );

  /** Runs `measure`, and says what the probe received meanwhile. The queue comes afterwards, since a capture costs CPU. */
  async function observe<Result>(measure: () => Promise<Result>) {
    await sleep(SETTLE_MS);
    await probe.call.start();
    const measured = { ...(await measure()), received: await probe.call.finish() };
    return { ...measured, queueKiB: switchPort ? null : (await measureQueue(network.qam)) / 1024 };
  }

  async function run(wanted: Partial<Load>, hooks: Hooks = {}) {
    const load = loadOf(wanted);
    const earlier = current;
    const { process, idleBytes } = await edgeWith(load);
    const subject = process.call;
    const { streams, programsPerCarrier: programs } = load;
    const loadAt = (n: number): Load => ({ ...load, ...load.vary?.(n) });
    const isCached = (n: number) => load.cached && loadAt(n).titles > 0;
    const cold = `/cold-${runs++}`;
    const outputs = destinations(Math.ceil(streams / (programs || 1)), load.hosts).map(
      ({ host, port }, n) => `${loadAt(n).rtp ? "rtp" : "udp"}://${host}:${port}${load.fec && `?fec=${load.fec}`}`,
    );
    const requests = Array.from({ length: streams }, (_, n) => ({
      title: `${load.file ?? titleOf(loadAt(n))}${isCached(n) ? "" : cold}/${n % (loadAt(n).titles || streams)}.ts`,
      ...(programs ? { multiplex: `${Math.floor(n / programs)}` } : { destination: outputs[n] }),
      start: scattered(n) * load.spread,
    }));
    network.segmentIn(load.segmentation);
    await subject.warm([...new Set(requests.filter((_, n) => isCached(n)).map(({ title }) => title))]);

    const { rss: cachedBytes } = await subject.memory();
    const [counted, { playout: before }] = [network.counted(), await subject.stats()];
    if (programs) await subject.multiplex(outputs);
    const started = await (load.callsAtOnce > 0
      ? subject.startInTurn(requests, load.callsAtOnce)
      : subject.start(requests, load.startOver));
    await hooks.before?.(subject);
    const measured = await observe(async () => {
      const [window] = await Promise.all([subject.measure(load.seconds), hooks.during?.(subject, process.pid)]);
      return window;
    });
    const { rss } = await subject.memory();
    const [early] = hooks.keep ? [] : await subject.stop();
    if (early) throw new Error(`A stream ended before its time: ${early}`);
    const { playout: after } = await subject.stats();
    return {
      ...measured,
      load,
      streams: started.streams,
      refusal: started.refusal,
      startSeconds: started.seconds,
      slowestCallMs: started.slowestCallMs,
      // An edge that is used again has the memory of its earlier streams to hand.
      bytesPerStream: current === earlier ? null : (rss - cachedBytes) / started.streams,
      /** With what it took to cache the titles, and what earlier runs left. */
      bytesOverIdle: rss - idleBytes,
      realtime: after.pacers.every(({ realtime }) => realtime),
      // These three count from the first request to the last stop.
      underruns: after.underruns - before.underruns,
      droppedDatagrams: after.droppedDatagrams - before.droppedDatagrams,
      missingBytes: after.sentBytes - before.sentBytes - (network.counted().payloadBytes - counted.payloadBytes),
      /** Call it before the next run, which may segment elsewhere. */
      ceiling: (fastPath = false) =>
        subject.ceiling({ host: qamHost(0), port: FIRST_DROPPED_PORT, fastPath }, measured.datagramsPerMessage, 3),
    };
  }

  /** Kills the edge, and starts another with the same options. */
  async function restart(wanted: Partial<Load>) {
    await current?.process.close();
    current = undefined;
    return (await edgeWith(loadOf(wanted))).process;
  }

  return {
    network,
    flags,
    restart,
    loadOf,
    destinations,
    observe,
    run,
    close: () => origin.close().then(network.close),
  };
}
