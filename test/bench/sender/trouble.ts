// What streams feel of trouble around them.
import { setTimeout as sleep } from "node:timers/promises";
import { DEAD_HOST, NETWORKS, QAM } from "../../support/network.ts";
import { nothingLost, show, target } from "./report.ts";
import { type Rig, type Subject, titleOf } from "./rig.ts";

const JITTER_MS = 20;
const SMALL = { seconds: 10, titles: 10 };

export async function overload(rig: Rig) {
  const capped = NETWORKS.map((network) => ({ network, maxBitrate: "2G" }));
  const limits = {
    memory: { memory: "1GiB" },
    maxBitrate: { memory: "4GiB", destinations: capped },
    threads: { memory: "8GiB", threads: 1, burstMs: 0 },
  };
  for (const [name, edge] of Object.entries(limits)) {
    // The first run finds how many fit.
    const { streams: fitting } = await rig.run({ ...SMALL, edge, streams: 2000, seconds: 0.1 });
    const run = show(`${2 * fitting} asked of ${name}`, await rig.run({ ...SMALL, edge, streams: 2 * fitting }));
    target(
      `streams refused for ${name}`,
      run.refusal?.includes(name) ? run.load.streams - run.streams : 0,
      "at least",
      1,
    );
    nothingLost(run, run.streams);
    target("jitter in ms", run.received.jitterMs, "at most", JITTER_MS);
  }
}

export async function faults(rig: Rig) {
  const load = { ...SMALL, streams: 1000, edge: { memory: "4GiB" } };
  const title = `${titleOf(rig.loadOf(load))}/0.ts`;
  const to = (host: string) => (subject) =>
    subject.start(Array.from({ length: 50 }, (_, n) => ({ title, destination: `udp://${host}:${6000 + n}` })));
  const troubles = {
    "no trouble": undefined,
    "event loop blocked for 2 s": (subject) => sleep(200).then(() => subject.block(2)),
    "50 more to a dead host": to(DEAD_HOST),
    "50 more to closed ports": to(QAM.v4),
  };
  for (const [name, during] of Object.entries(troubles)) {
    const { received, underruns, slips } = show(name, await rig.run(load, { during }));
    target("underruns, slips and packets lost at the probe", underruns + slips + received.lostPackets, "exactly", 0);
    target("jitter in ms", received.jitterMs, "at most", JITTER_MS);
  }
}

export async function reload(rig: Rig) {
  const load = { streams: 500, seconds: 12, titles: 0, edge: { memory: "2GiB" } };
  let edge: Subject;
  const run = async (name: string, reloads: number) => {
    const during = (subject: Subject) => {
      edge = subject;
      return subject.reload(reloads, 100, NETWORKS);
    };
    const result = show(name, await rig.run(load, { during }));
    nothingLost(result);
    target("packets lost at the probe", result.received.lostPackets, "exactly", 0);
    target("jitter in ms", result.received.jitterMs, "at most", JITTER_MS);
  };
  // A reload closes idle connections to the origin, so that they do not count as held.
  const heldAfter = (reloads: number) => edge.reload(reloads, 1, NETWORKS).then(() => edge.held());
  await run("no reload", 0);
  const before = await heldAfter(2);
  await run("100 reloads", 100);
  // The streams have left cached titles behind, so the heap is compared over further reloads alone.
  const [after, later] = [await heldAfter(1000), await heldAfter(1000)];
  target("descriptors gained", later.descriptors - before.descriptors, "at most", 0);
  target("heap bytes gained by each reload", (later.heapBytes - after.heapBytes) / 1000, "at most", 200);
}
