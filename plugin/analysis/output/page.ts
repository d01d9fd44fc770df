// The report as one HTML page that needs no other file and makes no request.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { html, raw } from "hono/html";
import type { Plot } from "../report.ts";
import type { Judged } from "../verdict.ts";
import { headline, nameOf, overview, remarks, type Table, tablesOf } from "./text.ts";

const FAULTS_OF_EACH_CHECK = 100;
const STATES = ["ok", "passed", "warning", "inconclusive", "FAILED"];

const asset = (file: URL | string) => raw(readFileSync(file, "utf8"));

function figure(title: string, unit: string, plot: Plot | undefined, scale = 1) {
  if (!plot?.values.some((value) => value !== null)) return "";
  const values = plot.values.map((value) => value && Number((value * scale).toPrecision(4)));
  const data = JSON.stringify({ unit, step: plot.step, values });
  const label = `${title}, ${unit}. The arrow keys read values, and Page Down goes to the next error.`;
  return html`<figure><figcaption>${title}, ${unit}</figcaption><div data-plot="${data}" tabindex="0" role="group" aria-label="${label}"></div><output></output></figure>`;
}

/** The errors that the plots mark. */
function marksOf({ faults, failures }: Judged) {
  return faults.flatMap(({ check, time }) =>
    time === null ? [] : { time: Number(time.toFixed(3)), name: nameOf(check), fails: failures.includes(check) },
  );
}

function table({ title, head, rows, note }: Table) {
  const cell = (text: string) => html`<td${STATES.includes(text) && html` class="${text.toLowerCase()}"`}>${text}</td>`;
  return html`<section class="${["Errors", "Streams"].includes(title) ? "wide" : "card"}">
<h2>${title}</h2>
<div class="scroll" tabindex="0" role="region" aria-label="${title}"><table>
${head && html`<thead><tr>${head.map((text) => html`<th>${text}</th>`)}</tr></thead>`}
<tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody>
</table></div>
${note && html`<p>${note}</p>`}
</section>`;
}

function stream(judged: Judged, isOpen: boolean) {
  const { plots, delivery, verdict } = judged;
  const { findings, contents } = tablesOf(judged, FAULTS_OF_EACH_CHECK);
  const [checks, errors] = findings;
  const marks = marksOf(judged);
  return html`<details ${isOpen && "open"} data-marks="${JSON.stringify(marks)}" data-duration="${judged.duration ?? 0}">
<summary><strong class="${verdict}">${verdict}</strong> <h1>${judged.source}</h1> <span>${headline(judged)}</span></summary>
${remarks(judged).map((remark) => html`<p>${remark}</p>`)}
${errors && table(errors)}
${marks.length > 0 && html`<p>The plots mark each error: <span class="failed">a solid line</span> fails the stream, and <span class="warning">a dashed one</span> is a warning.</p>`}
<div class="plots">
${figure("Bit rate", "Mb/s", plots.bitrate, 1e-6)}
${figure("Longest PCR interval", "ms", plots.pcrIntervalMs)}
${figure("PCR inaccuracy", "ns", plots.pcrAccuracyNs)}
${figure("Jitter", "ms", delivery?.plots.jitterMs)}
${figure("Delay factor", "ms", delivery?.plots.delayFactorMs)}
${figure("Lost or reordered", "packets", delivery?.plots.lostPackets)}
</div>
<div class="tables">${checks && table(checks)}${contents.map(table)}</div>
</details>`;
}

/** The terminal gives the reasons under its overview, where a line may be long. */
function withReasons(all: readonly Judged[]): Table {
  const { title, head = [], rows } = overview(all);
  return {
    title,
    head: head.toSpliced(2, 0, "Why"),
    rows: all.map((one, n) => rows[n]?.toSpliced(2, 0, headline(one)) ?? []),
  };
}

export function page(all: readonly Judged[]): string {
  const vendor = (name: string) => asset(createRequire(import.meta.url).resolve(`uplot/dist/${name}`));
  const [only] = all.length === 1 ? all : [];
  return String(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>${only?.source ?? `${all.length} streams`} - slicecast analyze</title>
<style>${vendor("uPlot.min.css")}${asset(new URL("./page.css", import.meta.url))}</style>
<body>
<header>slicecast analyze</header>
${!only && table(withReasons(all))}
${all.map((judged) => stream(judged, judged === only))}
<script>${vendor("uPlot.iife.min.js")}</script>
${asset(new URL("./plots.html", import.meta.url))}
</html>
`);
}
