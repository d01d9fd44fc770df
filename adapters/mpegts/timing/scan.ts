// The one pass that every relayed byte gets: whole packets, clock readings, and the few packets that need more.
import { MILLISECOND, SECOND, type Ticks, wrapped } from "../clock.ts";
import { type Clocking, DECODE_LEAD, type Format } from "../format.ts";
import { type Bytes, type Frames, forEachPacket, framePackets } from "../framing.ts";
import { hasPcr, hasTransportError, isDiscontinuity, payloadAt, pcrOf, pidOf, startsUnit, u8, u16 } from "../packet.ts";
import { stampsOf } from "../pes.ts";
import { PMT_TABLE } from "../psi.ts";
import { SHORTEST_INTERVAL } from "./timeline.ts";

export interface Scan extends Frames {
  /** Triples: a packet's number in the scan, the clock's reading there, and 1 if it is flagged as a break. */
  readonly marks: readonly number[];
  /** The indexes of SCTE-35 packets, and of the first PMT and each that differs from the one before in version. */
  readonly notable: readonly number[];
}

/** What the clock reads at this packet of its PID, if the packet says. */
export function readingAt(clock: Clocking, bytes: Uint8Array, at: number): Ticks | undefined {
  if (hasTransportError(bytes, at)) return undefined;
  if (clock.kind === "pcr") return hasPcr(bytes, at) ? pcrOf(bytes, at) : undefined;
  const stamps = clock.kind === "dts" ? stampsOf(bytes, at) : undefined;
  return stamps && wrapped(stamps.dts - DECODE_LEAD);
}

/** The version of the PMT for this programme that starts in a packet, if one does. */
export function pmtVersionAt(program: number, bytes: Uint8Array, at: number): number | undefined {
  if (!startsUnit(bytes, at)) return undefined;
  const section = payloadAt(bytes, at) + 1 + u8(bytes, payloadAt(bytes, at));
  const isPmt = u8(bytes, section) === PMT_TABLE && u16(bytes, section + 3) === program;
  return isPmt ? (u8(bytes, section + 5) >> 1) & 31 : undefined;
}

/** Readings that lie on one line within this need no mark or span of their own, so a constant rate costs few. */
export const STRAIGHT: Ticks = MILLISECOND / 10;
/** Well short of a step that counts as a break. */
const LONGEST_LINE: Ticks = 2 * SECOND;

/** Adds a mark, in place of the last if that lies on the line to it from the one before. */
function addMark(marks: number[], packet: number, reading: Ticks, flagged: boolean): void {
  const last = marks.length - 3;
  const field = (n: number): number => marks[last + n] ?? 0;
  if (last >= 3 && !flagged && field(2) === 0 && reading >= field(1) && field(1) > field(-2)) {
    const expected = field(-2) + ((field(1) - field(-2)) * (packet - field(-3))) / (field(0) - field(-3));
    const isOnLine = Math.abs(expected - reading) < STRAIGHT && reading - field(-2) < LONGEST_LINE;
    // A line may start too soon after the reading before it, which a scan's first cannot rule out. The packets between
    // those two share the line's first interval, so that must not grow.
    const isShared = last === 3 || field(-2) - field(-5) < SHORTEST_INTERVAL;
    if (isOnLine && !(isShared && field(1) - field(-2) >= SHORTEST_INTERVAL)) marks.length = last;
  }
  marks.push(packet, reading, Number(flagged));
}

export function scanPackets(input: Bytes, { stride, clock, programs: [main], cuePids }: Format): Scan {
  const { bytes } = input;
  const frames = framePackets(input, stride);
  const [clockPid, pmtPid, hasCues] = [clock.pid, main?.pmtPid, cuePids.length > 0];
  const marks: number[] = [];
  const notable: number[] = [];
  let packet = 0;
  let lastVersion: number | undefined;
  forEachPacket(frames, stride, (at) => {
    const pid = pidOf(bytes, at);
    if (pid === clockPid) {
      const reading = readingAt(clock, bytes, at);
      if (reading !== undefined) addMark(marks, packet, reading, isDiscontinuity(bytes, at));
    }
    if (pid === pmtPid) {
      const version = pmtVersionAt(main?.pmt.number ?? 0, bytes, at) ?? lastVersion;
      if (version !== lastVersion) notable.push(at);
      lastVersion = version;
    } else if (hasCues && cuePids.includes(pid)) notable.push(at);
    packet++;
  });
  const { stretches, rest, synced, skipped } = frames;
  return { stretches, rest, synced, skipped, marks, notable };
}

/** A copy to keep, without the room that its arrays have for growth. */
export function compacted({ stretches, rest, synced, skipped, marks, notable }: Scan): Scan {
  return { stretches: stretches.slice(), rest, synced, skipped, marks: marks.slice(), notable: notable.slice() };
}
