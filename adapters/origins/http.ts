import { unescape as decode } from "node:querystring";
import type { SecureContext } from "node:tls";
import { SlicecastError } from "../errors.ts";
import { unlessAborted } from "./abort.ts";
import { type Connection, connectionFactory, type Receiver } from "./connection.ts";
import {
  nameOf,
  type Origin,
  OriginError,
  type OriginRequest,
  parseHead,
  requestHeaders,
  type Sink,
} from "./exchange.ts";
import { escapeHighBytes, keyOfPath, keyUnder, outsideOrigin, WHOLE_URL } from "./keys.ts";

const MAX_REDIRECTS = 5;
/** So much of an error page is read to keep its connection. */
const MAX_DISCARDED_BYTES = 64 << 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

export type Sign = (url: URL) => string | URL | Promise<string | URL>;

export interface HttpOptions {
  /** With lower-case names. */
  headers: Record<string, string>;
  sign: Sign | undefined;
  secureContext: SecureContext | undefined;
}

/** A URL whose path is kept as the bytes it was, which `URL` would not do. */
interface Target {
  readonly origin: string;
  readonly path: string;
}

const hrefOf = ({ origin, path }: Target): string => origin + escapeHighBytes(path);
const targetOf = (url: URL): Target => ({ origin: url.origin, path: url.pathname + url.search });

/** Base URLs that hold the same titles, read by range on kept-alive connections. */
export class HttpOrigin implements Origin {
  readonly mirrors: number;
  readonly #bases: readonly URL[];
  readonly #options: HttpOptions;
  readonly #connect: (origin: string) => Connection;
  readonly #idle = new Map<string, Connection[]>();
  readonly #connections = new Set<Connection>();

  /** Each base's path ends in a slash. */
  constructor(bases: readonly URL[], options: HttpOptions) {
    this.mirrors = bases.length;
    this.#bases = bases;
    this.#options = options;
    this.#connect = connectionFactory(options.secureContext);
  }

  async get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
    const { key, mirror } = request;
    let target = this.#targetOf(key, this.#bases[mirror] as URL);
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const location = hops > 0 ? hrefOf(target) : undefined;
      const headers = { ...this.#headersFor(target, mirror), ...requestHeaders(request) };
      if (this.#options.sign) target = await signed(this.#options.sign, target, key, signal);

      let redirect: string | undefined;
      let failure: unknown;
      let discarded: number | undefined;
      const receiver: Receiver = {
        head(status, fields) {
          if (REDIRECTS.has(status)) redirect = fields.location;
          if (status >= 300) discarded = 0;
          if (redirect !== undefined) return;
          try {
            sink.head(parseHead(request, status, fields, location));
          } catch (error) {
            failure = error;
            if (discarded === undefined) throw error;
          }
        },
        write(bytes) {
          if (discarded === undefined) return sink.write(bytes);
          discarded += bytes.length;
          if (discarded > MAX_DISCARDED_BYTES) throw new RangeError();
        },
      };
      await this.#send(target, headers, receiver, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        if (discarded === undefined) failure ??= error instanceof SlicecastError ? error : broken(key, target, error);
      });
      if (failure) throw failure;
      if (redirect === undefined) return;
      target = this.#follow(key, target, redirect);
    }
    throw new OriginError("fault", key, `the origin redirects in a loop, or more than ${MAX_REDIRECTS} times`);
  }

  resolve(key: string, location: string | undefined, uri: string): string {
    const url = URL.parse(uri, location ?? hrefOf(this.#targetOf(key, this.#bases[0] as URL)));
    if (!url || !this.#isConfigured(url.origin)) throw outsideOrigin(key);
    for (const base of this.#bases) {
      const found = keyUnder(base, url);
      if (found !== undefined) return found;
    }
    return `${WHOLE_URL}${url.origin}/${keyOfPath(targetOf(url).path.slice(1))}`;
  }

  async close(): Promise<void> {
    this.#idle.clear();
    await Promise.all([...this.#connections].map((connection) => this.#drop(connection)));
  }

  #targetOf(key: string, base: URL): Target {
    if (key.startsWith(WHOLE_URL)) {
      const url = URL.parse(key.slice(WHOLE_URL.length));
      if (!url || !this.#isConfigured(url.origin)) throw outsideOrigin(key);
      return targetOf(url);
    }
    const query = base.search && (key.includes("?") ? `&${base.search.slice(1)}` : base.search);
    return { origin: base.origin, path: base.pathname + key + query };
  }

  /** A base URL's password goes to that host alone. */
  #headersFor(target: Target, mirror: number): Record<string, string> {
    const base = [this.#bases[mirror], ...this.#bases].find((base) => base?.origin === target.origin);
    if (!base?.username && !base?.password) return this.#options.headers;
    const credentials = Buffer.from(decode(`${base.username}:${base.password}`)).toString("base64");
    return { authorization: `Basic ${credentials}`, ...this.#options.headers };
  }

  #isConfigured(origin: string): boolean {
    return this.#bases.some((base) => base.origin === origin);
  }

  #follow(key: string, from: Target, location: string): Target {
    const url = URL.parse(escapeHighBytes(location), hrefOf(from));
    if (url && (url.origin === from.origin || this.#isConfigured(url.origin))) return targetOf(url);
    const host = url ? `${url.protocol}//${url.host}` : "an invalid URL";
    throw new OriginError("fault", key, `the origin redirects to ${host}, which is not among the hosts of "origin"`);
  }

  async #send(target: Target, headers: Record<string, string>, receiver: Receiver, signal: AbortSignal): Promise<void> {
    const idle = this.#idle.get(target.origin) ?? [];
    this.#idle.set(target.origin, idle);
    // The one used last has the widest congestion window.
    const connection = idle.pop() ?? this.#connect(target.origin);
    this.#connections.add(connection);
    try {
      await connection.get(target.path, headers, receiver, signal);
      idle.push(connection);
    } catch (error) {
      void this.#drop(connection);
      throw error;
    }
  }

  #drop(connection: Connection): Promise<void> {
    this.#connections.delete(connection);
    return connection.close();
  }
}

export async function signed(sign: Sign, target: Target, key: string, signal: AbortSignal): Promise<Target> {
  try {
    const url = await unlessAborted(sign(new URL(hrefOf(target))), signal);
    return targetOf(new URL(url));
  } catch (error) {
    signal.throwIfAborted();
    throw new OriginError("outage", key, `"sign" must return a URL, but failed with ${nameOf(error)}`);
  }
}

function broken(key: string, target: Target, error: unknown): OriginError {
  const name = nameOf(error);
  if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(name)) {
    return new OriginError("fault", key, `${target.origin} is not trusted (${name}). A private authority goes in "ca"`);
  }
  const cut = /^UND_ERR_(?:SOCKET|RES_CONTENT_LENGTH_MISMATCH)$/.test(name);
  return new OriginError("outage", key, `the connection to ${target.origin} ${cut ? "was cut" : `failed (${name})`}`);
}
