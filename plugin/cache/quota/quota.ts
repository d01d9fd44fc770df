// Quota: who may pin how many blocks. Streams have bookings, scans and seeks have leases, and HTTP readers share the
// spare reserve. What is read further ahead is only prefetched, and the store takes that back when it needs to.
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { BlockSource } from "../fetch/block-source.ts";
import { closedError } from "../fetch/pool/origin-pool.ts";
import { STREAM_RETRY_TIMEOUT } from "../fetch/retry-state.ts";
import type { CachedBlock, CachedVersion } from "../store/block.ts";
import type { Store } from "../store/store.ts";
import type { Sharing } from "./reserve.ts";

const MIN_SPARE_BLOCKS = 4;
const MEMORY_TIMEOUT: Seconds = 10;

/** How many of an arena's blocks no stream can book. */
export const spareBlocksOf = (capacity: number): number =>
  Math.min(capacity, Math.max(MIN_SPARE_BLOCKS, capacity >> 4));

export const memoryError = (): SlicecastError =>
  new SlicecastError("no-capacity", 'The edge is short of memory for seeks, opens and HTTP readers. Raise "memory".');

/** The memory behind one reserve, or behind all the bookings that share a title. Only `Quota` writes it. */
export class Allotment {
  /** What its bookings add up to, and the size of the title that they share. */
  requested = 0;
  limit: number;
  /** Blocks set aside for it. Less than its size only while leases that came before it are running out. */
  granted = 0;
  /** Different blocks that are pinned. */
  pinned = 0;
  readonly id: unknown;
  /** If it is shared: how many reserves have pinned each block. */
  readonly holders: Map<CachedBlock, number> | undefined;

  constructor(sharing?: Sharing | null) {
    this.id = sharing?.id;
    this.limit = sharing?.blocks ?? Number.POSITIVE_INFINITY;
    this.holders = sharing ? new Map() : undefined;
  }

  get size(): number {
    return Math.min(this.requested, this.limit);
  }

  get charge(): number {
    return Math.max(this.granted, this.pinned);
  }
}

/** A pin or a lease that waits for memory. */
export interface Claim {
  /** Takes its memory, if that is there now. */
  admit(): boolean;
  fail(error: SlicecastError): void;
}

/** Each booking's pins wait on their own. The other two are served in order, those for playing streams first. */
export type QueueName = "booked" | "urgent" | "ordinary";

/**
 * The account of all memory. The allotments' charges never add up to more than the arena, so eviction can always find
 * room for a pin that has been admitted. Freed memory goes to those who wait in a later microtask, never within a change.
 */
export class Quota {
  readonly store: Store;
  readonly sourceOf: (version: CachedVersion) => BlockSource;
  /** No stream can book these. */
  readonly spareBlocks: number;
  readonly counts = { hitBytes: 0, missBytes: 0, memoryTimeouts: 0 };
  booked = 0;
  streams = 0;
  closed = false;
  readonly #now: Clock;
  readonly #shared = new Map<unknown, Allotment>();
  readonly #underfunded = new Set<Allotment>();
  /** With when each began to wait. */
  readonly #queues: Record<QueueName, Map<Claim, Seconds>> = {
    booked: new Map(),
    urgent: new Map(),
    ordinary: new Map(),
  };
  #free: number;
  #isWaking = false;
  #timedOutAt: Seconds = Number.NEGATIVE_INFINITY;

  constructor(store: Store, now: Clock, sourceOf: (version: CachedVersion) => BlockSource) {
    this.store = store;
    this.sourceOf = sourceOf;
    this.spareBlocks = spareBlocksOf(store.capacity);
    this.#now = now;
    this.#free = store.capacity;
  }

  get unbooked(): number {
    return this.store.capacity - this.spareBlocks - this.booked;
  }

  /** How many more blocks may be prefetched. Half is left to hold what viewers share. */
  get prefetchRoom(): number {
    return (Math.min(this.unbooked, this.#free) >> 1) - this.store.prefetched.size;
  }

  /** One reader's fair part of that. */
  get prefetchShare(): number {
    return Math.min(this.prefetchRoom, Math.floor(this.unbooked / (this.streams + 1)));
  }

  /** The most that one lease can count on, though HTTP clients that have stalled hold half of the spare blocks. */
  get largestLease(): number {
    return (this.unbooked >> 1) + Math.ceil(this.spareBlocks / 2) - this.#margin;
  }

  /** How many wait for memory that no booking covers. */
  get queued(): number {
    return this.#queues.urgent.size + this.#queues.ordinary.size;
  }

  /** One of those has lately waited in vain. */
  get isExhausted(): boolean {
    return this.#now() - this.#timedOutAt < MEMORY_TIMEOUT;
  }

  /** Whether blocks can be had outside a booking. Half of what is unbooked stays free, so that new streams start at once. */
  canLend(blocks: number, goesFirst = false): boolean {
    return this.#underfunded.size === 0 && this.#free - blocks >= (this.unbooked >> 1) + (goesFirst ? 0 : this.#margin);
  }

  allotmentFor(sharing: Sharing | null | undefined): Allotment {
    return (sharing && this.#shared.get(sharing.id)) || new Allotment(sharing);
  }

  /** Adds to the blocks that are booked in an allotment, or takes from them. The caller has checked that they fit. */
  book(allotment: Allotment, blocks: number): void {
    this.booked -= allotment.size;
    allotment.requested += blocks;
    this.booked += allotment.size;
    if (allotment.holders && allotment.requested > 0) this.#shared.set(allotment.id, allotment);
    else if (this.#shared.get(allotment.id) === allotment) this.#shared.delete(allotment.id);
    this.#fund(allotment);
  }

  /** For a shared title that turns out to be larger than was said. */
  raiseLimit(allotment: Allotment): void {
    if (allotment.limit >= allotment.requested || allotment.granted < allotment.size || this.unbooked < 1) return;
    allotment.limit++;
    this.booked++;
    this.#fund(allotment);
  }

  grant(allotment: Allotment, blocks: number): void {
    this.#free += allotment.charge;
    allotment.granted = blocks;
    this.#free -= allotment.charge;
    this.#wake();
  }

  /** One of the allotment's reserves has pinned a block that it had not, or has let go of its last pin on one. */
  count(allotment: Allotment, block: CachedBlock, step: 1 | -1): void {
    const { holders } = allotment;
    const before = holders?.get(block) ?? 0;
    if (before + step > 0) holders?.set(block, before + step);
    else holders?.delete(block);
    if (step < 0) this.#wake();
    if (before > 0 && before + step > 0) return;
    this.#free += allotment.charge;
    allotment.pinned += step;
    this.#free -= allotment.charge;
  }

  enqueue(claim: Claim, queue: QueueName): void {
    this.#queues[queue].set(claim, this.#now());
    this.#wake();
  }

  dequeue(claim: Claim): void {
    for (const queue of Object.values(this.#queues)) if (queue.delete(claim)) this.#wake();
  }

  /** To be called every second or so. */
  sweep(): void {
    const now = this.#now();
    for (const queue of Object.values(this.#queues)) {
      // A stream outlasts any lease that has its memory, as it outlasts an outage.
      const isBooked = queue === this.#queues.booked;
      for (const [claim, since] of queue) {
        if (now - since < (isBooked ? STREAM_RETRY_TIMEOUT : MEMORY_TIMEOUT)) break;
        this.counts.memoryTimeouts++;
        if (!isBooked) this.#timedOutAt = now;
        this.dequeue(claim);
        claim.fail(memoryError());
      }
    }
  }

  close(): void {
    this.closed = true;
    for (const queue of Object.values(this.#queues)) {
      for (const claim of queue.keys()) if (queue.delete(claim)) claim.fail(closedError());
    }
  }

  /** Blocks that misses and leases leave for hits, which come and go quickly, and for playing streams. */
  get #margin(): number {
    return this.spareBlocks >> 3;
  }

  #fund(allotment: Allotment): void {
    this.grant(allotment, Math.min(allotment.size, allotment.charge + Math.max(0, this.#free)));
    if (allotment.granted < allotment.size) this.#underfunded.add(allotment);
    else this.#underfunded.delete(allotment);
  }

  #wake(): void {
    if (this.#isWaking || this.queued + this.#queues.booked.size + this.#underfunded.size === 0) return;
    this.#isWaking = true;
    queueMicrotask(() => {
      this.#admitWaiting();
      this.#isWaking = false;
    });
  }

  #admitWaiting(): void {
    const { booked, urgent, ordinary } = this.#queues;
    for (const allotment of this.#underfunded) this.#fund(allotment);
    for (const claim of booked.keys()) if (claim.admit()) booked.delete(claim);
    for (const queue of [urgent, ordinary]) {
      for (const claim of queue.keys()) {
        if (!claim.admit()) return;
        queue.delete(claim);
      }
    }
  }
}
