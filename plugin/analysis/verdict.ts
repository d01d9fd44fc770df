// Which findings fail a stream.
import { SlicecastError } from "../../adapters/errors.ts";
import { type Analysis, CHECKS, type Check, type Report } from "./report.ts";

/** A check of TR 101 290, or loss on the network, which the counters cannot always see. */
export type Criterion = Check | "loss";

/** Besides the chosen criteria: no packet came, or two senders share its port. */
export type Failure = Criterion | "received" | "senders";

export interface Judged extends Analysis {
  /** `inconclusive`: it fails, but only where the analyser itself dropped datagrams. */
  readonly verdict: "passed" | "failed" | "inconclusive";
  readonly failOn: readonly Criterion[];
  readonly failures: readonly Failure[];
}

export const CRITERIA = [...Object.keys(CHECKS), "loss"] as Criterion[];

const GROUPS = new Map<string, readonly Criterion[]>([
  ...["1", "2", "2.3", "3"].map((group) => [group, CRITERIA.filter((name) => name.startsWith(group))] as const),
  ...CRITERIA.map((name) => [name, [name]] as const),
  ["all", CRITERIA],
  ["none", []],
]);

/** Reads a list such as `1,2.3,loss`. */
export function parseCriteria(list: string): Criterion[] {
  return (list.toLowerCase().match(/[^\s,]+/g) ?? [""]).flatMap((word) => {
    const group = GROUPS.get(word);
    if (group) return group;
    throw new SlicecastError("invalid-option", `"${word}" is not a check. Known: ${[...GROUPS.keys()].join(", ")}.`);
  });
}

const isCheck = (failure: Failure): failure is Check => failure in CHECKS;

export const countOf = (report: Report, criterion: Criterion): number =>
  criterion === "loss" ? (report.delivery?.lostPackets ?? 0) : report.errors[criterion];

export function judge(
  analysis: Analysis,
  { failOn = parseCriteria("1"), ignore = [] }: { failOn?: readonly Criterion[]; ignore?: readonly Criterion[] } = {},
): Judged {
  const chosen = CRITERIA.filter((criterion) => failOn.includes(criterion) && !ignore.includes(criterion));
  const found = chosen.filter((criterion) => countOf(analysis, criterion) > 0);
  const isShared = chosen.length > 0 && analysis.delivery?.otherSenders.datagrams;
  const failures: Failure[] =
    analysis.packets === 0 || analysis.unplayable ? ["received"] : isShared ? ["senders", ...found] : found;
  const isOurs = (failure: Failure) =>
    isCheck(failure) && analysis.causes.analyser[failure] === analysis.errors[failure];
  const verdict = failures.length === 0 ? "passed" : failures.every(isOurs) ? "inconclusive" : "failed";
  return { verdict, failures, failOn: chosen, ...analysis };
}
