import { isDeepStrictEqual } from "node:util";
import { PlaylistCookies } from "./cookies.ts";
import type { Origin, OriginRequest, Sink } from "./exchange.ts";
import { createOrigin, type OriginOptions } from "./origin.ts";

/** An origin whose addresses and credentials can change. Requests under way finish where they began. */
export class ReplaceableOrigin implements Origin {
  /** They outlast a change, since a playlist that is playing may need them. */
  readonly #cookies = new PlaylistCookies();
  /** The current origin and those that still have requests, with how many. */
  readonly #requests = new Map<Origin, number>();
  #current: Origin;
  #addresses: OriginOptions["origin"];
  #generation = 0;

  constructor(options: OriginOptions) {
    this.#current = createOrigin(options, this.#cookies);
    this.#addresses = options.origin;
    this.#requests.set(this.#current, 0);
  }

  get mirrors(): number {
    return this.#current.mirrors;
  }

  get generation(): number {
    return this.#generation;
  }

  /** Checks the options, and gives the function that switches to them. */
  prepare(options: OriginOptions): () => void {
    const next = createOrigin(options, this.#cookies);
    return () => {
      const before = this.#current;
      this.#current = next;
      if (!isDeepStrictEqual(options.origin, this.#addresses)) this.#generation++;
      this.#addresses = options.origin;
      this.#count(next, 0);
      this.#count(before, 0);
    };
  }

  async get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
    const [origin, generation] = [this.#current, this.#generation];
    const marked: Sink = {
      head: (head) => sink.head({ ...head, generation }),
      write: (bytes) => sink.write(bytes),
      space: () => sink.space(),
    };
    this.#count(origin, 1);
    try {
      // The mirror may have been picked from a longer list.
      await origin.get(request.mirror < origin.mirrors ? request : { ...request, mirror: 0 }, marked, signal);
    } finally {
      this.#count(origin, -1);
    }
  }

  resolve(...reference: Parameters<Origin["resolve"]>): string {
    return this.#current.resolve(...reference);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#requests.keys()].map((origin) => origin.close()));
  }

  #count(origin: Origin, change: number): void {
    const requests = (this.#requests.get(origin) ?? 0) + change;
    this.#requests.set(origin, requests);
    if (requests === 0 && origin !== this.#current) void origin.close().finally(() => this.#requests.delete(origin));
  }
}
