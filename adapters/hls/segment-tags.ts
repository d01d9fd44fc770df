// EXT-X-KEY and EXT-X-MAP, which hold for every segment up to the next of their kind (RFC 8216, 4.3.2.4 and 4.3.2.5).
import type { types } from "hls-parser";
import { invalid, isCount, parseLines, withoutQuery } from "./lines.ts";

export interface Resource {
  /** As the playlist spells it. */
  readonly uri: string;
  readonly range?: { readonly from: number; readonly to: number } | undefined;
}

/** AES-128 over the whole of a segment. */
export interface Encryption {
  /** Of the key. */
  readonly uri: string;
  /** Unset if it is the segment's media sequence number. */
  readonly iv: Uint8Array | undefined;
}

export interface InitSection extends Resource {
  readonly encryption: Encryption | undefined;
}

export function rangeOf(uri: string, byterange: types.Byterange | undefined, fallback?: number): Resource["range"] {
  if (!byterange) return undefined;
  const from = byterange.offset === -1 ? (fallback ?? -1) : byterange.offset;
  const to = from + byterange.length;
  if (isCount(from) && isCount(to) && to > from) return { from, to };
  throw invalid(`the EXT-X-BYTERANGE of ${withoutQuery(uri)} is empty, or has no offset and follows no other`);
}

/** hls-parser keeps one key of several, and forgets the order of a key and a map, so it gets them one by one. */
function parseTag(line: string): types.Segment | undefined {
  const padded = line.replace(/(?<=[:,]\s*IV=0X)[\dA-F]+/, (digits) => digits.padStart(32, "0"));
  const parsed = parseLines(["#EXT-X-TARGETDURATION:1", padded, "#EXTINF:1", "segment"]);
  return parsed.isMasterPlaylist ? undefined : parsed.segments[0];
}

const isIdentity = ({ format }: types.Key): boolean => !format || format.toLowerCase() === "identity";

export class SegmentTags {
  encryption: Encryption | undefined;
  init: InitSection | undefined;
  /** Why the segments that follow cannot be decrypted. */
  unsupported: string | undefined;
  /** A key tag since the last segment has given a key that anyone can use. The others are then alternatives to it. */
  #hasIdentity = false;

  read(line: string): void {
    if (!line.startsWith("#")) this.#hasIdentity = false;
    else if (/^#EXT-X-KEY(?::|$)/.test(line)) this.#readKey(parseTag(line)?.key);
    else if (/^#EXT-X-MAP(?::|$)/.test(line)) this.#readMap(parseTag(line)?.map);
  }

  #readKey(key: types.Key | undefined): void {
    if (!key?.method) throw invalid("an EXT-X-KEY has no METHOD");
    if (this.#hasIdentity && !isIdentity(key)) return;
    this.#hasIdentity = isIdentity(key);
    this.encryption = this.unsupported = undefined;
    if (key.method === "NONE") return;
    if (key.method !== "AES-128" || !isIdentity(key)) {
      const how = `METHOD=${key.method.slice(0, 40)}${isIdentity(key) ? "" : `, KEYFORMAT=${JSON.stringify(key.format?.slice(0, 60))}`}`;
      this.unsupported = `its segments are encrypted with ${isIdentity(key) ? "a method for players" : "DRM"} (${how}). Package it in the clear, or with METHOD=AES-128 and a key that the edge can fetch`;
      return;
    }
    const iv = key.iv && new Uint8Array(key.iv as ArrayBuffer);
    if (!key.uri) throw invalid("an EXT-X-KEY with METHOD=AES-128 has no URI");
    if (iv && iv.length !== 16) throw invalid("the IV of an EXT-X-KEY is not a hexadecimal number of 128 bits");
    this.encryption = { uri: key.uri, iv };
  }

  #readMap(map: types.MediaInitializationSection | undefined): void {
    if (!map?.uri) throw invalid("an EXT-X-MAP has no URI");
    this.init = { uri: map.uri, range: rangeOf(map.uri, map.byterange, 0), encryption: this.encryption };
  }
}
