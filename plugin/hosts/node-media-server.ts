import { createHash, timingSafeEqual } from "node:crypto";
import type { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { SlicecastError } from "../../adapters/errors.ts";
import { writeWebResponse } from "../http/bridge.ts";
import { isControlPath, type Mountable } from "../http/mount.ts";
import { problem } from "../http/problem.ts";
import { parseTarget, withoutParameters } from "../http/request-target.ts";

/** What the binding needs of node-media-server 4.4, which has neither types nor a plugin loader. */
export interface MediaServer {
  readonly httpServer: { readonly httpServer?: EventEmitter; readonly httpsServer?: EventEmitter };
}

export interface MediaServerConfig {
  readonly auth?: { readonly play?: boolean; readonly secret?: string };
}

type Request = IncomingMessage & { originalUrl: string };
interface ExpressApp {
  use(prefix: string, handler: (request: Request, response: ServerResponse, next: () => void) => void): void;
}

/** The server's own scheme: `sign=EXPIRY-md5(PATH-EXPIRY-SECRET)`, where the path has no extension. */
function isSigned(url: string, secret: string): boolean {
  const { path, query } = parseTarget(url);
  const [, expiry, digest] = /^(\d+)-([\da-f]{32})$/.exec(new URLSearchParams(query).get("sign") ?? "") ?? [];
  if (!digest || Number(expiry) < Math.floor(Date.now() / 1000)) return false;
  const expected = createHash("md5").update(`${path.replace(/\.[^./]*$/, "")}-${expiry}-${secret}`);
  return timingSafeEqual(expected.digest(), Buffer.from(digest, "hex"));
}

/** Adds the edge to the server's HTTP and HTTPS listeners. `config` is the one that the server was made with. */
export function slicecast(
  server: MediaServer,
  { edge, config, prefix = "/" }: { edge: Mountable; config: MediaServerConfig; prefix?: string },
): void {
  const { httpServer, httpsServer } = server.httpServer;
  const app = (httpServer ?? httpsServer)?.listeners("request")[0] as unknown as ExpressApp | undefined;
  if (!app) throw new SlicecastError("invalid-option", 'node-media-server has no HTTP listener. Set its "http.port".');
  if (!config) throw new SlicecastError("invalid-option", 'Pass the server\'s "config": it holds the play secret.');

  app.use(prefix, (request, response, next) => {
    if (!edge.claims(request)) return next();
    const { path, query } = parseTarget(request.url as string);
    const secret = config.auth?.play && config.auth.secret;
    if (secret && !isControlPath(path)) {
      if (!isSigned(request.originalUrl, secret)) {
        const refusal = new SlicecastError("forbidden", 'The "sign" parameter is missing, wrong or out of date.');
        return writeWebResponse(() => problem(refusal), response);
      }
      // The signature is the viewer's credential: no part of the cache key, and not for the origin to see.
      request.url = `${path}?${withoutParameters(query, ["sign"])}`;
    }
    edge.middleware(request, response, next);
  });
}

export default slicecast;
