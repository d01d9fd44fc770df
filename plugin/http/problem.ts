import { STATUS_CODES } from "node:http";
import { type ErrorCode, SlicecastError } from "../../adapters/errors.ts";

/** Whatever is not listed is a title that cannot be played as asked: 422. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  "invalid-option": 400,
  "invalid-request": 400,
  unauthorized: 401,
  forbidden: 403,
  "title-not-allowed": 403,
  "destination-not-allowed": 403,
  "not-found": 404,
  "title-not-found": 404,
  "session-not-found": 404,
  "multiplex-not-found": 404,
  "channel-not-found": 404,
  "channel-conflict": 409,
  "multiplex-conflict": 409,
  "destination-in-use": 409,
  "session-conflict": 409,
  "session-over": 409,
  "session-moving": 409,
  "handover-conflict": 409,
  "request-too-large": 413,
  "too-many-sessions": 429,
  internal: 500,
  "unsupported-platform": 500,
  "origin-failed": 502,
  "title-changed": 502,
  "handover-failed": 502,
  "handover-unconfirmed": 502,
  "no-capacity": 503,
  draining: 503,
  closed: 503,
};

const statusOf = (code: ErrorCode): number => STATUSES[code] ?? 422;

/** An RFC 9457 problem document. An error that is not ours may hold anything, so its text stays out of the answer. */
export function problem(error: unknown): Response {
  const { code, detail } =
    error instanceof SlicecastError ? error : new SlicecastError("internal", "The edge's log has the cause.");
  const status = statusOf(code);
  const headers = new Headers({ "content-type": "application/problem+json", "cache-control": "no-store" });
  if (status === 401) headers.set("www-authenticate", 'Bearer realm="slicecast"');
  return new Response(JSON.stringify({ title: STATUS_CODES[status], status, code, detail }), { status, headers });
}
