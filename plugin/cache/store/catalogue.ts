import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { CachedVersion } from "./block.ts";
import { OriginVersion } from "./origin-version.ts";

/** Versions remembered though none of their bytes is cached. */
export const MAX_EMPTY_VERSIONS = 4096;

const queryOf = (key: string): string => key.replace(/^[^?]*/, "");

/** The current version of each object that is cached. */
export class Catalogue {
  /** Those that are no longer current but still have blocks. */
  readonly retired = new Set<CachedVersion>();
  readonly #current = new Map<string, CachedVersion>();
  /** By title, those whose key is not just their title. */
  readonly #variants = new Map<string, Set<CachedVersion>>();
  readonly #empty = new Set<CachedVersion>();

  get size(): number {
    return this.#current.size;
  }

  get(key: string): CachedVersion | undefined {
    return this.#current.get(key);
  }

  /** The versions of the key's title, however their keys spell it, under the key's query or, if it has none, under any. */
  variantsOf(key: string): CachedVersion[] {
    const title = titleOfKey(key);
    const plain = this.#current.get(title);
    const all = [...(plain && titleOfKey(title) === title ? [plain] : []), ...(this.#variants.get(title) ?? [])];
    const query = queryOf(key);
    return query ? all.filter((version) => `${queryOf(version.key)}?`.startsWith(`${query}?`)) : all;
  }

  /** The current version of one of the origin's objects. */
  atOrigin(key: string): OriginVersion | undefined {
    const version = this.#current.get(key);
    return version instanceof OriginVersion ? version : undefined;
  }

  install(version: CachedVersion): void {
    const before = this.#current.get(version.key);
    if (before) this.retire(before);
    version.state = "current";
    this.#current.set(version.key, version);
    const title = titleOfKey(version.key);
    if (title !== version.key)
      this.#variants.set(title, (this.#variants.get(title) ?? new Set<CachedVersion>()).add(version));
    this.note(version);
  }

  retire(version: CachedVersion): void {
    if (version.state === "current") this.#current.delete(version.key);
    const title = titleOfKey(version.key);
    const variants = this.#variants.get(title);
    if (variants?.delete(version) && variants.size === 0) this.#variants.delete(title);
    version.state = "retired";
    this.note(version);
  }

  /** To be called when a version gets its first block or loses its last. */
  note(version: CachedVersion): void {
    const empty = version.blocks.size === 0;
    if (version.state === "retired" && !empty) this.retired.add(version);
    else this.retired.delete(version);
    if (version.state === "current" && empty) this.#empty.add(version);
    else this.#empty.delete(version);
    if (this.#empty.size <= MAX_EMPTY_VERSIONS) return;
    // In batches, because finding a Set's first entry walks over all the deleted ones.
    for (const oldest of [...this.#empty].slice(0, MAX_EMPTY_VERSIONS / 8)) this.retire(oldest);
  }
}
