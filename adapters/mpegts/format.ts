// What must be known of a stream to time it, seek in it and join it to another.
import { MILLISECOND, type Ticks } from "./clock.ts";
import { codecOf, type StreamKind } from "./codecs.ts";
import { languagesIn } from "./descriptors.ts";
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

/** The format of the same stream once its programme has a new PMT. */
export function withPmt(format: Format, pmt: Pmt): Format {
  const [main, ...others] = format.programs;
  if (!main) return format;
  const lead = pmt.streams.find(({ pid }) => pid === format.lead?.pid);
  const movesClock = format.clock.kind === "pcr" && format.clock.pid === main.pmt.pcrPid;
  return {
    ...format,
    clock: movesClock ? { kind: "pcr", pid: pmt.pcrPid } : format.clock,
    programs: [{ pmtPid: main.pmtPid, pmt }, ...others],
    lead: format.lead && lead ? { ...format.lead, codec: codecOf(lead, pmt).name } : undefined,
    mediaPids: pidsOfKind(pmt, "video", "audio"),
    cuePids: pidsOfKind(pmt, "cues"),
  };
}
