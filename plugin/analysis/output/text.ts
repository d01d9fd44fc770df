// An analysis in words and tables, which the summary, the page and the JUnit file all use.
import {
  CHECKS,
  type Check,
  type DeliveryReport,
  type Fault,
  type FecReport,
  type PortQueueReport,
} from "../report.ts";
import { CRITERIA, type Criterion, countOf, type Judged } from "../verdict.ts";

export interface Table {
  readonly title: string;
  /** A list of names and values has no head. */
  readonly head?: readonly string[];
  readonly rows: readonly (readonly string[])[];
  /** Said under the table. */
  readonly note?: string;
}

/** The jitter buffer of a low-latency session. */
const QAM_BUFFER_MS = 50;

/** Intl would add a tenth to the time that a large file takes. */
const count = (value: number): string => value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
const measure = (value: number | null, unit: string, digits = 1): string =>
  value === null ? "-" : `${value.toFixed(digits)} ${unit}`;
const pidName = (pid: number | null): string => (pid === null ? "-" : `${pid} (0x${pid.toString(16)})`);
const rate = (bits: number | null): string =>
  bits !== null && bits < 1e6 ? measure(bits / 1e3, "kb/s") : measure(bits && bits / 1e6, "Mb/s", 3);
const total = (counts: Record<Check, number>): number => Object.values(counts).reduce((a, b) => a + b);

export const nameOf = (criterion: Criterion): string =>
  criterion === "loss" ? "Network loss" : `${criterion} ${CHECKS[criterion]}`;

export const faultLine = ({ pid, time, offset, cause, detail }: Fault): string =>
  `PID ${pidName(pid)} at ${measure(time, "s", 3)}, byte ${offset} (${cause}): ${detail}`;

export function headline(judged: Judged): string {
  const { failures, delivery } = judged;
  if (judged.unplayable) return `it cannot be played: ${judged.unplayable}`;
  if (failures.includes("received")) {
    return delivery?.datagrams
      ? `${count(delivery.datagrams)} datagrams came, with no MPEG-TS`
      : "nothing was received";
  }
  const failed = failures.map((failure) =>
    failure === "senders" || failure === "received"
      ? "more than one sender on the port"
      : `${nameOf(failure)} (${count(countOf(judged, failure))})`,
  );
  if (failed.length > 0) return failed.join(", ");
  const warned = CRITERIA.filter((criterion) => countOf(judged, criterion) > 0);
  const warnings = warned.map((criterion) => `${nameOf(criterion)} (${count(countOf(judged, criterion))})`);
  return warnings.length > 0 ? `with warnings: ${warnings.join(", ")}` : "no errors";
}

/** Whose fault it is, and what could not be checked. */
export function remarks({ causes, delivery, duration, packets, unplayable }: Judged): string[] {
  const { fec, otherSenders, longestSilenceMs = 0 } = delivery ?? {};
  const [source, network] = [total(causes.source), total(causes.delivery)];
  const said: [unknown, string][] = [
    [
      delivery?.datagrams === 0 && !unplayable,
      "No datagram came to this address. Check that the sender is running and sends to it, and that no firewall drops UDP. For multicast, ?localaddr=ADDRESS picks the interface.",
    ],
    [
      otherSenders?.datagrams,
      `${count(otherSenders?.datagrams ?? 0)} datagrams from ${otherSenders?.names.join(", ")} came at the same time, and were left out. Stop that sender, or give it another port.`,
    ],
    [
      longestSilenceMs > 500,
      `Nothing came for ${measure(longestSilenceMs / 1e3, "s")}: the sender or the network stopped.`,
    ],
    [delivery && source, `Errors in the stream itself, from the file or the encoder: ${count(source)}.`],
    [network, `Errors from delivery, where datagrams were lost, reordered or held up: ${count(network)}.`],
    [
      network && !delivery?.rtp,
      "Bare UDP has no sequence numbers, so any gap between datagrams counts as a delivery error.",
    ],
    [
      delivery?.analyserDrops,
      `The analyser itself dropped ${count(delivery?.analyserDrops ?? 0)} datagrams, which explains ${count(total(causes.analyser))} of the errors. Give it a quieter core, or raise net.core.rmem_max.`,
    ],
    [
      (delivery?.jitterMs ?? 0) > QAM_BUFFER_MS,
      `Delivery: the jitter is over ${QAM_BUFFER_MS} ms, which some edge QAMs cannot absorb.`,
    ],
    [
      fec?.repaired,
      `FEC would repair ${count(fec?.repaired ?? 0)} of the ${count(delivery?.rtp?.lost ?? 0)} lost datagrams. The errors are counted before repair.`,
    ],
    [packets > 0 && duration === null, "The stream has no usable clock, so no repetition was checked."],
  ];
  return said.flatMap(([applies, remark]) => (applies ? remark : []));
}

function streamTable(judged: Judged): Table {
  const { packets, packetSize, skippedBytes, duration, bitrate, lostPackets, pcr, networkName } = judged;
  const isConstant = pcr.some(({ constantBitrate }) => constantBitrate);
  const rows = [
    ["Packets", `${count(packets)} of ${packetSize} bytes`],
    ["Duration", measure(duration, "s", 3)],
    ["Bit rate", `${rate(bitrate)}${isConstant ? ", constant" : ""}`],
    ["Lost, by the counters", `${count(lostPackets)} packets`],
    ["Outside any packet", `${count(skippedBytes)} bytes`],
    ...(networkName ? [["Network", networkName]] : []),
  ];
  return { title: "Stream", rows };
}

const kibibytes = (bytes: number): string => measure(bytes / 1024, "KiB");

export const burstiness = ({ portSpeed, queueBytes, worstQueueBytes }: PortQueueReport): string =>
  `a ${portSpeed / 1e9} Gb/s port needs a buffer of ${kibibytes(worstQueueBytes)}; 95% meet at most ${kibibytes(queueBytes)}`;

function fecLine({ columns, rows, columnDatagrams, rowDatagrams, repaired, unrepaired }: FecReport): string {
  if (columns === null) return "none came";
  const parts = [columnDatagrams > 0 && "columns", rowDatagrams > 0 && "rows"].filter(Boolean).join(" and ");
  return `${columns}x${rows ?? "?"}, ${parts}; would repair ${count(repaired)} of ${count(repaired + unrepaired)} lost datagrams`;
}

function deliveryTable(delivery: DeliveryReport): Table {
  const { rtp, mdi, fec, portQueue } = delivery;
  const rows = [
    [
      "Datagrams",
      `${count(delivery.datagrams)} of ${delivery.protocol.toUpperCase()} in ${measure(delivery.duration, "s", 3)}`,
    ],
    ["Jitter", `${measure(delivery.jitterMs, "ms", 2)}; 99.9% within ${measure(delivery.jitter999Ms, "ms", 2)}`],
    ["Longest silence", measure(delivery.longestSilenceMs, "ms")],
    ["MDI (DF:MLR)", `${mdi.delayFactorMs?.toFixed(1) ?? "-"}:${mdi.mediaLossRate}`],
    ["Lost on the network", `${count(delivery.lostPackets)} packets`],
    ...(rtp
      ? [
          [
            "RTP",
            Object.entries(rtp)
              .map(([name, value]) => `${count(value)} ${name}`)
              .join(", "),
          ],
        ]
      : []),
    ...(fec ? [["FEC", fecLine(fec)]] : []),
    ...(portQueue ? [["Burstiness", burstiness(portQueue)]] : []),
    ["Dropped by the analyser", `${count(delivery.analyserDrops)} datagrams`],
  ];
  return { title: "Delivery", rows };
}

function checksTable({ errors, causes, delivery, failures, unchecked }: Judged): Table {
  const rows = (Object.keys(CHECKS) as Check[]).map((check) => [
    nameOf(check),
    failures.includes(check) ? "FAILED" : errors[check] > 0 ? "warning" : unchecked[check] ? "not run" : "ok",
    count(errors[check]),
    ...(delivery ? [count(causes.source[check]), count(causes.delivery[check])] : []),
    unchecked[check] ?? "",
  ]);
  return {
    title: "TR 101 290",
    head: ["Check", "Result", "Errors", ...(delivery ? ["Source", "Delivery"] : []), "Why not run"],
    rows,
  };
}

const programsTable = ({ programs }: Judged): Table => ({
  title: "Programmes",
  head: ["Number", "Name", "PMT", "PCR", "Streams"],
  rows: programs.map(({ number, name, pmtPid, pcrPid, streams }) => [
    String(number),
    name || "-",
    pidName(pmtPid),
    pidName(pcrPid),
    streams.map(({ pid, codec }) => `${pid} ${codec}`).join(", ") || "no PMT seen",
  ]),
});

const pidsTable = ({ pids }: Judged): Table => ({
  title: "PIDs",
  head: ["PID", "Carries", "Packets", "Bit rate", "Lost", "Scrambled"],
  rows: pids.map(({ pid, kind, name, packets, bitrate, lostPackets, scrambledPackets }) => [
    pidName(pid),
    kind === "table" ? name : `${kind} ${name}`.trim(),
    count(packets),
    rate(bitrate),
    count(lostPackets),
    count(scrambledPackets),
  ]),
});

const pcrTable = ({ pcr }: Judged): Table => ({
  title: "PCR",
  head: ["PID", "Count", "Mean interval", "Longest", "Flagged breaks", "Accuracy"],
  rows: pcr.map((track) => [
    pidName(track.pid),
    count(track.count),
    measure(track.meanIntervalMs, "ms"),
    measure(track.maxIntervalMs, "ms"),
    count(track.flaggedDiscontinuities),
    track.accuracyNs === null ? "no constant rate" : `±${count(track.accuracyNs)} ns`,
  ]),
});

const buffersTable = ({ buffers = [] }: Judged): Table => ({
  title: "Decoder buffers",
  head: ["PID", "Transport buffer", "Audio buffer", "Least lead", "Least margin"],
  rows: buffers.map(({ pid, transportBytes, audioBytes, audioLimitBytes, leastLeadMs, leastMarginMs }) => [
    pidName(pid),
    transportBytes === null ? "-" : `${count(transportBytes)} of 512 bytes`,
    audioBytes === null ? "-" : `${count(audioBytes)} of ${count(audioLimitBytes ?? 0)} bytes`,
    measure(leastLeadMs, "ms"),
    measure(leastMarginMs, "ms"),
  ]),
});

function faultsTable({ faults, errors }: Judged, most: number): Table {
  const shown = new Map<Check, number>();
  const rows = faults
    .filter(({ check }) => (shown.set(check, (shown.get(check) ?? 0) + 1).get(check) ?? 0) <= most)
    .map(({ check, pid, time, offset, cause, detail }) => [
      nameOf(check),
      pidName(pid),
      measure(time, "s", 3),
      String(offset),
      cause,
      detail,
    ]);
  const note =
    total(errors) > rows.length ? `The first ${most} of each check; ${count(total(errors))} in all.` : undefined;
  return { title: "Errors", head: ["Check", "PID", "Time", "Byte", "Cause", "Detail"], rows, note };
}

/** The tables that have something in them, with at most `mostFaults` errors of each check. */
export function tablesOf(judged: Judged, mostFaults: number): Record<"findings" | "contents", Table[]> {
  if (judged.packets === 0) return { findings: [], contents: [] };
  const delivery = judged.delivery ? [deliveryTable(judged.delivery)] : [];
  const rest = [programsTable, pidsTable, pcrTable, buffersTable].map((table) => table(judged));
  const hasRows = ({ rows }: Table) => rows.length > 0;
  return {
    findings: [checksTable(judged), faultsTable(judged, mostFaults)].filter(hasRows),
    contents: [streamTable(judged), ...delivery, ...rest].filter(hasRows),
  };
}

/** One row for each of many streams. */
export const overview = (all: readonly Judged[]): Table => ({
  title: "Streams",
  head: ["Stream", "Result", "Bit rate", "Errors", "Jitter", "Lost", "Dropped here"],
  rows: all.map(({ source, bitrate, errors, delivery, lostPackets, verdict }) => [
    source,
    verdict === "failed" ? "FAILED" : verdict,
    rate(bitrate),
    count(total(errors)),
    measure(delivery?.jitterMs ?? null, "ms"),
    count(delivery?.lostPackets ?? lostPackets),
    count(delivery?.analyserDrops ?? 0),
  ]),
});
