// Learns a stream's format from its first bytes.
import { SlicecastError } from "../../errors.ts";
import { MILLISECOND, SECOND, STAMP, stepBetween, type Ticks } from "../clock.ts";
import { codecOf } from "../codecs.ts";
import { type Clocking, type Format, isPadding, type Lead, type Program, pidsOfKind } from "../format.ts";
import { type Frames, forEachPacket, framePackets } from "../framing.ts";
import {
  hasPcr,
  hasTransportError,
  isDiscontinuity,
  isRandomAccess,
  isScrambled,
  NULL_PID,
  PACKET_BITS,
  PAT_PID,
  payloadAt,
  pidOf,
  startsUnit,
  u8,
} from "../packet.ts";
import { type Stamps, stampsOf } from "../pes.ts";
import { type Pat, type Pmt, parsePat, parsePmt } from "../psi.ts";
import { SectionReader } from "../sections.ts";
import { detectFraming, looksLike, type Stride } from "../sync.ts";
import { readingAt } from "./scan.ts";
import { type Point, withoutStrays } from "./strays.ts";
import { isClockBreak, ORDINARY_STEP } from "./timeline.ts";

export interface ByteRange {
  readonly from: number;
  readonly to: number;
}

export interface Survey {
  readonly format: Format;
  readonly points: readonly Point[];
  /** The lead PID's frames. */
  readonly frames: readonly (Stamps & { readonly at: number })[];
  readonly hasNulls: boolean;
  readonly media: ByteRange | undefined;
  /** More bytes would not change the format. */
  readonly isComplete: boolean;
}

export interface SurveyOptions {
  readonly program?: number;
  /** Only that programme is sent, so the others' clocks and scrambling do not count. */
  readonly extract?: boolean;
  /** Paces a stream that has no clock. */
  readonly bitrate?: number;
  /** Paces it by `bitrate` even if it has one. */
  readonly ignoresClock?: boolean;
}

interface PidFacts {
  packets: number;
  pcrs: number;
  isScrambled: boolean;
  hasRandomAccessFlags: boolean;
  streamId: number;
  readonly frames: (Stamps & { readonly at: number })[];
}

function gatherPids(bytes: Uint8Array, frames: Frames, stride: Stride): Map<number, PidFacts> {
  const pids = new Map<number, PidFacts>();
  forEachPacket(frames, stride, (at) => {
    if (hasTransportError(bytes, at)) return;
    let facts = pids.get(pidOf(bytes, at));
    if (!facts) {
      facts = { packets: 0, pcrs: 0, isScrambled: false, hasRandomAccessFlags: false, streamId: 0, frames: [] };
      pids.set(pidOf(bytes, at), facts);
    }
    facts.packets++;
    facts.pcrs += Number(hasPcr(bytes, at));
    facts.isScrambled ||= isScrambled(bytes, at);
    facts.hasRandomAccessFlags ||= isRandomAccess(bytes, at);
    const stamps = startsUnit(bytes, at) && stampsOf(bytes, at);
    if (stamps) {
      facts.frames.push({ ...stamps, at });
      facts.streamId = u8(bytes, payloadAt(bytes, at) + 3);
    }
  });
  return pids;
}

function gatherTables(bytes: Uint8Array, frames: Frames, stride: Stride): { pat?: Pat; programs: Program[] } {
  const sectionsOn = (pids: readonly number[]): Buffer[] => {
    const readers = new Map(pids.map((pid) => [pid, new SectionReader()]));
    const sections: Buffer[] = [];
    forEachPacket(frames, stride, (at) => sections.push(...(readers.get(pidOf(bytes, at))?.read(bytes, at) ?? [])));
    return sections;
  };
  const pats = sectionsOn([PAT_PID]).flatMap((section) => parsePat(section) ?? []);
  const listedIn = ({ programs }: Pat) => programs.filter(({ number }) => number !== 0);
  const pmts = new Map<number, Pmt>();
  for (const section of sectionsOn([...new Set(pats.flatMap(listedIn).map(({ pmtPid }) => pmtPid))])) {
    const pmt = parsePmt(section);
    if (pmt && !pmts.has(pmt.number)) pmts.set(pmt.number, pmt);
  }
  const programsOf = (pat: Pat): Program[] =>
    listedIn(pat).flatMap(({ number, pmtPid }) => {
      const pmt = pmts.get(number);
      return pmt ? [{ pmtPid, pmt }] : [];
    });
  // A recording may start with a PAT that lists nothing, or another channel.
  const pat = pats.find((one) => programsOf(one).length > 0) ?? pats[0];
  return { pat, programs: pat ? programsOf(pat) : [] };
}

/** From the first packet that is no padding to the end of the last; nothing if all are. */
export function mediaIn(bytes: Uint8Array, frames: Frames, format: Format): ByteRange | undefined {
  let [from, to] = [-1, -1];
  forEachPacket(frames, format.stride, (at) => {
    if (isPadding(pidOf(bytes, at), format)) return;
    if (from < 0) from = at;
    to = at + format.stride;
  });
  return from < 0 ? undefined : { from, to };
}

/** A programme's clock; or where its PID is not there at all, that of the PID that has taken over. */
export function clockIn(bytes: Uint8Array, frames: Frames, { stride, clock, isMultiplex }: Format): Clocking {
  if (isMultiplex) return clock;
  const pids = gatherPids(bytes, frames, stride);
  const isClock = ({ pcrs, streamId }: PidFacts): boolean =>
    clock.kind === "pcr" ? pcrs > 0 : isVideoStreamId(streamId);
  const [pid] = [...pids].find(([, facts]) => isClock(facts)) ?? [];
  return pid === undefined || pids.has(clock.pid) ? clock : { ...clock, pid };
}

export function pointsIn(bytes: Uint8Array, frames: Frames, stride: Stride, clock: Clocking): Point[] {
  const points: Point[] = [];
  forEachPacket(frames, stride, (at) => {
    const reading = pidOf(bytes, at) === clock.pid ? readingAt(clock, bytes, at) : undefined;
    if (reading !== undefined) points.push({ at, reading, flagged: isDiscontinuity(bytes, at) });
  });
  return withoutStrays(points);
}

/** The time that passes between some points, and the bytes in which it does, leaving breaks out. */
export function progressOver(points: readonly Point[], clock: Clocking): { ticks: Ticks; bytes: number } {
  const progress = { ticks: 0, bytes: 0 };
  points.forEach((point, n) => {
    const before = points[n - 1] ?? point;
    const step = stepBetween(before.reading, point.reading);
    if (isClockBreak(clock, step, point.flagged)) return;
    progress.ticks += step;
    progress.bytes += point.at - before.at;
  });
  return progress;
}

const isVideoStreamId = (id: number): boolean => id >> 4 === 0xe;
const isMediaStreamId = (id: number): boolean => isVideoStreamId(id) || id >> 5 === 6;

/** Video that is slower than this has no beat worth waiting for. */
const SLOWEST_BEAT: Ticks = 50 * MILLISECOND;

export function beatOf(frames: readonly Stamps[]): Ticks {
  const steps = frames.slice(1).map(({ dts }, n) => stepBetween(frames[n]?.dts ?? dts, dts));
  const beat = Math.min(...steps.filter((step) => step > 0));
  return beat <= SLOWEST_BEAT ? beat : STAMP;
}

function leadOf(main: Program | undefined, mediaPids: number[], pids: Map<number, PidFacts>): Lead | undefined {
  const present = mediaPids.filter((pid) => pids.has(pid));
  const videoPids = main
    ? pidsOfKind(main.pmt, "video")
    : present.filter((pid) => isVideoStreamId(pids.get(pid)?.streamId ?? 0));
  const pid = present.find((candidate) => videoPids.includes(candidate)) ?? present[0];
  if (pid === undefined) return undefined;
  const stream = main?.pmt.streams.find((listed) => listed.pid === pid);
  return {
    pid,
    isVideo: videoPids.includes(pid),
    codec: main && stream && codecOf(stream, main.pmt).name,
    hasRandomAccessFlags: pids.get(pid)?.hasRandomAccessFlags ?? false,
    beat: videoPids.includes(pid) ? beatOf(pids.get(pid)?.frames ?? []) : STAMP,
  };
}

/**
 * Throws if the bytes are not a transport stream, lack the programme, or have nothing to be paced by. More bytes may
 * cure each of these.
 */
export function survey(bytes: Uint8Array, options: SurveyOptions): Survey {
  const framing = detectFraming(bytes);
  if (!framing) {
    throw new SlicecastError("not-transport-stream", `It is not an MPEG transport stream, but ${looksLike(bytes)}.`);
  }
  const { stride } = framing;
  const frames = framePackets({ bytes, from: framing.first, to: bytes.length, synced: true, final: true }, stride);
  const pids = gatherPids(bytes, frames, stride);
  const { pat, programs } = gatherTables(bytes, frames, stride);
  const main = options.program === undefined ? programs[0] : programs.find(({ pmt }) => pmt.number === options.program);
  if (options.program !== undefined && !main) {
    const present = programs.map(({ pmt }) => pmt.number).join(", ") || "none";
    throw new SlicecastError("no-such-program", `It has no programme ${options.program}; it has ${present}.`);
  }

  const pidsWhere = (test: (facts: PidFacts) => boolean): number[] =>
    [...pids].filter(([, facts]) => test(facts)).map(([pid]) => pid);
  const pcrPids = pidsWhere(({ pcrs }) => pcrs > 0);
  const others = options.extract ? [] : programs.filter((program) => program !== main);
  const isMultiplex = main ? others.length > 0 : pcrPids.length > 1;
  const mediaPids = main
    ? pidsOfKind(main.pmt, "video", "audio")
    : pidsWhere(({ streamId }) => !isMultiplex && isMediaStreamId(streamId));
  const lead = leadOf(main, mediaPids, pids);

  const clocks: Clocking[] = [
    ...[main?.pmt.pcrPid ?? NULL_PID, ...pcrPids].map((pid) => ({ kind: "pcr" as const, pid })),
    // One programme's decode times say too little of a multiplex.
    ...(isMultiplex || !lead ? [] : [lead.pid, ...mediaPids]).map((pid) => ({ kind: "dts" as const, pid })),
  ];
  const running = clocks.find(
    (clock) => !options.ignoresClock && progressOver(pointsIn(bytes, frames, stride, clock), clock).ticks > 0,
  );
  if (!running && options.bitrate === undefined) {
    throw new SlicecastError(
      "no-clock",
      "It has neither two PCRs nor two decode times of audio or video, so the edge cannot tell how fast to send it. " +
        'State its "bitrate".',
    );
  }
  const clock = running ?? { kind: "bitrate", pid: -1 };
  const points = pointsIn(bytes, frames, stride, clock);
  const progress = progressOver(points, clock);
  const leadFrames = pids.get(lead?.pid ?? -1)?.frames ?? [];
  const isScrambledStream = pidsWhere((facts) => facts.isScrambled).some(
    (pid) => !options.extract || mediaPids.includes(pid),
  );
  const packets = [...pids.values()].reduce((sum, facts) => sum + facts.packets, 0);
  const hasItsClock = clock.kind === "pcr" ? clock.pid === main?.pmt.pcrPid : main?.pmt.pcrPid === NULL_PID;
  const lacksVideo = main && pidsOfKind(main.pmt, "video").length > 0 && !lead?.isVideo;
  const format: Format = {
    stride,
    clock,
    ticksPerPacket: running
      ? (progress.ticks * stride) / progress.bytes
      : (PACKET_BITS * SECOND) / (options.bitrate ?? 1),
    pat,
    programs: main ? [main, ...others] : [],
    lead,
    mediaPids,
    cuePids: main ? pidsOfKind(main.pmt, "cues") : [],
    isMultiplex,
    isScrambled: isScrambledStream,
    pidShares: new Map([...pids].map(([pid, facts]) => [pid, facts.packets / packets])),
  };
  return {
    format,
    media: mediaIn(bytes, frames, format),
    points,
    frames: leadFrames,
    hasNulls: pids.has(NULL_PID),
    isComplete:
      running !== undefined &&
      // Of only two readings that lie far apart, one may be wrong.
      (points.length > 2 || progress.ticks <= ORDINARY_STEP) &&
      hasItsClock &&
      !lacksVideo &&
      programs.length === pat?.programs.filter(({ number }) => number !== 0).length &&
      (leadFrames.length > 1 || isScrambledStream || !lead),
  };
}
