// Streams with one fault each, and the datagrams and captures that carry them.
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, NULL_PID, PACKET_BYTES, pcrOf, pcrPacket, pidOf } from "../../../adapters/mpegts/packet.ts";

export const DATAGRAM_BYTES = 7 * PACKET_BYTES;

export const cut = (bytes: Buffer, size = PACKET_BYTES) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));

/** Only the checks that found something. */
export const raised = (errors: Record<string, number>) =>
  Object.fromEntries(Object.entries(errors).filter(([, count]) => count > 0));

export function setPcr(packet: Buffer, change: (pcr: number) => number) {
  if (hasPcr(packet, 0)) pcrPacket(0, change(pcrOf(packet, 0))).copy(packet, 6, 6, 12);
}

export const shiftPcr = (packet: Buffer, seconds: number) =>
  setPcr(packet, (pcr) => pcr + Math.round(seconds * SECOND));

/** Turns a packet into a null packet, so that the rest keep their places. */
export const blank = (packet: Buffer) => packet.fill(0xff, 4).writeUInt32BE(0x47000010 | (NULL_PID << 8));

/** Makes the counters run on over what was blanked or put in. */
export function recount(packets: Buffer[]) {
  const counters = new Map<number, number>();
  for (const packet of packets) {
    const control = packet.readUInt8(3);
    const counter = ((counters.get(pidOf(packet, 0)) ?? 0) + (control & 0x10 ? 1 : 0)) & 15;
    counters.set(pidOf(packet, 0), counter);
    packet[3] = (control & 0xf0) | counter;
  }
}

export interface Sent {
  time: number;
  payload: Buffer;
}

/** The datagrams of a constant-rate stream, each exactly on time. RTP's numbers wrap early on. */
export function datagramsOf(bytes: Buffer, protocol: string, bitrate = 3_750_000): Sent[] {
  return cut(bytes, DATAGRAM_BYTES).map((packets, n) => {
    const header = Buffer.from([0x80, 33, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4]);
    header.writeUInt16BE((65_400 + n) & 0xffff, 2);
    const payload = protocol === "rtp" ? Buffer.concat([header, packets]) : packets;
    return { time: (n * DATAGRAM_BYTES * 8) / bitrate, payload };
  });
}

const words = (...values: number[]) => Buffer.from(values.flatMap((value) => [value >> 8, value & 0xff]));

/** An IP packet from port 4000 of 192.0.2.1 to 239.1.1.1, or from 2001:db8::1 to ff3e::1. */
function ipPacket(payload: Buffer, port = 5000, family = 4) {
  const length = 8 + payload.length;
  const header =
    family === 4
      ? words(0x4500, 20 + length, 0, 0x4000, 0x1011, 0, 0xc000, 0x0201, 0xef01, 0x0101)
      : words(0x6000, 0, length, 0x1110, 0x2001, 0xdb8, 0, 0, 0, 0, 0, 1, 0xff3e, 0, 0, 0, 0, 0, 0, 1);
  return Buffer.concat([header, words(4000, port, length, 0), payload]);
}

/** A pcap or pcapng file of frames. Raw IP is the default link. */
export function captureOf(
  frames: Sent[],
  { format = "pcap", link = 101, bigEndian = false, nanoseconds = false } = {},
) {
  const longs = (...values: number[]) => {
    const bytes = Buffer.from(Uint32Array.from(values).buffer);
    return bigEndian ? bytes.swap32() : bytes;
  };
  const shorts = (...values: number[]) => (bigEndian ? words(...values) : words(...values).swap16());
  const block = (type: number, ...parts: Buffer[]) => {
    const body = Buffer.concat(parts, Math.ceil(Buffer.concat(parts).length / 4) * 4);
    return Buffer.concat([longs(type, body.length + 12), body, longs(body.length + 12)]);
  };
  const perSecond = nanoseconds ? 1_000_000_000n : 1_000_000n;
  const records = frames.map(({ time, payload }) => {
    const units = 1_700_000_000n * perSecond + BigInt(Math.round(time * Number(perSecond)));
    const base = format === "pcap" ? perSecond : 1n << 32n;
    const header = longs(Number(units / base), Number(units % base), payload.length, payload.length);
    return format === "pcap" ? Buffer.concat([header, payload]) : block(6, longs(0), header, payload);
  });
  const resolution = nanoseconds ? [shorts(9, 1), Buffer.from([9, 0, 0, 0])] : [];
  const head =
    format === "pcap"
      ? [longs(nanoseconds ? 0xa1b23c4d : 0xa1b2c3d4), shorts(2, 4), longs(0, 0, 262_144, link)]
      : [
          block(0x0a0d0d0a, longs(0x1a2b3c4d), shorts(1, 0), longs(-1, -1)),
          block(1, shorts(link, 0), longs(0), ...resolution),
        ];
  return Buffer.concat([...head, ...records]);
}

export const overIp = (datagrams: Sent[], port?: number, family?: number) =>
  datagrams.map(({ time, payload }) => ({ time, payload: ipPacket(payload, port, family) }));
