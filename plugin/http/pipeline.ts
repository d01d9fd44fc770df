// HTTP: the one way in from every host. Media is answered by media/, and the control API by control/.
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { SlicecastError } from "../../adapters/errors.ts";
import type { Logger } from "../logger.ts";
import { cutResponse, type HostRequest, toWebRequest, writeWebResponse } from "./bridge.ts";
import { type Match, pathMatcher } from "./match.ts";
import { webBody, writeBody } from "./media/delivery.ts";
import { privately, yieldToHost } from "./media/host-headers.ts";
import { LiveTransfer } from "./media/live.ts";
import { type HttpStats, Media, type MediaOptions, type MediaResponse } from "./media/media.ts";
import type { Fields } from "./media/representation.ts";
import { isControlPath, type Mountable } from "./mount.ts";
import { problem } from "./problem.ts";
import { parseTarget, type RequestTarget } from "./request-target.ts";

/** The control API. `path`, like the request's URL, starts at `/_slicecast`. */
export type Control = (request: Request, path: string) => Promise<Response>;

export interface PipelineOptions extends MediaOptions {
  readonly match?: Match | undefined;
  readonly control?: Control | undefined;
  readonly logger: Logger;
  /** No host stands before the edge, so nobody else can have checked a viewer. */
  readonly isStandalone?: boolean | undefined;
}

export interface Pipeline extends Mountable {
  /** The cache key of a request for `/path?query`. */
  keyOf(target: string): string;
  /** Checks new rules, and gives the function that applies them. */
  prepare(rules: Pick<PipelineOptions, "match" | "authorize" | "guarded">): () => void;
  stats(): HttpStats;
  /** Whether no request for media is under way. */
  isIdle(): boolean;
  /** Cuts the responses under way. Call it before the cache closes, since sockets may hold views of the arena. */
  close(): void;
}

/** The second argument of a fetch handler, from Deno or from Hono on Node. */
interface Connection {
  readonly remoteAddr?: { readonly hostname?: string };
  readonly incoming?: HostRequest;
}

const NOT_OURS =
  'Only GET and HEAD of media are served. To serve this path, add it to "match"; that replaces the default list.';
const notOurs = () => problem(new SlicecastError("not-found", NOT_OURS));
const plainAddress = (address = "") => (address.startsWith("::ffff:") ? address.slice("::ffff:".length) : address);

/** The control API without media, and the last stop of every request that is not for media. */
function controlOnly(control: Control | undefined): Mountable {
  const claims: Mountable["claims"] = ({ url = "" }) => control !== undefined && isControlPath(parseTarget(url).path);
  return {
    claims,
    fetch: async (request) =>
      control && claims(request) ? control(request, parseTarget(request.url).path) : notOurs(),
    middleware(request, response, next) {
      if (!control || !claims(request)) return next ? next() : writeWebResponse(notOurs, response);
      const { path, query } = parseTarget(request.url as string);
      const url = `http://edge${path}${query && "?"}${query}`;
      writeWebResponse(() => control(toWebRequest(request, response, url), path), response);
    },
  };
}

/** One way through for every request, whichever kind of host it came by. */
export function createPipeline(given: PipelineOptions): Pipeline {
  const options = { ...given };
  const { logger } = options;
  const media = new Media(options);
  const others = controlOnly(options.control);
  let matches = pathMatcher(options.match);

  function isMedia(method: string | undefined, { path }: RequestTarget): boolean {
    if ((method !== "GET" && method !== "HEAD") || isControlPath(path)) return false;
    try {
      return matches(path);
    } catch (error) {
      logger.error({ err: error }, '"match" threw, so the request is left to the host');
      return false;
    }
  }

  function failure(error: unknown): Response {
    if (!(error instanceof SlicecastError)) logger.error({ err: error }, "an HTTP request failed");
    return problem(error);
  }

  function cut(transfer: MediaResponse["transfer"], error: unknown): void {
    if (transfer?.abort(error)) logger.warn({ err: error }, "an HTTP response was cut short");
  }

  /** What `authorize` or a host's login let through must not be kept by a cache in front, for the next who asks. */
  function finishHeaders(headers: Fields, request: IncomingHttpHeaders, host?: OutgoingHttpHeaders): Fields {
    if (host) yieldToHost(headers, host);
    const hasCredentials = (request.cookie ?? request.authorization) !== undefined;
    const hasLogin = !options.isStandalone && (hasCredentials || options.authorize === true);
    if (typeof options.authorize === "function" || (hasLogin && host?.["cache-control"] === undefined))
      headers["cache-control"] = privately(host?.["cache-control"] ?? headers["cache-control"]);
    return headers;
  }

  async function serve(request: HostRequest, response: ServerResponse, target: RequestTarget): Promise<void> {
    let transfer: MediaResponse["transfer"] = null;
    try {
      const { socket } = request;
      const clientAddress = plainAddress(request.ip ?? socket.remoteAddress);
      const given = media.answer({ method: request.method as string, target, headers: request.headers, clientAddress });
      const answer = given instanceof Promise ? await given : given;
      transfer = answer.transfer;
      if (socket.destroyed || response.destroyed) return void transfer?.close();
      const host = response.getHeaderNames().length > 0 ? response.getHeaders() : undefined;
      // Without chunks, the body can go straight from the arena. It ends with its connection.
      if (transfer instanceof LiveTransfer) response.useChunkedEncodingByDefault = false;
      response.writeHead(answer.status, finishHeaders(answer.headers, request.headers, host));
      if (!transfer) return void response.end();
      if (transfer instanceof LiveTransfer) return transfer.writeTo(response);
      const writing = writeBody(transfer, response);
      if (writing) await writing;
    } catch (error) {
      cut(transfer, error);
      if (response.headersSent) cutResponse(response);
      else writeWebResponse(() => failure(error), response);
    }
  }

  return {
    claims: (request) => isMedia(request.method, parseTarget(request.url ?? "")) || others.claims(request),

    middleware(request, response, next) {
      const target = parseTarget(request.url ?? "");
      if (isMedia(request.method, target)) void serve(request, response, target);
      else others.middleware(request, response, next);
    },

    async fetch(request, connection) {
      const target = parseTarget(request.url);
      if (!isMedia(request.method, target)) return others.fetch(request);
      try {
        const { remoteAddr, incoming } = (connection ?? {}) as Connection;
        const clientAddress = plainAddress(remoteAddr?.hostname ?? incoming?.ip ?? incoming?.socket.remoteAddress);
        const asked = { method: request.method, target, headers: Object.fromEntries(request.headers), clientAddress };
        const { status, headers, transfer } = await media.answer(asked);
        finishHeaders(headers, asked.headers);
        if (transfer instanceof LiveTransfer) return new Response(transfer.toWeb(), { status, headers });
        return new Response(transfer && webBody(transfer, (error) => cut(transfer, error)), { status, headers });
      } catch (error) {
        return failure(error);
      }
    },

    keyOf: (target) => media.keyOf(parseTarget(target)),
    prepare({ match, authorize, guarded }) {
      const matcher = pathMatcher(match);
      return () => {
        matches = matcher;
        Object.assign(options, { authorize, guarded });
      };
    },
    stats: () => media.stats(),
    isIdle: () => media.isIdle,
    close: () => media.close(),
  };
}
