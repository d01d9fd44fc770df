// Scans the blocks of a title in order, and puts together the packets that lie across two of them.
import type { Bytes } from "../../../adapters/mpegts/framing.ts";
import { PACKET_BYTES, SYNC_BYTE } from "../../../adapters/mpegts/packet.ts";
import { SYNC_RUN } from "../../../adapters/mpegts/sync.ts";
import { compacted, type Scan, type ScanPlan, scanPackets } from "../../../adapters/mpegts/timing/scan.ts";
import type { Block } from "../../cache/cache.ts";
import type { Extent } from "../source.ts";
import type { Whence } from "../span.ts";

/** A block's scan, kept for every viewer of that block. */
interface Memo {
  readonly from: number;
  readonly to: number;
  readonly synced: boolean;
  readonly key: string;
  readonly scan: Scan;
}

export interface ScanTaker {
  readonly plan: ScanPlan;
  take(input: Bytes, scan: Scan, whence: Whence): void;
}

export class BlockFramer {
  skippedBytes = 0;
  readonly #taker: ScanTaker;
  /** The end of the last block, where that was not a whole packet; or how much of the next to pass over. */
  #carry = new Uint8Array(PACKET_BYTES);
  #carried = 0;
  #carriedFrom: Extent | undefined;
  #carriedOffset = 0;
  #lastBlock = 0;
  #owed = 0;
  #synced: boolean;

  constructor(taker: ScanTaker, synced: boolean) {
    this.#taker = taker;
    this.#synced = synced;
  }

  /** Takes the bytes `[from, to)` of an extent, which lie in `block`. `onOwn` is called before the block's own packets. */
  add(extent: Extent, block: Block, number: number, from: number, to: number, onOwn: () => void): void {
    const isFirst = this.#lastBlock === 0;
    this.#lastBlock = number;
    const toIndex = block.at - block.offset;
    const end = to + toIndex;
    let at = this.#carried > 0 ? this.#stitch(block.chunk, from + toIndex, end) : from + toIndex + this.#owed;
    onOwn();
    if (this.#carried === 0) {
      const input = { bytes: block.chunk, from: at, to: end, synced: this.#synced };
      const whence = { extent, offset: at - toIndex, block: number, address: block.address + at - block.at };
      at = this.#take(input, whence, this.#scanOf(block, input, isFirst));
      this.#keep(block.chunk.subarray(at, end), extent, at - toIndex);
    }
    this.#owed = Math.max(0, at - end);
  }

  /** Nothing follows on from the last block. */
  finish(): void {
    if (this.#carried > 0) {
      const input = { bytes: this.#carry.slice(), from: 0, to: this.#carried, synced: this.#synced, final: true };
      this.#take(input, this.#whenceOfCarry());
    }
    [this.#carried, this.#owed, this.#synced] = [0, 0, false];
  }

  #take(input: Bytes, whence: Whence, scan = scanPackets(input, this.#taker.plan)): number {
    this.#taker.take(input, scan, whence);
    this.skippedBytes += scan.skipped;
    this.#synced = scan.synced;
    return scan.rest;
  }

  #scanOf(block: Block, input: Bytes, isFirst: boolean): Scan {
    const { from, to, synced } = input;
    const { plan } = this.#taker;
    const memo = block.memo as Memo | undefined;
    if (memo?.from === from && memo.to === to && memo.synced === synced && memo.key === plan.key) return memo.scan;
    const scan = compacted(scanPackets(input, plan));
    // A reader that starts inside a block scans it in a way that no other will.
    if (!memo || !isFirst) block.memo = { from, to, synced, key: plan.key, scan } satisfies Memo;
    return scan;
  }

  /** Takes the packets that start in the carry, as copies. Returns where the new block's own packets start. */
  #stitch(chunk: Uint8Array, from: number, to: number): number {
    const carried = this.#carried;
    const { stride } = this.#taker.plan;
    const next = from + stride - carried;
    // No more is copied than it takes to be sure of the sync.
    const lookedAt = Math.min(
      to,
      this.#synced && next >= from && chunk[next] === SYNC_BYTE ? next + 1 : from + (SYNC_RUN + 1) * stride,
    );
    const bytes = Buffer.concat([this.#carry.subarray(0, carried), chunk.subarray(from, lookedAt)]);
    const input = { bytes, from: 0, to: bytes.length, synced: this.#synced, startsBefore: carried };
    const whence = this.#whenceOfCarry();
    const rest = this.#take(input, whence);
    this.#carried = 0;
    if (rest < carried) this.#keep(bytes.subarray(rest), whence.extent, whence.offset + rest);
    return from + rest - carried;
  }

  #keep(bytes: Uint8Array, extent: Extent, offset: number): void {
    if (bytes.length > this.#carry.length) this.#carry = new Uint8Array(bytes.length);
    this.#carry.set(bytes);
    this.#carried = bytes.length;
    this.#carriedFrom = extent;
    this.#carriedOffset = offset;
  }

  #whenceOfCarry(): Whence {
    return {
      extent: this.#carriedFrom as Extent,
      offset: this.#carriedOffset,
      block: this.#lastBlock,
      address: undefined,
    };
  }
}
