// How one run of a recipe reads the cache.
import type { Seconds } from "../../../adapters/time.ts";
import { type CachedBlock, type CachedVersion, copyInto } from "../store/block.ts";
import type { Borrow, Read } from "../store/derived-version.ts";
import type { Store } from "../store/store.ts";
import type { Version } from "../store/version.ts";
import type { BlockSource, Waiter } from "./block-source.ts";

export interface Inputs {
  sourceOf(version: CachedVersion): BlockSource;
  prefetch(version: Version, from: number, to: number, deadline: Seconds): void;
  /** How many blocks a recipe may wait for at once, even if nothing can be prefetched. */
  window(): number;
}

interface Reader {
  readonly signal: AbortSignal;
  deadline(): Seconds;
  isPatient(): boolean;
}

/** `parts[index]` lies in the block, which is held. */
interface Loan {
  readonly block: CachedBlock;
  readonly isSpent: boolean;
  readonly parts: Uint8Array[];
  readonly index: number;
}

/** No booking covers the input. So a block is copied as soon as it comes, or is lent until its memory is needed. */
export class RecipeInput {
  readonly #store: Store;
  readonly #inputs: Inputs;
  readonly #reader: Reader;
  readonly #awaited = new Map<Waiter, CachedBlock>();
  readonly #loans: Loan[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  constructor(store: Store, inputs: Inputs, reader: Reader) {
    this.#store = store;
    this.#inputs = inputs;
    this.#reader = reader;
  }

  get lentBlocks(): number {
    return this.#loans.length;
  }

  readonly read: Read = async (version, from, to, keepFrom) => {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(to, version.length) - from));
    await this.#visit(version, from, to, (block) => {
      copyInto(bytes, from, block);
      const end = block.offset + block.length;
      this.#release(block, keepFrom === undefined ? block.offset >= from && end <= to : end <= keepFrom);
    });
    return bytes;
  };

  readonly borrow: Borrow = async (version, from, to, keepFrom) => {
    const parts: Uint8Array[] = [];
    await this.#visit(version, from, to, (block) => {
      const { chunk, at, offset, length } = block;
      const index = block.index - Math.floor(from / this.#store.blockBytes);
      parts[index] = chunk.subarray(at + Math.max(0, from - offset), at + Math.min(length, to - offset));
      this.#loans.push({ block, isSpent: offset + length <= keepFrom, parts, index });
    });
    return parts;
  };

  hurry(deadline: Seconds): void {
    for (const block of this.#awaited.values()) this.#inputs.sourceOf(block.version).hurry(block, deadline);
  }

  /** Gives the recipe copies in place of the blocks that it has borrowed. */
  recall(): void {
    for (const { parts, index } of this.#loans) parts[index] = Buffer.from(parts[index] as Uint8Array);
    this.#endLoans();
  }

  /** Once the signal has aborted. */
  close(): void {
    for (const [waiter, block] of this.#awaited) {
      this.#inputs.sourceOf(block.version).withdraw(block, waiter);
      waiter.fail(this.#reader.signal.reason);
    }
    this.#endLoans();
  }

  #endLoans(): void {
    for (const { block, isSpent } of this.#loans.splice(0)) this.#release(block, isSpent);
  }

  #release(block: CachedBlock, isSpent: boolean): void {
    this.#store.release(block);
    // Input that nobody else has read, or is about to, would only be the same media cached twice.
    if (isSpent && !block.wasPinned && block.holds === 0) this.#store.drop(block);
  }

  /** `take` gets each block as it comes, in any order, and must release it. */
  #visit(version: Version, from: number, to: number, take: (block: CachedBlock) => void): Promise<void> {
    const { signal } = this.#reader;
    const { blockBytes } = this.#store;
    signal.throwIfAborted();
    this.#inputs.prefetch(version, from, to, this.#reader.deadline());
    const last = Math.min(to, version.length);
    const end = last > from ? Math.ceil(last / blockBytes) : 0;
    const visit = this.#turn.then(async () => {
      for (let index = Math.floor(from / blockBytes); index < end; ) {
        signal.throwIfAborted();
        const arrivals: (Promise<void> | undefined)[] = [];
        for (const stop = Math.min(end, index + this.#inputs.window()); index < stop; index++)
          arrivals.push(this.#await(this.#store.blockOf(version as Version & CachedVersion, index), take));
        await Promise.all(arrivals);
      }
    });
    this.#turn = visit.catch(() => {});
    return visit;
  }

  #await(block: CachedBlock, take: (block: CachedBlock) => void): Promise<void> | undefined {
    const reader = this.#reader;
    this.#store.hold(block);
    this.#store.endPrefetch(block);
    if (block.ready) return void take(block);
    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        deadline: reader.deadline(),
        ahead: false,
        isDeriving: true,
        get patient() {
          return reader.isPatient();
        },
        settle: () => {
          if (this.#awaited.delete(waiter)) resolve(take(block));
        },
        fail: (error) => {
          if (this.#awaited.delete(waiter)) this.#store.release(block);
          reject(error);
        },
      };
      this.#awaited.set(waiter, block);
      this.#inputs.sourceOf(block.version).demand(block, waiter);
    });
  }
}
