// Fetching: how a missing block gets its bytes, from the origin or by being derived from other objects.
import { SlicecastError } from "../../../adapters/errors.ts";
import { type Head, OriginError } from "../../../adapters/origins/exchange.ts";
import { type Clock, monotonic, type Seconds } from "../../../adapters/time.ts";
import type { CachedBlock } from "../store/block.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import type { Store } from "../store/store.ts";
import {
  type BlockSource,
  dismiss,
  type Failure,
  isOverdue,
  MEMORY_RETRY,
  report,
  type Waiter,
} from "./block-source.ts";
import { Fill, type FillOwner } from "./fill.ts";
import { PendingBlock, type PendingBlocks } from "./pending-block.ts";
import { CANCELLED, closedError, type OriginPool } from "./pool/origin-pool.ts";
import { REQUEST_RETRY_TIMEOUT } from "./retry-state.ts";
import { SequentialFetches } from "./sequential-fetches.ts";

/** A stream with less than this in hand is running low. Nothing but a stream is ever due sooner. */
export const LOW_WATER: Seconds = 1;
/** A fill that stored this much before it broke is no failure in a row: the next goes on from there. */
const PROGRESS_BYTES = 4 << 10;
const PROOF_TRIES = 8;

/** Gets missing blocks: one fill for each missing stretch, shared by all its readers, and tried again when it breaks. */
export class Fills implements BlockSource, FillOwner, PendingBlocks {
  readonly pool: OriginPool;
  readonly blockBytes: number;
  readonly counts = { fills: 0, fillSeconds: 0 };
  /** How many blocks one reader may have fetched before it pins them. */
  readonly prefetchShare: () => number;
  readonly #store: Store;
  readonly #now: Clock;
  readonly #sequential: SequentialFetches;
  readonly #pending = new Map<CachedBlock, PendingBlock>();

  constructor(store: Store, pool: OriginPool, now: Clock, prefetchShare: () => number) {
    this.prefetchShare = prefetchShare;
    this.#store = store;
    this.pool = pool;
    this.blockBytes = store.blockBytes;
    this.#now = now;
    this.#sequential = new SequentialFetches(now);
  }

  demand(block: CachedBlock, waiter: Waiter): void {
    const pending = this.#pendingOf(block);
    const { ahead, patient, deadline } = waiter;
    pending.waiters.add(waiter);
    pending.ahead ||= ahead;
    this.#request(pending, patient ? deadline : Math.max(deadline, this.#now() + LOW_WATER));
  }

  hurry(block: CachedBlock, deadline: Seconds): void {
    this.#pending.get(block)?.hurry(deadline);
  }

  prefetch(block: CachedBlock, deadline: Seconds): void {
    this.#store.prefetch(block);
    this.#request(this.#pendingOf(block), Math.max(deadline, this.#now() + LOW_WATER));
  }

  withdraw(block: CachedBlock, waiter: Waiter): void {
    const pending = this.#pending.get(block);
    if (pending?.waiters.delete(waiter) && pending.waiters.size === 0 && !pending.fill) this.#forget(pending);
  }

  pendingAt(version: OriginVersion, index: number): PendingBlock | undefined {
    const block = version.blocks.get(index);
    return block && this.#pending.get(block);
  }

  /** A connection is free for this block. It takes its missing neighbours along. */
  start(pending: PendingBlock): void {
    const { block } = pending;
    const open = this.#sequential.nearest(block);
    if (block.holds === 0) this.#forget(pending);
    else if (open) this.#claim(open, block);
    else this.#fetch(pending);
  }

  #fetch(pending: PendingBlock): void {
    const { version } = pending;
    const mirror = pending.pickMirror(version.mirror);
    const fill = new Fill(this, version, 0);
    const first = this.#gather(fill, pending);
    let from = first.offset + first.received;
    if (!version.isVouchedBy(mirror)) {
      // Reading again what we have had before proves the answer without a second request.
      from = (version.checksums.at(first.offset) ?? version.checksums.at(first.offset - this.blockBytes))?.from ?? from;
    }
    if (!version.ranged) this.#sequential.add(fill);
    const request = { key: version.key, mirror, range: { from, to: fill.goal }, growing: version.growing };
    void this.pool
      .transfer(request, fill, pending.retries?.attempts ?? 0, fill.control)
      .then((failure) => this.finish(fill, mirror, failure));
  }

  /** The answer that defined a version fills the blocks `[first, last]` of it. */
  adopt(fill: Fill, first: number, last: number): void {
    const { version } = fill;
    for (let index = first; index <= last; index++) this.#claimAhead(fill, index);
    if (version.ranged) return;
    // Reading the rest of a small object now saves a second pass.
    if (version.length <= this.#smallBytes) fill.goal = version.length;
    this.#sequential.add(fill);
  }

  /** Unless it is `needed`, the fill takes the block only as far as it gets anyway. */
  #claim(fill: Fill, block: CachedBlock, needed = true): void {
    const pending = this.#pendingOf(block);
    pending.unschedule();
    pending.fill = fill;
    pending.askedAt ??= monotonic();
    this.#store.hold(block);
    fill.claim(block);
    if (needed) this.#extend(fill, block);
  }

  /** The fill's exchange is over. What it has not delivered is tried again, or fails its pins. */
  async finish(fill: Fill, mirror: number, cause: SlicecastError | undefined): Promise<void> {
    const { version } = fill;
    this.#sequential.delete(fill);
    const failure = cause ?? (fill.unproven.length > 0 ? await this.#prove(fill, mirror) : undefined);
    if (failure?.code === "title-changed" && mirror === version.mirror) this.#store.catalogue.retire(version);
    const sound = fill.proven && failure?.code !== "title-changed";
    const progressed = sound && fill.stored >= PROGRESS_BYTES;
    const interrupted = fill.isOutOfMemory || fill.control.signal.reason === CANCELLED;
    const failures: Failure[] = [];
    for (const block of [...fill.unproven, ...fill.claimed.values()]) {
      const pending = this.#pending.get(block) as PendingBlock;
      pending.fill = undefined;
      if (!sound && fill.stored > 0) block.received = 0;
      if (progressed) pending.retries = undefined;
      else if (!interrupted) {
        const error = failure ?? new OriginError("outage", version.key, "the origin's answer ended early");
        failures.push(...dismiss(pending.waiters, pending.failed(error, mirror, this.#now)));
      }
      if (pending.waiters.size > 0) pending.schedule(fill.isOutOfMemory ? MEMORY_RETRY : undefined);
      else this.#forget(pending);
      this.#store.release(block);
    }
    report(failures);
  }

  /** Asked after the bytes came, so that a replacement at any time before them shows. */
  async #prove(fill: Fill, mirror: number): Promise<SlicecastError | undefined> {
    const { version } = fill;
    for (let tries = 0; tries < PROOF_TRIES; tries++) {
      const proof = await this.reread(version, mirror, 0);
      if (proof instanceof SlicecastError) return proof;
      // Where servers share an address, the proof must come from one that gave the same ETag.
      const answer = fill.answer as Head;
      if (
        !version.checksums.isSample ||
        proof.headers.etag === answer.headers.etag ||
        version.judge(answer) === "same"
      ) {
        fill.prove();
        return undefined;
      }
    }
    return new OriginError("outage", version.key, "the origin's servers disagree on its ETag");
  }

  /** Reads the bytes of the latest checksum again. The answer's head comes back only if it is of this version, or is a 304. */
  async reread(version: OriginVersion, mirror: number, attempt: number, conditional = false) {
    const { key, growing, checksums } = version;
    const range = (version.ranged ? undefined : checksums.at(0)) ?? checksums.last;
    const fill = new Fill(this, version, range?.to ?? 0);
    const conditions = conditional ? version.conditionsFor(mirror) : undefined;
    const failure = await this.pool.transfer({ key, mirror, range, conditions, growing }, fill, attempt);
    if (failure) return failure;
    if (fill.proven || fill.answer?.status === 304) return fill.answer as Head;
    return new OriginError("outage", key, "the origin's answer ended early");
  }

  allocate(block: CachedBlock): boolean {
    if (this.#store.allocate(block)) return true;
    this.#sequential.closePaused(0);
    return false;
  }

  publish(block: CachedBlock): void {
    const pending = this.#pending.get(block) as PendingBlock;
    block.ready = true;
    this.#pending.delete(block);
    if (pending.waiters.size > 0) {
      const now = this.#now();
      this.counts.fills++;
      this.counts.fillSeconds += now - pending.since;
      this.pool.estimator.delivered(monotonic() - (pending.askedAt as Seconds), now);
    }
    this.#store.release(block);
    for (const waiter of pending.waiters) waiter.settle(block);
  }

  passing(fill: Fill, index: number): void {
    const { version, position, goal } = fill;
    if (position >= version.length || !fill.proven || !this.#sequential.has(fill)) return;
    const pending = this.pendingAt(version, index);
    if (pending && !pending.fill) this.#claim(fill, pending.block);
    // What comes after a pause was asked for is what the reader wants next.
    else if (position >= goal) this.#claimAhead(fill, index, false);
    else if (position < this.#smallBytes && goal >= version.length && !version.blocks.has(index)) {
      this.#claim(fill, this.#store.blockOf(version, index));
    }
  }

  pause(fill: Fill): Promise<void> {
    return this.#sequential.pause(fill);
  }

  /** To be called every second or so. */
  sweep(): void {
    this.#sequential.closePaused();
    const now = this.#now();
    const failures: Failure[] = [];
    for (const pending of this.#pending.values()) {
      if (!pending.queued) continue;
      const dismissed = dismiss(pending.waiters, (patient) =>
        this.queueError(pending.version.key, patient, now - pending.since),
      );
      failures.push(...dismissed);
      if (pending.block.holds === 0 || (dismissed.length > 0 && pending.waiters.size === 0)) this.#forget(pending);
    }
    report(failures);
  }

  /** Why a wait for a connection ends after this long, if it does. Behind every stream's retries, its turn may never come. */
  queueError(key: string, patient: boolean, waited: Seconds): OriginError | undefined {
    const isDown = this.pool.down && !patient && waited >= REQUEST_RETRY_TIMEOUT;
    if (!isDown && !isOverdue(patient, waited)) return undefined;
    return new OriginError("outage", key, this.pool.down ? "the origin is not answering" : "the origin cannot keep up");
  }

  close(): void {
    const all = [...this.#pending.values()];
    for (const pending of all) pending.unschedule();
    report(all.flatMap((pending) => dismiss(pending.waiters, closedError)));
  }

  get #smallBytes(): number {
    return Math.min(64 << 20, (this.#store.capacity * this.blockBytes) / 8);
  }

  #pendingOf(block: CachedBlock): PendingBlock {
    let pending = this.#pending.get(block);
    if (!pending) {
      pending = new PendingBlock(this, block, this.#now());
      this.#pending.set(block, pending);
    }
    return pending;
  }

  #request(pending: PendingBlock, deadline: Seconds): void {
    pending.hurry(deadline);
    if (pending.fill) this.#extend(pending.fill, pending.block);
    else if (!pending.queued && !pending.backingOff) pending.schedule(0);
  }

  #extend(fill: Fill, block: CachedBlock): void {
    fill.goal = Math.max(fill.goal, block.offset + block.length);
    this.#sequential.resume(fill);
  }

  #forget(pending: PendingBlock): void {
    pending.unschedule();
    this.#pending.delete(pending.block);
    this.#store.endPrefetch(pending.block);
  }

  /** Claims the run of waiting blocks round this one, and what spare memory buys after it. Returns the first. */
  #gather(fill: Fill, pending: PendingBlock): CachedBlock {
    const most = this.pool.estimator.fillBlocks(this.blockBytes);
    // When many start or run low at once, each gets its next second before any gets more.
    const { queued, nextDeadline, estimator } = this.pool;
    const isBacklog = queued > estimator.connections && nextDeadline <= this.#now() + LOW_WATER;
    const run = pending.stretch(most, isBacklog ? pending.deadline + LOW_WATER : Number.POSITIVE_INFINITY);
    for (const { block } of run) this.#claim(fill, block);
    const [first, last] = [run[0] as PendingBlock, run.at(-1) as PendingBlock];
    if (!last.ahead || isBacklog) return first.block;
    const end = last.block.index + 1 + Math.min(most - fill.claimed.size, this.prefetchShare());
    // Whether the next slice is fetched is for the reader's own window to say.
    for (let index = last.block.index + 1; index < end && index % this.#store.blocksPerSlice > 0; index++) {
      if (!this.#claimAhead(fill, index)) break;
    }
    return first.block;
  }

  #claimAhead(fill: Fill, index: number, needed = true): boolean {
    const { version } = fill;
    if (index * this.blockBytes >= version.length || version.blocks.has(index)) return false;
    const block = this.#store.blockOf(version, index);
    // Opens that nobody reads after, such as a scan by HEAD, must not push out everything else.
    if (!version.ranged || this.prefetchShare() > 0) this.#store.prefetch(block);
    this.#claim(fill, block, needed);
    return true;
  }
}
