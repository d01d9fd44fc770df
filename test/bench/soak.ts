// Random use of a small edge for a long time, which must end with nothing held and flat memory.
//   npx tsx test/bench/soak.ts [--seconds 1800] [--seed 1] [--rest-ms 400]
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { startSoak } from "../support/playout/soak.ts";
import { target } from "./sender/report.ts";

const number = (fallback: number) => ({ type: "string", default: String(fallback) }) as const;
const { values } = parseArgs({ options: { seconds: number(1800), seed: number(1), "rest-ms": number(400) } });
const SAMPLES = 30;

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");
const soak = await startSoak({ seed: Number(values.seed), restMs: Number(values["rest-ms"]) });
const samples: Record<"seconds" | "heap MB" | "buffers MB" | "RSS MB" | "descriptors", number>[] = [];
const running = soak.run(() => samples.length < SAMPLES);
while (samples.length < SAMPLES) {
  await sleep((Number(values.seconds) * 1000) / SAMPLES);
  collectGarbage();
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  const mb = (bytes: number) => Math.round(bytes / 1e5) / 10;
  const [seconds, descriptors] = [Math.round(process.uptime()), readdirSync("/proc/self/fd").length];
  samples.push({ seconds, "heap MB": mb(heapUsed), "buffers MB": mb(arrayBuffers), "RSS MB": mb(rss), descriptors });
}
await running;
const held = () => Object.entries(soak.held());
for (let waited = 0; waited < 100 && held().some(([, count]) => count !== 0); waited++) await sleep(100);

console.table(samples);
const { cache, playout } = soak.edge.stats();
const cores = Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6 / process.uptime();
console.log({
  ...soak.done,
  evictions: cache.evictions,
  underruns: playout.underruns,
  cores: Number(cores.toFixed(2)),
});
for (const fault of soak.faults.slice(0, 10)) console.log(fault);
target("faults", soak.faults.length, "exactly", 0);
for (const [name, count] of held()) target(`${name} at the end`, count ?? null, "exactly", 0);

// The first third warms up: code is compiled, and ended sessions, which are kept for a minute, reach their number.
for (const [column, allowance] of [
  ["heap MB", 2],
  ["buffers MB", 2],
  ["RSS MB", 10],
  ["descriptors", 10],
] as const) {
  const median = (third: number) =>
    samples
      .slice(third * 10, third * 10 + 10)
      .map((one) => one[column])
      .sort((a, b) => a - b)[5];
  target(`growth of ${column}, from the second third to the last`, median(2) - median(1), "at most", allowance);
}
await soak.close();
