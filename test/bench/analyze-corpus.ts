// Checks the analyser on a folder of real streams: PCRs against the folder's MANIFEST.tsv, and loss against tshark.
// npx tsx test/bench/analyze-corpus.ts FOLDER
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { analyseFile } from "../../plugin/analysis/inputs.ts";
import { lossByTshark } from "../support/media/tshark.ts";

const folder = process.argv[2];
if (!folder) throw new Error("Give the folder that holds MANIFEST.tsv.");
const manifest = parse(readFileSync(join(folder, "MANIFEST.tsv")), { columns: true, delimiter: "\t" });

const rows = {};
for (const entry of manifest.filter((entry) => entry["packet size"] !== "-")) {
  const path = join(folder, entry.file);
  const report = await analyseFile(path);
  const pcrs = report.pcr.find(({ pid }) => entry.notable.includes(`PCR PID ${pid},`)) ?? report.pcr[0];
  const pairs = {
    PCRs: [pcrs?.count ?? 0, entry["PCR count"]],
    "longest gap, ms": [pcrs?.maxIntervalMs?.toFixed(1) ?? "-", entry["longest PCR gap ms"]],
    "lost packets": [report.lostPackets, lossByTshark(readFileSync(path), report.packetSize)],
  };
  const cells = Object.entries(pairs).map(([name, [ours, theirs]]) => {
    if (String(ours) === String(theirs)) return [name, ours];
    process.exitCode = 1;
    return [name, `${ours}, NOT ${theirs}`];
  });
  rows[entry.file.slice(-32)] = Object.fromEntries(cells);
}
console.table(rows);
console.log(process.exitCode ? "MISSED: some figures differ" : "met: every figure agrees");
