// What an analysis finds, as plain data. This is also the shape of `analyze --json`.
import type { StreamKind } from "../../adapters/mpegts/codecs.ts";
import type { Seconds } from "../../adapters/time.ts";

/** The checks of ETSI TR 101 290: all of the first and second priority, and some of the third. */
export const CHECKS = {
  "1.1": "Sync loss",
  "1.2": "Sync byte",
  "1.3": "PAT",
  "1.4": "Continuity",
  "1.5": "PMT",
  "1.6": "PID",
  "2.1": "Transport",
  "2.2": "CRC",
  "2.3a": "PCR repetition",
  "2.3b": "PCR discontinuity",
  "2.4": "PCR accuracy",
  "2.5": "PTS",
  "2.6": "CAT",
  "3.1": "NIT",
  "3.3": "Buffer",
  "3.5": "SDT",
  "3.8": "TDT",
} as const;

export type Check = keyof typeof CHECKS;

/** Where a fault arose: in the file or encoder, on the network, or because the analyser itself dropped datagrams. */
export type Cause = "source" | "delivery" | "analyser";

export interface Fault {
  readonly check: Check;
  /** Null where no packet could be read. */
  readonly pid: number | null;
  /** Stream time since the first byte; null in a stream with no clock. */
  readonly time: Seconds | null;
  readonly offset: number;
  readonly cause: Cause;
  readonly detail: string;
}

/** Values at equal steps of time from zero; null where nothing was measured. */
export interface Plot {
  readonly step: Seconds;
  readonly values: (number | null)[];
}

export interface PidReport {
  readonly pid: number;
  readonly kind: StreamKind | "table" | "pcr" | "null" | "unlisted";
  /** The codec, or the table's name. */
  readonly name: string;
  readonly packets: number;
  readonly bitrate: number | null;
  readonly scrambledPackets: number;
  /** By the continuity counter, which cannot count a run of 15 or more. */
  readonly lostPackets: number;
}

export interface ProgramReport {
  readonly number: number;
  /** From the SDT. */
  readonly name?: string;
  readonly provider?: string;
  readonly pmtPid: number;
  readonly pcrPid: number | null;
  readonly streams: { pid: number; type: number; kind: StreamKind; codec: string }[];
}

export interface PcrReport {
  readonly pid: number;
  readonly count: number;
  readonly meanIntervalMs: number | null;
  readonly maxIntervalMs: number | null;
  readonly flaggedDiscontinuities: number;
  readonly constantBitrate: boolean;
  /** The worst distance from the time that byte position gives; null unless the bit rate is constant. */
  readonly accuracyNs: number | null;
}

/** One PID in the decoder model of ISO 13818-1. Null where its codec does not tell. */
export interface BufferReport {
  readonly pid: number;
  /** The most that its transport buffer held, of 512 bytes, and its audio buffer. */
  readonly transportBytes: number | null;
  readonly audioBytes: number | null;
  readonly audioLimitBytes: number | null;
  /** How long before its decode time a PES started to arrive, and a frame was whole. Below zero, it was late. */
  readonly leastLeadMs: number | null;
  readonly leastMarginMs: number | null;
}

/** The backlog that datagrams would meet at a switch port: 95% of them, and the worst. */
export interface PortQueueReport {
  /** In bits a second. */
  readonly portSpeed: number;
  readonly queueBytes: number;
  readonly worstQueueBytes: number;
}

/** SMPTE 2022-1. The size of the matrix is null until parity that tells it has come. */
export interface FecReport {
  readonly columns: number | null;
  readonly rows: number | null;
  readonly columnDatagrams: number;
  readonly rowDatagrams: number;
  /** The lost datagrams that a receiver would get back, and the rest. */
  readonly repaired: number;
  readonly unrepaired: number;
}

export interface DeliveryReport {
  readonly protocol: "udp" | "rtp";
  readonly datagrams: number;
  readonly duration: Seconds;
  /** How late datagrams are for their PCR time, against the earliest nearby: the worst, and 99.9% of them. */
  readonly jitterMs: number | null;
  readonly jitter999Ms: number | null;
  readonly longestSilenceMs: number;
  /** RFC 4445, in the worst second: the delay factor, and transport packets lost or out of order. */
  readonly mdi: { readonly delayFactorMs: number | null; readonly mediaLossRate: number };
  /** Transport packets that the network lost. */
  readonly lostPackets: number;
  readonly rtp: { lost: number; reordered: number; duplicates: number; restarts: number } | null;
  /** Null unless it was listened for, or is in the capture. */
  readonly fec: FecReport | null;
  /** Only live. It is for all the streams that were listened to, together. */
  readonly portQueue: PortQueueReport | null;
  /** Who else sent to the port at the same time. Their datagrams are left out of everything else. */
  readonly otherSenders: { readonly names: string[]; readonly datagrams: number };
  /** Datagrams that reached this machine and that the analyser had no room for. They are not counted as lost. */
  readonly analyserDrops: number;
  readonly plots: { readonly jitterMs: Plot; readonly delayFactorMs: Plot; readonly lostPackets: Plot };
}

export interface Report {
  readonly bytes: number;
  readonly packets: number;
  readonly packetSize: number | null;
  /** Bytes in no whole packet: before the first, after the last, or while sync was lost. */
  readonly skippedBytes: number;
  /** Null in a stream with neither PCRs nor timestamps, where no repetition can be checked. */
  readonly duration: Seconds | null;
  readonly bitrate: number | null;
  readonly errors: Record<Check, number>;
  /** The checks that could not run, each with the reason. Their counts are zero. */
  readonly unchecked: Partial<Record<Check, string>>;
  /** The same counts, shared out by cause. */
  readonly causes: Record<Cause, Record<Check, number>>;
  /** The first faults of each check, by offset. `errors` counts them all. */
  readonly faults: Fault[];
  readonly lostPackets: number;
  readonly programs: ProgramReport[];
  readonly pids: PidReport[];
  readonly pcr: PcrReport[];
  /** From the NIT. */
  readonly networkName: string | null;
  /** Only with the third-priority checks. */
  readonly buffers?: BufferReport[];
  readonly plots: { readonly bitrate: Plot; readonly pcrIntervalMs: Plot; readonly pcrAccuracyNs: Plot };
  /** Only for a stream that came as datagrams. */
  readonly delivery?: DeliveryReport;
}

/** A report, and the name of what it is about. */
export interface Analysis extends Report {
  readonly source: string;
  /** From `replay --verify`: why the relay refused it, or stopped. */
  readonly unplayable?: string;
}
