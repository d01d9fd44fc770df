import { unescape as decode } from "node:querystring";
import { SlicecastError } from "../errors.ts";

const MAX_KEY_LENGTH = 4096;

// A playlist's entry may have a key that no viewer can name. Such a key starts with words that each end in a space,
// which no request line or encoded title can hold.

/** The entry is under no base URL, and its whole URL follows. */
export const WHOLE_URL = "url ";
/** The entry has a path that a viewer may not ask for, such as a token with an encoded slash. */
const ENTRY = "entry ";
/** The entry is fetched with the cookies of one playlist. */
const COOKIE_SCOPE = /^cookies:([\w-]+) /;
const ENTRY_PREFIX = new RegExp(`^(?:${ENTRY}|${WHOLE_URL}https?://[\\w.:[\\]-]+/)`);

export const cookieScopeOf = (key: string): string | undefined => COOKIE_SCOPE.exec(key)?.[1];
export const withCookieScope = (key: string, scope: string): string => `cookies:${scope} ${key}`;
export const withoutCookieScope = (key: string): string => key.replace(COOKIE_SCOPE, "");

export const isViewable = (key: string): boolean => !key.includes(" ");

/** What a key asks the origin for: a path and query under the base, or `WHOLE_URL` and a URL. */
export function referenceOf(key: string): string {
  const unscoped = withoutCookieScope(key);
  return unscoped.startsWith(ENTRY) ? unscoped.slice(ENTRY.length) : unscoped;
}

/** The address of an origin that has none. It can never be resolved (RFC 6761), so nothing is sent there by mistake. */
export const LOCAL_ORIGIN = "http://origin.invalid";

/** Some servers ignore `;parameters`, or spaces, after the dots. */
const DOTS = /(?:^|[/\\])\.\.?\s*(?:[;/\\]|$)/;

/** Where a key or a title is quoted, its query is not: that may be a signature. */
export const pathOfKey = (key: string): string => referenceOf(key).split("?", 1)[0] as string;

export const isPlaylistName = (key: string): boolean => /^[^?]*\.m3u8?(?:\?|$)/i.test(key);

/** Paths and headers arrive as one character a byte, which `URL` would take for text and encode twice. */
export const escapeHighBytes = (wire: string): string =>
  wire.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);

/** A key as plain text, without its query. */
export const titleOfKey = (key: string): string => decode(escapeHighBytes(pathOfKey(key)));

/** Checks a path as it came on the wire (no leading slash, maybe a query), and returns it unchanged. */
export function keyOfPath(path: string): string {
  refuse(path, faultOf(path) ?? ambiguityOf(path));
  return path;
}

/** The key of a path that the origin or the operator wrote. It may have empty segments and encoded slashes. */
export function keyOfEntry(path: string): string {
  refuse(path, faultOf(path));
  return ambiguityOf(path) ? ENTRY + path : path;
}

export function keyOfUrl(url: URL): string {
  return `${WHOLE_URL}${url.origin}/${referenceOf(keyOfEntry(url.pathname.slice(1) + url.search))}`;
}

/** Throws unless it is a key that `keyOfPath` or `Origin.resolve` could have made. */
export function checkKey(key: string): void {
  const unscoped = withoutCookieScope(key);
  const path = unscoped.replace(ENTRY_PREFIX, "");
  if (path === unscoped) keyOfPath(path);
  else keyOfEntry(path);
}

/** Encodes a title. What browsers leave alone is left alone, so that sessions and HTTP viewers share one key. */
export function keyOfTitle(title: string): string {
  if (/\p{Surrogate}/u.test(title)) throw new SlicecastError("title-not-allowed", "The title is not valid Unicode.");
  return keyOfPath(encodeURI(title).replace(/[?#+;]/g, encodeURIComponent));
}

function refuse(path: string, fault: string | undefined): void {
  if (fault === undefined) return;
  throw new SlicecastError(
    "title-not-allowed",
    `${JSON.stringify(titleOfKey(path.slice(0, 200)))} ${fault}. A title is a path under the origin, such as films/a.ts.`,
  );
}

function faultOf(key: string): string | undefined {
  if (key.length > MAX_KEY_LENGTH) return `is longer than ${MAX_KEY_LENGTH} bytes when encoded`;
  if (/[^\x21-\x7e\x80-\xff]|#/.test(key)) return "has a character that must be percent-encoded";
  const path = pathOfKey(key);
  if (/(?:^|\/)$/.test(path)) return "is empty, or ends in a slash";
  if (/%5c|\\/i.test(path)) return "has a backslash";
  if (/%[01][\da-f]|%7f/i.test(path)) return "has a control character";
  // A proxy in front of the origin may decode once more than it should.
  if (DOTS.test(decode(decode(path)))) return 'has a "." or ".." segment';
  return undefined;
}

/** Servers differ on what these mean, so with them a viewer could get past `match` and `authorize`. */
function ambiguityOf(key: string): string | undefined {
  const path = pathOfKey(key);
  if (/(?:^|\/)\//.test(path)) return "is a URL, or has a slash too many";
  return /%2f/i.test(path) ? "has an encoded slash" : undefined;
}

/** The key of a URL that lies under `base`, whose path ends in a slash. */
export function keyUnder(base: URL, url: URL): string | undefined {
  if (url.origin !== base.origin || !url.pathname.startsWith(base.pathname)) return undefined;
  return keyOfEntry(url.pathname.slice(base.pathname.length) + url.search);
}

export const outsideOrigin = (key: string, advice = "Only an HTTP origin can lead to other hosts."): SlicecastError =>
  new SlicecastError("title-not-allowed", `${titleOfKey(key)} leads outside the origin. ${advice}`);

/** Follows a URI in an object of an origin that has no address of its own. */
export function resolveLocally(key: string, uri: string): string {
  const base = new URL(LOCAL_ORIGIN);
  const url = URL.parse(uri, base + escapeHighBytes(referenceOf(key)));
  const resolved = url && keyUnder(base, url);
  if (!resolved) throw outsideOrigin(key);
  return resolved;
}
