// The header of a PES packet (ISO 13818-1, 2.4.3.6), as far as it lies in the transport packet that starts it.
import probe from "mux.js/cjs/m2ts/probe.js";
import { STAMP, type Ticks, wrapped } from "./clock.ts";
import { isScrambled, PACKET_BYTES, payloadAt, startsUnit, u8, u16 } from "./packet.ts";

export interface Stamps {
  readonly pts: Ticks;
  readonly dts: Ticks;
}

const FIXED_HEADER_BYTES = 9;

export function startsPes(bytes: Uint8Array, at: number): boolean {
  if (!startsUnit(bytes, at) || isScrambled(bytes, at)) return false;
  const pes = payloadAt(bytes, at);
  return pes + FIXED_HEADER_BYTES <= at + PACKET_BYTES && u16(bytes, pes) === 0 && u8(bytes, pes + 2) === 1;
}

/** The length of the header of the PES that starts in this packet. */
export const pesHeaderBytes = (bytes: Uint8Array, at: number): number =>
  FIXED_HEADER_BYTES + u8(bytes, payloadAt(bytes, at) + 8);

/** The timestamps of the PES that starts in this packet, if there is one and it has any. */
export function stampsOf(bytes: Uint8Array, at: number): Stamps | undefined {
  if (!startsPes(bytes, at)) return undefined;
  // mux.js checks neither the header's marker bits nor that the timestamps end inside the packet.
  const pes = payloadAt(bytes, at);
  const flags = u8(bytes, pes + 7) >> 6;
  if (u8(bytes, pes + 6) >> 6 !== 2 || flags < 2) return undefined;
  if (pes + FIXED_HEADER_BYTES + (flags === 3 ? 10 : 5) > at + PACKET_BYTES) return undefined;
  const time = probe.parsePesTime(bytes.subarray(at, at + PACKET_BYTES));
  return time ? { pts: wrapped(time.pts * STAMP), dts: wrapped(time.dts * STAMP) } : undefined;
}

/** Writes one five-byte timestamp. `prefix` is 2 for a lone PTS, 3 for a PTS before a DTS and 1 for that DTS. */
export function writeStamp(bytes: Buffer, at: number, prefix: number, time: Ticks): void {
  const stamp = Math.floor(wrapped(time) / STAMP);
  const low = stamp % 2 ** 30;
  bytes[at] = (prefix << 4) | (Math.floor(stamp / 2 ** 30) << 1) | 1;
  bytes.writeUInt16BE(((low >> 15) << 1) | 1, at + 1);
  bytes.writeUInt16BE(((low & 0x7fff) << 1) | 1, at + 3);
}
