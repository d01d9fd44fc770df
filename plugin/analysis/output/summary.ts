// The report for a terminal.
import type { Judged } from "../verdict.ts";
import { burstiness, headline, overview, remarks, type Table, tablesOf } from "./text.ts";

const FAULTS_OF_EACH_CHECK = 5;

/** A file's name may hold control characters, which a terminal would obey and XML forbids. */
export const printable = (text: string): string => text.replace(/[\p{Cc}\ufffe\uffff]/gu, "\ufffd");

function setTable({ title, head, rows, note }: Table): string {
  const lines = head ? [head, ...rows] : rows;
  const widths = lines[0]?.map((_, column) => Math.max(...lines.map((line) => line[column]?.length ?? 0))) ?? [];
  const body = lines.map((line) => line.map((cell, column) => printable(cell).padEnd(widths[column] ?? 0)).join("  "));
  return [title, ...body, ...(note ? [note] : [])].map((line) => line.trimEnd()).join("\n  ");
}

const verdictOf = (judged: Judged): string =>
  [
    ...remarks(judged),
    `${judged.verdict.toUpperCase()}: ${printable(judged.source)}: ${printable(headline(judged))}`,
  ].join("\n");

/** One stream in full; many as a row each. The verdict comes last, where a log shows it. */
export function summary(all: readonly Judged[]): string {
  const [only] = all;
  if (only && all.length === 1) {
    const { contents, findings } = tablesOf(only, FAULTS_OF_EACH_CHECK);
    return [...[...contents, ...findings].map(setTable), verdictOf(only)].join("\n\n");
  }
  const unsound = all.filter(({ verdict }) => verdict !== "passed");
  const tally = `${all.length - unsound.length} of ${all.length} streams passed`;
  const queue = only?.delivery?.portQueue;
  const shared = queue ? [`Burstiness, of all streams together: ${burstiness(queue)}.`] : [];
  return [setTable(overview(all)), [...shared, ...unsound.map(verdictOf), tally].join("\n")].join("\n\n");
}
