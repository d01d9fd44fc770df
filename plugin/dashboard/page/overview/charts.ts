import { find } from "../dom.ts";
import { bitrate, clockTime, delay, NOTHING, percent } from "../format.ts";
import type { Figures } from "./figures.ts";

const WINDOW_SECONDS = 300;
const FIRST_WINDOW_SECONDS = 30;
const TAP_LASTS_MS = 3000;
const SYNC_KEY = "time";
const HEIGHT = 132;
const [BLUE, VIOLET, AMBER, GREEN] = ["#5ab0ff", "#b08cff", "#ffc857", "#41d39a"];

interface Chart {
  selector: string;
  format(value: number): string;
  /** The axis reaches at least this high, so that noise does not look like an event. */
  leastTop: number;
  lines: [label: string, colour: string, read: (figures: Figures) => number | undefined][];
}

const CHARTS: Chart[] = [
  {
    selector: "#throughput",
    format: bitrate,
    leastTop: 1e6,
    lines: [
      ["Streams", BLUE, (figures) => figures.streamBitrate],
      ["HTTP", VIOLET, (figures) => figures.httpBitrate],
      ["Origin", AMBER, (figures) => figures.originBitrate],
    ],
  },
  { selector: "#hits", format: percent, leastTop: 1, lines: [["From RAM", GREEN, (figures) => figures.hitRatio]] },
  {
    selector: "#lateness",
    format: delay,
    leastTop: 0.002,
    lines: [
      ["99% within", VIOLET, (figures) => figures.lateness99],
      ["Half within", BLUE, (figures) => figures.lateness50],
    ],
  },
];

let release: number | undefined;

function plot({ selector, format, leastTop, lines }: Chart): (history: readonly Figures[]) => void {
  const card = find(selector);
  const axis = { stroke: "#8f9bb1", font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
  const time = (seconds: number) => clockTime(seconds * 1000);
  const options: uPlot.Options = {
    width: 0,
    height: HEIGHT,
    padding: [12, 24, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: SYNC_KEY } },
    legend: { markers: { width: 0, fill: (_, index) => lines[index - 1]?.[1] ?? "" } },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - FIRST_WINDOW_SECONDS), max] },
      y: { range: (_, _min, max) => [0, max > leastTop ? max * 1.15 : leastTop] },
    },
    axes: [
      { ...axis, size: 24, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(time) },
      { ...axis, size: 62, space: 24, grid: { stroke: "#1f2532", width: 1 }, values: (_, ticks) => ticks.map(format) },
    ],
    series: [
      { label: "At", value: (_, seconds, _series, index) => (index === null ? "now" : time(seconds)) },
      ...lines.map(
        ([label, colour]): uPlot.Series => ({
          label,
          stroke: colour,
          fill: `${colour}1c`,
          width: 1.5,
          points: { show: false },
          // With no pointer on the chart, the legend gives the latest value.
          value(chart, pointed, series, index) {
            const value = index === null ? chart.data[series]?.at(-1) : pointed;
            return value === null || value === undefined ? NOTHING : format(value);
          },
        }),
      ),
    ],
  };
  const chart = new uPlot(options, [[], ...lines.map(() => [])], card);
  const point = (share: number, top: number) => {
    for (const one of uPlot.sync(SYNC_KEY).plots) one.setCursor({ left: share * one.over.clientWidth, top });
  };
  // A finger never leaves the chart as a mouse does, so what it has pointed at is let go after a while.
  chart.over.onpointerdown = ({ pointerType, offsetX, offsetY }) => {
    clearTimeout(release);
    if (pointerType === "mouse") return;
    point(offsetX / chart.over.clientWidth, offsetY);
    release = setTimeout(() => point(-1, -1), TAP_LASTS_MS);
  };
  new ResizeObserver(([entry]) => chart.setSize({ width: entry?.contentRect.width ?? 0, height: HEIGHT })).observe(
    card,
  );
  return (history) =>
    chart.setData([history.map(({ at }) => at), ...lines.map(([, , read]) => history.map((one) => read(one) ?? null))]);
}

/** The edge keeps no history, so the charts begin when the page opens. */
export function charts(): (figures: Figures) => void {
  const plots = CHARTS.map(plot);
  let history: Figures[] = [];
  return (figures) => {
    history = [...history.filter(({ at }) => at > figures.at - WINDOW_SECONDS && at < figures.at), figures];
    for (const draw of plots) draw(history);
  };
}
