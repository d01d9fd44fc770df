import type { IncomingHttpHeaders } from "node:http";
import fresh from "fresh";
import parseRanges from "range-parser";

export interface Validators {
  readonly etag?: string | undefined;
  readonly "last-modified"?: string | undefined;
}

/** The status that a request earns, and the bytes `[from, to)` that go with it. */
export interface Selection {
  readonly status: 200 | 206 | 304 | 412 | 416;
  readonly from: number;
  readonly to: number;
}

const isStrong = (etag: string | undefined): etag is string => etag !== undefined && !etag.startsWith("W/");

function isUnchanged(request: IncomingHttpHeaders, { etag, "last-modified": modified }: Validators): boolean {
  const { "if-match": tags, "if-unmodified-since": since } = request;
  if (tags !== undefined) return tags === "*" || (isStrong(etag) && tags.split(",").some((tag) => tag.trim() === etag));
  // A date that is missing or cannot be read sets no condition.
  return since === undefined || !(Date.parse(modified ?? "") > Date.parse(since));
}

function isClientCurrent(request: IncomingHttpHeaders, validators: Validators): boolean {
  const { "if-none-match": tags, "if-modified-since": since } = request;
  // Only these two: `fresh` never answers 304 to `no-cache`, which asks for revalidation and not for the body.
  return (
    (tags ?? since) !== undefined && fresh({ "if-none-match": tags, "if-modified-since": since }, { ...validators })
  );
}

function isRangeCurrent({ "if-range": held }: IncomingHttpHeaders, validators: Validators): boolean {
  return held === undefined || held === validators["last-modified"] || (held === validators.etag && isStrong(held));
}

/** What `Range` picks from `length` bytes. A server may ignore it (RFC 9110, 14.2), as here for disjoint ranges. */
export function selectRange(header: string | undefined, length: number): Selection {
  // Nearly every range is one plain stretch, and parsing it here is worth 1% of a small hit.
  const [, first, last] = (header && /^bytes=(\d+)-(\d*)$/.exec(header)) || [];
  const from = Number(first);
  const to = last ? Math.min(Number(last) + 1, length) : length;
  if (from < to) return { status: 206, from, to };

  const whole = { status: 200, from: 0, to: length } as const;
  if (header === undefined || length === 0 || !/^bytes=/i.test(header)) return whole;
  const ranges = parseRanges(length, header, { combine: header.includes(",") });
  // range-parser rejects a suffix longer than the object, which means all of it (RFC 9110, 14.1.2).
  if (ranges === -1)
    return /[=,]\s*-0*[1-9]/.test(header) ? { ...whole, status: 206 } : { status: 416, from: 0, to: 0 };
  const range = ranges !== -2 && ranges.length === 1 && ranges[0];
  return range ? { status: 206, from: range.start, to: range.end + 1 } : whole;
}

/** Weighs preconditions and then the range, in the order of RFC 9110, 13.2.2. */
export function select(
  method: string,
  request: IncomingHttpHeaders,
  validators: Validators,
  length: number,
): Selection {
  if (!isUnchanged(request, validators)) return { status: 412, from: 0, to: 0 };
  if (isClientCurrent(request, validators)) return { status: 304, from: 0, to: 0 };
  return selectRange(method === "GET" && isRangeCurrent(request, validators) ? request.range : undefined, length);
}
