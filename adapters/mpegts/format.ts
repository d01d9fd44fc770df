// What must be known of a stream to time it, seek in it and join it to another.
import { MILLISECOND, STAMP, type Ticks } from "./clock.ts";
import { codecOf, type StreamKind } from "./codecs.ts";
import { languagesIn } from "./descriptors.ts";
import { FIRST_FREE_PID, NULL_PID } from "./packet.ts";
import type { Pat, Pmt } from "./psi.ts";
import type { Stride } from "./sync.ts";

export interface Program {
  readonly pmtPid: number;
  readonly pmt: Pmt;
}

/** What times the packets: a PID's PCRs, a PID's decode times, or only a stated bit rate. */
export interface Clocking {
  readonly kind: "pcr" | "dts" | "bitrate";
  readonly pid: number;
}

/** The PID whose frames decide where a stream is left and entered: the video, if there is any. */
export interface Lead {
  readonly pid: number;
  readonly isVideo: boolean;
  /** Unset where the PMT is missing. */
  readonly codec: string | undefined;
  readonly hasRandomAccessFlags: boolean;
  /** From one picture to the next. Joins keep to this beat, as a display does. */
  readonly beat: Ticks;
}

export interface Format {
  readonly stride: Stride;
  readonly clock: Clocking;
  /** At the mean rate near the start. */
  readonly ticksPerPacket: number;
  readonly pat: Pat | undefined;
  /** Those whose PMT was seen. The first is the one that is played for. */
  readonly programs: readonly Program[];
  readonly lead: Lead | undefined;
  /** The audio and video of that programme. */
  readonly mediaPids: readonly number[];
  /** Its SCTE-35. */
  readonly cuePids: readonly number[];
  readonly isMultiplex: boolean;
  readonly isScrambled: boolean;
  /** Near the start: each PID's share of the packets, from 0 to 1. */
  readonly pidShares: ReadonlyMap<number, number>;
}

/** Where there are no PCRs, a frame starts to leave this long before its decode time. */
export const DECODE_LEAD: Ticks = 700 * MILLISECOND;

export const pidsOfKind = (pmt: Pmt, ...kinds: string[]): number[] =>
  pmt.streams.filter((stream) => kinds.includes(codecOf(stream, pmt).kind)).map(({ pid }) => pid);

export interface Track {
  readonly pid: number;
  readonly kind: StreamKind;
  readonly codec: string;
  /** ISO 639-2 codes. */
  readonly languages: readonly string[];
}

/** Of the programme that is played for. */
export const tracksOf = ({ programs: [main] }: Format): Track[] =>
  main?.pmt.streams.map((stream) => {
    const { kind, name } = codecOf(stream, main.pmt);
    return { pid: stream.pid, kind, codec: name, languages: languagesIn(stream.descriptors) };
  }) ?? [];

function leadIn(pmt: Pmt, old: Lead | undefined): Lead | undefined {
  const videoPids = pidsOfKind(pmt, "video");
  const candidates = videoPids.length > 0 ? videoPids : pidsOfKind(pmt, "audio");
  const pid = candidates.find((candidate) => candidate === old?.pid) ?? candidates[0];
  const stream = pmt.streams.find((listed) => listed.pid === pid);
  if (!stream) return undefined;
  const isVideo = videoPids.length > 0;
  const like = old?.isVideo === isVideo ? old : { hasRandomAccessFlags: false, beat: STAMP };
  return { ...like, pid: stream.pid, isVideo, codec: codecOf(stream, pmt).name };
}

function clockAfter({ clock, programs: [main] }: Format, { pcrPid }: Pmt, lead: Lead | undefined): Clocking {
  if (clock.kind === "bitrate") return clock;
  const hasMoved = pcrPid !== main?.pmt.pcrPid;
  if (hasMoved && pcrPid !== NULL_PID && clock.kind === "pcr") return { kind: "pcr", pid: pcrPid };
  return lead && (hasMoved || clock.kind === "dts") ? { kind: "dts", pid: lead.pid } : clock;
}

/** The format of the same stream once its programme has new tables. */
export function withProgram(format: Format, pat: Pat | undefined, program: Program): Format {
  const { pmt } = program;
  const lead = leadIn(pmt, format.lead);
  return {
    ...format,
    pat,
    clock: clockAfter(format, pmt, lead),
    programs: [program, ...format.programs.slice(1)],
    lead,
    mediaPids: pidsOfKind(pmt, "video", "audio"),
    cuePids: pidsOfKind(pmt, "cues"),
  };
}

/** Null packets and tables, of which a file's head or tail may have any amount that takes no time. */
export const isPadding = (pid: number, { programs }: Format): boolean =>
  pid === NULL_PID || pid < FIRST_FREE_PID || programs.some(({ pmtPid }) => pmtPid === pid);
