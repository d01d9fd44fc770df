// Cuts bytes, in pieces of any size, into runs of packets, and makes the two sync checks.
import { PACKET_BYTES, SYNC_BYTE } from "../../../adapters/mpegts/packet.ts";
import { detectFraming, findSync, type Stride, SYNC_RUN } from "../../../adapters/mpegts/sync.ts";
import type { Faults } from "./faults.ts";

/**
 * Reads the packet at `at`, and those after it while they are whole and have a sync byte. `base` is the offset of
 * `bytes` in the stream. Returns the index of the first packet that it did not read.
 */
export type RunReader = (bytes: Uint8Array, at: number, stride: Stride, base: number) => number;

/** Enough to tell the packet size. */
const DETECTION_BYTES = 4096;
const NOTHING = new Uint8Array(0);

export class Framer {
  bytes = 0;
  stride: Stride | undefined;
  #inSync = false;
  /** The offset of the next packet, or of the next byte to search. */
  #next = 0;
  #held: Uint8Array = NOTHING;
  readonly #faults: Faults;
  readonly #readRun: RunReader;

  constructor(faults: Faults, readRun: RunReader) {
    this.#faults = faults;
    this.#readRun = readRun;
  }

  push(piece: Uint8Array, isLast = false): void {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, piece]) : piece;
    this.bytes += piece.length;
    const base = this.bytes - bytes.length;
    const at = this.#read(bytes, this.#next - base, base, isLast);
    this.#next = base + at;
    this.#held = at < bytes.length ? new Uint8Array(bytes.subarray(at)) : NOTHING;
  }

  #read(bytes: Uint8Array, from: number, base: number, isLast: boolean): number {
    let at = from;
    if (!this.stride) {
      if (bytes.length < DETECTION_BYTES && !isLast) return at;
      const framing = detectFraming(bytes);
      if (!framing) return Math.max(0, bytes.length - DETECTION_BYTES);
      this.stride = framing.stride;
      at = framing.first;
    }
    const { stride } = this;
    while (at + PACKET_BYTES <= bytes.length) {
      if (!this.#inSync) {
        at = findSync(bytes, at, bytes.length, stride);
        if (at + (isLast ? PACKET_BYTES : SYNC_RUN * stride) > bytes.length) break;
        this.#inSync = true;
      }
      if (bytes[at] !== SYNC_BYTE) {
        const next = bytes[at + stride];
        if (next === undefined && !isLast) break;
        this.#raise("1.2", base + at, "the sync byte is not 0x47");
        if (next === undefined) break;
        if (next !== SYNC_BYTE) {
          this.#raise("1.2", base + at + stride, "the sync byte is not 0x47");
          this.#raise("1.1", base + at, "two bad sync bytes in a row");
          this.#inSync = false;
          continue;
        }
      }
      at = this.#readRun(bytes, at, stride, base);
    }
    return at;
  }

  #raise(check: "1.1" | "1.2", offset: number, detail: string): void {
    const since = offset - 2 * PACKET_BYTES;
    if (check === "1.1" && !this.#faults.holeBetween(since, offset)) this.#faults.addHole(since, offset, "source");
    this.#faults.raise({ check, pid: null, offset, detail, since });
  }
}
