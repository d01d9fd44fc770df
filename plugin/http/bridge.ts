import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import { problem } from "./problem.ts";

/** A request as Express and its like hand it on: with the body, if they have read it, and the client behind proxies. */
export type HostRequest = IncomingMessage & { body?: unknown; ip?: string | undefined };

/**
 * `curl -d` calls its JSON a form, and a host's form parser then takes it apart. That can be undone only if it changed
 * nothing: an escape that it decoded shows in the length, but a space in a string may have been a plus sign.
 */
function jsonOfForm(form: object, length: number): string {
  const text = Object.entries(form)
    .map(([name, value]) => (value === "" ? name : `${name}=${value}`))
    .join("&");
  const hasSpace = text.match(/"(?:[^"\\]|\\.)*"?/g)?.some((string) => string.includes(" "));
  const isFlat = Object.values(form).every((value) => typeof value === "string");
  if (isFlat && !hasSpace && Buffer.byteLength(text) === length) return text;
  throw new SlicecastError(
    "invalid-request",
    'The host has read this body as a form, which may have changed it. Send "Content-Type: application/json".',
  );
}

function bodyOf(request: HostRequest): RequestInit["body"] {
  if (request.method === "GET" || request.method === "HEAD") return null;
  // Leaving the rest of a refused body unread must not destroy the socket that the refusal needs.
  if (!request.readableEnded) return request.iterator({ destroyOnReturn: false });
  const { body, headers } = request;
  if (typeof body === "string" || body instanceof Uint8Array) return body;
  const isForm = Object.keys(body ?? {}).some((name) => name.trimStart().startsWith("{"));
  return isForm ? jsonOfForm(body as object, Number(headers["content-length"])) : JSON.stringify(body);
}

/** Ends a response so that the client sees that it is not whole. Without an error, HTTP/2 resets with NO_ERROR. */
export function cutResponse(response: ServerResponse): void {
  response.destroy(response.req.httpVersionMajor > 1 ? new Error("The response was cut short.") : undefined);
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
    .catch(() => cutResponse(response));
}
