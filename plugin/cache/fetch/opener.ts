import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError, type Range } from "../../../adapters/origins/exchange.ts";
import { checkKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { CachedVersion } from "../store/version.ts";
import { downError, LOW_WATER } from "./fills.ts";
import { Growth } from "./growth.ts";
import type { MetadataRequest, Parts } from "./metadata-request.ts";
import { Opening } from "./opening.ts";
import { closedError } from "./origin-pool.ts";
import { BRIEF_PATIENCE } from "./retry-state.ts";

const MAX_OPENINGS = 20_000;
/** A caller that will take a stale version waits this long for the origin's word. */
const STALE_WAIT: Seconds = 1;
/** The origin is asked about one growing object no more often than this. */
const GROWTH_INTERVAL: Seconds = 0.25;

export interface OpenOptions {
  deadline: Seconds;
  signal?: AbortSignal | undefined;
  /** What the request that learns the version should bring. By default the first block. */
  want?: Range | undefined;
  /** Revalidates a version that the origin has not confirmed for this long. */
  maxAge?: Seconds | undefined;
  /** Takes a stale version if the origin is down or slow; with "if-allowed", unless the origin has forbidden that. */
  staleIfError?: boolean | "if-allowed" | undefined;
  /** For a running stream's next segment: due when it says, and retried through an outage like its pins. */
  patient?: boolean | undefined;
}

/** Finds each object's current version, asking the origin once however many wait. */
export class Opener {
  readonly #parts: Parts;
  readonly #growing: (key: string) => boolean;
  readonly #openings = new Map<string, Opening>();
  readonly #growths = new Map<CachedVersion, Growth>();
  readonly #inquiries = new Set<MetadataRequest>();
  readonly #askedAt = new WeakMap<CachedVersion, Seconds>();
  /** Versions that may not be shared, once they have an owner. */
  readonly #taken = new WeakSet<CachedVersion>();

  constructor(parts: Parts, growing: (key: string) => boolean) {
    this.#parts = parts;
    this.#growing = growing;
  }

  async open(key: string, options: OpenOptions): Promise<CachedVersion> {
    const { store, fills, now } = this.#parts;
    options.signal?.throwIfAborted();
    if (fills.link.closed) throw closedError();
    const known = store.catalogue.get(key);
    if (known?.isFresh(now(), options.maxAge)) return known;
    checkKey(key);

    const current = this.#current(key, known, options);
    const { staleIfError } = options;
    if (!known || !staleIfError || (staleIfError === "if-allowed" && known.mustRevalidate)) return current;
    const answered = current.catch((error: unknown) => {
      if (error instanceof OriginError && error.kind !== "refusal") return known;
      throw error;
    });
    const wait = fills.link.down ? 0 : STALE_WAIT;
    return Promise.race([answered, sleep(wait * 1000, known, { ref: false })]);
  }

  async grow(version: CachedVersion, signal: AbortSignal | undefined): Promise<boolean> {
    const { fills, now } = this.#parts;
    if (fills.link.closed) throw closedError();
    const before = version.length;
    let growth = this.#growths.get(version);
    if (!growth) {
      const started = new Growth(this.#parts, version, () => {
        this.#growths.delete(version);
        this.#inquiries.delete(started);
        this.#askedAt.set(version, now());
      });
      this.#growths.set(version, started);
      this.#inquiries.add(started);
      started.schedule((this.#askedAt.get(version) ?? Number.NEGATIVE_INFINITY) + GROWTH_INTERVAL - now());
      growth = started;
    }
    await growth.wait(now() + LOW_WATER, signal);
    return version.length > before;
  }

  /** An answer that is on its way may be older than the purge, so it is not kept. */
  purge(key: string): void {
    const opening = this.#openings.get(key);
    if (opening) opening.purged = true;
    this.#openings.delete(key);
  }

  /** Behind the retries of every stream, an open might never get its turn to fail. */
  sweep(): void {
    if (!this.#parts.fills.link.down) return;
    for (const inquiry of this.#inquiries) {
      if (!inquiry.queued || this.#parts.now() - inquiry.since < BRIEF_PATIENCE) continue;
      inquiry.dismiss((patient) => (patient ? undefined : (inquiry.trouble?.error ?? downError(inquiry.key))));
    }
  }

  close(): void {
    for (const inquiry of this.#inquiries) inquiry.fail(closedError());
  }

  async #current(key: string, known: CachedVersion | undefined, options: OpenOptions): Promise<CachedVersion> {
    const { store, now } = this.#parts;
    const { signal, patient } = options;
    const deadline = patient ? options.deadline : Math.max(options.deadline, now() + LOW_WATER);
    const ask = (opening: Opening) => opening.wait(deadline, signal, patient);
    try {
      if (known?.growing && (await this.#stillGrows(known, signal))) return known;
      let opening = this.#openings.get(key);
      if (!opening) {
        opening = this.#begin(key, options.want);
        this.#openings.set(key, opening);
      }
      let version = await ask(opening);
      if (this.#taken.has(version)) version = await ask(this.#begin(key, options.want));
      if (!version.shared) this.#taken.add(version);
      return version;
    } catch (error) {
      if (known && error instanceof OriginError && error.kind === "refusal") store.catalogue.retire(known);
      throw error;
    }
  }

  async #stillGrows(version: CachedVersion, signal: AbortSignal | undefined): Promise<boolean> {
    try {
      await this.grow(version, signal);
      return true;
    } catch (error) {
      if (!(error instanceof OriginError) || error.kind !== "refusal") throw error;
      this.#parts.store.catalogue.retire(version);
      return false;
    }
  }

  #begin(key: string, want: Range = { from: 0, to: 1 }): Opening {
    const { store, fills } = this.#parts;
    const { blockBytes } = store;
    if (fills.link.closed) throw closedError();
    if (this.#inquiries.size >= MAX_OPENINGS) {
      throw new SlicecastError("no-capacity", `${MAX_OPENINGS} objects are already waiting for the origin.`);
    }
    const first = Math.floor(want.from / blockBytes);
    const wanted = Math.ceil(want.to / blockBytes) - first;
    const blocks = Math.max(1, Math.min(wanted, fills.link.gauge.fillBlocks(blockBytes), fills.prefetchShare()));
    const range = { from: first * blockBytes, to: (first + blocks) * blockBytes };
    const opening = new Opening(this.#parts, key, range, this.#growing(key), () => {
      this.#inquiries.delete(opening);
      if (this.#openings.get(key) === opening) this.#openings.delete(key);
    });
    this.#inquiries.add(opening);
    opening.schedule(0);
    return opening;
  }
}
