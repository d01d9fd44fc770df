// Sections, the envelope of every table (ISO 13818-1, 2.4.4).
import { PACKET_BYTES, payloadOf, payloadPacket, startsUnit, u8, u16 } from "./packet.ts";

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 24;
  for (let bit = 0; bit < 8; bit++) crc = crc < 0 ? (crc << 1) ^ 0x04c11db7 : crc << 1;
  return crc;
});

/** CRC-32/MPEG-2. Over a whole section that is sound, it is zero. */
export function crc32(bytes: Uint8Array): number {
  let crc = -1;
  for (const byte of bytes) crc = (crc << 8) ^ (CRC_TABLE[(crc >>> 24) ^ byte] ?? 0);
  return crc >>> 0;
}

/** Writes the CRC into a section's last four bytes. */
export function sealSection(section: Buffer): Buffer {
  section.writeUInt32BE(crc32(section.subarray(0, -4)), section.length - 4);
  return section;
}

/** The longest section of a PAT, a PMT or one of DVB's SDT and NIT. */
export const MOST_PSI_BYTES = 1024;
/** From here on a table is DVB's, and sets a bit that MPEG's own tables leave clear. */
const FIRST_DVB_TABLE = 0x40;

export const word = (value: number): number[] => [value >> 8, value & 0xff];

/** A table of one section, in the long form. */
export function writeSection(table: number, id: number, version: number, body: readonly number[]): Buffer {
  const length = (table < FIRST_DVB_TABLE ? 0xb000 : 0xf000) | (body.length + 9);
  const header = [table, ...word(length), ...word(id), 0xc1 | ((version & 31) << 1), 0, 0];
  return sealSection(Buffer.from([...header, ...body, 0, 0, 0, 0]));
}

export const versionOf = (section: Uint8Array): number => (u8(section, 5) >> 1) & 31;

export const sectionBytes = (bytes: Uint8Array, at: number): number => 3 + (u16(bytes, at + 1) & 0xfff);

/** Gathers the sections of one PID from its packets. It holds one section at most, so 4 KiB. */
export class SectionReader {
  #partial: Buffer | undefined;

  /** The sections that this packet completes, as copies, with their CRCs unchecked. */
  read(bytes: Uint8Array, at: number): Buffer[] {
    const payload = payloadOf(bytes, at);
    const sections: Buffer[] = [];
    const restart = startsUnit(bytes, at) && payload.length > 0 ? 1 + u8(payload, 0) : undefined;
    if (this.#partial) {
      this.#take(Buffer.concat([this.#partial, restart ? payload.subarray(1, restart) : payload]), sections);
    }
    if (restart) this.#take(Buffer.from(payload.subarray(restart)), sections);
    return sections;
  }

  #take(bytes: Buffer, sections: Buffer[]): void {
    let rest = bytes;
    while (rest.length >= 3 && rest[0] !== 0xff && sectionBytes(rest, 0) <= rest.length) {
      sections.push(rest.subarray(0, sectionBytes(rest, 0)));
      rest = rest.subarray(sectionBytes(rest, 0));
    }
    this.#partial = rest.length > 0 && rest[0] !== 0xff ? rest : undefined;
  }
}

/** The packets that carry one section. Their counters are zero. */
export function sectionPackets(pid: number, section: Uint8Array): Buffer {
  const room = PACKET_BYTES - 4;
  const count = Math.ceil((1 + section.length) / room);
  const payload = Buffer.alloc(count * room, 0xff);
  payload[0] = 0;
  payload.set(section, 1);
  return Buffer.concat(
    Array.from({ length: count }, (_, n) => payloadPacket(pid, payload.subarray(n * room, (n + 1) * room), n === 0)),
  );
}
