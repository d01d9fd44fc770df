import { type Head, OriginError, type Range, type Sink } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { OriginVersion, type VersionOptions } from "../store/origin-version.ts";
import { Fill } from "./fill.ts";
import { MetadataRequest, type Parts } from "./metadata-request.ts";
import { CANCELLED } from "./pool/origin-pool.ts";

/** An answer without a length is read to its end to learn it. One that has not ended after this long never will. */
const MEASURE_TIMEOUT: Seconds = 120;

/** Learns an object's current version, by one request that also brings the wanted blocks unless we have that version. */
export class OpenRequest extends MetadataRequest {
  /** The object was purged meanwhile, so the answer is only for those who have asked already. */
  purged = false;
  readonly #options: VersionOptions;
  readonly #known: OriginVersion | undefined;
  #range: Range | undefined;

  constructor(parts: Parts, key: string, range: Range, options: VersionOptions, onSettled: () => void) {
    super(parts, key, onSettled);
    this.#range = range;
    this.#options = options;
    this.#known = parts.store.catalogue.atOrigin(key);
  }

  start(): void {
    void this.#ask(this.pickMirror(this.#known?.mirror));
  }

  async #ask(mirror: number): Promise<void> {
    const { fills, now } = this.parts;
    const { key } = this;
    const range = this.#range;
    const control = new AbortController();
    const startedAt = now();
    let fill: Fill | undefined;
    let again = false;
    const sink: Sink = {
      head: (head) => {
        // Past the end, an empty object, or a range of an unstated whole: a plainer request will tell.
        again = head.status === 416 || (head.status === 206 && head.length === undefined && range !== undefined);
        if (again) this.#range = head.status === 416 && range?.from ? { from: 0, to: fills.blockBytes } : undefined;
        else fill = this.#receive(head, control);
        if (again && head.status === 206) throw CANCELLED;
      },
      space: () => fill?.space(),
      write: (bytes) => {
        if (this.settled || now() - startedAt < MEASURE_TIMEOUT) return fill?.write(bytes);
        throw new OriginError("refusal", key, `the origin sends no length, and no end within ${MEASURE_TIMEOUT} s`);
      },
    };
    const { growing } = this.#options;
    const request = { key, mirror, range, conditions: this.#known?.conditionsFor(mirror), growing };
    const failure = await this.pool.transfer(request, sink, this.retries?.attempts ?? 0, control);
    if (fill && !failure && !fill.isOutOfMemory && fill.version.length === Number.POSITIVE_INFINITY) fill.measured();
    if (fill && !failure && (fill.position >= fill.goal || fill.isOutOfMemory)) this.#open(fill.version);
    if (fill) await fills.finish(fill, mirror, failure);
    if (fill?.version.state === "draft") this.parts.store.clear(fill.version);
    if (this.settled) return;
    if (again && !failure) this.schedule(0);
    else this.retry(failure ?? new OriginError("outage", key, "the origin's answer ended early"), mirror);
  }

  #receive(head: Head, control: AbortController): Fill {
    const { store, fills, now } = this.parts;
    const known = this.#known;
    const range = this.#range ?? { from: 0, to: store.blockBytes };
    if (known && (head.status === 304 || known.judge(head) === "same")) {
      known.refresh(head, now());
      if (!known.shared) store.catalogue.retire(known);
      this.succeed(known);
      return this.#reading(new Fill(fills, known, head.status === 206 ? range.to : 0, true, control), head);
    }

    const version = new OriginVersion(this.key, head, this.#options, now());
    const fill = this.#reading(
      new Fill(fills, version, head.length === undefined ? version.length : 0, true, control),
      head,
    );
    // An answer that starts at 0 gives its first block, by which later ones are recognised.
    if (!version.ranged) fills.adopt(fill, 0, 0);
    const end = Math.min(range.to, version.length);
    fills.adopt(fill, range.from / store.blockBytes, Math.ceil(end / store.blockBytes) - 1);
    // Without a validator, it is its first block that makes a version what it is.
    if (!version.checksums.isSample) fill.onPublished = () => this.#open(version);
    else this.#open(version);
    return fill;
  }

  #reading(fill: Fill, head: Head): Fill {
    fill.head(head);
    return fill;
  }

  #open(version: OriginVersion): void {
    if (version.state !== "draft" || version.length === Number.POSITIVE_INFINITY) return;
    const { catalogue } = this.parts.store;
    if (this.#known) catalogue.retire(this.#known);
    if (version.shared && !this.purged) catalogue.install(version);
    else catalogue.retire(version);
    this.succeed(version);
  }
}
