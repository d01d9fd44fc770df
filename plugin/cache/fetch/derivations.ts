import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { Heap, type HeapItem } from "../heap.ts";
import type { CachedBlock, CachedVersion } from "../store/block.ts";
import { DerivedVersion, type Recipe, type Unwritten } from "../store/derived-version.ts";
import type { Store } from "../store/store.ts";
import { type BlockSource, dismiss, isOverdue, MEMORY_RETRY, report, type Waiter } from "./block-source.ts";
import { CANCELLED, closedError } from "./pool/origin-pool.ts";
import { type Inputs, RecipeInput } from "./recipe-input.ts";

/** Each may have its input and its result on the JavaScript heap. */
const MAX_RUNNING = 128;

/** One run of one recipe. */
interface Derivation extends HeapItem {
  readonly version: DerivedVersion;
  readonly since: Seconds;
  readonly control: AbortController;
  /** The blocks that are wanted. One that is only prefetched has no waiter. */
  readonly wanted: Map<CachedBlock, Set<Waiter>>;
  deadline: Seconds;
  /** Set once it runs. */
  input?: RecipeInput;
}

/**
 * Makes the missing blocks of derived objects, earliest deadline first. A pinned block has no memory until its bytes
 * exist, so a recipe uses that share to read its input, and never waits for memory of its own.
 */
export class Derivations implements BlockSource {
  readonly #store: Store;
  readonly #now: Clock;
  readonly #inputs: Inputs;
  readonly #all = new Map<CachedVersion, Derivation>();
  readonly #queue = new Heap<Derivation>();
  readonly #running = new Set<RecipeInput>();
  /** Takes the bytes of a result that no block needs. */
  readonly #discarded: Buffer;

  constructor(store: Store, now: Clock, inputs: Inputs) {
    this.#store = store;
    this.#now = now;
    this.#inputs = inputs;
    this.#discarded = Buffer.allocUnsafeSlow(store.blockBytes);
    store.recall = () => {
      const borrower = [...this.#running].find(({ lentBlocks }) => lentBlocks > 0);
      borrower?.recall();
      return borrower !== undefined;
    };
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
    derivation.input?.hurry(deadline);
  }

  /** To be called every second or so. */
  sweep(): void {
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
    for (let next = this.#queue.top; next && this.#running.size < MAX_RUNNING; next = this.#queue.top)
      void this.#run(next);
  }

  async #run(derivation: Derivation): Promise<void> {
    const { version, control } = derivation;
    this.#queue.delete(derivation);
    const input = new RecipeInput(this.#store, this.#inputs, {
      signal: control.signal,
      deadline: () => derivation.deadline,
      isPatient: () => isPatient(derivation),
    });
    derivation.input = input;
    this.#running.add(input);
    try {
      const made = await unlessAborted(version.recipe.make(input.read, input.borrow), control.signal);
      while (!control.signal.aborted && !this.#publish(derivation, typeof made === "function" ? made : () => made)) {
        await sleep(MEMORY_RETRY * 1000);
      }
      this.#end(derivation, CANCELLED);
    } catch (cause) {
      const detail = `${titleOfKey(version.key)} could not be converted.`;
      this.#end(
        derivation,
        cause instanceof SlicecastError ? cause : new SlicecastError("internal", detail, { cause }),
      );
    }
    this.#running.delete(input);
    // Recipes whose input is in RAM would otherwise run one after another without a turn of the event loop.
    if (this.#queue.top) setImmediate(() => this.#pump());
  }

  /** Stores the blocks that are wanted, and then the others as far as they fit. False if a wanted one found no memory. */
  #publish({ version, wanted, input }: Derivation, make: () => Uint8Array | Unwritten): boolean {
    const store = this.#store;
    const { blockBytes } = store;
    const lent = input?.lentBlocks;
    const result = make();
    if (version.length === Number.POSITIVE_INFINITY) version.length = result.length;
    if (version.length !== result.length) throw new Error(`It has ${result.length} bytes, not ${version.length}.`);
    const targets = Array.from({ length: Math.ceil(version.length / blockBytes) }, (_, index) =>
      this.#discarded.subarray(0, version.length - index * blockBytes),
    );
    const held = new Set<CachedBlock>();
    const allot = (index: number): boolean => {
      const block = store.blockOf(version, index);
      if (block.ready || held.has(block)) return true;
      store.hold(block);
      held.add(block);
      block.length = Math.min(blockBytes, version.length - block.offset);
      if (!store.allocate(block)) return false;
      targets[index] = block.chunk.subarray(block.at, block.at + block.length);
      return true;
    };
    const isWhole = [...wanted.keys()].every(({ index }) => allot(index));
    for (let index = 0; isWhole && index < targets.length && allot(index); ) index++;
    try {
      // Finding memory may have recalled the blocks that the result refers to.
      write(input?.lentBlocks === lent ? result : make(), targets);
      for (const block of held) {
        block.ready = block.size > 0;
        if (block.ready) block.received = block.length;
      }
    } finally {
      for (const block of held) store.release(block);
    }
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
    derivation.input?.close();
    for (const block of derivation.version.blocks.values()) if (!block.ready) this.#store.endPrefetch(block);
    report([...derivation.wanted.values()].flatMap((waiters) => dismiss(waiters, () => error)));
  }
}

const isPatient = ({ wanted }: Derivation): boolean =>
  [...wanted.values()].some((waiters) => [...waiters].some(({ patient }) => patient));

function write(result: Uint8Array | Unwritten, targets: readonly Uint8Array[]): void {
  if ("writeTo" in result) {
    result.writeTo(targets);
    return;
  }
  let at = 0;
  for (const target of targets) {
    target.set(result.subarray(at, at + target.length));
    at += target.length;
  }
}
