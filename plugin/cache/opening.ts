import type { SlicecastError } from "../../adapters/errors.ts";
import { unlessAborted } from "../../adapters/origins/abort.ts";
import { type Head, OriginError, type Range, type Sink } from "../../adapters/origins/exchange.ts";
import type { Clock, Seconds } from "../../adapters/time.ts";
import { Errand } from "./errand.ts";
import { Fill } from "./fill.ts";
import type { Fills } from "./fills.ts";
import { ENOUGH } from "./link.ts";
import type { Store } from "./store.ts";
import { CachedVersion } from "./version.ts";

/** An answer without a length is read to its end to learn it. One that has not ended after this long never will. */
export const MEASURING: Seconds = 120;

export interface Parts {
  readonly store: Store;
  readonly fills: Fills;
  readonly now: Clock;
}

/** A question to the origin about one object, shared by all who ask it at the same time. */
export abstract class Inquiry extends Errand {
  readonly key: string;
  readonly since: Seconds;
  readonly answer: Promise<CachedVersion>;
  settled = false;
  /** A stream waits for it, so it outlasts an outage. */
  patient = false;
  protected readonly parts: Parts;
  #askers = 0;
  #resolve!: (version: CachedVersion) => void;
  #reject!: (error: SlicecastError) => void;
  readonly #onSettled: () => void;

  constructor(parts: Parts, key: string, onSettled: () => void) {
    super(parts.fills.link);
    this.parts = parts;
    this.key = key;
    this.since = parts.now();
    this.#onSettled = onSettled;
    this.answer = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.answer.catch(() => {});
  }

  /** When the last asker has left, it is dropped unless it is under way. */
  async wait(deadline: Seconds, signal: AbortSignal | undefined): Promise<CachedVersion> {
    this.hurry(deadline);
    this.#askers++;
    try {
      return await unlessAborted(this.answer, signal);
    } finally {
      if (--this.#askers === 0 && (this.queued || this.backingOff)) this.fail(ENOUGH);
    }
  }

  fail(error: SlicecastError): void {
    this.#reject(error);
    this.#settle();
  }

  protected succeed(version: CachedVersion): void {
    this.#resolve(version);
    this.#settle();
  }

  protected retry(error: SlicecastError, mirror: number): void {
    if (this.settled) return;
    const hopeless = this.failed(error, mirror, this.parts.now)(this.patient);
    if (hopeless || this.#askers === 0) this.fail(hopeless ?? error);
    else this.schedule();
  }

  #settle(): void {
    if (this.settled) return;
    this.settled = true;
    this.unschedule();
    this.#onSettled();
  }
}

/** Learns an object's current version, by one request that also brings the wanted blocks unless we have that version. */
export class Opening extends Inquiry {
  /** Its answer is for its first asker alone: it was purged meanwhile. */
  purged = false;
  readonly #growing: boolean;
  readonly #known: CachedVersion | undefined;
  #range: Range | undefined;

  constructor(parts: Parts, key: string, range: Range, growing: boolean, onSettled: () => void) {
    super(parts, key, onSettled);
    this.#range = range;
    this.#growing = growing;
    this.#known = parts.store.catalogue.get(key);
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
        if (again && head.status === 206) throw ENOUGH;
      },
      space: () => fill?.space(),
      write: (bytes) => {
        if (this.settled || now() - startedAt < MEASURING) return fill?.write(bytes);
        throw new OriginError("refusal", key, `the origin sends no length, and no end within ${MEASURING} s`);
      },
    };
    const request = { key, mirror, range, conditions: this.#known?.conditionsFor(mirror), growing: this.#growing };
    const failure = await this.link.transfer(request, sink, this.trouble?.attempts ?? 0, control);
    if (fill && !failure && !fill.starved && fill.version.length === Number.POSITIVE_INFINITY) fill.measured();
    if (fill && !failure && (fill.position >= fill.goal || fill.starved)) this.#open(fill.version);
    if (fill) await fills.finish(fill, mirror, failure);
    if (fill?.version.state === "draft") this.parts.store.clear(fill.version);
    if (again && !failure && !this.settled) this.schedule(0);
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

    const options = { growing: this.#growing, mirrored: this.link.origin.mirrors > 1 };
    const version = new CachedVersion(this.key, head, options, now());
    const fill = this.#reading(
      new Fill(fills, version, head.length === undefined ? version.length : 0, true, control),
      head,
    );
    // An answer that starts at 0 gives its first block, by which later ones are recognised.
    if (!version.ranged) fills.adopt(fill, 0, 0);
    const end = Math.min(range.to, version.length);
    fills.adopt(fill, range.from / store.blockBytes, Math.ceil(end / store.blockBytes) - 1);
    // Without a validator, it is its first block that makes a version what it is.
    if (version.witnesses) fill.onPublished = () => this.#open(version);
    else this.#open(version);
    return fill;
  }

  #reading(fill: Fill, head: Head): Fill {
    fill.head(head);
    return fill;
  }

  #open(version: CachedVersion): void {
    if (version.state !== "draft" || version.length === Number.POSITIVE_INFINITY) return;
    const { catalogue } = this.parts.store;
    if (this.#known) catalogue.retire(this.#known);
    if (version.shared && !this.purged) catalogue.install(version);
    else catalogue.retire(version);
    this.succeed(version);
  }
}
