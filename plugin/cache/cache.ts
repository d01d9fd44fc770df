import { SlicecastError } from "../../adapters/errors.ts";
import { unlessAborted } from "../../adapters/origins/abort.ts";
import type { Origin } from "../../adapters/origins/exchange.ts";
import { titleOfKey } from "../../adapters/origins/keys.ts";
import { type Clock, monotonic, type Seconds } from "../../adapters/time.ts";
import type { Arena } from "../../addon/addon.ts";
import { Fills } from "./fetch/fills.ts";
import { MAX_FILL_BLOCKS } from "./fetch/link-estimator.ts";
import { Opener, type OpenOptions } from "./fetch/opener.ts";
import { closedError, OriginPool } from "./fetch/origin-pool.ts";
import type { Place } from "./heat/place.ts";
import type { HeatName } from "./heat/policy.ts";
import { Audience } from "./heat/viewers.ts";
import { Booking, Ledger, type Pin, type Reserve } from "./quota/reserve.ts";
import type { Block, CachedBlock } from "./store/block.ts";
import { type CacheReport, describeStore } from "./store/report.ts";
import { Store } from "./store/store.ts";
import type { CachedVersion, Version } from "./store/version.ts";

export type { Block, CacheReport, OpenOptions, Pin, Reserve, Version };

/** Warming is due this far ahead, which puts it behind every viewer. */
const WARMING: Seconds = 60;
const MIN_SPARE_BLOCKS = 4;

export interface CacheOptions {
  origin: Origin;
  memory: number;
  sliceSize: number;
  protection: Seconds;
  heat: HeatName;
  growing?: ((key: string) => boolean) | undefined;
  clock?: Clock | undefined;
}

export interface CacheStats {
  memoryBytes: number;
  usedBytes: number;
  /** Booked by streams. */
  reservedBytes: number;
  /** In use by readers or fills. */
  pinnedBytes: number;
  /** Fetched for a reader that has yet to come. */
  prefetchedBytes: number;
  protectedBytes: number;
  objects: number;
  slices: number;
  /** Of the blocks that readers have pinned: those that cost the origin nothing, and the others. */
  hitBytes: number;
  missBytes: number;
  originBytes: number;
  originRequests: number;
  originErrors: number;
  originDown: boolean;
  evictions: number;
  evictedBytes: number;
  /** Blocks that a reader waited for, and those waits added up. */
  fills: number;
  fillSeconds: Seconds;
  fillsActive: number;
  fillsWaiting: number;
  connectionLimit: number;
  roundTripSeconds: Seconds;
  advisedReadAhead: Seconds;
}

interface Wait {
  deadline: Seconds;
  signal?: AbortSignal | undefined;
}

/** The origin's objects, in RAM: opened by key, then read by pinning their blocks. */
export class Cache {
  readonly arena: Arena;
  readonly blockBytes: number;
  readonly sliceSize: number;
  /** Deadlines are on this clock. */
  readonly now: Clock;
  readonly audience = new Audience();
  /** For probes and HTTP readers. It has `spareBlocks` that no stream can book, borrows more, and else waits its turn. */
  readonly spare: Reserve;
  readonly spareBlocks: number;
  readonly #store: Store;
  readonly #link: OriginPool;
  readonly #fills: Fills;
  readonly #ledger: Ledger;
  readonly #opener: Opener;
  readonly #sweeper: NodeJS.Timeout;
  #closed: Promise<void> | undefined;

  constructor(options: CacheOptions) {
    const now = options.clock ?? monotonic;
    const store = new Store({ ...options, audience: this.audience, now });
    this.now = now;
    this.arena = store.arena;
    this.blockBytes = store.blockBytes;
    this.sliceSize = store.blocksPerSlice * store.blockBytes;
    this.#store = store;
    this.#link = new OriginPool(options.origin, now);
    this.#fills = new Fills(store, this.#link, now, () => this.#ledger.prefetchShare);
    this.#ledger = new Ledger(store, this.#fills);
    this.#opener = new Opener({ store, fills: this.#fills, now }, options.growing ?? (() => false));
    this.spareBlocks = Math.min(store.capacity, Math.max(MIN_SPARE_BLOCKS, store.capacity >> 4));
    this.spare = new Booking(this.#ledger, this.spareBlocks, "spare");
    this.#sweeper = setInterval(() => {
      for (const part of [store, this.#fills, this.#opener]) part.sweep();
    }, 1000).unref();
  }

  /** Seconds of read-ahead that the origin's measured slowness calls for; 0 when it is quick. */
  get advisedReadAhead(): Seconds {
    return this.#link.gauge.advisedReadAhead(this.now());
  }

  /** The current version, if it is cached and fresh. */
  peek(key: string, maxAge?: Seconds): Version | undefined {
    const version = this.#store.catalogue.get(key);
    return version?.isFresh(this.now(), maxAge) ? version : undefined;
  }

  /** What is cached under a key, fresh or not, and under any query unless the key has one. */
  versionsOf(key: string): Version[] {
    return this.#store.catalogue.variantsOf(key);
  }

  /** The current version. A fresh one costs no request; otherwise one request also brings the wanted bytes. */
  open(key: string, options: OpenOptions): Promise<Version> {
    return this.#opener.open(key, options);
  }

  /** A copy of the bytes `[from, to)`, as far as there are any. */
  async read(version: Version, from: number, to: number, wait: Wait): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(to, version.length) - from));
    await this.#visit(version, from, from + bytes.length, wait, ({ chunk, at, offset, length }) => {
      chunk.copy(bytes, Math.max(0, offset - from), at + Math.max(0, from - offset), at + length);
    });
    return bytes;
  }

  /** What `look` makes of some bytes, which it must not keep: they are no copy if they lie in one block. */
  async inspect<T>(version: Version, from: number, to: number, wait: Wait, look: (bytes: Buffer) => T): Promise<T> {
    const isInOneBlock = to > from && to - from + (from % this.blockBytes) <= this.blockBytes;
    if (!isInOneBlock) return look(await this.read(version, from, to, wait));
    let found: T | undefined;
    await this.#visit(version, from, to, wait, ({ chunk, at, offset, length }) => {
      found = look(chunk.subarray(at + from - offset, at + Math.min(to - offset, length)));
    });
    return found as T;
  }

  /** Asks the origin whether a growing object has grown. Rejects with `title-changed` if it was replaced. */
  async grow(version: Version, { signal }: { signal?: AbortSignal | undefined } = {}): Promise<boolean> {
    return version.growing && this.#opener.grow(version as CachedVersion, signal);
  }

  /** The key that a URI in this object leads to. Throws `title-not-allowed` outside the configured hosts. */
  resolve(version: Version, uri: string): string {
    return this.#link.origin.resolve(version.key, (version as CachedVersion).location, uri);
  }

  /** Books blocks for a stream; nothing if they do not fit. */
  reserve(blocks: number): Reserve | undefined {
    return blocks <= this.#ledger.unpromised ? new Booking(this.#ledger, blocks, "stream") : undefined;
  }

  /** Starts to fetch what is missing of `[from, to)`, as far as there is memory to spare. */
  prefetch(version: Version, from: number, to: number, deadline: Seconds): void {
    const cached = version as CachedVersion;
    const end = this.#link.closed ? 0 : Math.min(to, version.length);
    for (let index = Math.floor(from / this.blockBytes); index * this.blockBytes < end; index++) {
      if (cached.blocks.has(index)) continue;
      if (this.#ledger.prefetchRoom <= 0) return;
      this.#fills.prefetch(this.#store.blockOf(cached, index), deadline);
    }
  }

  /** Whether `arena.send` may give the pages of `bytes` of a pinned block. It may once the block has been copied often enough. */
  mayGive(block: Block, bytes: number): boolean {
    return this.#store.mayGive(block as CachedBlock, bytes);
  }

  /** Tells heat where in a title the version lies. */
  place(version: Version, place: Place): void {
    this.#store.place(version as CachedVersion, place);
  }

  placeOf(version: Version): Place {
    return (version as CachedVersion).place;
  }

  /** The next open goes to the origin, under any query unless the key has one. Those who are reading go on. */
  purge(key: string): { title: string; objects: number; bytes: number } {
    const { catalogue, counts } = this.#store;
    const before = counts.usedBytes;
    const versions = catalogue.variantsOf(key);
    this.#opener.purge(key);
    for (const version of versions) {
      this.#opener.purge(version.key);
      catalogue.retire(version);
      this.#store.clear(version);
    }
    return { title: titleOfKey(key), objects: versions.length, bytes: before - counts.usedBytes };
  }

  /** Fetches an object behind all viewers: all of it, or as much of its beginning as fits in half of the free memory. */
  async warm(key: string, signal?: AbortSignal): Promise<{ title: string; length: number; bytes: number }> {
    const wait = { deadline: this.now() + WARMING, signal };
    const version = await this.open(key, wait);
    if (!version.shared) {
      throw new SlicecastError("forbidden", `${titleOfKey(key)}: the origin marks it private, so it cannot be kept.`);
    }
    const bytes = Math.min(version.length, (this.#ledger.unpromised >> 1) * this.blockBytes);
    await this.#visit(version, 0, bytes, wait, () => {});
    return { title: titleOfKey(key), length: version.length, bytes };
  }

  describe({ limit = 100 }: { limit?: number | undefined } = {}): CacheReport {
    return describeStore(this.#store, limit, this.now);
  }

  stats(): CacheStats {
    const store = this.#store;
    const link = this.#link;
    const { heldBytes, ...counts } = store.counts;
    let prefetchedBytes = 0;
    for (const block of store.prefetched.keys()) if (block.holds === 1) prefetchedBytes += block.size;
    return {
      memoryBytes: store.capacity * this.blockBytes,
      ...counts,
      reservedBytes: (this.#ledger.booked - this.spareBlocks) * this.blockBytes,
      pinnedBytes: heldBytes - prefetchedBytes,
      prefetchedBytes,
      protectedBytes: store.protectedBytes(),
      objects: store.catalogue.size,
      slices: store.slices.size,
      ...this.#ledger.counts,
      ...link.counts,
      originDown: link.down,
      ...this.#fills.counts,
      fillsActive: link.active,
      fillsWaiting: link.queued,
      connectionLimit: link.gauge.connections,
      roundTripSeconds: link.gauge.roundTrip,
      advisedReadAhead: this.advisedReadAhead,
    };
  }

  /** Fails all that waits, and gives back every socket and page. */
  close(): Promise<void> {
    this.#closed ??= (async () => {
      clearInterval(this.#sweeper);
      const idle = this.#link.close();
      this.#opener.close();
      for (const booking of this.#ledger.waiting) booking.failWaiting(closedError());
      this.#fills.close();
      await idle;
      this.arena.close();
    })();
    return this.#closed;
  }

  /** One pin at a time, so that any number of readers get through any amount of memory. */
  async #visit(version: Version, from: number, to: number, wait: Wait, see: (block: Block) => void): Promise<void> {
    const window = 2 * MAX_FILL_BLOCKS * this.blockBytes;
    for (let offset = from, fetched = from; offset < to; ) {
      if (offset >= fetched - window / 2) {
        fetched = Math.min(to, Math.max(offset, fetched) + window);
        this.prefetch(version, offset, fetched, wait.deadline);
      }
      const pin = this.spare.pin(version, offset, wait.deadline);
      try {
        if (!pin.block && !pin.error)
          await unlessAborted(new Promise<void>((done) => pin.onSettled(done)), wait.signal);
        if (!pin.block) throw pin.error;
        see(pin.block);
        offset = pin.block.offset + pin.block.length;
      } finally {
        pin.release();
      }
    }
  }
}
