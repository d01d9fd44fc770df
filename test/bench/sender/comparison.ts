// This build beside other senders, and beside another build of itself.
import { writeFileSync } from "node:fs";
import { runPeer } from "./peers.ts";
import { plot } from "./plot.ts";
import { type Figures, show, target } from "./report.ts";
import type { Load, Rig } from "./rig.ts";

const SECONDS = 6;
/** As many as fill three quarters of a 1 Gb/s port. */
const STREAMS_PER_HOST = 200;

/** A table, and a plot in docs/. */
export async function peers(rig: Rig) {
  const loadOf = (streams: number) => ({ seconds: SECONDS, titles: 20, hosts: Math.ceil(streams / STREAMS_PER_HOST) });
  const ours = (streams: number) => rig.run({ ...loadOf(streams), streams, edge: { memory: "4GiB" } });
  const theirs = (peer) => (streams: number) => runPeer(rig, peer, streams, loadOf(streams));
  const senders = [
    ["slicecast", ours, [10, 50, 200, 400, 800, 1800, 4000]],
    ["multicat", theirs("multicat"), [10, 50, 200]],
    ["ffmpeg", theirs("ffmpeg"), [10, 50]],
    ["GStreamer", theirs("GStreamer"), [10, 50]],
  ] as const;
  const series = new Map<string, Figures[]>();
  for (const [name, run, loads] of senders) {
    const runs = [];
    for (const streams of loads) runs.push(show(name, await run(streams)));
    series.set(name, runs);
  }
  writeFileSync(new URL("../../../docs/jitter.svg", import.meta.url), plot(series));
  console.log("The plot is docs/jitter.svg.");
}

/** Loads at which both builds send the same bursts, so that their CPU can be compared. */
const LOADS: Record<string, Partial<Load>> = {
  "2,000 cached": {},
  "2,000 restamped": { spread: 20 },
  "2,000 that all miss": { titles: 0 },
  "2,000 over RTP to 1,000 hosts": { rtp: true, hosts: 1000 },
  "400 in single datagrams": { streams: 400, titles: 20, edge: { memory: "2GiB", burstMs: 0 } },
};

/** Streams that start at one instant read the same bytes from the CPU's cache, so both builds start theirs over 2 s. */
const ALIKE = { seconds: 15, startOver: 2 };

export async function against(rig: Rig) {
  const { other } = rig.flags;
  if (!other) throw new Error('"against" needs --other, the folder of a built checkout.');
  const theirs = new Map<string, Figures>();
  // One build after the other, since to start an edge and fill its cache takes longer than a run.
  for (const [name, load] of Object.entries(LOADS)) {
    theirs.set(name, show(`other: ${name}`, await rig.run({ ...ALIKE, ...load, checkout: other })));
  }
  for (const [name, load] of Object.entries(LOADS)) {
    const run = show(name, await rig.run({ ...ALIKE, ...load }));
    target("CPU for each bit, against the other's", theirs.get(name).gbpsPerCore / run.gbpsPerCore, "at most", 1.05);
  }
}
