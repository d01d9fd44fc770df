import type { Fields, Head } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { BlockChecksums } from "../fetch/block-checksums.ts";
import { type Freshness, freshnessOf, strongValidator, type Validator } from "../fetch/freshness.ts";
import { nominalPlace, type Place } from "../heat/place.ts";
import type { CachedBlock, Slice } from "./block.ts";

/** The origin's headers that describe the object. Cookies and the like are for us alone. */
const KEPT =
  /^(?:content-(?:type|encoding|language|disposition)|cache-control|expires|vary|etag|last-modified|access-control-.*)$/;
const PLAYLIST = /^[^?]*\.m3u8(?:\?|$)/i;

/** One state of one object. It keeps its identity, and stays usable by those who hold it after eviction or a purge. */
export interface Version {
  readonly key: string;
  /** Rises while the object grows. */
  readonly length: number;
  readonly growing: boolean;
  /** A new object after each revalidation. */
  readonly headers: Fields;
  /** False for what the origin marks private or no-store: each `open` then gets a version of its own. */
  readonly shared: boolean;
  readonly lifetime: Seconds;
  /** Includes the age that the origin stated. */
  age(now: Seconds): Seconds;
  isFresh(now: Seconds, maxAge?: Seconds): boolean;
}

export class CachedVersion implements Version, Freshness {
  readonly key: string;
  readonly growing: boolean;
  /** Infinite while an answer without a length is still being measured. */
  length: number;
  headers: Fields = {};
  shared = true;
  lifetime: Seconds = 0;
  mustRevalidate = false;
  /** Only a current one is found by its key. A retired one's memory is taken back when it falls idle. */
  state: "draft" | "current" | "retired" = "draft";
  place: Place;
  /** The mirror that last said that this is the current version. */
  mirror = 0;
  location: string | undefined;
  /** Whether the latest answer honoured Range. */
  ranged = true;
  /** A growing object whose validator had changed at the latest answer, as it will have at the next. */
  changing: boolean;
  usedAt: Seconds = 0;
  readonly blocks = new Map<number, CachedBlock>();
  readonly slices = new Map<number, Slice>();
  /** Kept wherever an answer may come that no validator vouches for. */
  readonly witnesses: BlockChecksums | undefined;
  /** By mirror. */
  readonly #validators: (Validator | undefined)[] = [];
  #checkedAt: Seconds = 0;
  #statedAge: Seconds = 0;

  constructor(key: string, head: Head, options: { growing: boolean; mirrored: boolean }, now: Seconds) {
    this.key = key;
    this.growing = this.changing = options.growing;
    this.length = head.length ?? Number.POSITIVE_INFINITY;
    this.place = nominalPlace(key);
    this.refresh(head, now);
    if (options.growing || options.mirrored || !this.#validators[head.mirror]) this.witnesses = new BlockChecksums();
  }

  age(now: Seconds): Seconds {
    return this.#statedAge + now - this.#checkedAt;
  }

  /** `maxAge` counts from when we last asked. */
  isFresh(now: Seconds, maxAge = Number.POSITIVE_INFINITY): boolean {
    return this.age(now) < this.lifetime && now - this.#checkedAt < maxAge;
  }

  /** The origin has said that this is its current version. */
  refresh(head: Head, now: Seconds): void {
    const given = Object.entries(head.headers).filter(([name]) => KEPT.test(name));
    this.headers = { ...(head.status === 304 && this.headers), ...Object.fromEntries(given) };
    Object.assign(this, freshnessOf(this.headers, head.headers.date, this.growing || PLAYLIST.test(this.key)));
    this.#statedAge = Math.max(0, Number.parseInt(head.headers.age ?? "", 10) || 0);
    this.#checkedAt = now;
    this.mirror = head.mirror;
    this.location = head.location;
    if (head.status !== 304) this.accept(head);
  }

  /** This answer has proved to be of this version, so its validator vouches for later ones from its mirror. */
  accept(head: Head): void {
    this.#validators[head.mirror] = strongValidator(head.headers);
  }

  /** Whether the mirror's next answer can be expected to need no proof. */
  isVouchedBy(mirror: number): boolean {
    return !this.changing && this.#validators[mirror] !== undefined;
  }

  conditionsFor(mirror: number): Fields | undefined {
    const { etag } = this.headers;
    return etag && mirror === this.mirror ? { "if-none-match": etag } : this.#validators[mirror];
  }

  /** What an answer's head alone says about its being this version. */
  judge({ headers, length = this.length, mirror, status }: Head): "same" | "changed" | "unproven" {
    if (status === 416 || (this.growing ? length < this.length : length !== this.length)) return "changed";
    const known = this.#validators[mirror];
    if (known) {
      const [was, is] =
        "if-none-match" in known
          ? [known["if-none-match"], headers.etag]
          : [known["if-modified-since"], headers["last-modified"]];
      if (was === is && length === this.length) return "same";
      return this.growing || (is === undefined && this.witnesses) ? "unproven" : "changed";
    }
    // A weak validator cannot vouch for an answer, but it can speak against one.
    const weak = this.headers.etag === undefined ? "last-modified" : "etag";
    return !this.growing && mirror === this.mirror && headers[weak] !== this.headers[weak] ? "changed" : "unproven";
  }
}
