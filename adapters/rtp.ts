// The RTP header (RFC 3550, 5.1) round transport packets (RFC 2250).
import { SYNC_BYTE, u8, u16 } from "./mpegts/packet.ts";

export interface RtpPacket {
  readonly sequence: number;
  readonly ssrc: number;
  readonly payload: Buffer;
}

/** Without contributing sources or an extension. */
export const RTP_HEADER_BYTES = 12;

/** Nothing if this is not RTP; RTCP on the same port is not (RFC 5761, 4). */
export function parseRtp(datagram: Buffer): RtpPacket | undefined {
  const [flags, type] = [u8(datagram, 0), u8(datagram, 1)];
  if (datagram.length < RTP_HEADER_BYTES || flags >> 6 !== 2 || (type >= 192 && type <= 223)) return undefined;
  const extension = RTP_HEADER_BYTES + 4 * (flags & 0x0f);
  const from = flags & 0x10 ? extension + 4 + 4 * u16(datagram, extension + 2) : extension;
  const to = datagram.length - (flags & 0x20 ? u8(datagram, datagram.length - 1) : 0);
  if (from > to) return undefined;
  return { sequence: u16(datagram, 2), ssrc: datagram.readInt32BE(8), payload: datagram.subarray(from, to) };
}

/** How a datagram carries transport packets, if it starts with one. */
export function protocolOf(datagram: Buffer): "udp" | "rtp" | undefined {
  if (datagram[0] === SYNC_BYTE) return "udp";
  return parseRtp(datagram)?.payload[0] === SYNC_BYTE ? "rtp" : undefined;
}
