import { crc32 } from "node:zlib";
import type { Range } from "../../../adapters/origins/exchange.ts";

const MAX_CHECKSUMS = 128;
/** Fewer bytes than this could match by chance: null packets are all alike. */
const CONVINCING_BYTES = 4096;
const SAMPLE_BYTES = 16 << 10;

/** The checksum of one block, or of its start, as it was first read. */
export interface Checksum extends Range {
  readonly crc: number;
}

/** Where no validator vouches for an answer, a second read of bytes that we have had before does. */
export class BlockChecksums {
  /** The most recently read. */
  last: Checksum | undefined;
  readonly #byOffset = new Map<number, Checksum>();
  /** It keeps only the start of the first block that is read, which is all that a version with a strong validator needs. */
  readonly isSample: boolean;

  constructor(isSample: boolean) {
    this.isSample = isSample;
  }

  /** Of the block that starts there. */
  at(offset: number): Checksum | undefined {
    return this.#byOffset.get(offset);
  }

  add(from: number, block: Uint8Array): void {
    if (this.isSample && this.last) return;
    const bytes = this.isSample ? block.subarray(0, SAMPLE_BYTES) : block;
    if (bytes.length < CONVINCING_BYTES && this.last && from !== this.last.from) return;
    this.last = { from, to: from + bytes.length, crc: crc32(bytes) };
    this.#byOffset.delete(from);
    this.#byOffset.set(from, this.last);
    if (this.#byOffset.size <= MAX_CHECKSUMS) return;
    // The first block's stays: every answer of an origin that ignores Range starts with it.
    for (const oldest of this.#byOffset.keys()) if (oldest > 0) return void this.#byOffset.delete(oldest);
  }
}
