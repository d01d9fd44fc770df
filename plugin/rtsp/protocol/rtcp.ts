/** RTCP packet types (RFC 3550, 12.1). */
const SENDER_REPORT = 200;
const RECEIVER_REPORT = 201;
const SOURCE_DESCRIPTION = 202;
const GOODBYE = 203;

const NTP_SECONDS_AT_1970 = 2_208_988_800;
/** The CNAME item, then the zeros that end the list and fill its last word. */
const CNAME = Buffer.from("\x01\x09slicecast\x00", "latin1");

export interface SenderState {
  readonly ssrc: number;
  readonly timestamp: number;
  readonly packets: number;
  readonly octets: number;
}

function packet(type: number, count: number, words: number[], tail = Buffer.alloc(0)): Buffer {
  const bytes = Buffer.concat([Buffer.from([0x80 | count, type, 0, 0]), Buffer.alloc(4 * words.length), tail]);
  bytes.writeUInt16BE(bytes.length / 4 - 1, 2);
  for (const [index, word] of words.entries()) bytes.writeUInt32BE(word >>> 0, 4 + 4 * index);
  return bytes;
}

/** A compound packet: a sender report, the CNAME that every one must carry, and a BYE if the stream is over. */
export function senderReport({ ssrc, timestamp, packets, octets }: SenderState, unixMs: number, bye: boolean): Buffer {
  const seconds = Math.floor(unixMs / 1000) + NTP_SECONDS_AT_1970;
  const fraction = ((unixMs % 1000) / 1000) * 2 ** 32;
  return Buffer.concat([
    packet(SENDER_REPORT, 0, [ssrc, seconds, fraction, timestamp, packets, octets]),
    packet(SOURCE_DESCRIPTION, 1, [ssrc], CNAME),
    ...(bye ? [packet(GOODBYE, 1, [ssrc])] : []),
  ]);
}

/** A compound packet is of version 2 and starts with a report. */
export const isRtcp = (bytes: Buffer): boolean =>
  bytes.length >= 8 && bytes.readUInt8(0) >> 6 === 2 && (bytes[1] === RECEIVER_REPORT || bytes[1] === SENDER_REPORT);
