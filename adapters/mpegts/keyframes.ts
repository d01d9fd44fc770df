// Tells from the start of a video PES whether decoding can begin there.
import type { Lead } from "./format.ts";
import {
  counterOf,
  isRandomAccess,
  isScrambled,
  PACKET_BYTES,
  payloadAt,
  payloadPacket,
  pidOf,
  startsUnit,
  u8,
} from "./packet.ts";
import { pesHeaderBytes, startsPes } from "./pes.ts";

/**
 * An `open` keyframe may be followed by leading pictures that refer to what came before it. From a `gradual` one the
 * picture builds up over the next frames, so it cannot be shown alone.
 */
export type Picture = "closed" | "open" | "gradual" | "dependent";

/** What the headers before a picture's first slice have said. */
interface Headers {
  canStart: boolean;
  isClosed: boolean;
  recovers: boolean;
}

/** Reads one start code. `code` is the byte after 00 00 01, and `next` the four bytes after that. */
type Syntax = (code: number, next: number, headers: Headers) => Picture | undefined;

const keyframeIf = (isIntra: boolean, { canStart, isClosed }: Headers): Picture => {
  if (!isIntra || !canStart) return "dependent";
  return isClosed ? "closed" : "open";
};

const mpeg2: Syntax = (code, next, headers) => {
  if (code === 0xb3 || code === 0xb8) headers.canStart = true;
  if (code === 0xb8) headers.isClosed = (next & 0x40) !== 0;
  return code === 0 ? keyframeIf(((next >>> 19) & 7) === 1, headers) : undefined;
};

const avs: Syntax = (code, _next, headers) => {
  if (code === 0xb0) headers.canStart = true;
  return code === 0xb3 || code === 0xb6 ? keyframeIf(code === 0xb3, headers) : undefined;
};

/** The slice header of a picture's first slice starts with ue(0), and then has the slice type as ue(v). */
function isIntraSlice(header: number): boolean {
  const rest = header << 1;
  const type = (rest >>> (31 - 2 * Math.clz32(rest))) - 1;
  return type % 5 === 2 || type % 5 === 4;
}

const h264: Syntax = (code, next, headers) => {
  const type = code & 31;
  if (type === 6 && next >>> 24 === 6) headers.recovers = true;
  if (type === 7) headers.canStart = true;
  if (type === 5) return "closed";
  if (type !== 1) return undefined;
  if (isIntraSlice(next)) return headers.canStart || headers.recovers ? "open" : "dependent";
  return headers.canStart && headers.recovers ? "gradual" : "dependent";
};

const HEVC_BLA = 16;
const HEVC_CRA = 21;

const hevc: Syntax = (code) => {
  const type = (code >> 1) & 63;
  if (type >= 32) return undefined;
  if (type < HEVC_BLA || type > HEVC_CRA) return "dependent";
  return type === HEVC_CRA || type === HEVC_BLA ? "open" : "closed";
};

const SYNTAXES: Readonly<Record<string, Syntax>> = { mpeg1: mpeg2, mpeg2, h264, hevc, avs, avs2: avs, avs3: avs };

/** Whether this codec's keyframes are found from its own start codes. */
export const readsPictures = (lead: Lead | undefined): boolean => lead?.codec !== undefined && lead.codec in SYNTAXES;

/** Where a packet's part of the elementary stream begins. */
const streamBytesAt = (bytes: Uint8Array, at: number): number =>
  payloadAt(bytes, at) + (startsPes(bytes, at) ? pesHeaderBytes(bytes, at) : 0);

/** Some muxers let a picture's last bytes spill into the next PES. Give it that PES's packets in order. */
export class SpillReader {
  /** A start code has been met. */
  isOver = false;
  #zeros = 0;

  /** The packet's part of the spill, which is mostly empty. */
  read(bytes: Uint8Array, at: number): Uint8Array {
    const [first, end] = [streamBytesAt(bytes, at), at + PACKET_BYTES];
    this.isOver ||= isScrambled(bytes, at);
    for (let next = first; next < end && !this.isOver; next++) {
      this.isOver = this.#zeros >= 2 && u8(bytes, next) <= 1;
      if (this.isOver) return bytes.subarray(first, Math.max(first, next - 2));
      this.#zeros = u8(bytes, next) === 0 ? this.#zeros + 1 : 0;
    }
    return bytes.subarray(first, this.isOver ? first : end);
  }
}

/** The spill in a packet that starts a PES; or nothing, if it may go on past the packet. */
export function spillOf(bytes: Uint8Array, at: number): Uint8Array | undefined {
  if (streamBytesAt(bytes, at) + 3 > at + PACKET_BYTES) return bytes.subarray(0, 0);
  const reader = new SpillReader();
  const spill = reader.read(bytes, at);
  return reader.isOver ? spill : undefined;
}

/**
 * A packet with nothing but that packet's spill. It starts a PES where that one does, since the PES before may have
 * stated its length; but one with no timestamps, since no picture starts in it.
 */
export function onlySpill(bytes: Uint8Array, at: number, spill: Uint8Array): Buffer {
  const isStart = startsPes(bytes, at);
  const header = isStart ? [0, 0, 1, u8(bytes, payloadAt(bytes, at) + 3), 0, 0, 0x80, 0, 0] : [];
  const packet = payloadPacket(pidOf(bytes, at), Uint8Array.of(...header, ...spill), isStart);
  packet[3] = u8(packet, 3) | counterOf(bytes, at);
  return packet;
}

/** A copy of that packet with zeros in place of its spill, which any start code may follow. */
export function withoutSpill(bytes: Uint8Array, at: number, spill: Uint8Array): Buffer {
  const first = streamBytesAt(bytes, at) - at;
  return Buffer.from(bytes.subarray(at, at + PACKET_BYTES)).fill(0, first, first + spill.length);
}

/** Reads the packets of the lead PID, in order. */
export class PictureReader {
  readonly #lead: Lead;
  readonly #syntax: Syntax | undefined;
  #headers: Headers | undefined;
  /** The last eight bytes. */
  #older = -1;
  #newer = -1;

  constructor(lead: Lead) {
    this.#lead = lead;
    this.#syntax = SYNTAXES[lead.codec ?? ""];
  }

  /** The kind of the open PES's picture, once: at the packet that settles it. */
  read(bytes: Uint8Array, at: number): Picture | undefined {
    const syntax = this.#syntax;
    if (startsUnit(bytes, at)) {
      this.#headers = undefined;
      if (!syntax || isScrambled(bytes, at)) {
        const isFlagged = isRandomAccess(bytes, at) || !this.#lead.isVideo || !this.#lead.hasRandomAccessFlags;
        return isFlagged ? "closed" : "dependent";
      }
      this.#headers = { canStart: false, isClosed: false, recovers: false };
      this.#older = this.#newer = -1;
    }
    const headers = this.#headers;
    if (!headers || !syntax) return undefined;
    for (let next = streamBytesAt(bytes, at); next < at + PACKET_BYTES; next++) {
      this.#older = (this.#older << 8) | (this.#newer >>> 24);
      this.#newer = (this.#newer << 8) | u8(bytes, next);
      const picture = this.#older >>> 8 === 1 ? syntax(this.#older & 0xff, this.#newer, headers) : undefined;
      if (picture) {
        this.#headers = undefined;
        return picture;
      }
    }
    return undefined;
  }
}

/**
 * Relabels the slices of an HEVC CRA picture as BLA, which tells a decoder that what came before is unrelated
 * (H.265, 7.4.2.2). Give it the picture's packets in order.
 */
export class BrokenLinkMarker {
  #last = -1;

  /** A changed copy of the packet, if it has a slice header. */
  mark(bytes: Uint8Array, at: number): Buffer | undefined {
    let copy: Buffer | undefined;
    let last = this.#last;
    for (let next = streamBytesAt(bytes, at); next < at + PACKET_BYTES; next++) {
      last = (last << 8) | u8(bytes, next);
      if (last >>> 1 === (0x80 | HEVC_CRA)) {
        copy ??= Buffer.from(bytes.subarray(at, at + PACKET_BYTES));
        copy[next - at] = (HEVC_BLA << 1) | (last & 1);
      }
    }
    this.#last = last;
    return copy;
  }
}
