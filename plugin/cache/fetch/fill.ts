import { crc32 } from "node:zlib";
import { type Fields, type Head, OriginError, type Sink } from "../../../adapters/origins/exchange.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Checksum } from "../store/block-checksums.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import { CANCELLED } from "./pool/origin-pool.ts";

/** What a fill needs of the cache. */
export interface FillOwner {
  readonly blockBytes: number;
  allocate(block: CachedBlock): boolean;
  /** The block is whole and of this version. */
  publish(block: CachedBlock): void;
  /** An answer that cannot skip is about to pass a block that it has not claimed. */
  passing(fill: Fill, index: number): void;
  /** An answer that cannot skip has all that was asked of it; the promise says when there is more to do. */
  pause(fill: Fill): Promise<void>;
}

const changedError = (key: string): OriginError =>
  new OriginError("refusal", key, "it was replaced at the origin while it was being read", { code: "title-changed" });

/** A maintenance page or a proxy's login often comes with status 200. It is no new edition of a title. */
const isHtml = (headers: Fields): boolean => /^text\/html\b/i.test(headers["content-type"] ?? "");

/** One answer of the origin on its way into blocks. No byte of it is published until it is known to be of this version. */
export class Fill implements Sink {
  readonly version: OriginVersion;
  readonly control: AbortController;
  /** The blocks that it is to write, by index. It holds each until it is published or handed back. */
  readonly claimed = new Map<number, CachedBlock>();
  /** Whole, but waiting for proof. */
  readonly unproven: CachedBlock[] = [];
  answer: Head | undefined;
  proven: boolean;
  /** The offset of the next byte. */
  position = 0;
  /** The offset up to which it is needed. */
  goal: number;
  /** Bytes put into blocks. */
  stored = 0;
  /** It ended for want of memory, which is no fault of the origin's. */
  isOutOfMemory = false;
  onPublished: (() => void) | undefined;
  readonly #owner: FillOwner;
  /** The block that the position is in, if it is being written, and that block's checksum, if it has one. */
  #block: CachedBlock | undefined;
  #checksum: Checksum | undefined;
  #crc = 0;
  #index = -1;

  /** `proven` is for the answer that defines its version. */
  constructor(owner: FillOwner, version: OriginVersion, goal: number, proven = false, control = new AbortController()) {
    this.control = control;
    this.#owner = owner;
    this.version = version;
    this.goal = goal;
    this.proven = proven;
  }

  /** Whether it has yet to pass the first byte that the block lacks. */
  canReach(block: CachedBlock): boolean {
    const ahead = this.position <= block.offset + block.received;
    return ahead && !this.claimed.has(block.index) && !this.control.signal.aborted;
  }

  claim(block: CachedBlock): void {
    this.claimed.set(block.index, block);
    if (block.index === this.#index) this.#block = block;
  }

  head(head: Head): void {
    if (!this.proven && head.status === 200 && isHtml(head.headers) && !isHtml(this.version.headers))
      throw new OriginError("outage", this.version.key, "the origin answered with an HTML page in its place");
    this.answer = head;
    this.position = head.from;
    if (head.status < 300) this.version.ranged = head.status === 206;
    if (this.proven || head.status === 304) return;
    const verdict = this.version.judge(head);
    if (verdict === "changed") throw changedError(this.version.key);
    this.version.changing = this.version.growing && verdict !== "same";
    // With no checksum, no byte of the version has been read, and there is nothing to be at odds with.
    this.proven = verdict === "same" || !this.version.checksums.last;
  }

  space(): Buffer | undefined {
    this.#enter();
    const block = this.#block;
    if (!block || this.position !== block.offset + block.received) return undefined;
    this.#allocate(block);
    return block.chunk.subarray(block.at + block.received, block.at + block.length);
  }

  write(bytes: Uint8Array): Promise<void> | undefined {
    const { blockBytes } = this.#owner;
    const end = (this.answer as Head).to;
    if (this.position + bytes.length > end) {
      throw new OriginError("fault", this.version.key, "the origin sent more bytes than it announced");
    }
    for (let at = 0; at < bytes.length; ) {
      this.#enter();
      const length = Math.min(bytes.length - at, (this.#index + 1) * blockBytes - this.position);
      const piece = length === bytes.length ? bytes : bytes.subarray(at, at + length);
      if (this.#checksum) this.#compare(this.#checksum, piece);
      if (this.#block) this.#store(this.#block, piece);
      this.position += length;
      at += length;
    }
    if (this.position < this.goal || this.position === end) return undefined;
    // An answer without a length may be about to end, and its connection is worth keeping.
    if (this.position === this.version.length) return undefined;
    if (this.version.ranged || !this.proven || this.position > this.version.length) throw CANCELLED;
    return this.#owner.pause(this);
  }

  /** The answer had no length and has ended, which gives the version its length. */
  measured(): void {
    this.version.length = this.goal = this.position;
    const block = this.#block;
    if (!block || block.received === 0) return;
    block.length = block.received;
    this.#complete(block);
  }

  prove(): void {
    this.proven = true;
    for (const block of this.unproven.splice(0)) this.#publish(block);
  }

  #enter(): void {
    const { blockBytes } = this.#owner;
    const index = Math.floor(this.position / blockBytes);
    if (index === this.#index) return;
    this.#index = index;
    const atStart = this.position === index * blockBytes;
    if (!this.version.ranged && atStart && !this.claimed.has(index)) this.#owner.passing(this, index);
    this.#block = this.claimed.get(index);
    this.#checksum = atStart ? this.version.checksums.at(this.position) : undefined;
    this.#crc = 0;
  }

  #compare(checksum: Checksum, piece: Uint8Array): void {
    const left = checksum.to - this.position;
    this.#crc = crc32(piece.subarray(0, left), this.#crc);
    if (piece.length < left) return;
    this.#checksum = undefined;
    if (this.#crc !== checksum.crc) throw changedError(this.version.key);
    if (this.proven) return;
    if (!this.version.growing) this.version.accept(this.answer as Head);
    this.prove();
  }

  /** A block that an earlier answer left half done goes on at the byte where that one broke. */
  #store(block: CachedBlock, piece: Uint8Array): void {
    const skip = block.offset + block.received - this.position;
    const length = Math.min(piece.length - skip, block.length - block.received);
    if (skip < 0 || length <= 0) return;
    this.#allocate(block);
    const { chunk } = block;
    const at = block.at + block.received;
    const inPlace = piece.buffer === chunk.buffer && piece.byteOffset === chunk.byteOffset + at;
    if (!inPlace) chunk.set(length === piece.length ? piece : piece.subarray(skip, skip + length), at);
    block.received += length;
    this.stored += length;
    if (block.received === block.length) this.#complete(block);
  }

  #allocate(block: CachedBlock): void {
    if (block.size > 0 || this.#owner.allocate(block)) return;
    this.isOutOfMemory = true;
    throw CANCELLED;
  }

  #complete(block: CachedBlock): void {
    this.#block = undefined;
    this.claimed.delete(block.index);
    if (this.proven) this.#publish(block);
    else this.unproven.push(block);
  }

  #publish(block: CachedBlock): void {
    this.version.checksums.add(block.offset, block.chunk.subarray(block.at, block.at + block.length));
    this.#owner.publish(block);
    this.onPublished?.();
  }
}
