// The frames of a pcap or pcapng file, read a piece at a time.
import { open, stat } from "node:fs/promises";
import { SlicecastError } from "../errors.ts";
import type { Seconds } from "../time.ts";

export interface Frame {
  /** The LINKTYPE_ number of its interface. */
  readonly link: number;
  readonly time: Seconds;
  readonly bytes: Buffer;
}

interface Interface {
  readonly link: number;
  readonly unit: Seconds;
}

/** A place between two records, with all that is needed to read on from it. */
export interface Bookmark {
  readonly offset: number;
  readonly format?: "pcap" | "pcapng";
  readonly bigEndian: boolean;
  readonly interfaces: readonly Interface[];
}

const PCAP_UNITS: Readonly<Record<number, Seconds>> = { 0xa1b2c3d4: 1e-6, 0xa1b23c4d: 1e-9 };
const SECTION_BLOCK = 0x0a0d0d0a;
const BYTE_ORDER_MAGIC = 0x1a2b3c4d;
const INTERFACE_BLOCK = 1;
const PACKET_BLOCK = 6;
const RESOLUTION_OPTION = 9;
const MOST_INTERFACES = 1024;
/** Also the largest record. */
const PIECE_BYTES = 1 << 20;
const START: Bookmark = { offset: 0, bigEndian: false, interfaces: [] };

export const startsCapture = (head: Buffer): boolean =>
  head.length >= 4 &&
  (head.readUInt32BE(0) === SECTION_BLOCK || head.readUInt32BE(0) in PCAP_UNITS || head.readUInt32LE(0) in PCAP_UNITS);

/** Whether a file is a capture, whatever its name. */
export async function isCapture(path: string): Promise<boolean> {
  // Opening a pipe only to close it would end its writer.
  if (!(await stat(path)).isFile()) return false;
  const file = await open(path);
  try {
    return startsCapture((await file.read(Buffer.alloc(4), 0, 4, 0)).buffer);
  } finally {
    await file.close();
  }
}

/** Reads the whole records in one piece of a file. */
class Piece {
  readonly frames: Frame[] = [];
  #at = 0;
  #state: Bookmark;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer, start: Bookmark) {
    this.#bytes = bytes;
    this.#state = start;
    for (let length = this.#read(); length > 0; length = this.#read()) this.#at += length;
  }

  get end(): Bookmark {
    return { ...this.#state, offset: this.#state.offset + this.#at };
  }

  #u16(at: number): number {
    return this.#state.bigEndian ? this.#bytes.readUInt16BE(this.#at + at) : this.#bytes.readUInt16LE(this.#at + at);
  }

  #u32(at: number): number {
    return this.#state.bigEndian ? this.#bytes.readUInt32BE(this.#at + at) : this.#bytes.readUInt32LE(this.#at + at);
  }

  #holds(length: number): boolean {
    this.#require(length <= PIECE_BYTES, `a record of ${length} bytes`);
    return this.#at + length <= this.#bytes.length;
  }

  #require(condition: unknown, damage: string): asserts condition {
    if (condition) return;
    throw new SlicecastError("invalid-capture", `the capture is damaged: ${damage} at byte ${this.end.offset}`);
  }

  #addFrame({ link }: Interface, time: Seconds, from: number, length: number): void {
    this.frames.push({ link, time, bytes: this.#bytes.subarray(this.#at + from, this.#at + from + length) });
  }

  /** Reads one record and gives its length; zero if the piece ends within it. */
  #read(): number {
    if (!this.#holds(12)) return 0;
    const { format } = this.#state;
    if (format === "pcap") return this.#readPcapRecord();
    return format || this.#u32(0) === SECTION_BLOCK ? this.#readBlock() : this.#readPcapHeader();
  }

  #readPcapHeader(): number {
    if (!this.#holds(24)) return 0;
    this.#state = { ...this.#state, bigEndian: !(this.#u32(0) in PCAP_UNITS) };
    const unit = PCAP_UNITS[this.#u32(0)];
    this.#require(unit, "no pcap header");
    this.#state = { ...this.#state, format: "pcap", interfaces: [{ link: this.#u32(20) & 0xffff, unit }] };
    return 24;
  }

  #readPcapRecord(): number {
    const [only] = this.#state.interfaces;
    const length = this.#u32(8);
    if (!only || !this.#holds(16 + length)) return 0;
    this.#addFrame(only, this.#u32(0) + this.#u32(4) * only.unit, 16, length);
    return 16 + length;
  }

  #readBlock(): number {
    const type = this.#u32(0);
    if (type === SECTION_BLOCK) {
      const bigEndian = this.#bytes.readUInt32BE(this.#at + 8) === BYTE_ORDER_MAGIC;
      this.#state = { ...this.#state, format: "pcapng", bigEndian, interfaces: [] };
    }
    const length = this.#u32(4);
    const least = type === PACKET_BLOCK ? 32 : type === INTERFACE_BLOCK ? 20 : 12;
    this.#require(length >= least && length % 4 === 0, `a block of ${length} bytes`);
    if (!this.#holds(length)) return 0;
    if (type === INTERFACE_BLOCK) this.#readInterface(length);
    if (type === PACKET_BLOCK) {
      const from = this.#state.interfaces[this.#u32(8)];
      this.#require(from, "a packet from an interface that was not described");
      this.#require(this.#u32(20) <= length - least, "a packet longer than its block");
      this.#addFrame(from, (this.#u32(12) * 2 ** 32 + this.#u32(16)) * from.unit, 28, this.#u32(20));
    }
    return length;
  }

  #readInterface(length: number): void {
    let unit = 1e-6;
    for (let at = 16; at + 8 < length; at += 4 + ((this.#u16(at + 2) + 3) & ~3)) {
      const power = this.#bytes.readUInt8(this.#at + at + 4);
      if (this.#u16(at) === RESOLUTION_OPTION) unit = power & 0x80 ? 2 ** -(power & 0x7f) : 10 ** -power;
    }
    const { interfaces } = this.#state;
    this.#require(interfaces.length < MOST_INTERFACES, `more than ${MOST_INTERFACES} interfaces`);
    this.#state = { ...this.#state, interfaces: [...interfaces, { link: this.#u16(8), unit }] };
  }
}

/**
 * The frames from a bookmark on, in batches, each with the bookmark at which it starts. A batch's bytes are reused
 * for the next. A last record that is cut short, as when the capturing program was killed, is left out.
 */
export async function* readFrames(path: string, from = START): AsyncGenerator<{ start: Bookmark; frames: Frame[] }> {
  const file = await open(path);
  const buffer = Buffer.allocUnsafeSlow(PIECE_BYTES);
  try {
    for (let start = from; ; ) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length, start.offset);
      const { frames, end } = new Piece(buffer.subarray(0, bytesRead), start);
      if (end.offset === start.offset) return;
      yield { start, frames };
      start = end;
    }
  } finally {
    await file.close();
  }
}
