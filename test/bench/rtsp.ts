// Sessions set up over RTSP, against RTP sessions started through the control API. It needs root, nginx and a build.
//   npx tsx test/bench/rtsp.ts [--streams 2000] [--seconds 20] [--rounds 2]
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { monotonic } from "../../adapters/time.ts";
import { SPREAD, scattered } from "../../plugin/cli/bench/load.ts";
import { createNetwork, FIRST_DROPPED_PORT, NETWORKS, qamHost, SENDER } from "../support/network.ts";
import { startOrigin } from "./sender/origin.ts";
import { target } from "./sender/report.ts";
import { DEFAULT_LOAD, titleOf } from "./sender/rig.ts";

const HOSTS = 40;
const SETTLE_MS = 1500;

const { streams, seconds, rounds, titles, spread, memory } = new Command()
  .option("--streams <n>", "of 3.75 Mb/s", Number, 2000)
  .option("--seconds <n>", "to measure each run for", Number, 20)
  .option("--rounds <n>", "of one run each way", Number, 2)
  .option("--titles <n>", "that the streams share, fetched into RAM first", Number, 100)
  .option("--spread <seconds>", "viewers start anywhere in so much of their titles, which takes a seek", Number, SPREAD)
  .option("--memory <size>", "of the arena", "8GiB")
  .parse()
  .opts();

const file = titleOf({ ...DEFAULT_LOAD, seconds, spread });
const wanted = Array.from({ length: streams }, (_, n) => ({
  title: `${file}/${n % titles}.ts`,
  host: qamHost(n % HOSTS),
  port: FIRST_DROPPED_PORT + 2 * Math.floor(n / HOSTS),
  start: scattered(n) * spread,
}));

const network = createNetwork();
const origin = await startOrigin(network.sender);
const subject = network.sender.load<typeof import("./sender/subject.ts")>(
  new URL("sender/subject.ts", import.meta.url),
);
const edge = subject.call;
const [token, rtsp, controlListen] = ["benchmark", `${SENDER.v4}:554`, `${SENDER.v4}:8080`];
await edge.open({ origin: origin.url, destinations: NETWORKS, memory, token, rtsp, controlListen });
await edge.warm([...new Set(wanted.map(({ title }) => title))]);

async function run(way: "RTSP" | "control API") {
  const clients = network.qam.load<typeof import("./rtsp/clients.ts")>(new URL("rtsp/clients.ts", import.meta.url));
  await clients.call.ready();
  const [before, begun] = [await edge.stats(), monotonic()];
  if (way === "RTSP") await clients.call.byRtsp(`rtsp://${rtsp}`, wanted);
  else await clients.call.byApi(`http://${controlListen}`, token, wanted);
  const playing = await edge.adopt();
  const startSeconds = monotonic() - begun;
  await sleep(SETTLE_MS);
  const { gbps, cores } = await edge.measure(seconds);
  const underruns = (await edge.stats()).playout.underruns - before.playout.underruns;
  const early = await edge.stop();
  await clients.close();
  const figures = [playing, startSeconds, gbps, cores.total, cores.javascript, underruns];
  console.log(way.padEnd(12) + figures.map((figure) => `${Number(figure.toFixed(3))}`.padStart(12)).join(""));
  return { playing: playing - early.length, startSeconds, underruns, cores: cores.total };
}

const COLUMNS = ["streams", "start s", "Gb/s", "cores", "JavaScript", "underruns"];
console.log(" ".repeat(12) + COLUMNS.map((column) => column.padStart(12)).join(""));
const [byRtsp, byApi]: Awaited<ReturnType<typeof run>>[][] = [[], []];
// RTSP goes first, so that it is the one to meet a cold edge.
for (let round = 0; round < rounds; round++) {
  byRtsp.push(await run("RTSP"));
  byApi.push(await run("control API"));
}

const total = (runs: typeof byRtsp, figure: "cores" | "underruns") => runs.reduce((sum, one) => sum + one[figure], 0);
target("sessions that played throughout", Math.min(...byRtsp.map(({ playing }) => playing)), "exactly", streams);
target("seconds until all play", Math.max(...byRtsp.map(({ startSeconds }) => startSeconds)), "at most", 4);
target("underruns", total(byRtsp, "underruns"), "exactly", 0);
target("CPU against the control API's sessions", total(byRtsp, "cores") / total(byApi, "cores"), "at most", 1.2);
await subject.close();
await origin.close();
await network.close();
