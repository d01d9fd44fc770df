// The muxer plans a stretch's packets, and moves no byte of a sample. A writer then copies each byte once, to its packet.
import { PACKET_BYTES } from "../mpegts/packet.ts";
import type { Sample } from "./track.ts";
import { Reused, Workspace } from "./workspace.ts";

export const PAYLOAD_BYTES = 184;
export const UNIT_START = 0x400000;
const HAS_ADAPTATION = 0x20;
/** In a packet, where the adaptation field's flags are, and how many bytes they take with a PCR. */
export const FLAGS_AT = 5;
export const FLAGS_AND_PCR_BYTES = 7;

/** It lasts until the next one is made. */
export interface PacketPlan {
  /** Of the packets, in bytes. */
  readonly length: number;
  /** The first has the bytes that the muxer made. */
  readonly sources: readonly Uint8Array[];
  /** The payload is these, end to end. Each is three numbers: its source, its place there, and its end in the payload. */
  readonly pieces: Int32Array;
  /**
   * The packets are these, end to end. Each is four numbers: its place in the payload, its size there, its first
   * packet's header, and where the first source has that packet's flags and PCR, or -1. Stuffing fills its last packet.
   */
  readonly runs: Int32Array;
}

class Numbers {
  readonly #reused: Reused<Int32Array>;
  #all: Int32Array;
  #count = 0;

  constructor(reused: Reused<Int32Array>) {
    this.#reused = reused;
    this.#all = reused.atLeast(0);
  }

  get all(): Int32Array {
    return this.#all.subarray(0, this.#count);
  }

  push(value: number): void {
    if (this.#count === this.#all.length) this.#all = this.#reused.grown(this.#all, this.#count + 1);
    this.#all[this.#count++] = value;
  }
}

const reusedPieces = new Reused<Int32Array>((length) => new Int32Array(length));
const reusedRuns = new Reused<Int32Array>((length) => new Int32Array(length));

/** First the payload is laid out, and then the runs. */
export class PacketPlanner {
  /** What is written here goes on the payload's end. */
  readonly own = new Workspace();
  /** How many are planned. */
  packets = 0;
  readonly #sources = new Map<Uint8Array, number>();
  readonly #pieces = new Numbers(reusedPieces);
  readonly #runs = new Numbers(reusedRuns);
  /** How much of the payload, and of `own`, the pieces cover. */
  #covered = 0;
  #ownCovered = 0;

  get payloadEnd(): number {
    return this.#covered + this.own.end - this.#ownCovered;
  }

  /** Adds `[from, to)` of a sample's bytes to the payload. */
  refer({ bytes, rest }: Sample, from: number, to: number): void {
    this.#coverOwn();
    for (let part: Uint8Array | undefined = bytes, base = 0, n = 0; part && base < to; part = rest?.[n++]) {
      const at = Math.max(0, from - base);
      const size = Math.min(part.length, to - base) - at;
      if (size > 0) this.#addPiece(this.#numberOf(part), at, size);
      base += part.length;
    }
  }

  addRun(from: number, size: number, header: number, flagsAt: number): void {
    const runs = this.#runs;
    runs.push(from);
    runs.push(size);
    runs.push(header);
    runs.push(flagsAt);
    this.packets += Math.max(1, Math.ceil(size / PAYLOAD_BYTES));
  }

  finish(): PacketPlan {
    this.#coverOwn();
    const sources = [this.own.bytes, ...this.#sources.keys()];
    return { length: this.packets * PACKET_BYTES, sources, pieces: this.#pieces.all, runs: this.#runs.all };
  }

  #numberOf(source: Uint8Array): number {
    return this.#sources.get(source) ?? this.#sources.set(source, this.#sources.size + 1).size;
  }

  #coverOwn(): void {
    if (this.own.end > this.#ownCovered) this.#addPiece(0, this.#ownCovered, this.own.end - this.#ownCovered);
    this.#ownCovered = this.own.end;
  }

  #addPiece(source: number, at: number, size: number): void {
    this.#covered += size;
    this.#pieces.push(source);
    this.#pieces.push(at);
    this.#pieces.push(this.#covered);
  }
}

/** The addon's `writePackets` is quicker. */
export function packetsOf({ length, sources, pieces, runs }: PacketPlan): Buffer {
  const payloadBytes = pieces.at(-1) ?? 0;
  // The payload lies behind the packets, since `copyWithin` is the quickest small copy.
  const bytes = Buffer.allocUnsafe(length + payloadBytes);
  for (let n = 0, start = 0; n < pieces.length; n += 3) {
    const [source, at, end] = [pieces[n], pieces[n + 1], pieces[n + 2]] as [number, number, number];
    bytes.set((sources[source] as Uint8Array).subarray(at, at + end - start), length + start);
    start = end;
  }
  for (let n = 0, to = 0; n < runs.length; n += 4) {
    let [from = 0, left = 0, header = 0, flagsAt = 0] = runs.subarray(n, n + 4);
    do {
      const size = Math.min(left, PAYLOAD_BYTES);
      bytes.writeInt32BE(size < PAYLOAD_BYTES ? header | HAS_ADAPTATION : header, to);
      if (size < PAYLOAD_BYTES) {
        bytes.fill(0xff, to + 4, to + PACKET_BYTES - size);
        bytes.writeUInt16BE((PAYLOAD_BYTES - size - 1) << 8, to + 4);
        if (flagsAt >= 0)
          bytes.set((sources[0] as Uint8Array).subarray(flagsAt, flagsAt + FLAGS_AND_PCR_BYTES), to + FLAGS_AT);
      }
      to += PACKET_BYTES;
      bytes.copyWithin(to - size, length + from, length + from + size);
      header = (header & ~(UNIT_START | 15)) | ((header + 1) & 15);
      from += size;
      left -= size;
    } while (left > 0);
  }
  return bytes.subarray(0, length);
}
