// What the sender carries, and at what cost.
import { SPREAD, scattered } from "../../../plugin/cli/bench/load.ts";
import { type Peer, runPeer } from "./peers.ts";
import { type Figures, nothingLost, show, target } from "./report.ts";
import type { Rig, Run } from "./rig.ts";

/** As many as multicat carries well within one core. */
const MULTICAT_STREAMS = 100;
const THIN_BITRATE = 250_000;

// Benchmarks that are named together share these runs.
const multicats = new Map<Peer, Figures>();
let untouched: Run | undefined;

export async function multicat(rig: Rig, peer: Peer = "multicat") {
  const figures = multicats.get(peer) ?? (await runPeer(rig, peer, MULTICAT_STREAMS, { seconds: 10 }));
  multicats.set(peer, figures);
  return show(peer, figures);
}

/** Gives the percentage of the UDP stack's. The fast path has a higher one of its own, which is shown too. */
async function showCeiling(run: Run) {
  const percentOf = async (whose: string, fastPath: boolean) => {
    const gbpsPerCore = await run.ceiling(fastPath);
    const percent = (100 * run.gbpsPerCore) / gbpsPerCore;
    console.log(
      `    ${whose} ceiling is ${gbpsPerCore.toFixed(1)} Gb/s a core, so this is ${percent.toFixed(0)}% of it`,
    );
    return percent;
  };
  if (run.load.edge?.fastPath) await percentOf("the fast path's", true);
  return percentOf("the UDP stack's", false);
}

export async function relay(rig: Rig) {
  const run = show("slicecast", await rig.run({}));
  untouched = run;
  const ofCeiling = await showCeiling(run);
  const [normal, realtime] = [await multicat(rig), await multicat(rig, "multicat, real-time")];
  nothingLost(run);
  target("cores", run.cores.total, "at most", 1);
  target("times multicat per core", run.gbpsPerCore / normal.gbpsPerCore, "at least", 15);
  target("times real-time multicat per core", run.gbpsPerCore / realtime.gbpsPerCore, "at least", 12);
  target("percent of the UDP stack's ceiling", ofCeiling, "at least", 80);
  target("jitter in ms", run.received.jitterMs, "at most", 20);
  console.log(
    `    ${(run.bytesOverIdle / 1e6).toFixed(0)} MB more than the idle edge, before it had cached the titles`,
  );
  target("KB a stream beside the arena", run.bytesPerStream && run.bytesPerStream / 1000, "at most", 50);
}

export async function segmenting(rig: Rig) {
  const run = show("slicecast, the kernel segmenting", await rig.run({ segmentation: "kernel", seconds: 15 }));
  await showCeiling(run);
  console.log(`    ${(run.gbpsPerCore / (await multicat(rig)).gbpsPerCore).toFixed(1)} times multicat per core`);
  nothingLost(run);
}

export async function restamp(rig: Rig) {
  const { streams, seconds } = rig.loadOf({ seconds: 15 });
  let failed = 0;
  const seek = (count: number, perSecond: number, position: (n: number) => number) => async (subject) => {
    failed += await subject.seek(
      Array.from({ length: count }, (_, n) => position(n)),
      perSecond,
    );
  };
  // To one position, so that the streams share the CPU's cache as much as untouched ones do.
  const before = seek(streams, 1000, () => 10);
  const plain = show("untouched", untouched ?? (await rig.run({ seconds })));
  const restamped = show("all restamped", await rig.run({ seconds }, { before }));
  target("CPU against untouched", plain.gbpsPerCore / restamped.gbpsPerCore, "at most", 1.3);
  nothingLost(restamped);
  const hooks = { before, during: seek(Math.round(200 * seconds), 200, (n) => scattered(n) * SPREAD) };
  nothingLost(show("and 200 seeks a second", await rig.run({ seconds }, hooks)));
  target("failed seeks", failed, "exactly", 0);
}

export async function fec(rig: Rig) {
  const load = { rtp: true, seconds: 15 };
  const plain = show("RTP", await rig.run(load));
  const run = show("RTP with 10x10", await rig.run({ ...load, fec: "10x10" }));
  nothingLost(run);
  target("CPU against plain RTP", run.cores.total / plain.cores.total, "at most", 1.4);
}

export async function single(rig: Rig) {
  const run = show(
    "slicecast, burstMs 0",
    await rig.run({ streams: 400, seconds: 15, edge: { memory: "2GiB", burstMs: 0 }, titles: 20 }),
  );
  await showCeiling(run);
  const normal = await multicat(rig);
  await multicat(rig, "multicat, real-time");
  nothingLost(run);
  target("times multicat per core", run.gbpsPerCore / normal.gbpsPerCore, "at least", 4);
  target("jitter in ms, against multicat's", run.received.jitterMs, "at most", normal.received.jitterMs ?? 0);
}

export async function miss(rig: Rig) {
  const run = show(
    "1,000 that all miss",
    await rig.run({ streams: 1000, titles: 0, seconds: 40, edge: { memory: "4GiB" } }),
  );
  nothingLost(run);
  target("seconds until all had started", run.startSeconds, "at most", 5);
  target("cores", run.cores.total, "at most", 1);
}

export async function allMiss(rig: Rig) {
  nothingLost(show("2,000 that all miss", await rig.run({ titles: 0 })));
}

export async function full(rig: Rig) {
  // Each stream books 2.6 MB, whether or not its title is shared.
  const run = show("slicecast", await rig.run({ streams: 4000, seconds: 300, titles: 50, edge: { memory: "12GiB" } }));
  nothingLost(run);
  target("jitter in ms", run.received.jitterMs, "at most", 20);
}

export async function scale(rig: Rig) {
  const thin = async (streams: number) => {
    const run = await rig.run({ streams, bitrate: THIN_BITRATE, seconds: 15, edge: { memory: "12GiB" } });
    const microseconds = (run.cores.total / run.messagesPerSecond) * 1e6;
    nothingLost(show(`thin, ${microseconds.toFixed(2)} µs a message`, run));
    return microseconds;
  };
  const few = await thin(1000);
  target("cost of a message at ten times the streams", (await thin(10_000)) / few, "at most", 1.5);
}

export async function load(rig: Rig) {
  const run = show("slicecast", await rig.run({}));
  await showCeiling(run);
  nothingLost(run);
}
