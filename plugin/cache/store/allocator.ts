/** A block may be split into this many cells, so that a playlist does not take 256 KiB. */
const SPLITS = [64, 16, 4];

interface Split {
  readonly free: number[];
  readonly cellBytes: number;
}

/** Hands out the arena's addresses: whole blocks, or cells of one for what is short. */
export class Allocator {
  readonly #blockBytes: number;
  readonly #blocks: number;
  readonly #free: number[] = [];
  /** Blocks are first used in order, which is how the arena's pages are faulted in. */
  #untouched = 0;
  /** By their first address. */
  readonly #splits = new Map<number, Split>();
  /** Those with a free cell, by cell size. */
  readonly #open = new Map<number, Set<Split>>();

  constructor(blocks: number, blockBytes: number) {
    this.#blocks = blocks;
    this.#blockBytes = blockBytes;
    for (const parts of SPLITS) this.#open.set(blockBytes / parts, new Set());
  }

  /** The size in which `length` bytes are kept. */
  sizeFor(length: number): number {
    return this.#blockBytes / (SPLITS.find((parts) => length * parts <= this.#blockBytes) ?? 1);
  }

  take(size: number): number | undefined {
    const open = this.#open.get(size);
    if (!open) return this.#takeBlock();
    let [split] = open;
    if (!split) {
      const base = this.#takeBlock();
      if (base === undefined) return undefined;
      const free = Array.from({ length: this.#blockBytes / size }, (_, cell) => base + cell * size);
      split = { free, cellBytes: size };
      this.#splits.set(base, split);
      open.add(split);
    }
    if (split.free.length === 1) open.delete(split);
    return split.free.pop();
  }

  give(address: number): void {
    const base = address - (address % this.#blockBytes);
    const split = this.#splits.get(base);
    if (split) {
      const open = this.#open.get(split.cellBytes) as Set<Split>;
      if (split.free.push(address) * split.cellBytes < this.#blockBytes) return void open.add(split);
      open.delete(split);
      this.#splits.delete(base);
    }
    this.#free.push(base);
  }

  #takeBlock(): number | undefined {
    return this.#free.pop() ?? (this.#untouched < this.#blocks ? this.#untouched++ * this.#blockBytes : undefined);
  }
}
