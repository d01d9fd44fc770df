// What live channels cost. Another edge sends them as RTP multicast over the test network. It needs root and nginx.
//   npx tsx test/bench/live/capacity.ts [--seconds 10] [ingest] [start] [viewers] [http]
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { scattered } from "../../../plugin/cli/bench/load.ts";
import { createNetwork, FIRST_DROPPED_PORT, NETWORKS, QAM, qamHost, SENDER } from "../../support/network.ts";
import { startOrigin, titleFile } from "../sender/origin.ts";
import { target } from "../sender/report.ts";
import { clientsIn, startEdgeIn } from "./edge.ts";

const BITRATE = 3_750_000;
const WINDOW = 20;

const program = new Command()
  .argument("[parts...]", "which to run", ["ingest", "start", "viewers", "http"])
  .option("--seconds <n>", "of each measurement", Number, 10)
  .option("--channels <n>", "how many", Number, 100)
  .option("--viewers <n>", "how many sessions", Number, 2000)
  .option("--memory <size>", "of the edge", "4GiB")
  .parse();
const { seconds, channels: count, viewers, memory } = program.opts();
const [parts] = program.processedArgs;

const times = <Item>(length: number, make: (n: number) => Item) => Array.from({ length }, (_, n) => make(n));
const group = (n: number) => `rtp://239.77.0.${n + 1}:5000`;
const channelsOf = (length: number) =>
  Object.fromEntries(times(length, (n) => [n, { source: `${group(n)}?localaddr=${SENDER.v4}`, window: WINDOW }]));

const network = createNetwork();
const origin = await startOrigin(network.sender);
const file = titleFile({ bitrate: BITRATE, duration: 40, vbr: false });
const [{ call: edge, url }, { call: headend }] = await Promise.all([
  startEdgeIn(network.sender, SENDER.v4, {
    origin: origin.url,
    memory,
    destinations: [...NETWORKS, "127.0.0.1"],
    channels: channelsOf(count),
  }),
  startEdgeIn(network.qam, QAM.v4, {
    memory: "128MiB",
    destinations: [{ network: "239.77.0.0/16", localaddr: QAM.v4 }],
  }),
]);
await headend.start(
  times(count, (n) => ({ title: file, loop: true, destination: group(n) })),
  1,
);
await sleep(5000);

const sum = (channels, read) => channels.reduce((total, channel) => total + read(channel), 0);
const describe = ({ total, javascript }) =>
  `${total.toFixed(3)} cores, ${javascript.toFixed(3)} of them in user space outside the pacers`;

const before = await edge.stats();
const ingest = await edge.measure(seconds);
if (parts.includes("ingest")) {
  const after = await edge.stats();
  const bytes = sum(after.channels, (one) => one.receivedBytes) - sum(before.channels, (one) => one.receivedBytes);
  console.log(
    `${count} channels: ${((bytes * 8) / ingest.seconds / 1e6).toFixed(0)} Mb/s on ${describe(ingest.cores)}`,
  );
  target("cores to take them in", ingest.cores.total, "at most", 0.1);
}

if (parts.includes("start")) {
  const waits = (
    await clientsIn(network.sender).startTimes(
      url,
      times(150, (n) => `live/${n % count}`),
    )
  )
    .slice(10)
    .sort((a, b) => a - b);
  console.log(
    `From a request to the keyframe: median ${waits[waits.length >> 1].toFixed(1)} ms, worst ${waits.at(-1).toFixed(1)} ms`,
  );
  target("95% of starts, in ms", waits[Math.floor(waits.length * 0.95)], "at most", 20);
}

if (parts.includes("viewers")) {
  await edge.warm(times(count, (n) => `${file}/${n}.ts`));
  const kinds = {
    files: (n: number) => ({ title: `${file}/${n % count}.ts`, start: 1 + scattered(n) * (WINDOW - 1) }),
    live: (n: number) => ({ title: `live/${n % count}`, start: -0.001 - scattered(n) * (WINDOW - 1) }),
  };
  const cores = { files: 0, live: 0 };
  for (const kind of ["files", "live", "live", "files"]) {
    const destination = (n: number) => `udp://${qamHost(n % 40)}:${FIRST_DROPPED_PORT + Math.floor(n / 40)}`;
    const { streams } = await edge.start(times(viewers, (n) => ({ ...kinds[kind](n), destination: destination(n) })));
    await sleep(2000);
    const run = await edge.measure(seconds);
    const { cache, channels } = await edge.stats();
    await edge.stop();
    console.log(`${streams} viewers of ${kind}: ${run.gbps.toFixed(2)} Gb/s on ${describe(run.cores)}`);
    cores[kind] += run.cores.total - ingest.cores.total;
    target("viewers carried without an underrun", run.underruns === 0 ? streams : null, "exactly", viewers);
    if (kind === "live")
      target("bytes booked by viewers", cache.reservedBytes - sum(channels, (one) => one.memoryBytes), "exactly", 0);
  }
  target("live over files, both without the channels' own cost", cores.live / cores.files, "at most", 1.15);
}

const { channels } = await edge.stats();
const faults = sum(channels, (one) => one.lostDatagrams + one.droppedDatagrams + one.sourceFaults.continuityErrors);
target("datagrams lost or dropped, and continuity errors", faults, "exactly", 0);

if (parts.includes("http")) {
  await edge.configure({ channels: channelsOf(count / 2) });
  const clients = clientsIn(network.qam);
  await clients.watch(
    url,
    times(2 * count, (n) => `live/${n % (count / 2)}`),
  );
  await sleep(3000);
  const from = await clients.received();
  const run = await edge.measure(seconds);
  const share = (((await clients.received()) - from) * 8) / run.seconds / (2 * count * BITRATE);
  console.log(`${2 * count} HTTP viewers of ${count / 2} channels: ${describe(run.cores)}`);
  target("share of the bytes that arrived", share, "at least", 0.97);
  target("cores, with the channels' own cost", run.cores.total, "at most", 0.1);
}
await origin.close();
await network.close();
