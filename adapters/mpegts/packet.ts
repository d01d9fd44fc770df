// Fields of a transport packet (ISO 13818-1, 2.4.3). `at` is the index of its sync byte in `bytes`.
import { STAMP, type Ticks, wrapped } from "./clock.ts";

export const PACKET_BYTES = 188;
export const PACKET_BITS = PACKET_BYTES * 8;
export const SYNC_BYTE = 0x47;
export const PAT_PID = 0;
/** The PIDs below this are the standards' own. */
export const FIRST_FREE_PID = 0x20;
export const NULL_PID = 0x1fff;

/** Reads a byte; one past the end reads as zero. */
export const u8 = (bytes: Uint8Array, at: number): number => bytes[at] ?? 0;
export const u16 = (bytes: Uint8Array, at: number): number => (u8(bytes, at) << 8) | u8(bytes, at + 1);

export const pidOf = (bytes: Uint8Array, at: number): number => u16(bytes, at + 1) & 0x1fff;
export const hasTransportError = (bytes: Uint8Array, at: number): boolean => (u8(bytes, at + 1) & 0x80) !== 0;
export const startsUnit = (bytes: Uint8Array, at: number): boolean => (u8(bytes, at + 1) & 0x40) !== 0;
export const isScrambled = (bytes: Uint8Array, at: number): boolean => (u8(bytes, at + 3) & 0xc0) !== 0;
export const hasPayload = (bytes: Uint8Array, at: number): boolean => (u8(bytes, at + 3) & 0x10) !== 0;
export const counterOf = (bytes: Uint8Array, at: number): number => u8(bytes, at + 3) & 0x0f;

const hasAdaptation = (bytes: Uint8Array, at: number): boolean => (u8(bytes, at + 3) & 0x20) !== 0;
const adaptationFlags = (bytes: Uint8Array, at: number): number =>
  hasAdaptation(bytes, at) && u8(bytes, at + 4) > 0 ? u8(bytes, at + 5) : 0;

export const isDiscontinuity = (bytes: Uint8Array, at: number): boolean => (adaptationFlags(bytes, at) & 0x80) !== 0;
export const isRandomAccess = (bytes: Uint8Array, at: number): boolean => (adaptationFlags(bytes, at) & 0x40) !== 0;
export const hasPcr = (bytes: Uint8Array, at: number): boolean =>
  (adaptationFlags(bytes, at) & 0x10) !== 0 && u8(bytes, at + 4) >= 7;

/** The PCR of a packet for which `hasPcr` holds. */
export function pcrOf(bytes: Uint8Array, at: number): Ticks {
  const base = u16(bytes, at + 6) * 2 ** 17 + u16(bytes, at + 8) * 2 + (u8(bytes, at + 10) >> 7);
  return base * STAMP + (u16(bytes, at + 10) & 0x1ff);
}

/** The index of the packet's payload; the packet's end if it has none. */
export function payloadAt(bytes: Uint8Array, at: number): number {
  if (!hasPayload(bytes, at)) return at + PACKET_BYTES;
  return at + Math.min(PACKET_BYTES, hasAdaptation(bytes, at) ? 5 + u8(bytes, at + 4) : 4);
}

export const payloadOf = (bytes: Uint8Array, at: number): Uint8Array =>
  bytes.subarray(payloadAt(bytes, at), at + PACKET_BYTES);

function blankPacket(pid: number, control: number): Buffer {
  const packet = Buffer.allocUnsafe(PACKET_BYTES).fill(0xff);
  packet[0] = SYNC_BYTE;
  packet.writeUInt16BE(pid, 1);
  packet[3] = control;
  return packet;
}

/** Sets the PCR of a packet that has the field. */
export function writePcr(bytes: Buffer, at: number, pcr: Ticks): void {
  const time = wrapped(pcr);
  const base = Math.floor(time / STAMP);
  bytes.writeUInt32BE(Math.floor(base / 2), at + 6);
  bytes.writeUInt16BE(((base % 2) << 15) | 0x7e00 | (time - base * STAMP), at + 10);
}

/** A packet with a PCR and no payload. */
export function pcrPacket(pid: number, pcr: Ticks): Buffer {
  const packet = blankPacket(pid, 0x20);
  packet[4] = PACKET_BYTES - 5;
  packet[5] = 0x10;
  writePcr(packet, 0, pcr);
  return packet;
}

/** A packet that carries up to 184 bytes, stuffed through its adaptation field. Its counter is zero. */
export function payloadPacket(pid: number, payload: Uint8Array, unitStart: boolean): Buffer {
  const stuffing = PACKET_BYTES - 4 - payload.length;
  const packet = blankPacket(unitStart ? pid | 0x4000 : pid, stuffing > 0 ? 0x30 : 0x10);
  if (stuffing > 0) packet[4] = stuffing - 1;
  if (stuffing > 1) packet[5] = 0;
  packet.set(payload, 4 + stuffing);
  return packet;
}
