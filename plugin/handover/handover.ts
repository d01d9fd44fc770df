// handover/ passes an edge's sessions, multiplexes and cache to another edge, with nothing for a receiver to notice.
// This file is what the edge and its control API call. outgoing.ts and incoming.ts are the two sides.
import { createHash, randomUUID } from "node:crypto";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import type { OriginOptions } from "../../adapters/origins/origin.ts";
import { monotonic, type Seconds } from "../../adapters/time.ts";
import { validate } from "../validation.ts";
import { CacheCopy } from "./cache-copy.ts";
import { Incoming } from "./incoming.ts";
import { Outgoing } from "./outgoing.ts";
import type { HandoverParts } from "./parts.ts";
import { Peer } from "./peer.ts";
import { type Commit, type Greeting, type Offer, type Pieces, PROTOCOL } from "./protocol.ts";

/** The streams wait this long at most for the hottest of the cache to go before them. */
const CACHE_FIRST: Seconds = 3;
const MOST_NAMED = 5;

export const handoverUrl = z
  .url({ protocol: /^https?$/, error: "must be another edge's control API, such as http://10.0.0.2:8080/_slicecast/" })
  .refine((url) => !URL.parse(url)?.username && !URL.parse(url)?.password, "must hold no user or password");

export const handoverRequestSchema = z.strictObject({
  to: handoverUrl.describe("The other edge's /_slicecast/ URL"),
  token: z
    .string()
    .regex(/^[!-~]+$/, "must be printable ASCII without spaces")
    .optional()
    .describe("The other edge's token, if it is not this one's"),
});

export const handoverResultSchema = z.object({
  edge: z.string().describe("The name of the edge that has them now"),
  sessions: z.int(),
  multiplexes: z.int(),
  cacheBytes: z.int().describe("What was sent of the cache"),
});

export type HandoverResult = z.output<typeof handoverResultSchema>;

export interface HandoverOptions extends HandoverParts {
  config(): { name: string; origin: OriginOptions["origin"] };
  token(): string;
  /** Stops or starts taking new sessions. */
  setRefusing(isRefusing: boolean): void;
}

/** One host's function is taken for the same as another's. Credentials and queries do not count. */
function digestOf(origin: OriginOptions["origin"]): string {
  const plain = (text: string): string => {
    const url = URL.parse(text);
    return url
      ? `${url.protocol}//${url.host}${url.pathname.replace(/\/$/, "")} ${url.searchParams.get("endpoint")}`
      : text;
  };
  const names = typeof origin === "function" ? [] : [origin].flat().map(plain);
  return createHash("sha256").update(JSON.stringify(names)).digest("hex");
}

export class Handover {
  readonly #options: HandoverOptions;
  readonly #instance = randomUUID();
  readonly #incoming: Incoming;
  readonly #closing = new AbortController();
  #running: Promise<HandoverResult> | undefined;
  #isDraining = false;

  constructor(options: HandoverOptions) {
    this.#options = options;
    this.#incoming = new Incoming(options);
  }

  /** Resolves once every session has moved. The edge then takes no new ones; if it rejects, the edge goes on as before. */
  async to(input: z.input<typeof handoverRequestSchema>): Promise<HandoverResult> {
    const { to, token = this.#options.token() } = validate(handoverRequestSchema, input, "invalid-request");
    this.#closing.signal.throwIfAborted();
    if (this.#running) throw new SlicecastError("handover-conflict", "A handover is already under way.");
    if (this.#options.store()?.stats().resuming)
      throw new SlicecastError("handover-conflict", "This edge is still resuming its sessions. Try again in a moment.");
    this.#running = this.#handOver(new Peer(to, token));
    try {
      return await this.#running;
    } finally {
      this.#running = undefined;
    }
  }

  greeting(): Greeting {
    const { name, origin } = this.#options.config();
    if (this.#isDraining) throw new SlicecastError("draining", "The edge is draining, and takes no sessions.");
    return { protocol: PROTOCOL, name, instance: this.#instance, origin: digestOf(origin), now: monotonic() };
  }

  offer(offer: Offer) {
    this.#checkCall(offer);
    // One that has handed its sessions over can be given them back.
    this.#options.setRefusing(false);
    return this.#incoming.offer(offer);
  }

  commit(commit: Commit): Promise<boolean[]> {
    this.#checkInstance(commit);
    return this.#incoming.commit(commit);
  }

  takeCache(call: Pieces): { hasRoom: boolean } {
    this.#checkCall(call);
    const { transfer } = this.#options.cache;
    return { hasRoom: call.pieces.every(({ piece, bytes }) => transfer.take(piece, bytes, call.isStale)) };
  }

  /** The edge takes nothing over from now on. */
  drain(): void {
    this.#isDraining = true;
    this.#incoming.withdrawAll();
  }

  /** Stops after the batch that is under way. */
  async close(): Promise<void> {
    this.drain();
    this.#closing.abort(new SlicecastError("closed", "The edge is closed."));
    await this.#running?.catch(() => {});
  }

  #checkInstance({ instance }: { instance: string }): void {
    if (instance !== this.#instance)
      throw new SlicecastError("handover-conflict", "This is not the process that the handover began with.");
  }

  #checkCall(call: { instance: string }): void {
    this.#checkInstance(call);
    if (this.#isDraining) throw new SlicecastError("draining", "The edge is draining, and takes no sessions.");
    if (this.#running) throw new SlicecastError("handover-conflict", "This edge is handing its own sessions over.");
  }

  async #handOver(peer: Peer): Promise<HandoverResult> {
    const { cache, logger, config, setRefusing } = this.#options;
    const { signal } = this.#closing;
    const { instance, name, origin } = await peer.greet(signal);
    if (instance === this.#instance) throw new SlicecastError("invalid-request", '"to" leads to this edge itself.');
    logger.info({ edge: name }, "handing over");
    const copy = new CacheCopy(cache, peer, { instance, isStale: origin !== digestOf(config().origin) });
    const outgoing = new Outgoing(this.#options, peer, instance, signal);
    this.#incoming.withdrawAll();
    setRefusing(true);
    try {
      await copy.run(CACHE_FIRST, signal);
      await outgoing.run();
      await copy
        .run(Number.POSITIVE_INFINITY, signal)
        .catch((error: unknown) => logger.warn({ cause: String(error) }, "some of the cache was not handed over"));
      if (outgoing.stayed.length > 0)
        throw new SlicecastError("handover-failed", `Some streams could not move to ${name}.`);
    } catch (error) {
      setRefusing(this.#isDraining);
      signal.throwIfAborted();
      if (!(error instanceof SlicecastError)) throw error;
      const { stayed, moved } = outgoing;
      for (const { name: stream, reason } of stayed) if (reason) logger.warn({ stream, reason }, "not handed over");
      const named = stayed.flatMap((one) => (one.reason ? ` ${one.name}: ${one.reason}` : [])).slice(0, MOST_NAMED);
      const tally = `Sessions that moved: ${moved.sessions}. Streams that stay here: ${stayed.length}.`;
      throw new SlicecastError(error.code, `${error.detail} ${tally}${named.join("")}`);
    }
    const result = { edge: name, ...outgoing.moved, cacheBytes: copy.bytes };
    logger.info(result, "handed over");
    return result;
  }
}
