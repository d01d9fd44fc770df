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
/** A long section's header and CRC. */
const ENVELOPE_BYTES = 12;
/** From here on a table is DVB's, and sets a bit that MPEG's own tables leave clear. */
const FIRST_DVB_TABLE = 0x40;

export const word = (value: number): number[] => [value >> 8, value & 0xff];
export const descriptorLoop = (descriptors: Uint8Array): number[] => [
  ...word(0xf000 | descriptors.length),
  ...descriptors,
];

/** A section in the long form. By default it is its table's only one. */
export function writeSection(
  table: number,
  id: number,
  version: number,
  body: readonly number[],
  [number, last] = [0, 0],
): Buffer {
  const length = (table < FIRST_DVB_TABLE ? 0xb000 : 0xf000) | (body.length + 9);
  const header = [table, ...word(length), ...word(id), 0xc1 | ((version & 31) << 1), number, last];
  return sealSection(Buffer.from([...header, ...body, 0, 0, 0, 0]));
}

/** A table in as many sections as its entries need. Each has `head`, and then whole entries. */
export function writeSections(
  table: number,
  id: number,
  version: number,
  head: readonly number[],
  entries: readonly number[][],
): Buffer[] {
  const bodies = [[...head]];
  for (const entry of entries) {
    const body = bodies.at(-1) as number[];
    if (body.length + entry.length + ENVELOPE_BYTES <= MOST_PSI_BYTES) body.push(...entry);
    else bodies.push([...head, ...entry]);
  }
  return bodies.map((body, n) => writeSection(table, id, version, body, [n, bodies.length - 1]));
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
