// How near each policy comes to Belady's optimum, and how long a simulation takes.
//   npx tsx test/bench/heat.ts [TRACE.csv ...] [--gib 32,64,128] [--heat audience,frequency]
// Without a trace it makes a synthetic day of 5,000 titles and 2,000 viewers.
import { basename } from "node:path";
import { parseArgs } from "node:util";
import type { HeatName } from "../../plugin/cache/heat/policy.ts";
import { simulate } from "../../plugin/simulation/simulate.ts";
import { synthesize } from "../../plugin/simulation/synthetic.ts";
import { readTrace } from "../../plugin/simulation/trace.ts";
import { beladyOriginBytes } from "../support/belady.ts";

const sliceSize = 8 * 2 ** 20;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { gib: { type: "string", default: "32,64,128" }, heat: { type: "string", default: "audience" } },
});
const round = (value: number) => Number(value.toFixed(1));

const rows = [];
for (const path of positionals.length > 0 ? positionals : [undefined]) {
  const trace = path
    ? await readTrace(path)
    : synthesize({ titles: 5000, viewers: 2000, bitrate: 3.75e6, skew: 0.8, seed: 1 });
  for (const gib of values.gib.split(",").map(Number)) {
    const memory = gib * 2 ** 30;
    const lru = simulate(trace, { memory, sliceSize, heat: "lru", protection: 0 });
    const optimum = 1 - beladyOriginBytes(trace, memory, sliceSize) / lru.deliveredBytes;
    for (const heat of values.heat.split(",") as HeatName[]) {
      const before = process.cpuUsage();
      const { hitRatio } = simulate(trace, { memory, sliceSize, heat, protection: 10 });
      const { user, system } = process.cpuUsage(before);
      rows.push({
        trace: basename(path ?? "synthetic"),
        GiB: gib,
        heat,
        "hits %": round(hitRatio * 100),
        "lru %": round(lru.hitRatio * 100),
        "optimum %": round(optimum * 100),
        "gap closed %": round((100 * (hitRatio - lru.hitRatio)) / (optimum - lru.hitRatio)),
        "× lru": round(hitRatio / lru.hitRatio),
        "CPU s": round((user + system) / 1e6),
      });
    }
  }
}
console.table(rows);

const audience = rows.filter(({ heat }) => heat === "audience");
for (const [target, met] of [
  ["audience closes 70% of the gap from lru to the optimum", audience.every((row) => row["gap closed %"] >= 70)],
  ["each simulation takes under 20 s", rows.every((row) => row["CPU s"] < 20)],
]) {
  console.log(`${met ? "met" : "MISSED"}: ${target}`);
  if (!met) process.exitCode = 1;
}
