// The one pass that every relayed byte gets: whole packets, clock readings, and the few packets that need more.
import { MILLISECOND, SECOND, type Ticks, wrapped } from "../clock.ts";
import { type Clocking, DECODE_LEAD, type Format } from "../format.ts";
import { type Bytes, type Frames, framePackets, presumedFrames } from "../framing.ts";
import {
  hasPcr,
  hasTransportError,
  isDiscontinuity,
  PACKET_BYTES,
  PAT_PID,
  payloadAt,
  pcrOf,
  pidOf,
  SYNC_BYTE,
  startsUnit,
  u8,
  u16,
} from "../packet.ts";
import { stampsOf } from "../pes.ts";
import { PAT_TABLE, PMT_TABLE } from "../psi.ts";
import { crc32, sectionBytes } from "../sections.ts";
import { addDamage, type Damage, DamageCounter } from "./damage.ts";
import { SHORTEST_INTERVAL } from "./timeline.ts";

/** `lineEnd`: it stands for several readings that lie on one line. */
export const MarkKind = { plain: 0, flagged: 1, lineEnd: 2 } as const;

export interface Scan extends Frames {
  /** Triples: a packet's number in the scan, the clock's reading there, and a `MarkKind`. */
  readonly marks: readonly number[];
  /** The indexes of SCTE-35 packets, and of the first PAT and PMT and each that differs from the one before. */
  readonly notable: readonly number[];
  /** Pairs: the index of each PID's first packet, and the continuity counter of its last. */
  readonly counters: readonly number[];
  readonly damage: Readonly<Damage> | undefined;
}

/** What a scan looks for. Scans of the same bytes with the same `key` are the same. */
export interface ScanPlan extends Pick<Format, "stride" | "clock" | "cuePids"> {
  /** Both are -1 where the stream has no PMT. */
  readonly program: number;
  readonly pmtPid: number;
  readonly key: string;
}

export function planOf(
  { stride, clock, cuePids, programs: [main] }: Format,
  entry?: { number: number; pmtPid: number },
): ScanPlan {
  const [program, pmtPid] = [entry?.number ?? main?.pmt.number ?? -1, entry?.pmtPid ?? main?.pmtPid ?? -1];
  return {
    stride,
    clock,
    cuePids,
    program,
    pmtPid,
    key: [stride, clock.kind, clock.pid, pmtPid, program, ...cuePids].join(),
  };
}

/** What the clock reads at this packet of its PID, if the packet says. */
export function readingAt(clock: Clocking, bytes: Uint8Array, at: number): Ticks | undefined {
  if (hasTransportError(bytes, at)) return undefined;
  if (clock.kind === "pcr") return hasPcr(bytes, at) ? pcrOf(bytes, at) : undefined;
  const stamps = clock.kind === "dts" ? stampsOf(bytes, at) : undefined;
  return stamps && wrapped(stamps.dts - DECODE_LEAD);
}

/** Tells one PAT, or one PMT of this programme, from another, if one starts in this packet. */
export function tableHashAt(bytes: Uint8Array, at: number, program: number): number | undefined {
  if (!startsUnit(bytes, at)) return undefined;
  const section = payloadAt(bytes, at) + 1 + u8(bytes, payloadAt(bytes, at));
  const table = u8(bytes, section);
  const isWanted =
    pidOf(bytes, at) === PAT_PID ? table === PAT_TABLE : table === PMT_TABLE && u16(bytes, section + 3) === program;
  if (!isWanted) return undefined;
  const [end, limit] = [section + sectionBytes(bytes, section), at + PACKET_BYTES];
  return end <= limit ? (u16(bytes, end - 4) << 14) ^ u16(bytes, end - 2) : crc32(bytes.subarray(section, limit));
}

/** Readings that lie on one line within this need no mark or span of their own, so a constant rate costs few. */
export const STRAIGHT: Ticks = MILLISECOND / 10;
/** Well short of a step that counts as a break. */
const LONGEST_LINE: Ticks = 2 * SECOND;

/** Adds a mark, in place of the last if that lies on the line to it from the one before. */
function addMark(marks: number[], packet: number, reading: Ticks, flagged: boolean): void {
  let kind: number = flagged ? MarkKind.flagged : MarkKind.plain;
  const last = marks.length - 3;
  const field = (n: number): number => marks[last + n] ?? 0;
  if (last >= 3 && !flagged && field(2) !== MarkKind.flagged && reading >= field(1) && field(1) > field(-2)) {
    const expected = field(-2) + ((field(1) - field(-2)) * (packet - field(-3))) / (field(0) - field(-3));
    const isOnLine = Math.abs(expected - reading) < STRAIGHT && reading - field(-2) < LONGEST_LINE;
    // A line may start too soon after the reading before it, which a scan's first cannot rule out. The packets between
    // those two share the line's first interval, so that must not grow.
    const isShared = last === 3 || field(-2) - field(-5) < SHORTEST_INTERVAL;
    if (isOnLine && !(isShared && field(1) - field(-2) >= SHORTEST_INTERVAL)) {
      marks.length = last;
      kind = MarkKind.lineEnd;
    }
  }
  marks.push(packet, reading, kind);
}

/** With each place where the packets stop following one another. */
function withSyncLosses(found: Damage | undefined, input: Bytes, frames: Frames, stride: number): Damage | undefined {
  const { stretches } = frames;
  let [damage, expected] = [found, input.synced ? input.from : undefined];
  for (let n = 0; n <= stretches.length && frames.skipped > 0; n += 2) {
    const at = stretches[n] ?? frames.rest;
    if (expected !== undefined && at > expected) damage = addDamage(damage, "syncLosses", expected);
    expected = at + (stretches[n + 1] ?? 0) * stride;
  }
  return damage;
}

/** Most bytes are in sync throughout, and then framing needs no pass of its own. */
export function scanPackets(input: Bytes, plan: ScanPlan): Scan {
  const presumed = presumedFrames(input, plan.stride);
  const scan = presumed && scanFrames(input, presumed, plan);
  return scan ?? (scanFrames(input, framePackets(input, plan.stride), plan) as Scan);
}

/** Gives nothing if one of the packets lacks its sync byte. */
function scanFrames(input: Bytes, frames: Frames, plan: ScanPlan): Scan | undefined {
  const { bytes } = input;
  const { stride, clock, program, pmtPid, cuePids } = plan;
  const { stretches, rest, synced, skipped } = frames;
  const patPid = pmtPid < 0 ? -1 : PAT_PID;
  const marks: number[] = [];
  const notable: number[] = [];
  const counter = new DamageCounter();
  let patHash: number | undefined;
  let pmtHash: number | undefined;
  for (let n = 0, packets = 0; n < stretches.length; packets += stretches[n + 1] ?? 0, n += 2) {
    const first = stretches[n] ?? 0;
    const end = first + (stretches[n + 1] ?? 0) * stride;
    for (let at = first; at < end; at = counter.readPlain(bytes, at + stride, end, stride, cuePids)) {
      if (bytes[at] !== SYNC_BYTE) return void counter.finish(bytes);
      const pid = pidOf(bytes, at);
      counter.read(pid, bytes, at);
      const reading = pid === clock.pid ? readingAt(clock, bytes, at) : undefined;
      if (reading !== undefined) addMark(marks, packets + (at - first) / stride, reading, isDiscontinuity(bytes, at));
      if (pid === pmtPid || pid === patPid) {
        const last = pid === patPid ? patHash : pmtHash;
        const hash = tableHashAt(bytes, at, program) ?? last;
        if (hash !== last) notable.push(at);
        if (pid === patPid) patHash = hash;
        else pmtHash = hash;
      } else if (cuePids.includes(pid)) notable.push(at);
    }
  }
  const damage = withSyncLosses(counter.damage, input, frames, stride);
  return { stretches, rest, synced, skipped, marks, notable, counters: counter.finish(bytes), damage };
}

/** A copy to keep, without the room that its arrays have for growth. */
export function compacted({ stretches, rest, synced, skipped, marks, notable, counters, damage }: Scan): Scan {
  return {
    stretches: stretches.slice(),
    rest,
    synced,
    skipped,
    marks: marks.slice(),
    notable: notable.slice(),
    counters: counters.slice(),
    damage,
  };
}
