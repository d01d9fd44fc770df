// Chooses the media playlist that a session follows, and finds its backups.
import { rankVariants } from "../../../adapters/hls/variants.ts";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { Wait } from "../source.ts";
import { currentSnapshot, hasCode, isFailureOfOrigin, readPlaylist, type Snapshot } from "./snapshot.ts";

/** A playlist whose entries are denied is asked for again, but no more often than this. */
const RENEWAL_INTERVAL: Seconds = 1;

const UNPLAYABLE = ["unsupported-playlist", "invalid-playlist", "unsupported-media", "invalid-media"] as const;

/** One way to play a title. */
export interface Choice {
  /** Of its media playlist. */
  readonly key: string;
  /** As the master playlist states them, in bits a second. */
  readonly bandwidth?: number;
  readonly averageBandwidth?: number | undefined;
  /** The default one first. One without a key is in the variant's own segments. */
  readonly audio?: readonly { readonly key: string | undefined; readonly language: string | undefined }[];
  readonly hasSubtitles?: boolean;
}

/** A signature in a URI, or a cookie, may have expired since its playlist was cached. */
export const isDenied = (error: unknown): boolean =>
  error instanceof OriginError && (error.status === 401 || error.status === 403);

/** The variants of one title that fit a session. */
export class Variants {
  readonly #cache: Cache;
  readonly #maxBitrate: number | undefined;
  #root: Version;

  constructor(cache: Cache, root: Version, maxBitrate: number | undefined) {
    this.#cache = cache;
    this.#root = root;
    this.#maxBitrate = maxBitrate;
  }

  /** What `start` makes of the best variant that it can play. */
  async best<T>(start: (choice: Choice, snapshot: Snapshot) => Promise<T>, wait: Wait, isRenewed = false): Promise<T> {
    const failures: unknown[] = [];
    let lowest = 0;
    for (const choice of await this.#ranked(wait, failures)) {
      if ((choice.bandwidth ?? 0) < lowest) break;
      try {
        return await start(choice, await this.#open(choice, wait));
      } catch (error) {
        if (!isFailureOfOrigin(error) && !hasCode(error, UNPLAYABLE)) throw error;
        failures.push(error);
        // Waiting out every variant of an origin that is down would take minutes. A backup may be on another host.
        if (error instanceof OriginError && error.status === undefined) lowest = choice.bandwidth ?? 0;
      }
    }
    if (isRenewed || !failures.some(isDenied)) throw failures[0];
    await this.#renewRoot(wait);
    return this.best(start, wait, true);
  }

  /** The other variants of the same bandwidth that open. After a denial, a new copy of the current one too. */
  async *backupsOf(
    current: Choice,
    failure: unknown,
    wait: Wait,
  ): AsyncGenerator<{ choice: Choice; snapshot: Snapshot }> {
    const renews = isDenied(failure);
    if (renews) await this.#renewRoot(wait);
    for (const choice of await this.#ranked(wait).catch(() => [])) {
      if (choice.bandwidth !== current.bandwidth || (choice.key === current.key && !renews)) continue;
      const snapshot = await this.#open(choice, wait, renews ? RENEWAL_INTERVAL : undefined).catch(() => undefined);
      if (snapshot) yield { choice, snapshot };
    }
  }

  async #ranked({ deadline }: Wait, failures: unknown[] = []): Promise<Choice[]> {
    const root = this.#root;
    const playlist = await readPlaylist(this.#cache, root, deadline);
    if (playlist.kind === "media") return [{ key: root.key }];
    return rankVariants(playlist, this.#maxBitrate).flatMap((variant) => {
      try {
        const audio = variant.audio.map(({ uri, language }) => ({
          key: uri && this.#cache.resolve(root, uri),
          language,
        }));
        return { ...variant, audio, key: this.#cache.resolve(root, variant.uri) };
      } catch (error) {
        failures.push(error);
        return [];
      }
    });
  }

  async #open({ key, bandwidth }: Choice, wait: Wait, maxAge?: Seconds): Promise<Snapshot> {
    const { deadline, signal } = wait;
    const version =
      bandwidth === undefined
        ? this.#root
        : await this.#cache.open(key, { deadline, signal, maxAge, staleIfError: true });
    return currentSnapshot(this.#cache, version, wait);
  }

  async #renewRoot({ deadline, signal }: Wait): Promise<void> {
    const renewed = this.#cache.open(this.#root.key, { deadline, signal, maxAge: RENEWAL_INTERVAL });
    this.#root = await renewed.catch(() => this.#root);
  }
}
