// Media over HTTP: what a GET or HEAD is answered with, and how its bytes get from the cache to the client.
import type { IncomingHttpHeaders } from "node:http";
import { SlicecastError } from "../../../adapters/errors.ts";
import { OriginError, type Range } from "../../../adapters/origins/exchange.ts";
import { keyOfPath, titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { type Grant, isOpen, mayView, refusal, type ViewingRule } from "../../playout/session/authorize.ts";
import type { Channel } from "../../titles/live/channel.ts";
import type { Channels } from "../../titles/live/channels.ts";
import { OFFSET_HEADER } from "../../titles/live/sources/http-source.ts";
import { type RequestTarget, withoutParameters } from "../request-target.ts";
import type { HttpViewings } from "../viewings/viewings.ts";
import { firstByteOf, LiveTransfer, LiveTransfers, liveHeaders, startIn } from "./live.ts";
import { Readers } from "./readers.ts";
import { describe, type Fields, headersFor } from "./representation.ts";
import { select, selectRange } from "./selection.ts";
import {
  FILL_DUE_IN,
  type Meter,
  ORIGIN_TIMEOUT,
  originTooSlow,
  Transfer,
  Transfers,
  WINDOW_BYTES,
} from "./transfer.ts";

/** Tries at an object that is replaced before the answer's first byte has left. */
const ATTEMPTS = 3;
const UNKNOWN_LENGTH = 10 ** 15;

export interface MediaOptions extends ViewingRule {
  readonly cache: Cache;
  readonly channels?: Channels | undefined;
  readonly viewings?: HttpViewings | undefined;
  /** Query parameters that are no part of the cache key; `*` is all. */
  readonly ignoreQuery?: readonly string[] | undefined;
}

export interface HttpStats {
  requests: number;
  hits: number;
  misses: number;
  /** By `authorize`, or for the lack of it. */
  refused: number;
  /** Cut short by the edge: the origin failed, or the client stopped reading. */
  aborted: number;
  sentBytes: number;
  active: number;
}

export interface MediaRequest {
  readonly method: string;
  readonly target: RequestTarget;
  readonly headers: IncomingHttpHeaders;
  readonly clientAddress: string;
}

export interface MediaResponse {
  readonly status: number;
  readonly headers: Fields;
  /** The body, with its first bytes ready. Whoever takes it must close it. */
  readonly transfer: Transfer | LiveTransfer | null;
}

/** The oldest answer that the client will take without the origin's word (RFC 9111, 5.2.1). */
function maxAgeOf({ "cache-control": control }: IncomingHttpHeaders): Seconds | undefined {
  const found = control && /(?:^|,)\s*(?:no-cache|max-age="?(\d+))/i.exec(control);
  return found ? Number(found[1] ?? 0) : undefined;
}

/** Behind a proxy every viewer has the proxy's address. The header is trusted only to tell viewers apart. */
const forwardedForOf = (headers: IncomingHttpHeaders) =>
  (headers["x-forwarded-for"] as string | undefined)?.slice(0, 64);

/** The bytes to ask for while the length is unknown. Where a suffix lies cannot be told yet. */
function wantOf(method: string, headers: IncomingHttpHeaders): Range | undefined {
  if (method !== "GET" || headers.range?.includes("=-")) return undefined;
  const { from, to } = selectRange(headers.range, UNKNOWN_LENGTH);
  return to > from ? { from, to: Math.min(to, from + WINDOW_BYTES) } : undefined;
}

/** Answers GET and HEAD from the cache. */
export class Media {
  readonly #options: MediaOptions;
  readonly #ignored: readonly string[];
  readonly #transfers: Transfers;
  readonly #live: LiveTransfers;
  readonly #readers: Readers;
  readonly #counts = { requests: 0, hits: 0, misses: 0, refused: 0 };
  /** Requests that wait for `authorize` or for the origin. */
  #forwarding = 0;

  constructor(options: MediaOptions) {
    this.#options = options;
    this.#ignored = options.ignoreQuery ?? [];
    this.#transfers = new Transfers(options.cache);
    this.#live = new LiveTransfers(options.cache.arena);
    this.#readers = new Readers(options.cache, (target) => this.keyOf(target));
  }

  /** It is not checked: the cache does that before it asks the origin, and so holds no bad key. */
  keyOf({ path, query }: RequestTarget): string {
    const kept = withoutParameters(query, this.#ignored);
    return kept === "" ? path.slice(1) : `${path.slice(1)}?${kept}`;
  }

  /** A plain hit is answered at once, without a promise. */
  answer(request: MediaRequest): MediaResponse | Promise<MediaResponse> {
    this.#counts.requests++;
    const key = this.keyOf(request.target);
    const version =
      isOpen(this.#options) &&
      !this.#options.channels?.find(key) &&
      this.#options.cache.peek(key, maxAgeOf(request.headers));
    const answer = version ? this.#answerFor(version, request) : undefined;
    if (answer !== undefined && !(answer instanceof Promise)) return answer;
    this.#forwarding++;
    return this.#forward(key, request, answer).finally(() => this.#forwarding--);
  }

  get isIdle(): boolean {
    return this.#forwarding === 0 && this.#transfers.active.length === 0;
  }

  stats(): HttpStats {
    const { aborted, sentBytes, active } = this.#transfers;
    const live = this.#live;
    return {
      ...this.#counts,
      aborted: aborted + live.aborted,
      sentBytes: sentBytes + live.sentBytes,
      active: active.length + live.active.size,
    };
  }

  close(): void {
    this.#transfers.close();
    this.#live.close();
  }

  async #forward(
    key: string,
    request: MediaRequest,
    begun: Promise<MediaResponse> | undefined,
  ): Promise<MediaResponse> {
    const options = this.#options;
    const { method, headers, clientAddress, target } = request;
    let grant: Grant | undefined;
    if (!isOpen(options)) {
      // Checked first, so that `authorize` never sees a title such as free/../paid.ts.
      const title = titleOfKey(keyOfPath(key));
      const verdict = await mayView(options, { kind: "http", title, clientAddress, headers, query: target.query });
      if (!verdict) {
        this.#counts.refused++;
        throw refusal(options);
      }
      if (verdict !== true) grant = verdict;
    }
    const channel = options.channels?.find(key);
    if (channel && !begun) return this.#answerLive(channel, request, grant);
    for (let attempt = 1; ; attempt++) {
      try {
        if (begun && attempt === 1) return await begun;
        this.#transfers.admit();
        const maxAge = attempt > 1 ? 0 : maxAgeOf(headers);
        const fresh = options.cache.peek(key, maxAge);
        const [version, forward] = fresh ? [fresh] : await this.#open(key, maxAge, wantOf(method, headers));
        return await this.#answerFor(version, request, forward, grant);
      } catch (error) {
        const changed = error instanceof SlicecastError && error.code === "title-changed";
        if (!changed || attempt === ATTEMPTS) throw this.#forViewer(error);
      }
    }
  }

  async #answerLive(channel: Channel, request: MediaRequest, grant: Grant | undefined): Promise<MediaResponse> {
    const start = startIn(request.target.query);
    await channel.untilReady();
    const meter = await this.#viewingOf(request, channel.window.ring.booking.version, grant);
    this.#live.admit();
    const offset = firstByteOf(channel, start, request.headers[OFFSET_HEADER]);
    this.#counts.hits++;
    const transfer = request.method === "GET" ? new LiveTransfer(this.#live, channel, offset, meter) : null;
    return { status: 200, headers: liveHeaders(channel, offset), transfer };
  }

  /** The viewing that a request belongs to. */
  #viewingOf({ method, headers, clientAddress, target }: MediaRequest, version: Version, grant: Grant | undefined) {
    if (method !== "GET") return undefined;
    const player = `${clientAddress} ${forwardedForOf(headers)} ${headers["user-agent"]?.slice(0, 256)}`;
    return this.#options.viewings?.enter({ player, clientAddress, path: target.path }, version, grant);
  }

  #answerFor(version: Version, request: MediaRequest, forward?: string, grant?: Grant) {
    const viewing = this.#viewingOf(request, version, grant);
    const client = forwardedForOf(request.headers) ?? request.clientAddress;
    return viewing instanceof Promise
      ? viewing.then((found) => this.#answerFrom(version, request, forward, client, found))
      : this.#answerFrom(version, request, forward, client, viewing);
  }

  #answerFrom(
    version: Version,
    request: MediaRequest,
    forward: string | undefined,
    client: string,
    meter: Meter | undefined,
  ): MediaResponse | Promise<MediaResponse> {
    const { cache } = this.#options;
    const { fields } = describe(version, cache.now);
    const selection = select(request.method, request.headers, fields, version.length);
    const { status, from, to } = selection;
    let transfer: Transfer | null = null;
    if (request.method === "GET" && to > from) {
      transfer = new Transfer(this.#transfers, version, from, to, this.#readers.follow(client, version, to), meter);
    }
    const fetching = transfer?.start();
    const reason = forward ?? (fetching && "partial");
    this.#counts[reason ? "misses" : "hits"]++;
    const headers = headersFor(fields, selection, version.length);
    headers.age = `${Math.floor(version.age(cache.now()))}`;
    headers["cache-status"] = reason ? `slicecast; fwd=${reason}` : "slicecast; hit";
    const answer = { status, headers, transfer };
    return fetching?.then(() => answer) ?? answer;
  }

  /** The version, and why the request went forward (RFC 9211, 2.2). */
  async #open(key: string, maxAge: Seconds | undefined, want: Range | undefined): Promise<[Version, string]> {
    const { cache } = this.#options;
    const fresh = maxAge !== undefined && cache.peek(key);
    const askedAt = cache.now();
    // A client that asks for the origin's word would not thank us for an old answer.
    const staleIfError = maxAge === undefined && "if-allowed";
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(originTooSlow()), ORIGIN_TIMEOUT * 1000);
    const wait = { deadline: askedAt + FILL_DUE_IN, signal: late.signal };
    const version = await cache.open(key, { ...wait, want, maxAge, staleIfError }).finally(() => clearTimeout(timer));
    return [version, fresh ? "request" : describe(version, cache.now).since < askedAt ? "stale" : "uri-miss"];
  }

  /** Where the origin saw only what the viewer sent, its refusal is of the viewer and no fault of the edge. */
  #forViewer(error: unknown): unknown {
    const refused = error instanceof OriginError && (error.status === 401 || error.status === 403);
    return refused && !this.#options.guarded
      ? new SlicecastError("forbidden", "The origin refused this request.")
      : error;
  }
}
