// The analyser's speed on a file against tsreport, its accuracy live, and many live streams. Run `npm run build` first.
// npx tsx test/bench/analyze.ts [--part file|accuracy|streams] [--gigabytes 2] [--streams 200] [--seconds 20] [--file F]
import { spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { watchStreams } from "../../plugin/analysis/live.ts";
import { spawnCli } from "../support/edge.ts";
import { datagramsOf } from "../support/media/faults.ts";
import { SyntheticTitle, synthetic } from "../support/synthetic.ts";

const text = (fallback?: string) => ({ type: "string", default: fallback }) as const;
const { values } = parseArgs({
  options: { part: text(), file: text(), gigabytes: text("2"), streams: text("200"), seconds: text("20") },
});
const MAIN = fileURLToPath(new URL("../../dist/plugin/cli/main.js", import.meta.url));
// Node 20 parses these certificates before it runs any script, which would be timed as part of the analysis.
delete process.env.NODE_EXTRA_CA_CERTS;
const BITRATE = 3_750_000;
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const seconds = Number(values.seconds);

function target(claim: string, isMet: boolean) {
  console.log(`${isMet ? "met" : "MISSED"}: ${claim}\n`);
  if (!isMet) process.exitCode = 1;
}

/** The median of five runs, by wall time. */
function timed(...command: string[]) {
  const runs = [0, 1, 2, 3, 4].map(() => {
    const { stderr, status } = spawnSync("time", ["-f", "%e %U %S %M", ...command], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    if (status !== 0) throw new Error(`${command.join(" ")} failed: ${stderr}`);
    const [wall, user, system, peak] = String(stderr).trim().split(/\s+/).slice(-4).map(Number);
    return { seconds: wall, "CPU seconds": Number((user + system).toFixed(2)), "peak MB": Math.round(peak / 1024) };
  });
  return runs.sort((a, b) => a.seconds - b.seconds)[2];
}

function file() {
  const title = new SyntheticTitle({ duration: (Number(values.gigabytes) * 8e9) / BITRATE });
  const write = (path: string, length: number) => {
    for (let at = 0; at < length; at += 1 << 24)
      appendFileSync(path, title.read(at, Math.min(title.length, at + (1 << 24))));
    truncateSync(path, length);
    return path;
  };
  const path = values.file ?? join(folder, "whole.ts");
  if (!existsSync(path)) write(path, title.length);
  const tenth = write(join(folder, "tenth.ts"), Math.floor(title.length / 10));
  const theirs = timed("tsreport", "-b", path);
  const [ours, small] = [path, tenth].map((input) =>
    timed(process.execPath, MAIN, "analyze", input, "--fail-on", "none"),
  );
  console.table({ "tsreport -b": theirs, "slicecast analyze": ours, "the same, a tenth of the size": small });
  target(
    `faster than tsreport -b (${(theirs.seconds / ours.seconds).toFixed(2)} times)`,
    ours.seconds < theirs.seconds,
  );
  target("ten times the bytes take under 1.5 times the memory", ours["peak MB"] < 1.5 * small["peak MB"]);
}

/** Sends with a known delay and loss, spinning up to each datagram's time. */
async function inject(protocol: string, jitterMs: number, lossEvery: number) {
  const watch = watchStreams([{ host: "127.0.0.1", port: 0 }]);
  const socket = createSocket("udp4");
  socket.connect(watch.ports[0], "127.0.0.1");
  await once(socket, "connect");
  const all = datagramsOf(synthetic({ duration: seconds / 6 }), protocol);
  const kept = all.filter((_, n) => n % lossEvery !== lossEvery - 1 || n > all.length - 100);
  const start = performance.now() + 100;
  const delays = kept.map(({ payload, time }, n) => {
    const due = start + time * 1000;
    while (performance.now() < due + (jitterMs * (1 - Math.cos(n / 20))) / 2);
    const delay = performance.now() - due;
    socket.send(payload);
    return delay;
  });
  const [{ delivery }] = await watch.finish();
  socket.close();
  return {
    protocol,
    "jitter asked": jitterMs,
    "jitter sent": Number((Math.max(...delays) - Math.min(...delays)).toFixed(2)),
    "jitter measured": Number(delivery.jitterMs?.toFixed(2)),
    "packets withheld": (all.length - kept.length) * 7,
    "loss measured": delivery.lostPackets,
  };
}

async function accuracy() {
  const rows = [];
  for (const protocol of ["rtp", "udp"]) {
    rows.push(await inject(protocol, 0, 97), await inject(protocol, 5, 41), await inject(protocol, 40, Infinity));
  }
  console.table(rows);
  target(
    "loss is exact",
    rows.every((row) => row["packets withheld"] === row["loss measured"]),
  );
  target(
    "jitter is within 1 ms",
    rows.every((row) => Math.abs(row["jitter sent"] - row["jitter measured"]) < 1),
  );
}

async function streams() {
  const path = join(folder, "title.ts");
  const title = synthetic({ duration: seconds });
  writeFileSync(path, title);
  const shared = ["rtp://127.0.0.1:20000", "--streams", values.streams ?? "", "--json"];
  const analyser = spawnCli(["analyze", ...shared], { cli: [MAIN] });
  await once(analyser.child.stderr, "data");
  const replay = await spawnCli(["replay", path, ...shared], { cli: [MAIN] }).exited;
  if (replay.code !== 0) console.error(replay.stderr);
  const [user, system] = readFileSync(`/proc/${analyser.child.pid}/stat`, "utf8").split(" ").slice(13).map(Number);
  const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${analyser.child.pid}/status`, "utf8"))?.[1];
  analyser.child.kill("SIGINT");
  const reports = JSON.parse((await analyser.exited).stdout).streams;
  const sum = (pick) => reports.reduce((total, report) => total + pick(report), 0);
  const row = {
    streams: reports.length,
    whole: sum(({ bytes }) => Number(bytes === title.length)),
    datagrams: sum(({ delivery }) => delivery.datagrams),
    dropped: sum(({ delivery }) => delivery.analyserDrops),
    errors: sum(({ faults }) => faults.length),
    cores: Number(((user + system) / 100 / seconds).toFixed(2)),
    "peak MB": Math.round(Number(peak) / 1024),
  };
  console.table([row]);
  target(`${values.streams} live streams with no drop`, row.whole === Number(values.streams) && row.dropped === 0);
}

try {
  for (const [name, part] of Object.entries({ file, accuracy, streams }))
    if ((values.part ?? name) === name) await part();
} finally {
  rmSync(folder, { recursive: true });
}
