// The PAT, the CAT and the PMT (ISO 13818-1, 2.4.4.3 to 2.4.4.8).
import { u8, u16 } from "./packet.ts";
import { crc32, descriptorLoop, versionOf, word, writeSection } from "./sections.ts";

export const PAT_TABLE = 0x00;
export const PMT_TABLE = 0x02;
export const CAT_PID = 0x01;
const CAT_TABLE = 0x01;

export interface Pat {
  readonly transportStreamId: number;
  readonly version: number;
  /** Programme number 0 is the network table's entry, not a programme. */
  readonly programs: readonly { readonly number: number; readonly pmtPid: number }[];
}

export const listsSeveral = (pat: Pat | undefined): boolean =>
  (pat?.programs.filter(({ number }) => number !== 0).length ?? 0) > 1;

export interface ElementaryStream {
  readonly type: number;
  readonly pid: number;
  readonly descriptors: Uint8Array;
}

export interface Pmt {
  readonly number: number;
  readonly version: number;
  readonly pcrPid: number;
  readonly descriptors: Uint8Array;
  readonly streams: readonly ElementaryStream[];
}

const HEADER_BYTES = 8;

/** The bytes between a section's header and its CRC, if it is a sound and current section of this table. */
function bodyOf(section: Uint8Array, table: number): Uint8Array | undefined {
  const sound = section.length >= HEADER_BYTES + 4 && section[0] === table && crc32(section) === 0;
  return sound && u8(section, 5) & 1 ? section.subarray(HEADER_BYTES, -4) : undefined;
}

export function parsePat(section: Uint8Array): Pat | undefined {
  const body = bodyOf(section, PAT_TABLE);
  if (!body) return undefined;
  const programs = Array.from({ length: body.length >> 2 }, (_, n) => ({
    number: u16(body, n * 4),
    pmtPid: u16(body, n * 4 + 2) & 0x1fff,
  }));
  return { transportStreamId: u16(section, 3), version: versionOf(section), programs };
}

export function parsePmt(section: Uint8Array): Pmt | undefined {
  const body = bodyOf(section, PMT_TABLE);
  if (!body || body.length < 4) return undefined;
  const descriptorsAt = (at: number): Uint8Array => body.subarray(at + 2, at + 2 + (u16(body, at) & 0xfff));
  const descriptors = descriptorsAt(2);
  const streams: ElementaryStream[] = [];
  for (let at = 4 + descriptors.length; at + 5 <= body.length; ) {
    const stream = { type: u8(body, at), pid: u16(body, at + 1) & 0x1fff, descriptors: descriptorsAt(at + 3) };
    streams.push(stream);
    at += 5 + stream.descriptors.length;
  }
  return { number: u16(section, 3), version: versionOf(section), pcrPid: u16(body, 0) & 0x1fff, descriptors, streams };
}

export const writePat = (pat: Pat): Buffer =>
  writeSection(
    PAT_TABLE,
    pat.transportStreamId,
    pat.version,
    pat.programs.flatMap(({ number, pmtPid }) => [...word(number), ...word(0xe000 | pmtPid)]),
  );

export const writePmt = (pmt: Pmt): Buffer =>
  writeSection(PMT_TABLE, pmt.number, pmt.version, [
    ...word(0xe000 | pmt.pcrPid),
    ...descriptorLoop(pmt.descriptors),
    ...pmt.streams.flatMap(({ type, pid, descriptors }) => [
      type,
      ...word(0xe000 | pid),
      ...descriptorLoop(descriptors),
    ]),
  ]);

export const EMPTY_CAT: Buffer = writeSection(CAT_TABLE, 0xffff, 0, []);
