import { createHash } from "node:crypto";
import { CookieJar } from "tough-cookie";
import type { Fields } from "./exchange.ts";
import { cookieScopeOf, isPlaylistName, withCookieScope } from "./keys.ts";
import { hrefOf, type Target } from "./target.ts";

/** Playlists whose cookies are kept. The one that has gone longest unused is forgotten first. */
const MAX_SCOPES = 10_000;
/** For one playlist and host. Servers refuse a much longer header. */
const MAX_COOKIE_BYTES = 8 << 10;

/** A jar for each scheme, host and port, so that not even a `Domain` attribute takes a cookie elsewhere. */
type Jars = Map<string, CookieJar>;

/** The cookies of one request and its redirects. */
export interface RequestCookies {
  headerFor(target: Target): string | undefined;
  receive(target: Target, fields: Fields): void;
}

const scopeOf = (key: string): string =>
  cookieScopeOf(key) ?? createHash("sha256").update(key).digest("base64url").slice(0, 22);

function store(jars: Jars, target: Target, lines: readonly string[]): void {
  const jar = jars.get(target.origin) ?? new CookieJar();
  jars.set(target.origin, jar);
  const put = () => {
    for (const line of lines) jar.setCookieSync(line, hrefOf(target), { ignoreError: true });
  };
  const bytes = () => jar.serializeSync()?.cookies.reduce((sum, { key, value }) => sum + `${key}=${value}; `.length, 0);
  put();
  if ((bytes() ?? 0) <= MAX_COOKIE_BYTES) return;
  jar.removeAllCookiesSync();
  put();
}

/**
 * Keeps the cookies that a playlist sets, for that playlist and what it lists. Its entries get keys of their own, so
 * what was fetched with a cookie is never given to someone who did not come through the playlist.
 */
export class PlaylistCookies {
  readonly #scopes = new Map<string, Jars>();

  of(key: string): RequestCookies {
    let jars = this.#find(key);
    return {
      headerFor: (target) => jars?.get(target.origin)?.getCookieStringSync(hrefOf(target)),
      receive: (target, { "set-cookie": lines, "content-type": type = "" }) => {
        if (lines) {
          jars ??= this.#find(key) ?? new Map();
          store(jars, target, lines.split("\n"));
        }
        if (!jars) return;
        const isPlaylist = isPlaylistName(key) || isPlaylistName(target.path) || /mpegurl/i.test(type);
        if (isPlaylist) this.#keep(scopeOf(key), jars);
      },
    };
  }

  /** The key under which an entry of `playlist` is fetched. */
  inherit(playlist: string, entry: string): string {
    return cookieScopeOf(playlist) || this.#find(playlist) ? withCookieScope(entry, scopeOf(playlist)) : entry;
  }

  #find(key: string): Jars | undefined {
    if (this.#scopes.size === 0) return undefined;
    const scope = scopeOf(key);
    const jars = this.#scopes.get(scope);
    if (jars) this.#keep(scope, jars);
    return jars;
  }

  #keep(scope: string, jars: Jars): void {
    this.#scopes.delete(scope);
    this.#scopes.set(scope, jars);
    if (this.#scopes.size > MAX_SCOPES) this.#scopes.delete(this.#scopes.keys().next().value as string);
  }
}
