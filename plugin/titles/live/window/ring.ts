// window/ is what a channel keeps: its bytes in a ring of arena blocks, their times, and where the keyframes are.
import type { Seconds } from "../../../../adapters/time.ts";
import type { Block, Cache, WritableBooking } from "../../../cache/cache.ts";
import { packetBytesIn } from "./size.ts";
import { SpanTable } from "./span-table.ts";

/** Whole packets. They can be read as soon as they are written. */
export class RingBlock {
  readonly memory: Block;
  /** Of its first byte, counted from the channel's start. */
  readonly offset: number;
  readonly spans = new SpanTable();
  /** Where its timed packets start and end. */
  startPosition: Seconds = 0;
  endPosition: Seconds = 0;
  pins = 0;

  constructor(memory: Block, offset: number) {
    this.memory = memory;
    this.offset = offset;
  }

  /** The index in `memory.chunk` of the channel's byte at an offset. */
  indexOf(offset: number): number {
    return this.memory.at + offset - this.offset;
  }
}

export class Ring {
  readonly booking: WritableBooking;
  /** What each block holds when it is full. */
  readonly blockBytes: number;
  /** The offsets of the oldest byte that is held, and of the next to come. */
  from = 0;
  to = 0;
  /** Bytes that came while no block could be had. */
  refusedBytes = 0;
  readonly #blocks: RingBlock[] = [];
  #filling: RingBlock | undefined;
  #room = 0;

  constructor(cache: Cache, key: string) {
    this.booking = cache.reserveWritable(key);
    this.blockBytes = packetBytesIn(cache);
  }

  get oldest(): RingBlock | undefined {
    return this.#blocks[0];
  }

  get length(): number {
    return this.#blocks.length;
  }

  blockAt(offset: number): RingBlock | undefined {
    return offset < this.from ? undefined : this.#blocks[Math.floor((offset - this.from) / this.blockBytes)];
  }

  /** The bytes from an offset that is held, as far as they lie together. It is valid until the next `append`. */
  viewAt(offset: number): Buffer {
    const block = this.blockAt(offset) as RingBlock;
    const end = Math.min(this.to, block.offset + this.blockBytes);
    return block.memory.chunk.subarray(block.indexOf(offset), block.indexOf(end));
  }

  /** Takes whole packets. `makeRoom` is called before each new block, and may enlarge the booking. */
  append(bytes: Buffer, from: number, to: number, makeRoom: () => void): void {
    for (let at = from; at < to; ) {
      const block = this.#room > 0 ? this.#filling : this.#startBlock(makeRoom);
      if (!block) {
        this.refusedBytes += to - at;
        return;
      }
      const length = Math.min(this.#room, to - at);
      bytes.copy(block.memory.chunk, block.indexOf(this.to), at, at + length);
      at += length;
      this.to += length;
      this.#room -= length;
    }
  }

  /** A block that a viewer has pinned leaves the ring all the same, and is given back with its last pin. */
  dropOldest(): void {
    const block = this.#blocks.shift();
    if (!block) return;
    this.from += this.blockBytes;
    if (block.pins === 0) this.booking.give(block.memory);
  }

  unpin(block: RingBlock): void {
    if (--block.pins === 0 && block.offset < this.from) this.booking.give(block.memory);
  }

  close(): void {
    while (this.#blocks.length > 0) this.dropOldest();
    this.booking.release();
  }

  #startBlock(makeRoom: () => void): RingBlock | undefined {
    makeRoom();
    let memory = this.booking.take();
    while (!memory && this.#blocks.some(({ pins }) => pins === 0)) {
      this.dropOldest();
      memory = this.booking.take();
    }
    if (!memory) return undefined;
    this.#filling = new RingBlock(memory, this.to);
    this.#blocks.push(this.#filling);
    this.#room = this.blockBytes;
    return this.#filling;
  }
}
