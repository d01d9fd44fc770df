import { CachedVersion } from "./block.ts";
import type { Version } from "./version.ts";

/**
 * A copy of some input. Blocks that no one else has read are then dropped: those that it covers, or with `keepFrom` those
 * that end by that offset.
 */
export type Read = (version: Version, from: number, to: number, keepFrom?: number) => Promise<Buffer>;

/**
 * The same without a copy, as one part for each block. The list's parts may be replaced at any time, so only the
 * function that `make` gives may look at them.
 */
export type Borrow = (version: Version, from: number, to: number, keepFrom: number) => Promise<readonly Uint8Array[]>;

/** A result that is written straight into its blocks. */
export interface Unwritten {
  readonly length: number;
  /** The targets stand end to end, and have `length` bytes in all. */
  writeTo(targets: readonly Uint8Array[]): void;
}

/** How an object is made from others. */
export interface Recipe {
  /** The length of the result, if that is known without making it. */
  readonly length?: number | undefined;
  /**
   * Must give the same bytes each time, as it runs again after eviction. It reads the cache only through `read` and
   * `borrow`, which need no memory beyond the block that its own reader has pinned. If it gives a function, that may be
   * called more than once. What it returns is stored at once, so it may lie in a buffer that is used again.
   */
  make(read: Read, borrow: Borrow): Promise<Uint8Array | (() => Uint8Array | Unwritten)>;
}

/** An object that the edge makes, such as a remuxed stretch or a decrypted segment. Like its source, it never changes. */
export class DerivedVersion extends CachedVersion implements Version {
  readonly growing = false;
  readonly headers = {};
  readonly shared = true;
  readonly lifetime = Number.POSITIVE_INFINITY;
  recipe: Recipe;

  /** As a query of its source's key, it is purged and reported with that. With a space in it, no request can name it. */
  static keyOf(source: CachedVersion, name: string): string {
    return `${source.key}? ${source.serial} ${name}`;
  }

  constructor(key: string, recipe: Recipe) {
    super(key, recipe.length);
    this.recipe = recipe;
  }

  age(): number {
    return 0;
  }

  isFresh(): boolean {
    return true;
  }
}
