import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError, type Range } from "../../../adapters/origins/exchange.ts";
import { checkKey, titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import { LOW_WATER } from "./fills.ts";
import { GrowthRequest } from "./growth-request.ts";
import type { MetadataRequest, Parts } from "./metadata-request.ts";
import { OpenRequest } from "./open-request.ts";
import { closedError } from "./pool/origin-pool.ts";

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

/** What the operator has said of the origin's objects. */
export interface KeyRules {
  growing?: ((key: string) => boolean) | undefined;
  /** A lifetime that overrules the origin's caching headers. */
  freshFor?: ((key: string) => Seconds | undefined) | undefined;
  warn?: ((fields: object, message: string) => void) | undefined;
}

/** Finds each object's current version, asking the origin once however many wait. */
export class Opener {
  readonly #parts: Parts;
  readonly #rules: KeyRules;
  #hasWarned = false;
  readonly #openings = new Map<string, OpenRequest>();
  readonly #growths = new Map<OriginVersion, GrowthRequest>();
  readonly #requests = new Set<MetadataRequest>();
  readonly #askedAt = new WeakMap<OriginVersion, Seconds>();
  /** Versions that may not be shared, once they have an owner. */
  readonly #taken = new WeakSet<OriginVersion>();

  constructor(parts: Parts, rules: KeyRules) {
    this.#parts = parts;
    this.#rules = rules;
  }

  async open(key: string, options: OpenOptions): Promise<OriginVersion> {
    const { store, fills, now } = this.#parts;
    options.signal?.throwIfAborted();
    if (fills.pool.closed) throw closedError();
    const known = store.catalogue.atOrigin(key);
    if (known?.isFresh(now(), options.maxAge)) return known;
    checkKey(key);

    const current = this.#current(key, known, options);
    const { staleIfError } = options;
    if (!known || !staleIfError || (staleIfError === "if-allowed" && known.mustRevalidate)) return current;
    const answered = current.catch((error: unknown) => {
      if (error instanceof OriginError && error.kind !== "refusal") return known;
      throw error;
    });
    const wait = fills.pool.down ? 0 : STALE_WAIT;
    return Promise.race([answered, sleep(wait * 1000, known, { ref: false })]);
  }

  async grow(version: OriginVersion, signal: AbortSignal | undefined): Promise<boolean> {
    const { fills, now } = this.#parts;
    if (fills.pool.closed) throw closedError();
    const before = version.length;
    let growth = this.#growths.get(version);
    if (!growth) {
      const started = new GrowthRequest(this.#parts, version, () => {
        this.#growths.delete(version);
        this.#requests.delete(started);
        this.#askedAt.set(version, now());
      });
      this.#growths.set(version, started);
      this.#requests.add(started);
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

  /** To be called every second or so. */
  sweep(): void {
    const { fills, now } = this.#parts;
    for (const request of this.#requests) {
      if (!request.queued) continue;
      request.dismiss((patient) => {
        const error = fills.queueError(request.key, patient, now() - request.since);
        return error && (request.retries?.error ?? error);
      });
    }
  }

  close(): void {
    for (const request of this.#requests) request.fail(closedError());
  }

  async #current(key: string, known: OriginVersion | undefined, options: OpenOptions): Promise<OriginVersion> {
    const { store, now } = this.#parts;
    const { signal, patient } = options;
    const deadline = patient ? options.deadline : Math.max(options.deadline, now() + LOW_WATER);
    const ask = (opening: OpenRequest) => opening.wait(deadline, signal, patient);
    try {
      if (known?.growing && (await this.#stillGrows(known, signal))) return known;
      let opening = this.#openings.get(key);
      if (!opening) {
        opening = this.#begin(key, options.want);
        this.#openings.set(key, opening);
      }
      let version = await ask(opening);
      if (this.#taken.has(version)) version = await ask(this.#begin(key, options.want));
      if (!version.shared) this.#notePrivate(version);
      return version;
    } catch (error) {
      if (known && error instanceof OriginError && error.kind === "refusal") store.catalogue.retire(known);
      throw error;
    }
  }

  #notePrivate(version: OriginVersion): void {
    this.#taken.add(version);
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    this.#rules.warn?.(
      { title: titleOfKey(version.key) },
      'the origin marks a title as private or no-store, so it is fetched again for every viewer. To cache such titles, list them in "freshFor"',
    );
  }

  async #stillGrows(version: OriginVersion, signal: AbortSignal | undefined): Promise<boolean> {
    try {
      await this.grow(version, signal);
      return true;
    } catch (error) {
      if (!(error instanceof OriginError) || error.kind !== "refusal") throw error;
      this.#parts.store.catalogue.retire(version);
      return false;
    }
  }

  #begin(key: string, want: Range = { from: 0, to: 1 }): OpenRequest {
    const { store, fills } = this.#parts;
    const { blockBytes } = store;
    if (fills.pool.closed) throw closedError();
    if (this.#requests.size >= MAX_OPENINGS) {
      throw new SlicecastError("no-capacity", `${MAX_OPENINGS} objects are already waiting for the origin.`);
    }
    const first = Math.floor(want.from / blockBytes);
    const wanted = Math.ceil(want.to / blockBytes) - first;
    const blocks = Math.max(1, Math.min(wanted, fills.pool.estimator.fillBlocks(blockBytes), fills.prefetchShare()));
    const range = { from: first * blockBytes, to: (first + blocks) * blockBytes };
    const { growing, freshFor } = this.#rules;
    const options = {
      growing: growing?.(key) ?? false,
      freshFor: freshFor?.(key),
      mirrored: fills.pool.origin.mirrors > 1,
    };
    const opening = new OpenRequest(this.#parts, key, range, options, () => {
      this.#requests.delete(opening);
      if (this.#openings.get(key) === opening) this.#openings.delete(key);
    });
    this.#requests.add(opening);
    opening.schedule(0);
    return opening;
  }
}
