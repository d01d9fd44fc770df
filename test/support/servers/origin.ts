import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** Bytes, text, or something that makes any range on demand, such as a `SyntheticTitle`. */
export type Content = Uint8Array | string | { length: number; read(from: number, to: number): Uint8Array };

export interface LoggedRequest {
  /** As it came on the wire. */
  url: string;
  /** Decoded, without the leading slash or the query. */
  name: string;
  headers: IncomingHttpHeaders;
  /** The range that was asked for; `to` is exclusive. */
  from: number;
  to: number;
  status: number;
  /** Of the body, so far. */
  sent: number;
  over: boolean;
}

/** What to do to one answer. */
export interface Fault {
  /** Waits for this, or for so many milliseconds, before it answers. */
  wait?: Promise<unknown> | number;
  /** Answers with this status and no content. */
  status?: number;
  /** Added to the answer; `undefined` removes one. */
  headers?: Record<string, string | undefined>;
  /** `end` comes after so many bytes of the body; before the head if this is not set. */
  after?: number;
  end?: "reset" | "close" | "hang";
  /** Sends so many bytes every 10 ms. */
  trickle?: number;
  /** Answers with a range that starts this many bytes later than the one asked for. */
  shift?: number;
}

export interface OriginBehaviour {
  /** False ignores Range. */
  ranges?: boolean;
  /** False sends no Content-Length. */
  length?: boolean;
  validator?: "etag" | "weak" | "date" | "none";
  /** Sent with every answer. */
  headers?: Record<string, string>;
  fault?: ((request: LoggedRequest) => Fault | undefined | false) | undefined;
  tls?: { key: string; cert: string };
  port?: number;
}

const PIECE_BYTES = 64 << 10;

/** A real HTTP origin on loopback. Its behaviour can be changed while it runs: `origin.fault = () => ({ status: 503 })`. */
export async function startOrigin(contents: Record<string, Content> = {}, behaviour: OriginBehaviour = {}) {
  const files = new Map<string, { content: Exclude<Content, string>; revision: number }>();
  const requests: LoggedRequest[] = [];
  let revisions = 0;

  async function answer(request: IncomingMessage, response: ServerResponse) {
    const url = request.url ?? "";
    const range = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? "");
    const entry: LoggedRequest = {
      url,
      name: decodeURIComponent(url.slice(1).split("?")[0] ?? ""),
      headers: request.headers,
      from: Number(range?.[1] ?? 0),
      to: range?.[2] ? Number(range[2]) + 1 : Number.POSITIVE_INFINITY,
      status: 0,
      sent: 0,
      over: false,
    };
    requests.push(entry);
    response.on("close", () => {
      entry.over = true;
    });
    const fault = origin.fault?.(entry) || {};
    const breakOff = () => {
      if (fault.end === "reset") request.socket.resetAndDestroy();
      if (fault.end === "close") request.socket.end();
    };
    const begin = (status: number, own: Record<string, string | undefined> = {}) => {
      const headers = Object.entries({ ...own, ...origin.headers, ...fault.headers });
      entry.status = status;
      return response.writeHead(status, Object.fromEntries(headers.filter(([, value]) => value !== undefined)));
    };
    await (typeof fault.wait === "number" ? sleep(fault.wait) : fault.wait);
    if (fault.end && fault.after === undefined) return breakOff();
    const file = files.get(entry.name);
    if (fault.status || !file) return begin(fault.status ?? 404).end();

    const { content, revision } = file;
    const tag = `"${createHash("sha1").update(`${origin.port} ${revision}`).digest("hex").slice(0, 12)}"`;
    const etag = { etag: tag, weak: `W/${tag}`, date: undefined, none: undefined }[origin.validator];
    const modified = origin.validator === "date" ? new Date(1e12 + revision * 1000).toUTCString() : undefined;
    const validators = { etag, "last-modified": modified };
    const { "if-none-match": tagAsked, "if-modified-since": dateAsked } = request.headers;
    if ((etag && tagAsked === etag) || (modified && dateAsked === modified)) return begin(304, validators).end();

    const partial = origin.ranges && range !== null;
    if (partial && entry.from >= content.length) {
      return begin(416, { "content-range": `bytes */${content.length}` }).end();
    }
    const from = partial ? entry.from + (fault.shift ?? 0) : 0;
    const to = Math.min(partial ? entry.to + (fault.shift ?? 0) : content.length, content.length);
    begin(partial ? 206 : 200, {
      ...validators,
      "content-length": origin.length ? String(to - from) : undefined,
      "content-range": partial ? `bytes ${from}-${to - 1}/${origin.length ? content.length : "*"}` : undefined,
    }).flushHeaders();

    const stop = Math.min(to, from + (fault.after ?? to));
    async function* pieces() {
      for (let at = from; at < stop; at += fault.trickle ?? PIECE_BYTES) {
        const end = Math.min(stop, at + (fault.trickle ?? PIECE_BYTES));
        entry.sent += end - at;
        yield content instanceof Uint8Array ? content.subarray(at, end) : content.read(at, end);
        if (fault.trickle) await sleep(10);
      }
    }
    await pipeline(Readable.from(pieces(), { highWaterMark: 1 }), response, { end: stop === to });
    if (stop < to) response.write("", breakOff);
  }

  const listener = (request: IncomingMessage, response: ServerResponse) =>
    void answer(request, response).catch(() => response.destroy());
  const server = behaviour.tls ? createSecureServer(behaviour.tls, listener) : createServer(listener);
  server.keepAliveTimeout = 60_000;
  await once(server.listen(behaviour.port ?? 0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;

  const origin = {
    ranges: true,
    length: true,
    validator: "etag" as NonNullable<OriginBehaviour["validator"]>,
    headers: {},
    ...behaviour,
    port,
    /** With a slash at its end. */
    url: `${behaviour.tls ? "https" : "http"}://127.0.0.1:${port}/`,
    requests,
    connections: 0,
    /** Adds a file, or replaces it under a new validator. */
    set(name: string, content: Content): void {
      files.set(name, { content: typeof content === "string" ? Buffer.from(content) : content, revision: ++revisions });
    },
    delete: (name: string): boolean => files.delete(name),
    /** Body bytes sent, of one file or of all. */
    sentBytes: (name?: string): number =>
      requests.reduce((sum, request) => sum + (name === undefined || request.name === name ? request.sent : 0), 0),
    /** Refuses connections from now on, until `reopen`. */
    async close(): Promise<void> {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
    async reopen(): Promise<void> {
      await once(server.listen(port, "127.0.0.1"), "listening");
    },
  };
  server.on("connection", () => origin.connections++);
  for (const [name, content] of Object.entries(contents)) origin.set(name, content);
  return origin;
}

export type TestOrigin = Awaited<ReturnType<typeof startOrigin>>;
