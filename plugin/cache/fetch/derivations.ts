import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { Heap, type HeapItem } from "../heap.ts";
import { type CachedBlock, type CachedVersion, copyInto } from "../store/block.ts";
import { DerivedVersion, type Read, type Recipe } from "../store/derived-version.ts";
import type { Store } from "../store/store.ts";
import type { Version } from "../store/version.ts";
import { type BlockSource, dismiss, isOverdue, MEMORY_RETRY, report, type Waiter } from "./block-source.ts";
import { InputBuffers } from "./input-buffers.ts";
import { CANCELLED, closedError } from "./origin-pool.ts";

/** Each has its input and its result on the JavaScript heap. */
const MAX_RUNNING = 128;

interface Inputs {
  sourceOf(version: CachedVersion): BlockSource;
  prefetch(version: Version, from: number, to: number, deadline: Seconds): void;
}

/** One run of one recipe. */
interface Derivation extends HeapItem {
  readonly version: DerivedVersion;
  readonly since: Seconds;
  readonly control: AbortController;
  /** The blocks that are wanted. One that is only prefetched has no waiter. */
  readonly wanted: Map<CachedBlock, Set<Waiter>>;
  deadline: Seconds;
  /** The block of its input that it is waiting for. */
  input?: CachedBlock | undefined;
}

/**
 * Makes the missing blocks of derived objects, earliest deadline first. A pinned block has no memory until its bytes
 * exist, so a recipe uses that share to read its input, one block at a time, and never waits for memory of its own.
 */
export class Derivations implements BlockSource {
  readonly #store: Store;
  readonly #now: Clock;
  readonly #inputs: Inputs;
  readonly #all = new Map<CachedVersion, Derivation>();
  readonly #queue = new Heap<Derivation>();
  readonly #buffers = new InputBuffers();
  #running = 0;

  constructor(store: Store, now: Clock, inputs: Inputs) {
    this.#store = store;
    this.#now = now;
    this.#inputs = inputs;
  }

  versionOf(source: CachedVersion, name: string, recipe: Recipe): DerivedVersion {
    const { catalogue } = this.#store;
    const key = DerivedVersion.keyOf(source, name);
    const known = catalogue.get(key);
    if (known instanceof DerivedVersion) {
      // A recipe that has never worked may hold what was wrong, such as a key.
      if (known.length === Number.POSITIVE_INFINITY) known.recipe = recipe;
      return known;
    }
    const version = new DerivedVersion(key, recipe);
    catalogue.install(version);
    return version;
  }

  demand(block: CachedBlock, waiter: Waiter): void {
    // One that other derivations wait for must not queue behind them.
    this.#want(block, waiter.deadline, waiter.isDeriving).add(waiter);
  }

  prefetch(block: CachedBlock, deadline: Seconds): void {
    this.#store.prefetch(block);
    this.#want(block, deadline);
  }

  withdraw(block: CachedBlock, waiter: Waiter): void {
    const derivation = this.#all.get(block.version);
    const waiters = derivation?.wanted.get(block);
    if (!derivation || !waiters?.delete(waiter) || waiters.size > 0) return;
    derivation.wanted.delete(block);
    if (derivation.wanted.size === 0) this.#end(derivation, CANCELLED);
  }

  hurry(block: CachedBlock, deadline: Seconds): void {
    const derivation = this.#all.get(block.version);
    if (!derivation || deadline >= derivation.deadline) return;
    derivation.deadline = deadline;
    if (derivation.heapIndex >= 0) this.#queue.set(derivation, deadline);
    if (derivation.input) this.#inputs.sourceOf(derivation.input.version).hurry(derivation.input, deadline);
  }

  /** To be called every second or so. */
  sweep(): void {
    this.#buffers.sweep();
    for (const derivation of this.#all.values()) {
      const waited = this.#now() - derivation.since;
      if (!isOverdue(false, waited)) continue;
      const error = new OriginError("outage", derivation.version.key, "it could not be read in time");
      const verdict = (patient: boolean) => (isOverdue(patient, waited) ? error : undefined);
      const failures = [...derivation.wanted.values()].flatMap((waiters) => dismiss(waiters, verdict));
      if (!isPatient(derivation)) this.#end(derivation, error);
      report(failures);
    }
  }

  close(): void {
    for (const derivation of this.#all.values()) this.#end(derivation, closedError());
    this.#buffers.clear();
  }

  #want(block: CachedBlock, deadline: Seconds, isImmediate = false): Set<Waiter> {
    const version = block.version as DerivedVersion;
    let derivation = this.#all.get(version);
    if (!derivation) {
      const control = new AbortController();
      derivation = { version, since: this.#now(), control, wanted: new Map(), deadline, heapIndex: -1 };
      this.#all.set(version, derivation);
      this.#queue.set(derivation, deadline);
      queueMicrotask(() => this.#pump());
    }
    this.hurry(block, deadline);
    if (isImmediate) queueMicrotask(() => derivation.heapIndex >= 0 && this.#run(derivation));
    const waiters = derivation.wanted.get(block) ?? new Set();
    derivation.wanted.set(block, waiters);
    return waiters;
  }

  #pump(): void {
    for (let next = this.#queue.top; next && this.#running < MAX_RUNNING; next = this.#queue.top) void this.#run(next);
  }

  async #run(derivation: Derivation): Promise<void> {
    const { version, control } = derivation;
    this.#queue.delete(derivation);
    this.#running++;
    let turn: Promise<unknown> = Promise.resolve();
    const lent: Buffer[] = [];
    const read: Read = (input, from, to, keepFrom) => {
      control.signal.throwIfAborted();
      this.#inputs.prefetch(input, from, to, derivation.deadline);
      const length = Math.max(0, Math.min(to, input.length) - from);
      const bytes = turn.then(async () => {
        const version = input as Version & CachedVersion;
        if (keepFrom === undefined) return this.#read(derivation, version, from, Buffer.allocUnsafe(length));
        await this.#lastArrival(derivation, version, from + length);
        const into = this.#buffers.take(length);
        lent.push(into);
        return this.#read(derivation, version, from, into, keepFrom);
      });
      turn = bytes.catch(() => {});
      return bytes;
    };
    try {
      const made = await unlessAborted(version.recipe.make(read), control.signal);
      while (!control.signal.aborted && !this.#publish(derivation, typeof made === "function" ? made() : made)) {
        await sleep(MEMORY_RETRY * 1000);
      }
      this.#end(derivation, CANCELLED);
      for (const buffer of lent) this.#buffers.give(buffer);
    } catch (cause) {
      const detail = `${titleOfKey(version.key)} could not be converted.`;
      this.#end(
        derivation,
        cause instanceof SlicecastError ? cause : new SlicecastError("internal", detail, { cause }),
      );
    }
    this.#running--;
    // Recipes whose input is in RAM would otherwise run one after another without a turn of the event loop.
    if (this.#queue.top) setImmediate(() => this.#pump());
  }

  async #read(
    derivation: Derivation,
    version: CachedVersion,
    from: number,
    bytes: Buffer,
    keepFrom?: number,
  ): Promise<Buffer> {
    const store = this.#store;
    const to = from + bytes.length;
    for (let offset = from; offset < to; ) {
      derivation.control.signal.throwIfAborted();
      const block = store.blockOf(version, Math.floor(offset / store.blockBytes));
      store.hold(block);
      store.endPrefetch(block);
      try {
        if (!block.ready) await this.#arrival(derivation, block);
        copyInto(bytes, from, block);
      } finally {
        store.release(block);
      }
      offset = block.offset + block.length;
      // Input that nobody else has read, or is about to, would only be the same media cached twice.
      const isSpent = keepFrom === undefined ? block.offset >= from && offset <= to : offset <= keepFrom;
      if (!block.wasPinned && block.holds === 0 && isSpent) store.drop(block);
    }
    return bytes;
  }

  /** Input that is on its way needs no buffer until it is all in. Then few buffers serve many recipes. */
  async #lastArrival(derivation: Derivation, version: CachedVersion, to: number): Promise<void> {
    const block = version.blocks.get(Math.floor((to - 1) / this.#store.blockBytes));
    if (!block || block.ready) return;
    this.#store.hold(block);
    await this.#arrival(derivation, block).finally(() => this.#store.release(block));
  }

  async #arrival(derivation: Derivation, block: CachedBlock): Promise<void> {
    const source = this.#inputs.sourceOf(block.version);
    let waiter!: Waiter;
    const arrival = new Promise((settle, fail) => {
      waiter = {
        deadline: derivation.deadline,
        ahead: false,
        isDeriving: true,
        get patient() {
          return isPatient(derivation);
        },
        settle,
        fail,
      };
    });
    derivation.input = block;
    source.demand(block, waiter);
    try {
      await unlessAborted(arrival, derivation.control.signal);
    } finally {
      derivation.input = undefined;
      source.withdraw(block, waiter);
    }
  }

  /** Stores the blocks that are wanted, and then the others as far as they fit. False if a wanted one found no memory. */
  #publish({ version, wanted }: Derivation, bytes: Uint8Array): boolean {
    const store = this.#store;
    if (version.length === Number.POSITIVE_INFINITY) version.length = bytes.length;
    if (version.length !== bytes.length) throw new Error(`It has ${bytes.length} bytes, not ${version.length}.`);
    const stored: CachedBlock[] = [];
    const put = (index: number): boolean => {
      const block = store.blockOf(version, index);
      if (block.ready) return true;
      store.hold(block);
      stored.push(block);
      block.length = Math.min(store.blockBytes, version.length - block.offset);
      if (!store.allocate(block)) return false;
      block.chunk.set(bytes.subarray(block.offset, block.offset + block.length), block.at);
      block.received = block.length;
      block.ready = true;
      return true;
    };
    const isWhole = [...wanted.keys()].every(({ index }) => put(index));
    for (let index = 0; isWhole && index * store.blockBytes < bytes.length && put(index); ) index++;
    for (const block of stored) store.release(block);
    for (const [block, waiters] of wanted) {
      if (block.ready && wanted.delete(block)) for (const waiter of waiters) waiter.settle(block);
    }
    return isWhole;
  }

  /** Whoever still waits gets the error. */
  #end(derivation: Derivation, error: SlicecastError): void {
    if (derivation.control.signal.aborted) return;
    this.#all.delete(derivation.version);
    if (derivation.heapIndex >= 0) this.#queue.delete(derivation);
    derivation.control.abort(error);
    for (const block of derivation.version.blocks.values()) if (!block.ready) this.#store.endPrefetch(block);
    report([...derivation.wanted.values()].flatMap((waiters) => dismiss(waiters, () => error)));
  }
}

const isPatient = ({ wanted }: Derivation): boolean =>
  [...wanted.values()].some((waiters) => [...waiters].some(({ patient }) => patient));
