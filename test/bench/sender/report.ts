// What the benchmarks print: a line a run as it ends, and each target, met or missed.
import type { runPeer } from "./peers.ts";
import type { Run } from "./rig.ts";

export type Figures = Run | Awaited<ReturnType<typeof runPeer>>;

const COLUMNS = ["streams", "Gb/s", "cores", "Gb/s/core", "jitter ms", "worst ms", "queue KiB", "KB/stream"];
const line = (name: string, cells: unknown[]) => name.padEnd(34) + cells.map((cell) => `${cell}`.padStart(10)).join("");
const short = (value: number | null) => (value === null ? "none" : Number(value.toPrecision(3)));

export function heading(name: string, purpose: string) {
  console.log(`\n${line(`== ${name}`, COLUMNS)}\n${purpose}`);
}

export function show<Shown extends Figures>(name: string, run: Shown): Shown {
  const { gbps, cores, gbpsPerCore, received, bytesPerStream } = run;
  const figures = [
    gbps,
    cores.total,
    gbpsPerCore,
    received.jitterMs,
    received.worstJitterMs,
    run.queueKiB,
    bytesPerStream && bytesPerStream / 1000,
  ];
  console.log(line(name, [run.streams, ...figures.map(short)]));
  if ("latenessMs" in run) {
    const { javascript, addon, kernel } = run.cores;
    console.log(
      `    JavaScript ${short(javascript)}, addon ${short(addon)}, kernel ${short(kernel)} cores;`,
      `${short(run.datagramsPerMessage)} datagrams a message; 99.9% within ${run.latenessMs.p999} ms of their time;`,
      `started in ${short(run.startSeconds)} s; origin ${short(run.originGbps)} Gb/s`,
      run.realtime ? "" : "; no real-time priority",
      run.refusal ? `\n    refused: ${run.refusal}` : "",
    );
  }
  return run;
}

/** A figure that could not be measured misses its target. */
export function target(what: string, value: number | null, rule: "at most" | "at least" | "exactly", limit: number) {
  const met =
    value !== null && { "at most": value <= limit, "at least": value >= limit, exactly: value === limit }[rule];
  console.log(
    `  ${met ? "met   " : "MISSED"} ${what}: ${rule === "exactly" ? value : short(value)} (${rule} ${limit})`,
  );
  if (!met) process.exitCode = 1;
}

export function nothingLost(run: Run, streams = run.load.streams) {
  target("streams carried", run.streams, "exactly", streams);
  target("bytes sent and not counted at the far end", run.missingBytes, "exactly", 0);
  target("underruns, slips and dropped datagrams", run.underruns + run.slips + run.droppedDatagrams, "exactly", 0);
  target("counter errors at the probe", run.received.streams > 0 ? run.received.counterErrors : null, "exactly", 0);
}
