// The cache: objects in RAM. store/ holds their blocks, fetch/ gets the missing ones, quota/ says who may pin how many,
// and heat/ says which go first. This file is all that the rest of the edge calls.
import { SlicecastError } from "../../adapters/errors.ts";
import { unlessAborted } from "../../adapters/origins/abort.ts";
import type { Origin } from "../../adapters/origins/exchange.ts";
import { titleOfKey } from "../../adapters/origins/keys.ts";
import { type Clock, monotonic, type Seconds } from "../../adapters/time.ts";
import type { Arena } from "../../addon/addon.ts";
import type { BlockSource } from "./fetch/block-source.ts";
import { Derivations } from "./fetch/derivations.ts";
import { Fills } from "./fetch/fills.ts";
import { type KeyRules, Opener, type OpenOptions } from "./fetch/opener.ts";
import { MAX_FILL_BLOCKS } from "./fetch/pool/link-estimator.ts";
import { OriginPool } from "./fetch/pool/origin-pool.ts";
import type { Place } from "./heat/place.ts";
import type { HeatName } from "./heat/policy.ts";
import { Audience } from "./heat/viewers.ts";
import { StreamBooking } from "./quota/booking.ts";
import { WorkLease } from "./quota/lease.ts";
import { Quota } from "./quota/quota.ts";
import type { Booking, Lease, Pin, Reserve, Sharing } from "./quota/reserve.ts";
import { SpareReserve } from "./quota/spare.ts";
import { WritableBooking } from "./quota/writable.ts";
import type { CacheStats } from "./stats.ts";
import { type Block, type CachedBlock, type CachedVersion, copyInto } from "./store/block.ts";
import { DerivedVersion, type Recipe } from "./store/derived-version.ts";
import { OriginVersion } from "./store/origin-version.ts";
import { type CacheReport, describeStore } from "./store/report.ts";
import { Store } from "./store/store.ts";
import type { Version } from "./store/version.ts";
import { Transfer } from "./transfer.ts";

export type {
  Block,
  Booking,
  CacheReport,
  CacheStats,
  Lease,
  OpenOptions,
  Pin,
  Recipe,
  Reserve,
  Sharing,
  Version,
  WritableBooking,
};

/** Warming is due this far ahead, which puts it behind every viewer. */
const WARMING: Seconds = 60;

export interface CacheOptions extends KeyRules {
  origin: Origin;
  memory: number;
  sliceSize: number;
  protection: Seconds;
  heat: HeatName;
  clock?: Clock | undefined;
}

interface Wait {
  deadline: Seconds;
  signal?: AbortSignal | undefined;
  /** It is for a playing stream, and gets memory before seeks, opens and HTTP readers. */
  patient?: boolean | undefined;
}

/** Every `Version` that the cache hands out is one of its own. */
const stored = (version: Version) => version as Version & CachedVersion;

/** The origin's objects, in RAM: opened by key, then read by pinning their blocks. */
export class Cache {
  readonly arena: Arena;
  readonly blockBytes: number;
  readonly sliceSize: number;
  /** Deadlines are on this clock. */
  readonly now: Clock;
  readonly audience = new Audience();
  /** For HTTP readers. Their pins queue with the leases, for `spareBlocks` that no stream can book and half of the unbooked. */
  readonly spare: Reserve;
  /** The same memory, ahead of that queue: for what a playing stream reads outside its booking. */
  readonly urgentSpare: Reserve;
  readonly spareBlocks: number;
  readonly transfer: Transfer;
  readonly #store: Store;
  readonly #pool: OriginPool;
  readonly #fills: Fills;
  readonly #derivations: Derivations;
  readonly #quota: Quota;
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
    this.#pool = new OriginPool(options.origin, now);
    this.#fills = new Fills(store, this.#pool, now, () => this.#quota.prefetchShare);
    this.#derivations = new Derivations(store, now, {
      sourceOf: (version) => this.#sourceOf(version),
      prefetch: (version, from, to, deadline) => this.prefetch(version, from, to, deadline),
      window: () => Math.max(1, this.spareBlocks >> 2),
    });
    this.#quota = new Quota(store, now, (version) => this.#sourceOf(version));
    this.#opener = new Opener({ store, fills: this.#fills, now }, options);
    this.transfer = new Transfer(store, options, now);
    this.spareBlocks = this.#quota.spareBlocks;
    this.spare = new SpareReserve(this.#quota, "ordinary");
    this.urgentSpare = new SpareReserve(this.#quota, "urgent");
    this.#sweeper = setInterval(() => {
      for (const part of [store, this.#fills, this.#opener, this.#derivations, this.#quota]) part.sweep();
    }, 1000).unref();
  }

  /** Seconds of read-ahead that the origin's measured slowness calls for; 0 when it is quick. */
  get advisedReadAhead(): Seconds {
    return this.#pool.estimator.advisedReadAhead(this.now());
  }

  /** Why the cache cannot serve, while it cannot. */
  get fault(): string | undefined {
    if (this.#pool.closed) return "The cache is closed.";
    return this.#quota.isExhausted
      ? 'Seeks, opens and HTTP readers are not getting memory. Raise "memory".'
      : undefined;
  }

  /** The current version, if it is cached and fresh. */
  peek(key: string, maxAge?: Seconds): Version | undefined {
    const version = this.#store.catalogue.atOrigin(key);
    return version?.isFresh(this.now(), maxAge) ? version : undefined;
  }

  /** The current version. A fresh one costs no request; otherwise one request also brings the wanted bytes. */
  open(key: string, options: OpenOptions): Promise<Version> {
    return this.#opener.open(key, options);
  }

  /** A copy of the bytes `[from, to)`, as far as there are any. */
  async read(version: Version, from: number, to: number, wait: Wait): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(to, version.length) - from));
    await this.#visit(version, from, from + bytes.length, wait, (block) => copyInto(bytes, from, block));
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
    return version.growing && this.#opener.grow(version as OriginVersion, signal);
  }

  /** The key that a URI in this object leads to. Throws `title-not-allowed` outside the configured hosts. */
  resolve(version: Version, uri: string): string {
    return this.#pool.origin.resolve(version.key, (version as OriginVersion).location, uri);
  }

  /**
   * An object that is made from `source`, and is then cached, pinned and shared like any other. No key leads to it.
   * Unless the recipe states its length, it is made now.
   */
  async derive(source: Version, name: string, recipe: Recipe, wait: Wait): Promise<Version> {
    const version = this.#derivations.versionOf(stored(source), name, recipe);
    if (version.length === Number.POSITIVE_INFINITY) await this.#withBlock(version, 0, wait, () => {});
    return version;
  }

  /** Books blocks for a stream; nothing if they do not fit. Only other bookings can be in the way. */
  reserve(blocks: number, sharing?: Sharing): Booking | undefined {
    const booking = new StreamBooking(this.#quota);
    if (booking.resize(blocks, sharing)) return booking;
    booking.release();
    return undefined;
  }

  /** An empty booking for bytes that no origin has, such as a live channel's. */
  reserveWritable(key: string): WritableBooking {
    return new WritableBooking(this.#quota, key);
  }

  /** For the booking of a stream that reads nothing but this version. */
  sharing(version: Version): Sharing | undefined {
    return version.growing ? undefined : { id: version, blocks: Math.ceil(version.length / this.blockBytes) };
  }

  /** Memory for a scan or a seek, all at once. Whoever holds one must not ask for another, or call `read`. */
  lease(blocks: number, wait: Partial<Wait> = {}): Promise<Lease> {
    return WorkLease.take(this.#quota, blocks, wait);
  }

  /** Starts to fetch what is missing of `[from, to)`, as far as there is memory to spare. */
  prefetch(version: Version, from: number, to: number, deadline: Seconds): void {
    const cached = stored(version);
    const end = this.#pool.closed ? 0 : Math.min(to, version.length);
    for (let index = Math.floor(from / this.blockBytes); index * this.blockBytes < end; index++) {
      if (cached.blocks.has(index)) continue;
      if (this.#quota.prefetchRoom <= 0) return;
      this.#sourceOf(cached).prefetch(this.#store.blockOf(cached, index), deadline);
    }
  }

  /** Whether `arena.send` may give the pages of `bytes` of a pinned block. It may once the block has been copied often enough. */
  mayGive(block: Block, bytes: number): boolean {
    return this.#store.mayGive(block as CachedBlock, bytes);
  }

  /** Tells heat where in a title the version lies. */
  place(version: Version, place: Place): void {
    this.#store.place(stored(version), place);
  }

  placeOf(version: Version): Place {
    return stored(version).place;
  }

  /** The origin's versions of the key that are cached, fresh or not, under any query unless the key has one. */
  versionsOf(key: string): Version[] {
    return this.#store.catalogue.variantsOf(key).filter((version) => version instanceof OriginVersion);
  }

  /** The next open goes to the origin, under any query unless the key has one. Those who are reading go on. */
  purge(key: string): { title: string; objects: number; bytes: number } {
    const { catalogue, counts } = this.#store;
    const before = counts.usedBytes;
    const versions = catalogue.variantsOf(key);
    const objects = this.versionsOf(key).length;
    this.#opener.purge(key);
    for (const version of versions) {
      this.#opener.purge(version.key);
      catalogue.retire(version);
      this.#store.clear(version);
    }
    return { title: titleOfKey(key), objects, bytes: before - counts.usedBytes };
  }

  /** Fetches an object behind all viewers: all of it, or as much of its beginning as fits in half of the free memory. */
  async warm(key: string, signal?: AbortSignal): Promise<{ title: string; length: number; bytes: number }> {
    const wait = { deadline: this.now() + WARMING, signal };
    const version = await this.open(key, wait);
    if (!version.shared) {
      throw new SlicecastError("forbidden", `${titleOfKey(key)}: the origin marks it private, so it cannot be kept.`);
    }
    const bytes = Math.min(version.length, (this.#quota.unbooked >> 1) * this.blockBytes);
    await this.#visit(version, 0, bytes, wait, () => {});
    return { title: titleOfKey(key), length: version.length, bytes };
  }

  describe({ limit = 100 }: { limit?: number | undefined } = {}): CacheReport {
    return describeStore(this.#store, limit, this.now);
  }

  stats(): CacheStats {
    const store = this.#store;
    const pool = this.#pool;
    const { heldBytes, ...counts } = store.counts;
    let prefetchedBytes = 0;
    for (const block of store.prefetched.keys()) if (block.holds === 1) prefetchedBytes += block.size;
    return {
      memoryBytes: store.capacity * this.blockBytes,
      ...counts,
      reservedBytes: this.#quota.booked * this.blockBytes,
      pinnedBytes: heldBytes - prefetchedBytes,
      prefetchedBytes,
      protectedBytes: store.protectedBytes(),
      objects: store.catalogue.size,
      slices: store.slices.size,
      ...this.#quota.counts,
      memoryWaits: this.#quota.queued,
      ...pool.counts,
      originDown: pool.down || pool.health.fault !== undefined,
      originFault: pool.health.fault?.detail,
      ...this.#fills.counts,
      fillsActive: pool.active,
      fillsWaiting: pool.queued,
      connectionLimit: pool.estimator.connections,
      roundTripSeconds: pool.estimator.roundTrip,
      advisedReadAhead: this.advisedReadAhead,
    };
  }

  /** Fails all that waits, and gives back every socket and page. */
  close(): Promise<void> {
    this.#closed ??= (async () => {
      clearInterval(this.#sweeper);
      const idle = this.#pool.close();
      this.#opener.close();
      this.#quota.close();
      this.#derivations.close();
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
      offset = await this.#withBlock(version, offset, wait, (block) => {
        see(block);
        return block.offset + block.length;
      });
    }
  }

  async #withBlock<T>(version: Version, offset: number, wait: Wait, use: (block: Block) => T): Promise<T> {
    const pin = (wait.patient ? this.urgentSpare : this.spare).pin(version, offset, wait.deadline);
    try {
      if (!pin.block && !pin.error) await unlessAborted(new Promise<void>((done) => pin.onSettled(done)), wait.signal);
      if (!pin.block) throw pin.error;
      return use(pin.block);
    } finally {
      pin.release();
    }
  }

  #sourceOf(version: CachedVersion): BlockSource {
    return version instanceof DerivedVersion ? this.#derivations : this.#fills;
  }
}
