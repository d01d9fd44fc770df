import type { Fields, Head } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { CachedVersion } from "./block.ts";
import { BlockChecksums } from "./block-checksums.ts";
import { type Freshness, freshnessOf, strongValidator, type Validator } from "./freshness.ts";
import type { Version } from "./version.ts";

/** The origin's headers that describe the object. Cookies and the like are for us alone. */
const KEPT =
  /^(?:content-(?:type|encoding|language|disposition)|cache-control|expires|vary|etag|last-modified|access-control-.*)$/;
const PLAYLIST = /^[^?]*\.m3u8(?:\?|$)/i;

/** A version of one of the origin's objects: how long it is fresh, and how an answer is known to belong to it. */
export class OriginVersion extends CachedVersion implements Version, Freshness {
  readonly growing: boolean;
  headers: Fields = {};
  shared = true;
  lifetime: Seconds = 0;
  mustRevalidate = false;
  /** The mirror that last said that this is the current version. */
  mirror = 0;
  location: string | undefined;
  /** Whether the latest answer honoured Range. */
  ranged = true;
  /** A growing object whose validator had changed at the latest answer, as it will have at the next. */
  changing: boolean;
  /** Kept wherever an answer may come that no validator vouches for. */
  readonly checksums: BlockChecksums | undefined;
  /** By mirror. */
  readonly #validators: (Validator | undefined)[] = [];
  #checkedAt: Seconds = 0;
  #statedAge: Seconds = 0;

  constructor(key: string, head: Head, options: { growing: boolean; mirrored: boolean }, now: Seconds) {
    super(key, head.length);
    this.growing = this.changing = options.growing;
    this.refresh(head, now);
    if (options.growing || options.mirrored || !this.#validators[head.mirror]) this.checksums = new BlockChecksums();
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
      return this.growing || (is === undefined && this.checksums) ? "unproven" : "changed";
    }
    // A weak validator cannot vouch for an answer, but it can speak against one.
    const weak = this.headers.etag === undefined ? "last-modified" : "etag";
    return !this.growing && mirror === this.mirror && headers[weak] !== this.headers[weak] ? "changed" : "unproven";
  }
}
