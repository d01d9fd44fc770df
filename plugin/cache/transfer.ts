// Cached blocks on their way from one edge's store to another's, with what the origin said of their objects.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Origin } from "../../adapters/origins/exchange.ts";
import type { Clock } from "../../adapters/time.ts";
import type { KeyRules } from "./fetch/opener.ts";
import type { CachedBlock, Slice } from "./store/block.ts";
import { OriginVersion } from "./store/origin-version.ts";
import type { Store } from "./store/store.ts";

/** Some bytes of an object, which follow one another. */
export const pieceSchema = z.object({
  key: z.string(),
  /** The same for all pieces of one version. */
  version: z.string(),
  length: z.int().min(0),
  /** The origin's, with `age` as it is now. */
  headers: z.record(z.string(), z.string().optional()),
  lifetime: z.number(),
  mustRevalidate: z.boolean(),
  mirror: z.int().min(0),
  location: z.string().optional(),
  /** The origin honours Range. */
  ranged: z.boolean(),
  place: z.object({
    title: z.string(),
    start: z.number(),
    from: z.number(),
    bytesPerSecond: z.number().positive(),
    nominal: z.boolean().optional(),
  }),
  offset: z.int().min(0),
  bytes: z.int().min(1),
});

export type Piece = z.output<typeof pieceSchema>;

const MOST_PIECE_BYTES = 4 << 20;
/** A stream may have moved on this far by the time it is handed over, and is found from a keyframe about this far back. */
const NEAR_BYTES = 1 << 20;

/** What is private, still growing, or made by the edge itself stays where it is. */
const isTransferable = ({ version }: Slice): boolean =>
  version instanceof OriginVersion && version.state === "current" && !version.growing;

export class Transfer {
  readonly #store: Store;
  readonly #rules: KeyRules & { origin: Origin };
  readonly #now: Clock;
  readonly #ids = new WeakMap<OriginVersion, string>();

  constructor(store: Store, rules: KeyRules & { origin: Origin }, now: Clock) {
    this.#store = store;
    this.#rules = rules;
    this.#now = now;
  }

  /**
   * Copies of the blocks that are not among `given`, which they then join: first those that the other edge needs to go on
   * with the streams, and then all others by heat. Each copy is made when it is asked for.
   */
  *hottest(given: WeakSet<object>): Generator<{ piece: Piece; bytes: Buffer }> {
    const { slices, eviction } = this.#store;
    const now = this.#now();
    const ranked = [...slices]
      .filter(isTransferable)
      .map((slice) => ({ slice, heat: eviction.describe(slice.resident, now).heat }))
      .sort((a, b) => b.heat - a.heat)
      .map(({ slice }) => slice);
    const needed = this.#neededByReaders(ranked);
    for (const isWanted of [(block: CachedBlock) => needed.has(block), () => true]) {
      for (const slice of ranked) {
        const isNext = (block: CachedBlock | undefined) => block?.ready && !given.has(block) && isWanted(block);
        for (
          let from = 0, to = 0;
          from < slice.blocks.length && isTransferable(slice);
          from = to = Math.max(to, from + 1)
        ) {
          while (isNext(slice.blocks[to]) && (to - from) * this.#store.blockBytes < MOST_PIECE_BYTES) to++;
          const blocks = slice.blocks.slice(from, to) as CachedBlock[];
          for (const block of blocks) given.add(block);
          if (to > from) yield this.#pieceOf(slice.version as OriginVersion, blocks);
        }
      }
    }
  }

  /** The blocks around those in use, and those at the ends of their objects, by which a title is opened. */
  #neededByReaders(slices: readonly Slice[]): Set<CachedBlock | undefined> {
    const needed = new Set<CachedBlock | undefined>();
    const reach = Math.ceil(NEAR_BYTES / this.#store.blockBytes);
    for (const { version, blocks } of slices) {
      const held = blocks.flatMap((block) => (block?.holds ? block.index : []));
      const ends = held.length > 0 ? [0, Math.floor(version.length / this.#store.blockBytes)] : [];
      for (const index of [...held, ...ends])
        for (let near = index - reach; near <= index + reach; near++) needed.add(version.blocks.get(near));
    }
    return needed;
  }

  /**
   * Keeps the whole blocks of a piece, unless this edge has another version of its object. With `isStale`, the origin is
   * asked before the object is first used. False once there is no free memory, since nothing is evicted for a piece.
   */
  take(piece: Piece, bytes: Buffer, isStale: boolean): boolean {
    const store = this.#store;
    const { blockBytes } = store;
    const version = this.#versionOf(piece, isStale);
    const end = Math.min(piece.offset + bytes.length, piece.length);
    for (let index = Math.ceil(piece.offset / blockBytes); version && index * blockBytes < end; index++) {
      const [from, to] = [index * blockBytes, Math.min((index + 1) * blockBytes, piece.length)];
      if (to > end || version.blocks.has(index)) continue;
      if (store.counts.usedBytes + blockBytes > store.capacity * blockBytes) return false;
      const block = store.blockOf(version, index);
      store.hold(block);
      if (store.allocate(block)) {
        const content = bytes.subarray(from - piece.offset, to - piece.offset);
        block.received = content.copy(block.chunk, block.at);
        block.ready = block.wasPinned = true;
        version.checksums.add(from, content);
      }
      store.release(block);
    }
    return true;
  }

  #pieceOf(version: OriginVersion, blocks: readonly CachedBlock[]): { piece: Piece; bytes: Buffer } {
    const bytes = Buffer.concat(blocks.map(({ chunk, at, length }) => chunk.subarray(at, at + length)));
    const { key, length, lifetime, mustRevalidate, mirror, location, ranged, place } = version;
    const id = this.#ids.get(version) ?? randomUUID();
    this.#ids.set(version, id);
    // Without a date, Last-Modified vouches for nothing.
    const date = version.isVouchedBy(mirror) ? new Date().toUTCString() : undefined;
    const headers = { ...version.headers, date, age: String(Math.round(version.age(this.#now()))) };
    const object = { key, version: id, length, headers, lifetime, mustRevalidate, mirror, location, ranged, place };
    return { piece: { ...object, offset: blocks[0]?.offset ?? 0, bytes: bytes.length }, bytes };
  }

  #versionOf(piece: Piece, isStale: boolean): OriginVersion | undefined {
    const { key, length, headers, location, ranged, place } = piece;
    const { catalogue } = this.#store;
    const { origin, growing, freshFor } = this.#rules;
    if (growing?.(key)) return undefined;
    const { mirrors, generation } = origin;
    const source = isStale ? { mirror: 0 } : { mirror: piece.mirror % mirrors, location, generation };
    const head = { status: 200, from: 0, to: length, length, headers, ...source } as const;
    const known = catalogue.atOrigin(key);
    if (known) return this.#ids.get(known) === piece.version || known.judge(head) === "same" ? known : undefined;
    const options = { growing: false, mirrored: mirrors > 1, freshFor: freshFor?.(key) };
    const version = new OriginVersion(key, head, options, this.#now());
    const { lifetime, mustRevalidate } = isStale ? { lifetime: 0, mustRevalidate: true } : piece;
    if (!version.shared) return undefined;
    Object.assign(version, { ranged, place, lifetime, mustRevalidate });
    this.#ids.set(version, piece.version);
    catalogue.install(version);
    return version;
  }
}
