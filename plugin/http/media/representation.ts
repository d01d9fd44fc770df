import { lookup } from "mime-types";
import { pathOfKey } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Version } from "../../cache/cache.ts";
import type { Selection } from "./selection.ts";

export type Fields = Record<string, string>;

interface Description {
  /** The headers that every answer about the version has. */
  readonly fields: Readonly<Fields>;
  /** The origin's, which are a new object after each revalidation. */
  readonly source: Version["headers"];
  /** When the version was first served. */
  readonly since: Seconds;
}

const descriptions = new WeakMap<Version, Description>();

export function describe(version: Version, now: Clock): Description {
  const known = descriptions.get(version);
  const source = version.headers;
  if (known?.source === source) return known;
  // The registry of types gives .mts to a 3D format, and .key to slides.
  const path = pathOfKey(version.key)
    .replace(/\.mts$/i, ".ts")
    .replace(/\.key$/i, ".bin");
  const type = lookup(path) || "application/octet-stream";
  const fields: Fields = { "content-type": type, "accept-ranges": "bytes", ...source };
  if (version.growing) {
    // The origin's validators are those of one moment, and the object has moved on.
    for (const name of ["etag", "last-modified", "expires"]) delete fields[name];
    if (version.shared) fields["cache-control"] = "no-cache";
  }
  const description = { fields, source, since: known?.since ?? now() };
  descriptions.set(version, description);
  return description;
}

/** The headers of one answer, but for those that tell how the cache came by it. */
export function headersFor(fields: Readonly<Fields>, { status, from, to }: Selection, length: number): Fields {
  if (status === 412) return { "content-length": "0" };
  if (status === 416) return { "content-length": "0", "content-range": `bytes */${length}` };
  if (status === 304)
    return Object.fromEntries(Object.entries(fields).filter(([name]) => !name.startsWith("content-")));
  // Adding to a spread copy takes V8 five times as long.
  const headers: Fields = Object.assign({}, fields);
  headers["content-length"] = `${to - from}`;
  if (status === 206) headers["content-range"] = `bytes ${from}-${to - 1}/${length}`;
  return headers;
}
