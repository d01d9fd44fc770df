import { formatBitrate } from "../../adapters/bitrate.ts";
import type { HeatName } from "../cache/heat/policy.ts";
import { formatSize } from "./report.ts";
import type { Outcome } from "./simulate.ts";

const COLOURS: Record<HeatName, string> = { audience: "#0072b2", frequency: "#d55e00", lru: "#666666" };
const PANEL = { width: 480, height: 340, left: 90, right: 440, top: 40, bottom: 270 };

interface Measure {
  label: string;
  of(outcome: Outcome): number;
  format(value: number): string;
}

const MEASURES: Measure[] = [
  { label: "Hit ratio", of: (outcome) => outcome.hitRatio * 100, format: (value) => `${Number(value.toFixed(2))}%` },
  { label: "Peak origin bit rate", of: (outcome) => outcome.peakOriginBitrate, format: formatBitrate },
];

/** An SVG picture of both measures against memory, on a logarithmic axis, with a line for each policy. */
export function plot(outcomes: readonly Outcome[]): string {
  const sorted = outcomes.toSorted((a, b) => a.memory - b.memory);
  const heats = [...new Set(outcomes.map(({ heat }) => heat))];
  const width = PANEL.width * MEASURES.length;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${PANEL.height}" font-family="sans-serif" font-size="12">`,
    `<rect width="100%" height="100%" fill="white"/>`,
    ...MEASURES.flatMap((measure, index) => [
      `<g transform="translate(${index * PANEL.width})">`,
      ...panel(sorted, heats, measure),
      "</g>",
    ]),
    ...heats.map(
      (heat, index) =>
        `<text x="${PANEL.left + index * 100}" y="${PANEL.height - 15}" fill="${COLOURS[heat]}">● ${heat}</text>`,
    ),
    "</svg>\n",
  ].join("\n");
}

function panel(outcomes: Outcome[], heats: HeatName[], measure: Measure): string[] {
  const { left, right, top, bottom } = PANEL;
  const sizes = [...new Set(outcomes.map(({ memory }) => memory))];
  const ticks = roundTicks(outcomes.map(measure.of));
  const across = scale(sizes.map(Math.log), left, right);
  const x = (memory: number) => across(Math.log(memory));
  const y = scale(ticks, bottom, top);
  return [
    `<text x="${left}" y="${top - 18}" font-size="14" font-weight="bold">${measure.label}</text>`,
    ...ticks.flatMap((tick) => [
      `<path d="M${left} ${y(tick)}H${right}" stroke="#dddddd"/>`,
      `<text x="${left - 10}" y="${y(tick)}" dy="4" text-anchor="end">${measure.format(tick)}</text>`,
    ]),
    ...sizes.map((size) => `<text x="${x(size)}" y="${bottom + 20}" text-anchor="middle">${formatSize(size)}</text>`),
    ...heats.flatMap((heat) => {
      const points = outcomes.filter((each) => each.heat === heat).map((each) => [x(each.memory), y(measure.of(each))]);
      return [
        `<polyline points="${points.join(" ")}" fill="none" stroke="${COLOURS[heat]}" stroke-width="2"/>`,
        ...points.map(([cx, cy]) => `<circle cx="${cx}" cy="${cy}" r="3.5" fill="${COLOURS[heat]}"/>`),
      ];
    }),
  ];
}

/** Maps the range of `values` on to `[from, to]`; a single value lies in the middle. */
function scale(values: number[], from: number, to: number): (value: number) => number {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (value) => Math.round(from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5));
}

/** Multiples of 1, 2 or 5 times a power of ten, which cover zero and all the values. */
function roundTicks(values: number[]): number[] {
  const [low, high] = [Math.min(0, ...values), Math.max(1, ...values)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * ([1, 2, 5].find((factor) => (high - low) / (factor * power) <= 6) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}
