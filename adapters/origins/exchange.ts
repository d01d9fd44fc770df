import { type ErrorCode, SlicecastError } from "../errors.ts";
import { titleOfKey } from "./keys.ts";

/** With lower-case names. */
export type Fields = Readonly<Record<string, string | undefined>>;

export interface Range {
  readonly from: number;
  /** Exclusive. */
  readonly to: number;
}

export interface OriginRequest {
  readonly key: string;
  readonly mirror: number;
  readonly range: Range | undefined;
  /** `if-none-match` or `if-modified-since`. */
  readonly conditions?: Fields | undefined;
  /** The object is being appended to, so a change while it is read is no fault. */
  readonly growing: boolean;
}

/** The start of an answer whose body is the object's bytes `[from, to)`. A 304 or a 416 has none. */
export interface Head extends Range {
  readonly status: 200 | 206 | 304 | 416;
  readonly headers: Fields;
  /** Of the whole object, if the origin says. */
  readonly length: number | undefined;
  readonly mirror: number;
  /** Rises when the mirrors are replaced. What one server said of an object does not hold for the next in its place. */
  readonly generation?: number | undefined;
  /** Where redirects led. */
  readonly location?: string | undefined;
}

/** Takes one answer. A method that throws ends the exchange with that error. */
export interface Sink {
  head(head: Head): void;
  /** The bytes are valid only during the call. A promise asks for a pause, though a little more may still come. */
  write(bytes: Uint8Array): Promise<void> | undefined;
  /** Where the next bytes belong. An origin that can read straight into it does so, then passes that to `write`. */
  space(): Buffer | undefined;
}

export interface Origin {
  readonly mirrors: number;
  /** What its answers have as `generation` now. */
  readonly generation?: number;
  /** Settles only when it has stopped using the sink. An abort rejects with the signal's reason. */
  get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void>;
  /** The key of a URI found in the object `key`, which was served from `location` if it was redirected. */
  resolve(key: string, location: string | undefined, uri: string): string;
  close(): Promise<void>;
}

/** An outage may pass; a fault is an answer that makes no sense; a refusal is one that makes sense and says no. */
export type FailureKind = "outage" | "fault" | "refusal";

/** Names the title and the cause. It never holds a URL, a header or another error, as those may hold secrets. */
export class OriginError extends SlicecastError {
  readonly kind: FailureKind;
  /** The origin's, if it answered with an error. */
  readonly status: number | undefined;
  /** The seconds for which the origin asked to be left alone. */
  readonly retryAfter: number | undefined;

  constructor(
    kind: FailureKind,
    key: string,
    cause: string,
    more: { code?: ErrorCode; status?: number; retryAfter?: number | undefined } = {},
  ) {
    super(more.code ?? "origin-failed", `${titleOfKey(key)}: ${cause}.`);
    this.kind = kind;
    this.status = more.status;
    this.retryAfter = more.retryAfter;
  }
}

/** What may be said of someone else's error. */
export function nameOf(error: unknown): string {
  const { code, name } = Object(error) as { code?: unknown; name?: unknown };
  return [code, name].find((word): word is string => typeof word === "string" && /^\w{1,60}$/.test(word)) ?? "an error";
}

export function requestHeaders({ range, conditions }: OriginRequest): Record<string, string> {
  return {
    "accept-encoding": "identity",
    ...(range && { range: `bytes=${range.from}-${range.to - 1}` }),
    ...conditions,
  };
}

/** Reads an HTTP answer's head; throws unless it is a sound answer to the request. */
export function parseHead(
  request: OriginRequest,
  status: number,
  headers: Fields,
  { location, advice }: { location?: string | undefined; advice?: string | undefined } = {},
): Head {
  const { key, mirror, range } = request;
  const head = { headers, mirror, location, from: 0, to: 0, length: undefined };
  if ((status === 304 && request.conditions) || (status === 416 && range)) return { ...head, status };
  const size = /^\d{1,15}$/.test(headers["content-length"] ?? "") ? Number(headers["content-length"]) : undefined;
  if (status === 200) return { ...head, status, to: size ?? Number.POSITIVE_INFINITY, length: size };
  if (status !== 206) throw statusError(key, status, headers, advice);

  const parts = /^bytes (\d{1,15})-(\d{1,15})\/(?:(\d{1,15})|\*)$/i.exec(headers["content-range"] ?? "");
  const [from, to] = [Number(parts?.[1]), Number(parts?.[2]) + 1];
  const length = parts?.[3] === undefined ? undefined : Number(parts[3]);
  const wanted = range?.from ?? 0;
  if (from <= wanted && wanted < to && to <= (length ?? to) && (size ?? to - from) === to - from) {
    return { ...head, status, from, to, length };
  }
  throw new OriginError("fault", key, `the origin was asked for the bytes from ${wanted} and sent the wrong range`);
}

/** Retry-After is a number of seconds or a date, which is on the origin's clock (RFC 9110, 10.2.3). */
function retryAfterOf({ "retry-after": after = "", date = "" }: Fields): number | undefined {
  const seconds = /^\d+$/.test(after) ? Number(after) : (Date.parse(after) - (Date.parse(date) || Date.now())) / 1000;
  return seconds > 0 ? seconds : undefined;
}

function statusError(
  key: string,
  status: number,
  headers: Fields,
  ifDenied = 'Check "originHeaders" and "sign"',
): OriginError {
  if (status === 404 || status === 410) {
    return new OriginError("refusal", key, `the origin has no such title (${status})`, {
      code: "title-not-found",
      status,
    });
  }
  const kind = status >= 500 || status === 408 || status === 429 ? "outage" : status >= 400 ? "refusal" : "fault";
  const advice = status === 401 || status === 403 ? `. ${ifDenied}` : "";
  const retryAfter = kind === "outage" ? retryAfterOf(headers) : undefined;
  return new OriginError(kind, key, `the origin answered ${status}${advice}`, { status, retryAfter });
}
