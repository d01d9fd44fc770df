// Jitter against load, for us and for other senders: a table, and a plot in docs/.
import { writeFileSync } from "node:fs";
import { runPeer } from "./peers.ts";
import { type Figures, show } from "./report.ts";
import type { Rig } from "./rig.ts";

const PLOT = new URL("../../../docs/jitter.svg", import.meta.url);
const COLOURS = ["#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#000000", "#888888"];
const SECONDS = 6;

/** Both axes are logarithmic. */
function plot(series: Map<string, Figures[]>) {
  const x = (gbps: number) => Math.round(60 + 190 * Math.log10(gbps / 0.03));
  const y = (ms: number) => Math.round(340 - 80 * Math.log10(Math.min(1000, Math.max(0.1, ms)) / 0.1));
  const text = (left: number, top: number, words: unknown, attributes = 'text-anchor="middle"') =>
    `<text x="${left}" y="${top}" ${attributes}>${words}</text>`;
  const grid = [
    ...[0.03, 0.1, 0.3, 1, 3, 10, 30].map((at) => `<path d="M${x(at)} 20V340" stroke="#ddd"/>${text(x(at), 358, at)}`),
    ...[0.1, 1, 10, 100, 1000].map(
      (at) => `<path d="M60 ${y(at)}H630" stroke="#ddd"/>${text(54, y(at) + 4, at, 'text-anchor="end"')}`,
    ),
  ];
  const lines = [...series].map(([name, runs], n) => {
    const points = runs.flatMap(({ gbps, received }) => (received.jitterMs ? [[x(gbps), y(received.jitterMs)]] : []));
    return [
      `<g fill="${COLOURS[n]}"><polyline points="${points.join(" ")}" fill="none" stroke="${COLOURS[n]}" stroke-width="2"/>`,
      ...points.map(([left, top]) => `<circle cx="${left}" cy="${top}" r="4"/>`),
      `${text(645, 35 + 22 * n, name, 'font-weight="bold"')}</g>`,
    ].join("");
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 810 390" font-family="sans-serif" font-size="13">
<title>Jitter against load</title>
<rect width="810" height="390" fill="#fff"/>
${[...grid, ...lines].join("\n")}
${text(345, 380, "Load, Gb/s")}
${text(-180, 16, "Jitter, ms", 'text-anchor="middle" transform="rotate(-90)"')}
</svg>
`;
}

export async function peers(rig: Rig) {
  const ours = (edge) => (streams: number) => rig.run({ streams, seconds: SECONDS, titles: 20, edge });
  const theirs = (peer) => (streams: number) => runPeer(rig, peer, streams, { seconds: SECONDS });
  const senders = [
    ["slicecast", ours({ memory: "12GiB" }), [100, 500, 2000, 4000]],
    ["slicecast, burstMs 0", ours({ memory: "2GiB", burstMs: 0 }), [25, 100, 400]],
    ["fastPath", ours({ memory: "12GiB", fastPath: true }), [100, 500, 2000, 4000]],
    ["fastPath, burstMs 0", ours({ memory: "2GiB", burstMs: 0, fastPath: true }), [25, 100, 400]],
    ["multicat", theirs("multicat"), [25, 100, 250]],
    ["multicat, real-time", theirs("multicat, real-time"), [25, 100]],
    ["ffmpeg", theirs("ffmpeg"), [25, 100]],
    ["GStreamer", theirs("GStreamer"), [10, 50]],
  ] as const;
  const series = new Map<string, Figures[]>();
  for (const [name, run, loads] of senders) {
    const runs = [];
    for (const streams of loads) runs.push(show(name, await run(streams)));
    series.set(name, runs);
  }
  writeFileSync(PLOT, plot(series));
  console.log("The plot is docs/jitter.svg.");
}
