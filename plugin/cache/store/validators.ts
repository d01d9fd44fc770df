import type { Fields } from "../../../adapters/origins/exchange.ts";
import { secondsOf } from "./freshness.ts";

/** Each server behind one address may have an ETag of its own. */
const MAX_ETAGS = 16;

/** A date is strong only once it is a second old: until then the object can change under it (RFC 9110, 8.8.2.2). */
const strongDate = ({ date, "last-modified": modified }: Fields): string | undefined =>
  secondsOf(date) - secondsOf(modified) >= 1 ? modified : undefined;

const opaque = (etag: string | undefined): string | undefined => etag?.replace(/^W\//, "");

/** What one mirror has said of one version, in answers that are known to be of that version. */
export class Validators {
  /** The strong ones. */
  readonly #etags: string[] = [];
  #latest: Fields = {};
  #date: string | undefined;

  get isStrong(): boolean {
    return this.#etags.length > 0 || this.#date !== undefined;
  }

  /** The request fields that ask whether the object has changed. */
  get conditions(): Fields | undefined {
    const etag = this.#etags.length > 0 ? this.#etags.join(", ") : this.#latest.etag;
    return etag ? { "if-none-match": etag } : this.#date ? { "if-modified-since": this.#date } : undefined;
  }

  add(headers: Fields): this {
    const { etag, "last-modified": modified } = headers;
    const isNew = etag && !etag.startsWith("W/") && !this.#etags.includes(etag);
    if (isNew && this.#etags.push(etag) > MAX_ETAGS) this.#etags.shift();
    this.#date ??= strongDate(headers);
    this.#latest = { etag, "last-modified": modified };
    return this;
  }

  /** "silent" is an answer that has no validator at all. With "unproven", the bytes must decide. */
  judge(headers: Fields): "same" | "changed" | "unproven" | "silent" {
    const { etag, "last-modified": modified } = headers;
    const isSameDate = this.#date !== undefined && modified === this.#date;
    if (this.#etags.length > 0 ? etag && this.#etags.includes(etag) : isSameDate) return "same";
    // Apache marks a file's ETag as weak in its first second, and a proxy may at any time.
    if (isSameDate || (etag && opaque(etag) === opaque(this.#latest.etag))) return "unproven";
    if (this.#etags.length > 0) return etag === undefined ? "silent" : "changed";
    if (this.#date) return modified === undefined ? "silent" : "changed";
    if (this.#latest.etag) return "changed";
    // A script often gives the time of its answer as Last-Modified.
    return modified === this.#latest["last-modified"] || !strongDate(headers) ? "unproven" : "changed";
  }
}
