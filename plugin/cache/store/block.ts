import type { Seconds } from "../../../adapters/time.ts";
import type { Resident } from "../heat/eviction.ts";
import { type BlockBytes, nominalPlace, type Place } from "../heat/place.ts";

export interface Block extends BlockBytes {
  /** Where its bytes are, as an offset in the arena. */
  readonly address: number;
  /** For the reader's own notes on these bytes. */
  memo: unknown;
}

/** Copies what the block has of `bytes`, which stand for the object's from `from` on. */
export function copyInto(bytes: Buffer, from: number, { chunk, at, offset, length }: Block): void {
  chunk.copy(bytes, Math.max(0, offset - from), at + Math.max(0, from - offset), at + length);
}

const NO_MEMORY: Buffer = Buffer.alloc(0);

let versions = 0;

/** What the store knows of a version, wherever its bytes come from. */
export abstract class CachedVersion {
  readonly key: string;
  /** No other version has this number. */
  readonly serial = ++versions;
  /** Infinite until it is known. */
  length: number;
  /** Only a current one is found by its key. A retired one's memory is taken back when it falls idle. */
  state: "draft" | "current" | "retired" = "draft";
  place: Place;
  usedAt: Seconds = 0;
  readonly blocks = new Map<number, CachedBlock>();
  readonly slices = new Map<number, Slice>();

  constructor(key: string, length = Number.POSITIVE_INFINITY) {
    this.key = key;
    this.length = length;
    this.place = nominalPlace(key);
  }
}

/** A block from when it is first wanted. It gets memory when its first byte arrives. */
export class CachedBlock implements Block {
  chunk = NO_MEMORY;
  at = 0;
  address = -1;
  readonly offset: number;
  length: number;
  memo: unknown = undefined;
  readonly version: CachedVersion;
  readonly index: number;
  slice: Slice | undefined = undefined;
  /** The size of its memory, which for a short block may be less than a whole one. */
  size = 0;
  received = 0;
  /** All its bytes are in, and known to be of this version. */
  ready = false;
  /** Its first reader is the one whose miss it was. */
  wasPinned = false;
  /** Bytes of it that were copied to sockets, until it is worth giving them its pages. */
  copied = 0;
  /** Pins, a fill, and being prefetched each count once. A held block's memory is never reused. */
  holds = 0;

  constructor(version: CachedVersion, index: number, blockBytes: number) {
    this.version = version;
    this.index = index;
    this.offset = index * blockBytes;
    this.length = Math.min(blockBytes, version.length - this.offset);
  }
}

/** The unit of heat and protection: those of a stretch's blocks that have memory. */
export interface Slice {
  readonly version: CachedVersion;
  readonly index: number;
  readonly blocks: (CachedBlock | undefined)[];
  count: number;
  resident: Resident<Slice>;
  /** Its blocks have been held or released since eviction last heard of it. */
  isChanged: boolean;
}
