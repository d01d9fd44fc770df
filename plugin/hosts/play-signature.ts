// node-media-server's play signature: `sign=EXPIRY-md5(PATH-EXPIRY-SECRET)`, where the path has no extension.
import { createHash, timingSafeEqual } from "node:crypto";
import { mapUris, rawLinesOf } from "../../adapters/hls/uris.ts";
import { escapeHighBytes } from "../../adapters/origins/keys.ts";
import { inTurns } from "../http/in-turns.ts";
import { parseTarget } from "../http/request-target.ts";

const LINES_PER_TURN = 500;
/** Stands for the server's own address, which cannot be known behind a proxy. */
const SELF = "http://server.invalid";

const digestOf = (path: string, expiry: string, secret: string): string =>
  createHash("md5")
    .update(`${path.replace(/\.[^./]*$/, "")}-${expiry}-${secret}`)
    .digest("hex");

/** When the URL's signature ends; undefined if it is missing, wrong or out of date. */
export function expiryOf(url: string, secret: string): string | undefined {
  const { path, query } = parseTarget(url);
  const [, expiry, digest] = /^(\d+)-([\da-f]{32})$/.exec(new URLSearchParams(query).get("sign") ?? "") ?? [];
  if (!expiry || !digest || Number(expiry) < Math.floor(Date.now() / 1000)) return undefined;
  return timingSafeEqual(Buffer.from(digestOf(path, expiry, secret)), Buffer.from(digest)) ? expiry : undefined;
}

export interface PlaylistSigning {
  /** The playlist's, as the viewer asked for it. */
  readonly path: string;
  /** Only what lies under it is signed, so that a playlist opens none of the server's own streams. */
  readonly prefix: string;
  readonly expiry: string;
  readonly secret: string;
}

/** Signs each entry of a playlist, since players do not pass a playlist's query on to what it lists. */
export async function signPlaylist(playlist: Uint8Array, { path, prefix, expiry, secret }: PlaylistSigning) {
  function signed(uri: string): string {
    const url = URL.parse(uri, SELF + escapeHighBytes(path));
    if (url?.origin !== SELF || !url.pathname.startsWith(`${prefix}/`)) return uri;
    // Spelt out, so that every player asks for the very path that was signed.
    const spelt = (uri.split(/[?#]/, 1)[0] as string).replaceAll(" ", "%20");
    return `${spelt}${url.search ? `${url.search}&` : "?"}sign=${expiry}-${digestOf(url.pathname, expiry, secret)}`;
  }
  const pieces = [];
  for await (const some of inTurns(rawLinesOf(playlist), LINES_PER_TURN))
    pieces.push(some.map((line) => mapUris(line, signed)).join("\n"));
  return Buffer.from(pieces.join("\n"), "latin1");
}
