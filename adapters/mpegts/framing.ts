// Cuts bytes into stretches of whole packets, and regains sync where it is lost.
import { PACKET_BYTES, SYNC_BYTE } from "./packet.ts";
import { findSync, type Stride, SYNC_RUN } from "./sync.ts";

export interface Bytes {
  readonly bytes: Uint8Array;
  readonly from: number;
  readonly to: number;
  /** A packet is expected at `from`. */
  readonly synced: boolean;
  /** Nothing follows `to`. */
  readonly final?: boolean;
  /** Packets that start here or later are left for the next call. */
  readonly startsBefore?: number;
}

export interface Frames {
  /** Pairs: the index of a stretch's first sync byte, and its number of packets. */
  readonly stretches: readonly number[];
  /** Where to go on. It is past `to` where a packet's parity bytes are. */
  readonly rest: number;
  readonly synced: boolean;
  /** Bytes that were dropped to regain sync. */
  readonly skipped: number;
}

const lastStartOf = ({ to, startsBefore = to }: Bytes): number => Math.min(startsBefore - 1, to - PACKET_BYTES);

/** What `framePackets` will give if each of these packets has its sync byte, which is left for the caller to check. */
export function presumedFrames(input: Bytes, stride: Stride): Frames | undefined {
  const { bytes, from, to, synced, final } = input;
  const count = Math.floor((lastStartOf(input) - from) / stride) + 1;
  const rest = from + count * stride;
  if (!synced || final || count <= 0 || (rest < to && bytes[rest] !== SYNC_BYTE)) return undefined;
  return { stretches: [from, count], rest, synced, skipped: 0 };
}

export function framePackets(input: Bytes, stride: Stride): Frames {
  const { bytes, to, final = false } = input;
  const lastStart = lastStartOf(input);
  const stretches: number[] = [];
  let [at, synced, skipped] = [input.from, input.synced, 0];
  for (;;) {
    const first = at;
    if (synced) while (at <= lastStart && bytes[at] === SYNC_BYTE) at += stride;
    const isLost = at < to && (!synced || bytes[at] !== SYNC_BYTE);
    let found = at;
    if (isLost) {
      const isOneBadByte = synced && at + stride < to && bytes[at + stride] === SYNC_BYTE;
      found = isOneBadByte ? at + stride : findSync(bytes, at > first ? at - stride + 1 : at, to, stride);
      synced = isOneBadByte || final || found + (SYNC_RUN - 1) * stride < to;
      // Packets that start inside the one before mean that it was cut short. Near the end, that is left open.
      if (found < at - stride + PACKET_BYTES) {
        if (synced) at -= stride;
        else found = findSync(bytes, at, to, stride);
      }
      // The timecode before a file's first packet is no junk.
      if (found - at > stride - PACKET_BYTES) skipped += found - at;
    }
    if (at > first) stretches.push(first, (at - first) / stride);
    at = found;
    if (!isLost || !synced)
      return { stretches, rest: at, synced, skipped: skipped + (final ? Math.max(0, to - at) : 0) };
  }
}

/** Calls `visit` with the index of each packet. */
export function forEachPacket({ stretches }: Frames, stride: Stride, visit: (at: number) => void): void {
  for (let n = 0; n < stretches.length; n += 2) {
    const end = (stretches[n] ?? 0) + (stretches[n + 1] ?? 0) * stride;
    for (let at = stretches[n] ?? 0; at < end; at += stride) visit(at);
  }
}
