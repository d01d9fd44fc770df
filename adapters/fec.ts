// SMPTE 2022-1: parity over the columns and rows of a matrix of RTP datagrams, and the repair of lost ones from it.
import { u8, u16 } from "./mpegts/packet.ts";
import { RTP_HEADER_BYTES } from "./rtp.ts";

/** How far above the stream's port the columns' parity goes, and the rows'. */
export const FEC_PORT_OFFSETS = [2, 4] as const;
export const FEC_HEADER_BYTES = 16;

export interface FecMatrix {
  readonly columns: number;
  readonly rows: number;
}

/** Reads `COLUMNSxROWS`. Nothing unless the standard allows that matrix. */
export function parseFecMatrix(text: string): FecMatrix | undefined {
  const [columns = 0, rows = 0] = /^(\d+)x(\d+)$/i.exec(text)?.slice(1).map(Number) ?? [];
  const fits = Math.min(columns, rows) >= 4 && Math.max(columns, rows) <= 20 && columns * rows <= 100;
  return fits ? { columns, rows } : undefined;
}

/** Parity datagrams for each datagram of the stream. */
export const parityShareOf = (matrix: FecMatrix | undefined): number =>
  matrix ? 1 / matrix.columns + 1 / matrix.rows : 0;

export interface FecPacket {
  readonly direction: "column" | "row";
  /** It protects `count` datagrams, `step` apart, from the sequence number `base`. */
  readonly base: number;
  readonly step: number;
  readonly count: number;
  /** The exclusive or of those datagrams, and of their lengths after the fixed header. */
  readonly parity: Buffer;
  readonly lengthParity: number;
}

const MPEG_TS_PAYLOAD_TYPE = 33;
/** The standard's largest matrix has 100 datagrams, and its parity comes up to one matrix later. */
const WINDOW = 1024;
const MOST_WAITING = 256;

/** How far one sequence number is ahead of another, by the shorter way round. */
const ahead = (sequence: number, of: number): number => ((sequence - of) << 16) >> 16;

/** Nothing if this is not FEC. The packet keeps no reference to the datagram. */
export function parseFec(datagram: Buffer): FecPacket | undefined {
  const fec = datagram.subarray(RTP_HEADER_BYTES);
  const [step, count] = [u8(fec, 13), u8(fec, 14)];
  const isRtp = u8(datagram, 0) >> 6 === 2 && (u8(datagram, 1) & 0x7f) !== MPEG_TS_PAYLOAD_TYPE;
  const isExclusiveOr =
    fec.length > FEC_HEADER_BYTES && (fec.readUInt32BE(4) & ~0x7f000000) === 1 << 31 && (u8(fec, 12) & 0xb8) === 0;
  if (!isRtp || !isExclusiveOr || step * count === 0 || step * count > WINDOW / 2) return undefined;
  const parity = Buffer.concat([datagram.subarray(0, RTP_HEADER_BYTES), fec.subarray(FEC_HEADER_BYTES)]);
  parity[1] = (u8(datagram, 1) & 0x80) | (u8(fec, 4) & 0x7f);
  fec.copy(parity, 4, 8, 12);
  return {
    direction: u8(fec, 12) & 0x40 ? "row" : "column",
    base: u16(fec, 0),
    step,
    count,
    parity,
    lengthParity: u16(fec, 2),
  };
}

/**
 * Repairs one RTP stream. Datagrams and parity may come in any order. A datagram is rebuilt once a later one has shown
 * it to be missing, so the original may still follow it.
 */
export class FecDecoder {
  readonly #slots: { sequence: number; bytes: Buffer; length: number }[] = [];
  /** Parity whose datagrams are not all here. */
  #waiting: FecPacket[] = [];
  #ssrc: number | undefined;
  #highest = 0;
  readonly #onRepair: (datagram: Buffer) => void;

  constructor(onRepair: (datagram: Buffer) => void) {
    this.#onRepair = onRepair;
  }

  /** Takes a datagram of the stream, which must be RTP. It keeps a copy. */
  addMedia(datagram: Buffer): void {
    const [sequence, ssrc] = [u16(datagram, 2), datagram.readInt32BE(8)];
    const step = ahead(sequence, this.#highest);
    if (ssrc !== this.#ssrc || Math.abs(step) >= WINDOW) {
      if (this.#ssrc !== undefined) this.#waiting = [];
      this.#slots.length = 0;
      [this.#ssrc, this.#highest] = [ssrc, sequence];
    } else if (step > 0) this.#highest = sequence;
    this.#keep(sequence, datagram);
    this.#repair();
  }

  addParity(packet: FecPacket): void {
    if (this.#waiting.push(packet) > MOST_WAITING) this.#waiting.shift();
    if (this.#ssrc !== undefined) this.#repair();
  }

  #keep(sequence: number, datagram: Buffer): void {
    const old = this.#slots[sequence % WINDOW]?.bytes;
    const bytes = old && old.length >= datagram.length ? old : Buffer.allocUnsafeSlow(datagram.length);
    this.#slots[sequence % WINDOW] = { sequence, bytes, length: datagram.copy(bytes) };
  }

  #datagram(sequence: number): Buffer | undefined {
    const slot = this.#slots[sequence % WINDOW];
    return slot?.sequence === sequence ? slot.bytes.subarray(0, slot.length) : undefined;
  }

  /** A repair in a row may complete a column, and so on. */
  #repair(): void {
    for (let before = Infinity; this.#waiting.length > 0 && this.#waiting.length < before; ) {
      before = this.#waiting.length;
      this.#waiting = this.#waiting.filter((packet) => !this.#use(packet));
    }
  }

  /** True if the parity has no further use. */
  #use(packet: FecPacket): boolean {
    const { base, step, count } = packet;
    if (ahead(this.#highest, base) >= WINDOW) return true;
    let missing: number | undefined;
    for (let n = 0; n < count; n++) {
      const sequence = (base + n * step) & 0xffff;
      if (this.#slots[sequence % WINDOW]?.sequence === sequence) continue;
      if (missing !== undefined || ahead(sequence, this.#highest) > 0) return false;
      missing = sequence;
    }
    if (missing !== undefined) this.#rebuild(missing, packet);
    return true;
  }

  #rebuild(sequence: number, { base, step, count, parity, lengthParity }: FecPacket): void {
    let length = lengthParity;
    for (let n = 0; n < count; n++) {
      const other = this.#datagram((base + n * step) & 0xffff);
      if (!other) continue;
      length ^= other.length - RTP_HEADER_BYTES;
      for (let at = 0; at < other.length; at++) parity[at] = u8(parity, at) ^ u8(other, at);
    }
    if (RTP_HEADER_BYTES + length > parity.length) return;
    const datagram = parity.subarray(0, RTP_HEADER_BYTES + length);
    datagram[0] = 0x80 | (u8(datagram, 0) & 0x3f);
    datagram.writeUInt16BE(sequence, 2);
    datagram.writeInt32BE(this.#ssrc ?? 0, 8);
    this.#keep(sequence, datagram);
    this.#onRepair(datagram);
  }
}
