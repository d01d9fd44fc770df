// The report for a CI server: a suite for each stream, and a case for each check.
import { html } from "hono/html";
import { CRITERIA, type Criterion, countOf, type Judged } from "../verdict.ts";
import { printable } from "./summary.ts";
import { faultLine, headline, nameOf } from "./text.ts";

/** The formatter leaves a template of this name alone. */
const xml = html;

function outcomeOf(judged: Judged, criterion: Criterion) {
  const count = countOf(judged, criterion);
  const faults = judged.faults.filter(({ check }) => check === criterion).map(faultLine);
  if (judged.failures.includes(criterion)) {
    return xml`<failure message="${nameOf(criterion)}: ${count}">${faults.join("\n")}</failure>`;
  }
  const reason = criterion !== "loss" && judged.unchecked[criterion];
  if (reason) return xml`<skipped message="${reason}"/>`;
  return (
    count > 0 &&
    xml`<system-out>${[`${count} found, which does not fail the stream`, ...faults].join("\n")}</system-out>`
  );
}

function suiteOf(judged: Judged) {
  const name = printable(judged.source);
  const criteria = CRITERIA.filter((criterion) => criterion !== "loss" || judged.delivery);
  const cases = [
    ["Received", judged.failures.includes("received") && xml`<failure message="${printable(headline(judged))}"/>`],
    ...(judged.failures.includes("senders") ? [["One sender", xml`<failure message="${headline(judged)}"/>`]] : []),
    ...criteria.map((criterion) => [nameOf(criterion), outcomeOf(judged, criterion)]),
  ].map(([title, outcome]) => xml`    <testcase classname="${name}" name="${title}">${outcome}</testcase>\n`);
  const counts = xml`tests="${cases.length}" failures="${judged.failures.length}" errors="0"`;
  return xml`  <testsuite name="${name}" ${counts}>\n${cases}  </testsuite>\n`;
}

export const junit = (all: readonly Judged[]): string =>
  String(
    xml`<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="slicecast">\n${all.map(suiteOf)}</testsuites>\n`,
  );
