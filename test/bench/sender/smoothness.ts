// What a QAM's switch port sees of the sender.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { multicat } from "./capacity.ts";
import { runPeer } from "./peers.ts";
import { nothingLost, show, target } from "./report.ts";
import { createRig, type Rig } from "./rig.ts";

/** The edge's defaults, where the rig would give it more memory. */
const ONE_HOST = { hosts: 1, titles: 10, edge: { memory: "1GiB" } };

export async function oneHost(rig: Rig) {
  const load = { ...ONE_HOST, streams: 200, seconds: 20 };
  const run = show("slicecast", await rig.run(load));
  const peer = show("multicat", await runPeer(rig, "multicat", run.streams, load));
  nothingLost(run);
  target("queue in KiB", run.queueKiB, "at most", 24);
  target("jitter in ms", run.received.jitterMs, "at most", 2);
  target("share of multicat's CPU", run.cores.total / peer.cores.total, "at most", 0.5);
}

export async function nineHosts(rig: Rig) {
  const run = show("slicecast", await rig.run({ streams: 1800, hosts: 9, seconds: 20 }));
  const peer = await multicat(rig);
  nothingLost(run);
  target("queue in KiB", run.queueKiB, "at most", 64);
  target("times multicat per core", run.gbpsPerCore / peer.gbpsPerCore, "at least", 14);
}

/** It has a network of its own, with a switch. `--streams` runs that number alone. */
export async function port({ flags }: Rig) {
  const rig = await createRig(flags, { switchPort: true });
  const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
  let dropped = 0;
  const nothingDropped = () => {
    const before = dropped;
    dropped = rig.network.portDrops();
    target("dropped at the port", dropped - before, "exactly", 0);
  };
  async function check(name: string, wanted, hooks = {}) {
    nothingLost(show(name, await rig.run({ ...ONE_HOST, ...wanted }, hooks)));
    nothingDropped();
  }
  try {
    for (const streams of flags.streams ? [flags.streams] : [50, 100, 200, 230]) {
      for (const rtp of [false, true]) {
        for (const startOver of [0, 2]) {
          await check(`${rtp ? "RTP" : "UDP"}, started ${startOver ? "apart" : "together"}`, {
            streams,
            rtp,
            startOver,
          });
        }
      }
    }

    const during = async (_, pid: number) => {
      await sleep(1000);
      process.kill(pid, "SIGSTOP");
      await sleep(100);
      process.kill(pid, "SIGCONT");
    };
    await check("stopped for 100 ms", { streams: 200 }, { during });

    const edge = { ...ONE_HOST.edge, stateFile: join(folder, "state.json") };
    const { streams } = await rig.run({ ...ONE_HOST, streams: 230, seconds: 3, edge }, { keep: true });
    console.log("killed, and resumed from its state file");
    const { call: subject } = await rig.restart({ edge });
    await sleep(rig.loadOf({}).seconds * 1000);
    target("streams resumed", await subject.adopt(), "exactly", streams);
    nothingDropped();
  } finally {
    await rig.close();
    rmSync(folder, { recursive: true });
  }
}
