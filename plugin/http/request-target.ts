import { unescape as decode } from "node:querystring";

/** A request's target, as the bytes it was. */
export interface RequestTarget {
  /** With its leading slash. */
  readonly path: string;
  /** Without the `?`. */
  readonly query: string;
}

const AUTHORITY = /^[a-z][a-z\d+.-]*:\/\/[^/?]*\/?/i;

/** Takes a whole URL too. `new URL` would not do: it resolves dot segments and encodes anew. */
export function parseTarget(url: string): RequestTarget {
  const target = url.startsWith("/") ? url : url.replace(AUTHORITY, "/");
  const mark = target.indexOf("?");
  return mark < 0 ? { path: target, query: "" } : { path: target.slice(0, mark), query: target.slice(mark + 1) };
}

/** Drops the named parameters, or all for `*`. The rest keep their order and spelling, which a signature may cover. */
export function withoutParameters(query: string, names: readonly string[]): string {
  if (query === "" || names.length === 0) return query;
  if (names.includes("*")) return "";
  return query
    .split("&")
    .filter((parameter) => !names.includes(decode(parameter.split("=", 1)[0] as string)))
    .join("&");
}
