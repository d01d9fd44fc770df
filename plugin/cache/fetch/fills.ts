import { SlicecastError } from "../../../adapters/errors.ts";
import { type Head, OriginError } from "../../../adapters/origins/exchange.ts";
import { type Clock, monotonic, type Seconds } from "../../../adapters/time.ts";
import type { BlockPin } from "../quota/reserve.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Store } from "../store/store.ts";
import type { CachedVersion, Version } from "../store/version.ts";
import { Fill, type FillOwner } from "./fill.ts";
import { closedError, ENOUGH, type OriginPool } from "./origin-pool.ts";
import { PendingBlock } from "./pending-block.ts";
import { BRIEF_PATIENCE } from "./retry-state.ts";
import { SequentialFetches } from "./sequential-fetches.ts";

/** A stream with less than this in hand is running low. Nothing but a stream is ever due sooner. */
export const LOW_WATER: Seconds = 1;
/** A fill that stored this much before it broke is no failure in a row: the next goes on from there. */
const HEADWAY_BYTES = 4 << 10;
const MEMORY_RETRY: Seconds = 0.02;

/** Gets missing blocks: one fill for each missing stretch, shared by all its readers, and tried again when it breaks. */
export class Fills implements FillOwner {
  readonly link: OriginPool;
  readonly blockBytes: number;
  readonly counts = { fills: 0, fillSeconds: 0 };
  /** How many blocks one reader may have fetched before it pins them. */
  readonly prefetchShare: () => number;
  readonly #store: Store;
  readonly #now: Clock;
  readonly #taps: SequentialFetches;
  readonly #wants = new Set<PendingBlock>();

  constructor(store: Store, link: OriginPool, now: Clock, prefetchShare: () => number) {
    this.prefetchShare = prefetchShare;
    this.#store = store;
    this.link = link;
    this.blockBytes = store.blockBytes;
    this.#now = now;
    this.#taps = new SequentialFetches(now);
  }

  /** Why a pin can never be filled, if that is plain at once. */
  refusal(version: Version, offset: number): SlicecastError | undefined {
    if (this.link.closed) return closedError();
    if (offset >= 0 && offset < version.length) return undefined;
    return new SlicecastError("position-out-of-range", `Byte ${offset} is outside an object of ${version.length}.`);
  }

  demand(block: CachedBlock, pin: BlockPin): void {
    const want = this.#wantOf(block);
    want.pins.add(pin);
    want.ahead ||= pin.ahead;
    this.#request(want, pin.booking.patient ? pin.deadline : Math.max(pin.deadline, this.#now() + LOW_WATER));
  }

  /** Fetches a block that nobody pins yet. It gets one try. */
  prefetch(block: CachedBlock, deadline: Seconds): void {
    this.#store.prefetch(block);
    this.#request(this.#wantOf(block), Math.max(deadline, this.#now() + LOW_WATER));
  }

  withdraw(block: CachedBlock, pin: BlockPin): void {
    const { want } = block;
    if (want?.pins.delete(pin) && want.pins.size === 0 && !want.fill) this.#forget(want);
  }

  /** A connection is free for this block. It takes its missing neighbours along. */
  start(want: PendingBlock): void {
    const { block } = want;
    const tap = this.#taps.nearest(block);
    if (block.holds === 0) this.#forget(want);
    else if (tap) this.#claim(tap, block);
    else this.#fetch(want);
  }

  #fetch(want: PendingBlock): void {
    const { version } = want.block;
    const mirror = want.pickMirror(version.mirror);
    const fill = new Fill(this, version, 0);
    const first = this.#gather(fill, want);
    let from = first.offset + first.received;
    if (!version.isVouchedBy(mirror)) {
      // Reading again what we have had before proves the answer without a second request.
      from =
        (version.witnesses?.at(first.offset) ?? version.witnesses?.at(first.offset - this.blockBytes))?.from ?? from;
    }
    if (!version.ranged) this.#taps.add(fill);
    const request = { key: version.key, mirror, range: { from, to: fill.goal }, growing: version.growing };
    void this.link
      .transfer(request, fill, want.trouble?.attempts ?? 0, fill.control)
      .then((failure) => this.finish(fill, mirror, failure));
  }

  /** The answer that defined a version fills the blocks `[first, last]` of it. */
  adopt(fill: Fill, first: number, last: number): void {
    const { version } = fill;
    for (let index = first; index <= last; index++) this.#claimAhead(fill, index);
    if (version.ranged) return;
    // Reading the rest of a small object now saves a second pass.
    if (version.length <= this.#smallBytes) fill.goal = version.length;
    this.#taps.add(fill);
  }

  /** Unless it is `needed`, the fill takes the block only as far as it gets anyway. */
  #claim(fill: Fill, block: CachedBlock, needed = true): void {
    const want = this.#wantOf(block);
    want.unschedule();
    want.fill = fill;
    want.askedAt ??= monotonic();
    this.#store.hold(block);
    fill.claim(block);
    if (needed) this.#extend(fill, block);
  }

  /** The fill's exchange is over. What it has not delivered is tried again, or fails its pins. */
  async finish(fill: Fill, mirror: number, cause: SlicecastError | undefined): Promise<void> {
    const { version } = fill;
    this.#taps.delete(fill);
    let failure = cause;
    if (!failure && fill.unproven.length > 0) {
      // Asked after the bytes came, so that a replacement at any time before them shows.
      const proof = await this.reread(version, mirror, 0);
      if (proof instanceof SlicecastError) failure = proof;
      else fill.prove();
    }
    if (failure?.code === "title-changed" && mirror === version.mirror) this.#store.catalogue.retire(version);
    const sound = fill.proven && failure?.code !== "title-changed";
    const headway = sound && fill.stored >= HEADWAY_BYTES;
    const interrupted = fill.starved || fill.control.signal.reason === ENOUGH;
    for (const block of [...fill.unproven, ...fill.claimed.values()]) {
      const want = block.want as PendingBlock;
      want.fill = undefined;
      if (!sound && fill.stored > 0) block.received = 0;
      if (headway) want.trouble = undefined;
      else if (!interrupted) {
        const error = failure ?? new OriginError("outage", version.key, "the origin's answer ended early");
        const verdict = want.failed(error, mirror, this.#now);
        for (const pin of want.pins) {
          const hopeless = verdict(pin.booking.patient);
          if (hopeless) pin.fail(hopeless);
        }
      }
      if (want.pins.size > 0) want.schedule(fill.starved ? MEMORY_RETRY : undefined);
      else this.#forget(want);
      this.#store.release(block);
    }
  }

  /** Reads the latest witness again. The answer's head comes back only if it is of this version, or is a 304. */
  async reread(version: CachedVersion, mirror: number, attempt: number, conditional = false) {
    const { key, growing, witnesses } = version;
    const range = (version.ranged ? undefined : witnesses?.at(0)) ?? witnesses?.last;
    const fill = new Fill(this, version, range?.to ?? 0);
    const conditions = conditional ? version.conditionsFor(mirror) : undefined;
    const failure = await this.link.transfer({ key, mirror, range, conditions, growing }, fill, attempt);
    if (failure) return failure;
    if (fill.proven || fill.answer?.status === 304) return fill.answer as Head;
    return new OriginError("outage", key, "the origin's answer ended early");
  }

  allocate(block: CachedBlock): boolean {
    if (this.#store.allocate(block)) return true;
    this.#taps.closeParked(0);
    return false;
  }

  publish(block: CachedBlock): void {
    const want = block.want as PendingBlock;
    block.ready = true;
    block.want = undefined;
    this.#wants.delete(want);
    if (want.pins.size > 0) {
      const now = this.#now();
      this.counts.fills++;
      this.counts.fillSeconds += now - want.since;
      this.link.gauge.delivered(monotonic() - (want.askedAt as Seconds), now);
    }
    for (const pin of want.pins) pin.settle(block);
    this.#store.release(block);
  }

  passing(fill: Fill, index: number): void {
    const { version, position, goal } = fill;
    if (position >= version.length || !fill.proven || !this.#taps.has(fill)) return;
    const want = version.blocks.get(index)?.want;
    if (want && !want.fill) this.#claim(fill, want.block);
    // What comes after a pause was asked for is what the reader wants next.
    else if (position >= goal) this.#claimAhead(fill, index, false);
    else if (position < this.#smallBytes && goal >= version.length && !version.blocks.has(index)) {
      this.#claim(fill, this.#store.blockOf(version, index));
    }
  }

  park(fill: Fill): Promise<void> {
    return this.#taps.park(fill);
  }

  /** To be called every second or so. */
  sweep(): void {
    this.#taps.closeParked();
    const now = this.#now();
    for (const want of this.#wants) {
      if (!want.queued) continue;
      if (want.block.holds === 0) this.#forget(want);
      if (!this.link.down || now - want.since < BRIEF_PATIENCE) continue;
      // Behind the retries of every stream, these might never get their turn to fail.
      for (const pin of want.pins) if (!pin.booking.patient) pin.fail(downError(want.block.version.key));
    }
  }

  close(): void {
    for (const want of this.#wants) {
      want.unschedule();
      for (const pin of want.pins) pin.fail(closedError());
    }
  }

  get #smallBytes(): number {
    return Math.min(64 << 20, (this.#store.capacity * this.blockBytes) / 8);
  }

  #wantOf(block: CachedBlock): PendingBlock {
    if (!block.want) {
      block.want = new PendingBlock(this, block, this.#now());
      this.#wants.add(block.want);
    }
    return block.want;
  }

  #request(want: PendingBlock, deadline: Seconds): void {
    want.hurry(deadline);
    if (want.fill) this.#extend(want.fill, want.block);
    else if (!want.queued && !want.backingOff) want.schedule(0);
  }

  #extend(fill: Fill, block: CachedBlock): void {
    fill.goal = Math.max(fill.goal, block.offset + block.length);
    this.#taps.resume(fill);
  }

  #forget(want: PendingBlock): void {
    want.unschedule();
    this.#wants.delete(want);
    want.block.want = undefined;
    this.#store.endPrefetch(want.block);
  }

  /** Claims the run of waiting blocks round this one, and what spare memory buys after it. Returns the first. */
  #gather(fill: Fill, want: PendingBlock): CachedBlock {
    const most = this.link.gauge.fillBlocks(this.blockBytes);
    // When many start or run low at once, each gets its next second before any gets more.
    const { queued, nextDeadline, gauge } = this.link;
    const rush = queued > gauge.connections && nextDeadline <= this.#now() + LOW_WATER;
    const run = want.stretch(most, rush ? want.deadline + LOW_WATER : Number.POSITIVE_INFINITY);
    for (const { block } of run) this.#claim(fill, block);
    const [first, last] = [run[0] as PendingBlock, run.at(-1) as PendingBlock];
    if (!last.ahead || rush) return first.block;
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

export const downError = (key: string): OriginError => new OriginError("outage", key, "the origin is not answering");
