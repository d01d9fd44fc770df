import { unescape as decode } from "node:querystring";
import { SlicecastError } from "../errors.ts";

const MAX_KEY_LENGTH = 4096;

/**
 * Starts the key of a playlist entry that is on a configured host but under no base URL; the whole URL follows.
 * No request line or encoded title can hold a space, so only `Origin.resolve` can make such a key.
 */
export const WHOLE_URL = "url ";
const WHOLE_URL_HOST = new RegExp(`^${WHOLE_URL}https?://[\\w.:[\\]-]+/`);

/** The address of an origin that has none. It can never be resolved (RFC 6761), so nothing is sent there by mistake. */
export const LOCAL_ORIGIN = "http://origin.invalid";

/** Some servers ignore `;parameters`, or spaces, after the dots. */
const DOTS = /(?:^|[/\\])\.\.?\s*(?:[;/\\]|$)/;

/** Where a key or a title is quoted, its query is not: that may be a signature. */
export const pathOfKey = (key: string): string => key.split("?", 1)[0] as string;

/** Paths and headers arrive as one character a byte, which `URL` would take for text and encode twice. */
export const escapeHighBytes = (wire: string): string =>
  wire.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);

/** A key as plain text, without its query. */
export const titleOfKey = (key: string): string => decode(escapeHighBytes(pathOfKey(key)));

/** Checks a path as it came on the wire (no leading slash, maybe a query), and returns it unchanged. */
export function keyOfPath(path: string): string {
  const fault = faultOf(path);
  if (fault === undefined) return path;
  throw new SlicecastError(
    "title-not-allowed",
    `${JSON.stringify(titleOfKey(path.slice(0, 200)))} ${fault}. A title is a path under the origin, such as films/a.ts.`,
  );
}

/** Throws unless it is a key that `keyOfPath` or `Origin.resolve` could have made. */
export function checkKey(key: string): void {
  keyOfPath(key.replace(WHOLE_URL_HOST, ""));
}

/** Encodes a title. What browsers leave alone is left alone, so that sessions and HTTP viewers share one key. */
export function keyOfTitle(title: string): string {
  if (/\p{Surrogate}/u.test(title)) throw new SlicecastError("title-not-allowed", "The title is not valid Unicode.");
  return keyOfPath(encodeURI(title).replace(/[?#+;]/g, encodeURIComponent));
}

function faultOf(key: string): string | undefined {
  if (key.length > MAX_KEY_LENGTH) return `is longer than ${MAX_KEY_LENGTH} bytes when encoded`;
  if (/[^\x21-\x7e\x80-\xff]|#/.test(key)) return "has a character that must be percent-encoded";
  const path = pathOfKey(key);
  if (/(?:^|\/)(?:\/|$)/.test(path)) return "is empty, is a URL, or has a slash too many";
  if (/%2f|%5c|\\/i.test(path)) return "has a backslash or an encoded slash";
  if (/%[01][\da-f]|%7f/i.test(path)) return "has a control character";
  // A proxy in front of the origin may decode once more than it should.
  if (DOTS.test(decode(decode(path)))) return 'has a "." or ".." segment';
  return undefined;
}

/** The key of a URL that lies under `base`, whose path ends in a slash. */
export function keyUnder(base: URL, url: URL): string | undefined {
  if (url.origin !== base.origin || !url.pathname.startsWith(base.pathname)) return undefined;
  return keyOfPath(url.pathname.slice(base.pathname.length) + url.search);
}

export const outsideOrigin = (key: string): SlicecastError =>
  new SlicecastError("title-not-allowed", `${titleOfKey(key)} leads outside the origin. Add that host to "origin".`);

/** Follows a URI in an object of an origin that has no address of its own. */
export function resolveLocally(key: string, uri: string): string {
  const base = new URL(LOCAL_ORIGIN);
  const url = URL.parse(uri, base + escapeHighBytes(key));
  const resolved = url && keyUnder(base, url);
  if (!resolved) throw outsideOrigin(key);
  return resolved;
}
