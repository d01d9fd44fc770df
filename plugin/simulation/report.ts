import { formatBitrate } from "../../adapters/bitrate.ts";
import type { Outcome } from "./simulate.ts";

const short = (value: number): number => Number(value.toPrecision(4));

export function formatSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${short(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** One row for each outcome of one trace, under a line about the trace. */
export function table(outcomes: readonly [Outcome, ...Outcome[]]): string {
  const [{ deliveredBytes, peakStreams, peakPinnedBytes, warmUp }] = outcomes;
  const rows = [
    ["memory", "heat", "hit ratio", "from origin", "peak origin"],
    ...outcomes.map((outcome) => [
      formatSize(outcome.memory) + (outcome.memory < peakPinnedBytes ? "*" : ""),
      outcome.heat,
      `${(outcome.hitRatio * 100).toFixed(1)}%`,
      formatSize(outcome.originBytes),
      formatBitrate(outcome.peakOriginBitrate),
    ]),
  ];
  const counted = warmUp > 0 ? `, after a warm-up of ${warmUp} s` : "";
  const lines = [
    `${formatSize(deliveredBytes)} delivered to at most ${peakStreams} streams at once${counted}`,
    "",
    ...rows.map((cells) => cells.map((cell) => cell.padStart(13)).join("")),
  ];
  if (outcomes.some(({ memory }) => memory < peakPinnedBytes)) {
    lines.push(
      "",
      `* The slices being played took up to ${formatSize(peakPinnedBytes)}, and were allowed to exceed the memory.`,
    );
  }
  return lines.join("\n");
}
