import type { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { SlicecastError } from "../../adapters/errors.ts";
import { checkPlaylistSize, decompressed } from "../../adapters/hls/playlist.ts";
import { toWebRequest, writeWebResponse } from "../http/bridge.ts";
import { isControlPath, type Mountable } from "../http/mount.ts";
import { problem } from "../http/problem.ts";
import { parseTarget, withoutParameters } from "../http/request-target.ts";
import type { Channels } from "../titles/live/channels.ts";
import { expiryOf, type PlaylistSigning, signPlaylist } from "./play-signature.ts";
import { type PublishedOptions, publishStreams, type StreamServer } from "./published-streams.ts";

/** What the binding needs of node-media-server 4.4, which has neither types nor a plugin loader. */
export interface MediaServer {
  readonly httpServer: { readonly httpServer?: EventEmitter; readonly httpsServer?: EventEmitter };
}

/** Where the server keeps its settings. Its API replaces `config` with a new object. */
interface ServerContext extends StreamServer {
  readonly config: { readonly auth?: { readonly play?: boolean; readonly secret?: string } };
}

type Request = IncomingMessage & { originalUrl: string; baseUrl: string };
interface ExpressApp {
  use(prefix: string, handler: (request: Request, response: ServerResponse, next: () => void) => void): void;
}

const PLAYLIST = /\.m3u8?$/i;

/** From the very copy of the package that made this server. */
function coreOf(server: MediaServer): { context: ServerContext; logger: { warn(message: string): void } } {
  const main = Object.values(createRequire(import.meta.url).cache).find(
    (module) =>
      typeof module?.exports === "function" &&
      module.exports.name === "NodeMediaServer" &&
      server instanceof module.exports,
  );
  if (main) return { context: main.require("./core/context.js"), logger: main.require("./core/logger.js") };
  throw new SlicecastError(
    "invalid-option",
    "node-media-server's settings cannot be read, so viewers could not be checked. Use version 4.4, and do not bundle it.",
  );
}

/** The signed playlist differs from the origin's, so the viewer's ranges and validators do not apply to it. */
async function signedPlaylist(edge: Mountable, request: Request, response: ServerResponse, signing: PlaylistSigning) {
  const whole = new Request(toWebRequest(request, response, `http://edge${request.url}`), { method: "GET" });
  for (const name of [...whole.headers.keys()]) if (/^(?:range$|if-)/.test(name)) whole.headers.delete(name);
  const answer = await edge.fetch(whole, { incoming: request });
  if (!answer.ok) return answer;
  try {
    checkPlaylistSize(Number(answer.headers.get("content-length")));
  } catch (error) {
    await answer.body?.cancel();
    throw error;
  }
  const playlist = await decompressed(new Uint8Array(await answer.arrayBuffer()));
  const signed = await signPlaylist(playlist, signing);
  const headers = {
    "content-type": "application/vnd.apple.mpegurl",
    "content-length": `${signed.length}`,
    "cache-control": "private, no-store",
  };
  return new Response(signed, { headers });
}

export interface BindingOptions {
  readonly edge: Mountable & { readonly channels?: Channels };
  readonly prefix?: string;
  /** For the streams that are published to the server. `false` makes no channels of them. */
  readonly channels?: PublishedOptions | false;
}

const isBlank = (secret: string): boolean => !String(secret ?? "").trim();

/**
 * Adds the edge to the server's HTTP and HTTPS listeners, and makes channels of its streams. Both are behind its play
 * authentication as that stands at each request.
 */
export function slicecast(server: MediaServer, { edge, prefix = "/", channels = {} }: BindingOptions): void {
  const { httpServer, httpsServer } = server.httpServer;
  const app = (httpServer ?? httpsServer)?.listeners("request")[0] as unknown as ExpressApp | undefined;
  if (!app) throw new SlicecastError("invalid-option", 'node-media-server has no HTTP listener. Set its "http.port".');
  const { context, logger } = coreOf(server);

  function mayPlay(streamPath: string, query: string): boolean {
    const { play, secret = "" } = context.config.auth ?? {};
    // The extension is for `expiryOf` to take off, in place of a part of the name.
    return !play || (!isBlank(secret) && expiryOf(`${streamPath}.ts?${query}`, secret) !== undefined);
  }
  if (channels && edge.channels)
    publishStreams(
      { server: context, channels: edge.channels, mayPlay, warn: (message) => logger.warn(message) },
      channels,
    );

  app.use(prefix, (request, response, next) => {
    if (!edge.claims(request)) return next();
    const { path, query } = parseTarget(request.url as string);
    const { play, secret = "" } = context.config.auth ?? {};
    if (!play || isControlPath(path)) return edge.middleware(request, response, next);

    const refuse = (detail: string) =>
      writeWebResponse(() => problem(new SlicecastError("forbidden", detail)), response);
    if (isBlank(secret))
      return refuse('The server has "auth.play" on and no "auth.secret", so no viewer is served. Set the secret.');
    const expiry = expiryOf(request.originalUrl, secret);
    if (!expiry) return refuse('The "sign" parameter is missing, wrong or out of date.');

    // The signature is the viewer's credential: no part of the cache key, and not for the origin to see.
    request.url = `${path}?${withoutParameters(query, ["sign"])}`;
    response.setHeader("cache-control", "private");
    if (!PLAYLIST.test(path)) return edge.middleware(request, response, next);
    const signing = { path: request.baseUrl + path, prefix: request.baseUrl, expiry, secret };
    writeWebResponse(() => signedPlaylist(edge, request, response, signing), response);
  });
}

export default slicecast;
