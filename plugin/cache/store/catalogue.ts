import type { CachedVersion } from "./block.ts";
import { OriginVersion } from "./origin-version.ts";

/** Versions remembered though none of their bytes is cached. */
export const MAX_EMPTY_VERSIONS = 4096;

/** The current version of each object that is cached. */
export class Catalogue {
  /** Those that are no longer current but still have blocks. */
  readonly retired = new Set<CachedVersion>();
  readonly #current = new Map<string, CachedVersion>();
  readonly #queried = new Set<CachedVersion>();
  readonly #empty = new Set<CachedVersion>();

  get size(): number {
    return this.#current.size;
  }

  get(key: string): CachedVersion | undefined {
    return this.#current.get(key);
  }

  /** The key's version and, unless it has a query itself, those of the same path with any. */
  variantsOf(key: string): CachedVersion[] {
    const prefix = `${key}?`;
    const exact = this.#current.get(key);
    return [...(exact ? [exact] : []), ...[...this.#queried].filter((version) => version.key.startsWith(prefix))];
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
    if (version.key.includes("?")) this.#queried.add(version);
    this.note(version);
  }

  retire(version: CachedVersion): void {
    if (version.state === "current") this.#current.delete(version.key);
    this.#queried.delete(version);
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
