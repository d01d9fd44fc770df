import type { SecureContext } from "node:tls";
import { SlicecastError } from "../errors.ts";
import { type Connection, connectionFactory, type Receiver } from "./connection.ts";
import type { PlaylistCookies } from "./cookies.ts";
import {
  nameOf,
  type Origin,
  OriginError,
  type OriginRequest,
  parseHead,
  requestHeaders,
  type Sink,
} from "./exchange.ts";
import { escapeHighBytes, keyOfUrl, keyUnder, outsideOrigin, referenceOf, WHOLE_URL } from "./keys.ts";
import { type Base, type Credentials, hrefOf, signed, type Target, targetOf } from "./target.ts";

const MAX_REDIRECTS = 5;
/** So much of an error page is read to keep its connection. */
const MAX_DISCARDED_BYTES = 64 << 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

export interface HttpOptions extends Credentials {
  readonly secureContext: SecureContext | undefined;
  readonly cookies: PlaylistCookies;
  readonly isRedirectHost: (url: URL) => boolean;
}

const howToAllow = (url: URL | null): string =>
  url && /^https?:$/.test(url.protocol)
    ? `To allow it, add ${url.origin} to "redirectHosts" (--redirect-hosts)`
    : "It is not an http:// or https:// URL";

/** Base URLs that hold the same titles, read by range on kept-alive connections. */
export class HttpOrigin implements Origin {
  readonly mirrors: number;
  readonly #bases: readonly Base[];
  readonly #options: HttpOptions;
  readonly #cookies: PlaylistCookies;
  readonly #connect: (origin: string) => Connection;
  readonly #idle = new Map<string, Connection[]>();
  readonly #connections = new Set<Connection>();

  constructor(bases: readonly Base[], options: HttpOptions) {
    this.mirrors = bases.length;
    this.#bases = bases;
    this.#options = options;
    this.#cookies = options.cookies;
    this.#connect = connectionFactory(options.secureContext);
  }

  async get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
    const { key, mirror } = request;
    const base = this.#bases[mirror] as Base;
    const cookies = this.#cookies.of(key);
    let target = this.#targetOf(key, base);
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const location = hops > 0 ? hrefOf(target) : undefined;
      const { sent, headers } = await this.#authenticate(target, base, key, signal);
      const cookie = cookies.headerFor(target);
      if (cookie) headers.cookie = headers.cookie ? `${headers.cookie}; ${cookie}` : cookie;

      let redirect: string | undefined;
      let failure: unknown;
      let discarded: number | undefined;
      const receiver: Receiver = {
        head(status, fields) {
          cookies.receive(target, fields);
          if (REDIRECTS.has(status)) redirect = fields.location;
          if (status >= 300) discarded = 0;
          if (redirect !== undefined) return;
          try {
            sink.head(parseHead(request, status, fields, { location, advice: base.advice }));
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
      await this.#send(sent, { ...headers, ...requestHeaders(request) }, receiver, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        if (discarded === undefined) failure ??= error instanceof SlicecastError ? error : broken(key, target, error);
      });
      if (failure) throw failure;
      if (redirect === undefined) return;
      target = this.#follow(key, sent, redirect);
    }
    throw new OriginError("fault", key, `the origin redirects in a loop, or more than ${MAX_REDIRECTS} times`);
  }

  resolve(key: string, location: string | undefined, uri: string): string {
    const url = URL.parse(uri, location ?? hrefOf(this.#targetOf(key, this.#bases[0] as Base)));
    if (!url || !this.#mayReach(url)) throw outsideOrigin(key, `${howToAllow(url)}.`);
    let entry: string | undefined;
    for (const base of this.#bases) entry ??= keyUnder(base.url, url);
    return this.#cookies.inherit(key, entry ?? keyOfUrl(url));
  }

  async close(): Promise<void> {
    this.#idle.clear();
    await Promise.all([...this.#connections].map((connection) => this.#drop(connection)));
  }

  #targetOf(key: string, { url: base }: Base): Target {
    const reference = referenceOf(key);
    if (reference.startsWith(WHOLE_URL)) {
      const url = URL.parse(reference.slice(WHOLE_URL.length));
      if (!url || !this.#mayReach(url)) throw outsideOrigin(key, `${howToAllow(url)}.`);
      return targetOf(url);
    }
    const query = base.search && (reference.includes("?") ? `&${base.search.slice(1)}` : base.search);
    return { origin: base.origin, path: base.pathname + reference + query };
  }

  /** `originHeaders` and `sign` are for the mirror that was asked, and for no other host that its answers lead to. */
  async #authenticate(target: Target, asked: Base, key: string, signal: AbortSignal) {
    const { headers, sign } = this.#options;
    const isAsked = target.origin === asked.url.origin;
    const wanted = isAsked && sign ? await signed(sign, target, key, signal) : target;
    const base = [asked, ...this.#bases].find(({ url }) => url.origin === wanted.origin);
    const own = await base?.authenticate?.(wanted);
    const given = isAsked ? headers : { "user-agent": headers["user-agent"] as string };
    return { sent: own?.target ?? wanted, headers: { ...own?.headers, ...given } as Record<string, string> };
  }

  #mayReach(url: URL): boolean {
    // The origin of a blob: URL is that of the URL inside it.
    if (!/^https?:$/.test(url.protocol)) return false;
    return this.#bases.some((base) => base.url.origin === url.origin) || this.#options.isRedirectHost(url);
  }

  #follow(key: string, from: Target, location: string): Target {
    const url = URL.parse(escapeHighBytes(location), hrefOf(from));
    if (url && (url.origin === from.origin || this.#mayReach(url))) return targetOf(url);
    const host = url ? `${url.protocol}//${url.host}` : "an invalid URL";
    const cause = `the origin redirects to ${host}, which is not among the allowed hosts. ${howToAllow(url)}`;
    throw new OriginError("fault", key, cause);
  }

  async #send(target: Target, headers: Record<string, string>, receiver: Receiver, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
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

function broken(key: string, target: Target, error: unknown): OriginError {
  const name = nameOf(error);
  if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(name)) {
    return new OriginError("fault", key, `${target.origin} is not trusted (${name}). A private authority goes in "ca"`);
  }
  const cut = /^UND_ERR_(?:SOCKET|RES_CONTENT_LENGTH_MISMATCH)$/.test(name);
  return new OriginError("outage", key, `the connection to ${target.origin} ${cut ? "was cut" : `failed (${name})`}`);
}
