import type { Fields, Head } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { CachedVersion } from "./block.ts";
import { BlockChecksums } from "./block-checksums.ts";
import { type Freshness, freshnessOf } from "./freshness.ts";
import { Validators } from "./validators.ts";
import type { Version } from "./version.ts";

/** The origin's headers that describe the object. Cookies and the like are for us alone. */
const KEPT =
  /^(?:content-(?:type|encoding|language|disposition)|cache-control|expires|vary|etag|last-modified|access-control-.*)$/;
const PLAYLIST = /^[^?]*\.m3u8(?:\?|$)/i;

export interface VersionOptions {
  readonly growing: boolean;
  readonly mirrored: boolean;
  /** Overrules the origin's caching headers. */
  readonly freshFor: Seconds | undefined;
}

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
  /** For the answers that no validator vouches for. */
  readonly checksums: BlockChecksums;
  readonly #freshFor: Seconds | undefined;
  /** By mirror. */
  #validators: (Validators | undefined)[] = [];
  #generation: Head["generation"];
  #checkedAt: Seconds = 0;
  #statedAge: Seconds = 0;

  constructor(key: string, head: Head, options: VersionOptions, now: Seconds) {
    super(key, head.length);
    this.growing = this.changing = options.growing;
    this.#freshFor = options.freshFor;
    this.refresh(head, now);
    this.checksums = new BlockChecksums(!options.mirrored && this.isVouchedBy(head.mirror));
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
    const age = Math.max(0, Number.parseInt(head.headers.age ?? "", 10) || 0);
    const freshness: Freshness =
      this.#freshFor === undefined
        ? freshnessOf(this.headers, head.headers.date, this.growing || PLAYLIST.test(this.key), age)
        : { shared: true, lifetime: age + this.#freshFor, mustRevalidate: false };
    Object.assign(this, freshness);
    this.#statedAge = age;
    this.#checkedAt = now;
    this.mirror = head.mirror;
    this.location = head.location;
    if (head.status !== 304) this.accept(head);
  }

  /** This answer has proved to be of this version, so its validator vouches for later ones from its mirror. */
  accept({ mirror, headers, generation }: Head): void {
    if (generation !== this.#generation) this.#validators = [];
    this.#generation = generation;
    // A growing object's earlier validators are those of its shorter states.
    const known = this.growing ? undefined : this.#validators[mirror];
    this.#validators[mirror] = (known ?? new Validators()).add(headers);
  }

  /** Whether the mirror's next answer can be expected to need no proof. */
  isVouchedBy(mirror: number): boolean {
    return !this.changing && this.#validators[mirror]?.isStrong === true;
  }

  conditionsFor(mirror: number): Fields | undefined {
    return this.#validators[mirror]?.conditions;
  }

  /** What an answer's head alone says about its being this version. */
  judge({ headers, length = this.length, mirror, status, generation }: Head): "same" | "changed" | "unproven" {
    if (status === 416 || (this.growing ? length < this.length : length !== this.length)) return "changed";
    const known = generation === this.#generation ? this.#validators[mirror] : undefined;
    const verdict = known?.judge(headers) ?? "unproven";
    if (this.growing) return verdict === "same" && length === this.length ? "same" : "unproven";
    return verdict === "silent" ? (this.checksums.isSample ? "changed" : "unproven") : verdict;
  }
}
