import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { problem } from "./problem.ts";

/** A request as Express and its like hand it on: with the body, if they have read it, and the client behind proxies. */
export type HostRequest = IncomingMessage & { body?: unknown; ip?: string | undefined };

function bodyOf(request: HostRequest): RequestInit["body"] {
  if (request.method === "GET" || request.method === "HEAD") return null;
  // Leaving the rest of a refused body unread must not destroy the socket that the refusal needs.
  if (!request.readableEnded) return request.iterator({ destroyOnReturn: false });
  const { body } = request;
  return typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body);
}

/** The same request on web standards. Its signal fires once the response is over or the client has gone. */
export function toWebRequest(request: HostRequest, response: ServerResponse, url: string): Request {
  const headers = new Headers();
  for (const [name, value] of Object.entries(request.headers)) {
    if (!name.startsWith(":")) headers.set(name, String(value));
  }
  if (request.readableEnded) for (const stale of ["content-length", "content-encoding"]) headers.delete(stale);
  const over = new AbortController();
  response.once("close", () => over.abort());
  const method = request.method as string;
  return new Request(url, { method, headers, body: bodyOf(request), duplex: "half", signal: over.signal });
}

/** Never throws: a failure is answered if it still can be, and else cuts the connection. */
export function writeWebResponse(answer: () => Response | Promise<Response>, response: ServerResponse): void {
  Promise.resolve()
    .then(answer)
    .catch(problem)
    .then(async ({ status, headers, body }) => {
      response.writeHead(status, Object.fromEntries(headers));
      if (body) await pipeline(Readable.fromWeb(body), response);
      else response.end();
    })
    .catch(() => response.destroy());
}
