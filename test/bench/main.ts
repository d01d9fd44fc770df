// The sender's benchmarks, on the built package. They need root, nginx, nftables, ethtool and the peers they name.
//   npm run bench -- relay restamp
//   npm run bench -- relay single --edge '{"fastPath":true}'
//   npm run bench -- against --other ../slicecast-0.1
//   npm run bench -- load --bitrate 38M --streams 200 --titles 10
import { resolve } from "node:path";
import { Argument, Command } from "commander";
import { bitrateSchema } from "../../plugin/units.ts";
import { allMiss, fec, full, load, miss, relay, restamp, scale, segmenting, single } from "./sender/capacity.ts";
import { against, peers } from "./sender/comparison.ts";
import { evening, newEdge } from "./sender/evening.ts";
import { latency } from "./sender/latency.ts";
import { carrier, multiplex } from "./sender/multiplex.ts";
import { heading } from "./sender/report.ts";
import { createRig, type Rig } from "./sender/rig.ts";
import { nineHosts, oneHost, port } from "./sender/smoothness.ts";
import { faults, overload, reload } from "./sender/trouble.ts";

// In an order in which neighbours share an edge.
const BENCHMARKS: Record<string, [(rig: Rig) => Promise<void>, string]> = {
  relay: [relay, "2,000 cached streams for 60 s, against multicat and the kernel's ceiling"],
  "nine-hosts": [nineHosts, "the queue and the cost of 1,800 streams to nine hosts, against multicat"],
  restamp: [restamp, "the same once all have been restamped, and under 200 seeks a second"],
  fec: [fec, "2,000 RTP streams with and without FEC"],
  "all-miss": [allMiss, "2,000 streams that share nothing, in 8 GiB"],
  evening: [evening, "2,000 streams: 70% misses, a third VBR, half RTP and starts anywhere, against the warm load"],
  "new-edge": [newEdge, "2,000 starts on an edge whose arena is still being faulted in"],
  multiplex: [multiplex, "2,000 sessions in 200 carriers, against restamped single streams and ffmpeg"],
  carrier: [carrier, "ten programmes in 38.8 Mb/s for 10 minutes, with buttons, joins and leaves"],
  segmenting: [segmenting, "2,000 cached streams where the card cannot segment"],
  miss: [miss, "1,000 streams that share nothing, in 4 GiB"],
  faults: [faults, "a blocked event loop, a dead host and closed ports"],
  reload: [reload, "100 reloads under 500 streams that read from the origin"],
  overload: [overload, "twice the streams that fit, for each of admission's limits"],
  "one-host": [oneHost, "the queue, jitter and cost of 200 streams to one host, against multicat"],
  port: [port, "loss at a switch port of 1 Gb/s and 128 KiB: up to 230 streams, a stall and a restart"],
  single: [single, "single datagrams, against multicat"],
  latency: [latency, "from a request to its first datagram, and from a seek to its keyframe"],
  scale: [scale, "the cost of a message at 1,000 and at 10,000 thin streams"],
  full: [full, "4,000 streams for 5 minutes"],
  peers: [peers, "jitter and queue against load, with multicat, ffmpeg and GStreamer"],
  against: [against, "five loads on this build and on the one of --other, in turn"],
  load: [load, "one run as the flags describe it"],
};

const program = new Command("npm run bench --")
  .addArgument(new Argument("<benchmark...>").choices(Object.keys(BENCHMARKS)))
  .option("--seconds <n>", "measure each run for so long at most", Number)
  .option("--streams <n>", "in place of the benchmark's own number", Number)
  .option("--bitrate <bps>", "of each stream (default: 3.75M)", (text) => bitrateSchema.parse(text))
  .option("--vbr", "titles whose rate swings tenfold")
  .option("--rtp", "send RTP")
  .option("--titles <n>", "how many the streams share; 0 gives each its own (default: 100)", Number)
  .option("--cold", "do not fetch the titles into RAM first")
  .option("--spread <seconds>", "streams start anywhere in so much of their titles, restamped (default: 0)", Number)
  .option("--start-over <seconds>", "ask for the streams one by one over so long (default: all at once)", Number)
  .option("--hosts <n>", "how many destination hosts (default: 40)", Number)
  .option("--edge <json>", 'options for the edge, such as {"memory":"2GiB","threads":1}', (text) => JSON.parse(text))
  .option("--checkout <folder>", "measure the build in another checkout", (path) => resolve(path))
  .option("--other <folder>", 'the built checkout that "against" compares with', (path) => resolve(path))
  .addHelpText(
    "after",
    [
      "\nBenchmarks:",
      ...Object.entries(BENCHMARKS).map(([name, [, purpose]]) => `  ${name.padEnd(12)}${purpose}`),
    ].join("\n"),
  )
  .showHelpAfterError()
  .parse();

const { cold, ...flags } = program.opts();
const rig = await createRig({ ...flags, cached: !cold });
for (const name of program.args) {
  const [run, purpose] = BENCHMARKS[name];
  heading(name, purpose);
  await run(rig).catch((error) => {
    console.error(error);
    process.exit(1);
  });
}
await rig.close();
