// Jitter and queue against load, one above the other, as SVG. All axes are logarithmic.
import type { Figures } from "./report.ts";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];
const LOADS = [0.03, 0.1, 0.3, 1, 3, 10, 30];
const HEIGHT = 240;
const PANELS = [
  { label: "Jitter, ms", marks: [0.01, 0.1, 1, 10, 100, 1000], read: (run: Figures) => run.received.jitterMs },
  { label: "Queue at a 1 Gb/s port, KiB", marks: [1, 10, 100, 1000], read: (run: Figures) => run.queueKiB },
];

const x = (gbps: number) => Math.round(60 + 190 * Math.log10(gbps / LOADS[0]));
const text = (left: number, top: number, words: unknown, attributes = 'text-anchor="middle"') =>
  `<text x="${left}" y="${top}" ${attributes}>${words}</text>`;

function panel({ label, marks, read }: (typeof PANELS)[number], top: number, series: Figures[][]) {
  const [least, most, bottom] = [marks[0], marks.at(-1), top + HEIGHT];
  const y = (value: number) =>
    Math.round(bottom - (HEIGHT * Math.log(Math.min(most, Math.max(least, value)) / least)) / Math.log(most / least));
  const lines = series.map((runs, n) => {
    const points = runs.flatMap((run) => (read(run) === null ? [] : [[x(run.gbps), y(read(run))]]));
    const dots = points.map(([left, at]) => `<circle cx="${left}" cy="${at}" r="4"/>`).join("");
    return `<g fill="${COLOURS[n]}"><polyline points="${points.join(" ")}" fill="none" stroke="${COLOURS[n]}" stroke-width="2"/>${dots}</g>`;
  });
  return [
    ...LOADS.map((at) => `<path d="M${x(at)} ${top}V${bottom}" stroke="#ddd"/>${text(x(at), bottom + 18, at)}`),
    ...marks.map((at) => `<path d="M60 ${y(at)}H630" stroke="#ddd"/>${text(54, y(at) + 4, at, 'text-anchor="end"')}`),
    text(-top - HEIGHT / 2, 16, label, 'text-anchor="middle" transform="rotate(-90)"'),
    ...lines,
  ].join("\n");
}

export function plot(series: Map<string, Figures[]>) {
  const legend = [...series.keys()].map((name, n) =>
    text(645, 35 + 22 * n, name, `font-weight="bold" fill="${COLOURS[n]}"`),
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 600" font-family="sans-serif" font-size="13">
<title>Jitter and queue against load</title>
<rect width="740" height="600" fill="#fff"/>
${PANELS.map((one, n) => panel(one, 20 + n * (HEIGHT + 50), [...series.values()])).join("\n")}
${legend.join("\n")}
${text(345, 590, "Load, Gb/s")}
</svg>
`;
}
