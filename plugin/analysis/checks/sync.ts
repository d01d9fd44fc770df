// Cuts bytes, in pieces of any size, into runs of packets, and makes the two sync checks.
import { framePackets } from "../../../adapters/mpegts/framing.ts";
import { PACKET_BYTES, SYNC_BYTE } from "../../../adapters/mpegts/packet.ts";
import { detectFraming, type Stride } from "../../../adapters/mpegts/sync.ts";
import type { Faults } from "./faults.ts";

export interface PacketReader {
  /**
   * Reads the packet at `at`, and those after it while they are whole and have a sync byte. `base` is the offset of
   * `bytes` in the stream. Returns the index of the first packet that it did not read.
   */
  readRun(bytes: Uint8Array, at: number, stride: Stride, base: number): number;
  /** Sync was lost at one offset and regained at another. This comes before its errors are raised. */
  onSyncLoss(from: number, to: number, stride: Stride): void;
}

/** Enough to tell the packet size. */
const DETECTION_BYTES = 4096;
const NOTHING = new Uint8Array(0);
const BAD_BYTE = "the sync byte is not 0x47";

export class SyncCheck {
  bytes = 0;
  stride: Stride | undefined;
  /** The offset at which sync was lost, while it is. */
  #lostAt: number | undefined;
  /** The offset of the next packet, or of the next byte to search. */
  #next = 0;
  #held: Uint8Array = NOTHING;
  readonly #faults: Faults;
  readonly #reader: PacketReader;

  constructor(faults: Faults, reader: PacketReader) {
    this.#faults = faults;
    this.#reader = reader;
  }

  push(piece: Uint8Array, final = false): void {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, piece]) : piece;
    this.bytes += piece.length;
    const base = this.bytes - bytes.length;
    const at = this.#read(bytes, this.#next - base, base, final);
    this.#next = base + at;
    this.#held = at < bytes.length ? new Uint8Array(bytes.subarray(at)) : NOTHING;
  }

  #read(bytes: Uint8Array, from: number, base: number, final: boolean): number {
    let at = from;
    if (!this.stride) {
      if (bytes.length < DETECTION_BYTES && !final) return at;
      const framing = detectFraming(bytes);
      if (!framing) return Math.max(0, bytes.length - DETECTION_BYTES);
      this.stride = framing.stride;
      at = framing.first;
    }
    const { stride } = this;
    const to = bytes.length;
    while (this.#lostAt !== undefined || at + PACKET_BYTES <= to) {
      const synced = this.#lostAt === undefined;
      if (synced && bytes[at] !== SYNC_BYTE && at + stride >= to) {
        if (final) this.#raise("1.2", base + at, BAD_BYTE);
        break;
      }
      if (!synced || bytes[at] !== SYNC_BYTE) {
        // Asked for no packets, it only says where the next one is.
        const next = framePackets({ bytes, from: at, to, synced, final, startsBefore: at }, stride);
        if (synced && next.rest === at + stride) this.#raise("1.2", base + at, BAD_BYTE);
        else {
          this.#lostAt ??= base + at;
          at = next.rest;
          if (!next.synced && !final) break;
          this.#regain(this.#lostAt, base + at, stride);
          continue;
        }
      }
      at = this.#reader.readRun(bytes, at, stride, base);
    }
    return at;
  }

  #regain(from: number, to: number, stride: Stride): void {
    this.#lostAt = undefined;
    this.#reader.onSyncLoss(from, to, stride);
    this.#raise("1.2", from, BAD_BYTE);
    this.#raise("1.2", from + stride, BAD_BYTE);
    this.#raise("1.1", from, `two bad sync bytes in a row; ${to - from} bytes were passed over`);
  }

  #raise(check: "1.1" | "1.2", offset: number, detail: string): void {
    this.#faults.raise({ check, pid: null, offset, detail, since: offset - 2 * PACKET_BYTES });
  }
}
