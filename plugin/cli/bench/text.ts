// A benchmark's result, for a terminal.
import { burstiness as bufferNeeded } from "../../analysis/output/text.ts";
import type { Step } from "./ramp.ts";
import type { Result } from "./run.ts";

const COLUMNS = ["streams", "Gb/s", "cores", "Gb/s a core", "late 99.9%", "jitter"];
const ms = (value: number | null) => (value === null ? "unknown" : `${Number(value.toFixed(2))} ms`);
const columns = (cells: string[]) => cells.map((cell) => cell.padStart(12)).join("");

export const STEP_HEADER = columns(COLUMNS);

export function stepLine({ streams, gbps, cores, gbpsPerCore, latenessMs, received, fault, refusal }: Step): string {
  const figures = [gbps, cores.total, gbpsPerCore].map((figure) => figure.toFixed(2));
  const verdict = fault ? `failed (${fault.resource})` : refusal ? `full (${refusal.resource})` : "ok";
  return `${columns([String(streams), ...figures, ms(latenessMs.p999), ms(received.jitterMs)])}  ${verdict}`;
}

function carriedRows(step: Step, ceiling: number): [string, string][] {
  const { cores, latenessMs: late, received, gbpsPerCore } = step;
  const split = `JavaScript ${cores.javascript.toFixed(2)}, addon ${cores.addon.toFixed(2)}, kernel ${cores.kernel.toFixed(2)}`;
  return [
    [
      "Carried",
      `${step.streams} streams, ${step.gbps.toFixed(2)} Gb/s; ${step.originGbps.toFixed(2)} Gb/s from the origin`,
    ],
    ["Cores", `${cores.total.toFixed(2)}: ${split}`],
    [
      "Per core",
      `${gbpsPerCore.toFixed(1)} Gb/s, ${Math.round((100 * gbpsPerCore) / ceiling)}% of the kernel's ceiling`,
    ],
    [
      "Ceiling",
      `${ceiling.toFixed(1)} Gb/s a core, unpaced, at ${step.datagramsPerMessage.toFixed(1)} datagrams a message`,
    ],
    ["Lateness", `50% within ${ms(late.p50)}, 99% within ${ms(late.p99)}, 99.9% within ${ms(late.p999)}`],
    [
      "Received",
      `${received.streams} of the streams: jitter ${ms(received.jitterMs)}, ${received.lostPackets} of ${received.packets} packets lost`,
    ],
  ];
}

export function summary({
  path,
  machine,
  pacers,
  carried,
  limit,
  ceilingGbpsPerCore,
  settings,
  needed,
  burstiness,
}: Result): string {
  const loopback = 'loopback, where the sender also pays for receiving. Measure a real card with "--to".';
  const rows: [string, string][] = [
    [
      "Machine",
      `${machine.cpu}, ${machine.cores} cores, Linux ${machine.kernel}, Node ${machine.node}; pacers: ${pacers}`,
    ],
    ["Path", path === "loopback" ? loopback : path],
    ...(carried ? carriedRows(carried, ceilingGbpsPerCore) : [["Carried", "no load passed"] as [string, string]]),
    ...(burstiness
      ? [["Burstiness", `with ${burstiness.streams} streams to it, ${bufferNeeded(burstiness)}`] as [string, string]]
      : []),
    ["Limited by", `${limit.resource}: ${limit.detail}`],
  ];
  const lines = ["", ...rows.map(([name, value]) => name.padEnd(12) + value), "", "Settings"];
  for (const { name, found, fix } of settings) {
    lines.push(`  ${fix ? "SLOW" : "ok  "}  ${name}: ${found}`, ...(fix ? [`        Fix: ${fix}`] : []));
  }
  if (needed) {
    const memory = `${(Math.ceil((10 * needed.memoryBytes) / 2 ** 30) / 10).toFixed(1)} GiB`;
    lines.push(
      "",
      `${needed.viewers} such viewers need ${needed.cores} cores (--threads ${needed.threads}), ${needed.gbps.toFixed(1)} Gb/s, and ${memory} for their read-ahead.`,
      'Memory beyond that is cache: "slicecast simulate" says what it saves.',
    );
  }
  return lines.join("\n");
}
