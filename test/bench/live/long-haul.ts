// One edge copies a channel from another over a link with 1% loss, 40 ms of round trip and an outage of 5 s.
// It needs root, nftables, vde-switch and vde-wirefilter.
//   npx tsx test/bench/live/long-haul.ts [--seconds 60] [--congestion cubic]
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { createLink, HEADEND, HUB } from "../long-haul/link.ts";
import { titleFile } from "../sender/origin.ts";
import { target } from "../sender/report.ts";
import { clientsIn, startEdgeIn } from "./edge.ts";

const BITRATE = 3_750_000;
const OUTAGE_MS = 5000;

const { seconds, congestion } = new Command()
  .option("--seconds <n>", "how long it runs", Number, 60)
  .option("--congestion <name>", "the first edge's TCP congestion control", "cubic")
  .parse()
  .opts();

const link = createLink({ roundTripMs: 40, swingMs: 10, lossPercent: 1, congestion });
const optionsFor = (source: string) => ({ memory: "256MiB", channels: { one: { source, window: 2 * seconds } } });
const first = await startEdgeIn(link.headend, HEADEND, optionsFor("udp://127.0.0.1:5000"));
const title = titleFile({ bitrate: BITRATE, duration: 40, vbr: false });
await first.call.start([{ title, loop: true, destination: "udp://127.0.0.1:5000" }]);
const second = await startEdgeIn(link.hub, HUB, optionsFor(`${first.url}/live/one.ts?start=0`));

await sleep((seconds * 1000) / 3);
link.cut();
await sleep(OUTAGE_MS);
link.mend();
await sleep((seconds * 2000) / 3 - OUTAGE_MS);

const [sent, copied] = await Promise.all(
  [first, second].map(async ({ call }) => (await call.stats()).channels[0].receivedBytes),
);
const copy = await clientsIn(link.hub).capture(`${second.url}/live/one.ts?start=0`);
const original = await clientsIn(link.headend).capture(`${first.url}/live/one.ts?start=0`);
console.log(
  `With ${congestion}, the copy has ${copy.length} bytes, and was ${(((sent - copied) * 8) / BITRATE).toFixed(1)} s behind`,
);
target("seconds copied", (copy.length * 8) / BITRATE, "at least", seconds / 2);
target("bytes that differ", copy.filter((byte, n) => byte !== original[n]).length, "exactly", 0);
target("seconds behind at the end", ((sent - copied) * 8) / BITRATE, "at most", 1.5);
await link.close();
