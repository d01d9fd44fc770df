// The store: the arena's blocks, grouped into slices, and the versions of objects that they belong to.
import { getHeapStatistics } from "node:v8";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { Arena, CHUNK_BYTES } from "../../../addon/addon.ts";
import { Eviction, type EvictionOptions } from "../heat/eviction.ts";
import type { Place } from "../heat/place.ts";
import { Allocator } from "./allocator.ts";
import { CachedBlock, type CachedVersion, type Slice } from "./block.ts";
import { Catalogue } from "./catalogue.ts";
import { SlicesByTitle } from "./slices-by-title.ts";

export const BLOCK_BYTES = 256 << 10;
/** Slices are limited to one for each block, and to half of the JavaScript heap, but to no fewer than this. */
const MIN_SLICE_LIMIT = 50_000;
/** What the records of a tiny object take of that heap. */
const RECORD_BYTES = 4096;
/** A prefetched block waits this long for its reader before it takes its chance with the rest. */
const PREFETCH_HOLD: Seconds = 20;
/** A version that is no longer current keeps its blocks until nobody has read it for this long. */
const RETIREMENT: Seconds = 5;
/** New pages for a block cost about as much as giving its pages saves this many times. */
const COPIES_A_RENEWAL = 8;
/** Less is copied sooner than it is given. */
const LEAST_GIVEN_BYTES = 32 << 10;

export interface StoreOptions extends Omit<EvictionOptions, "slots"> {
  memory: number;
  sliceSize: number;
  now: Clock;
}

/** Which blocks have memory, and who must give it up. It knows nothing of origins or of reserves. */
export class Store {
  readonly arena: Arena;
  readonly blockBytes: number;
  readonly blocksPerSlice: number;
  /** In blocks. */
  readonly capacity: number;
  readonly catalogue = new Catalogue();
  readonly eviction: Eviction<Slice>;
  readonly slices = new Set<Slice>();
  readonly titles = new SlicesByTitle();
  /** Blocks fetched for a reader that has yet to pin them, oldest first, with when they were. */
  readonly prefetched = new Map<CachedBlock, Seconds>();
  readonly counts = { usedBytes: 0, heldBytes: 0, evictions: 0, evictedBytes: 0 };
  /** Frees some blocks that are only lent, as the last resort. False if there are none. */
  recall: () => boolean = () => false;
  readonly #allocator: Allocator;
  readonly #mostSlices: number;
  /** The addresses of blocks whose pages sockets may still have, even once they are free. */
  readonly #given = new Set<number>();
  readonly #changed: Slice[] = [];
  readonly #now: Clock;

  constructor(options: StoreOptions) {
    this.blockBytes = Math.min(BLOCK_BYTES, 2 ** Math.floor(Math.log2(options.sliceSize)));
    this.blocksPerSlice = Math.floor(options.sliceSize / this.blockBytes);
    this.capacity = Math.floor(options.memory / this.blockBytes);
    this.eviction = new Eviction({ ...options, slots: this.capacity / this.blocksPerSlice });
    this.#allocator = new Allocator(this.capacity, this.blockBytes);
    const fitInHeap = getHeapStatistics().heap_size_limit / 2 / RECORD_BYTES;
    this.#mostSlices = Math.max(MIN_SLICE_LIMIT, Math.min(this.capacity, fitInHeap));
    this.#now = options.now;
    this.arena = new Arena(this.capacity * this.blockBytes);
  }

  /** The version's block, as a record without memory if it was not there. The caller must hold it. */
  blockOf(version: CachedVersion, index: number): CachedBlock {
    let block = version.blocks.get(index);
    if (!block) {
      block = new CachedBlock(version, index, this.blockBytes);
      if (version.blocks.set(index, block).size === 1) this.catalogue.note(version);
    }
    return block;
  }

  hold(block: CachedBlock): void {
    if (block.holds++ > 0) return;
    this.counts.heldBytes += block.size;
    if (block.slice) this.#noteChange(block.slice);
  }

  /** `read` says that a reader has had its bytes. */
  release(block: CachedBlock, read = false): void {
    const { slice, version } = block;
    const now = this.#now();
    version.usedAt = now;
    if (read && slice) {
      const sliceBytes = this.blocksPerSlice * this.blockBytes;
      const share = block.length / Math.min(sliceBytes, version.length - slice.index * sliceBytes);
      this.eviction.read(slice.resident, share, now);
    }
    if (--block.holds > 0) return;
    this.counts.heldBytes -= block.size;
    if (block.ready && slice) this.#noteChange(slice);
    else this.drop(block);
  }

  /** Keeps a block for a reader that is on its way. Unlike a pin, this yields when memory is short. */
  prefetch(block: CachedBlock): void {
    if (this.prefetched.has(block)) return;
    this.prefetched.set(block, this.#now());
    this.hold(block);
  }

  endPrefetch(block: CachedBlock): void {
    if (this.prefetched.delete(block)) this.release(block);
  }

  /** Gives a held block memory, by eviction if need be; false if all of it is held. */
  allocate(block: CachedBlock): boolean {
    const size = this.#allocator.sizeFor(block.length);
    if (this.slices.size >= this.#mostSlices) this.#evict();
    let address = this.#allocator.take(size);
    while (address === undefined) {
      if (!this.#evict() && !this.#revokePrefetch() && !this.recall()) return false;
      address = this.#allocator.take(size);
    }
    const base = address - (address % this.blockBytes);
    if (this.#given.has(base)) this.arena.renew(base, this.blockBytes);
    this.#given.delete(base);
    block.address = address;
    block.chunk = this.arena.chunks[Math.floor(address / CHUNK_BYTES)] as Buffer;
    block.at = address % CHUNK_BYTES;
    block.size = size;
    this.counts.usedBytes += size;
    this.counts.heldBytes += size;
    if (block.version.blocks.get(block.index) === block) this.#join(block);
    return true;
  }

  /** Whether a socket may have a held block's own pages, in place of a copy of `bytes` of them. */
  mayGive(block: CachedBlock, bytes: number): boolean {
    if (bytes < LEAST_GIVEN_BYTES) return false;
    if (this.#given.has(block.address)) return true;
    block.copied += bytes;
    if (block.size < this.blockBytes || block.copied <= COPIES_A_RENEWAL * block.size) return false;
    if (!this.arena.isolate(block.address, block.size)) return false;
    this.#given.add(block.address);
    return true;
  }

  /** No later reader will find the block. Its memory goes as soon as nobody holds it. */
  drop(block: CachedBlock): void {
    const { slice } = block;
    this.#forget(block);
    if (slice) this.#offer(slice, this.#now());
  }

  /** Drops every block of the version that nobody is using. */
  clear(version: CachedVersion): void {
    for (const block of version.blocks.values()) {
      this.endPrefetch(block);
      if (block.holds === 0) this.drop(block);
    }
  }

  place(version: CachedVersion, place: Place): void {
    version.place = place;
    for (const slice of version.slices.values()) {
      this.titles.count(slice, -slice.count);
      this.eviction.place(slice.resident, place, this.#now());
      this.titles.count(slice, slice.count);
    }
  }

  protectedBytes(): number {
    let bytes = 0;
    for (const { blocks } of this.eviction.protectedSlices(this.#now())) {
      for (const block of blocks) bytes += block?.size ?? 0;
    }
    return bytes;
  }

  /** To be called every second or so. */
  sweep(): void {
    const now = this.#now();
    this.#offerChanged(now);
    for (const [block, since] of this.prefetched) {
      if (now - since < PREFETCH_HOLD) break;
      this.endPrefetch(block);
    }
    for (const version of this.catalogue.retired) if (now - version.usedAt > RETIREMENT) this.clear(version);
  }

  #join(block: CachedBlock): void {
    const { version } = block;
    const index = Math.floor(block.index / this.blocksPerSlice);
    let slice = version.slices.get(index);
    if (!slice) {
      const sliceBytes = this.blocksPerSlice * this.blockBytes;
      const [from, to] = [index * sliceBytes, Math.min((index + 1) * sliceBytes, version.length)];
      slice = { version, index, blocks: [], count: 0, resident: undefined as never, isChanged: false };
      slice.resident = this.eviction.admit(slice, version.place, from, to, this.#now());
      version.slices.set(index, slice);
      this.slices.add(slice);
    }
    slice.blocks[block.index % this.blocksPerSlice] = block;
    this.titles.count(slice, 1);
    slice.count++;
    block.slice = slice;
  }

  #forget(block: CachedBlock): void {
    const { slice, version } = block;
    if (slice) {
      slice.blocks[block.index % this.blocksPerSlice] = undefined;
      this.titles.count(slice, -1);
      slice.count--;
      block.slice = undefined;
    }
    if (version.blocks.get(block.index) === block) {
      version.blocks.delete(block.index);
      if (version.blocks.size === 0) this.catalogue.note(version);
    }
    if (block.holds > 0 || block.size === 0) return;
    this.#allocator.give(block.address);
    this.counts.usedBytes -= block.size;
    block.size = 0;
  }

  /** Hits hold and release blocks far more often than anything is evicted, so their offers wait until then. */
  #noteChange(slice: Slice): void {
    if (!slice.isChanged) this.#changed.push(slice);
    slice.isChanged = true;
  }

  #offerChanged(now: Seconds): void {
    for (let slice = this.#changed.pop(); slice; slice = this.#changed.pop()) {
      slice.isChanged = false;
      if (slice.count > 0) this.#offer(slice, now);
    }
  }

  /** Puts the slice's first run of unheld blocks on offer: what a viewer has played is colder than what lies ahead. */
  #offer(slice: Slice, now: Seconds): void {
    let from = -1;
    let to = 0;
    for (const block of slice.blocks) {
      if (!block) continue;
      if (block.holds === 0) {
        if (from < 0) from = block.offset;
        to = block.offset + block.length;
      } else if (from >= 0) break;
    }
    if (from >= 0) this.eviction.offer(slice.resident, from, to, now);
    else if (slice.count > 0) this.eviction.withdraw(slice.resident);
    else {
      this.eviction.remove(slice.resident);
      slice.version.slices.delete(slice.index);
      this.slices.delete(slice);
    }
  }

  #evict(): boolean {
    const now = this.#now();
    this.#offerChanged(now);
    const coldest = this.eviction.coldest(now);
    if (!coldest) return false;
    const { slice, from, to } = coldest;
    for (const block of slice.blocks) {
      if (!block || block.holds > 0 || block.offset < from || block.offset >= to) continue;
      this.counts.evictedBytes += block.length;
      this.#forget(block);
    }
    this.counts.evictions++;
    this.#offer(slice, now);
    return true;
  }

  #revokePrefetch(): boolean {
    const [oldest] = this.prefetched.keys();
    if (oldest) this.endPrefetch(oldest);
    return oldest !== undefined;
  }
}
