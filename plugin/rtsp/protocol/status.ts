import { type ErrorCode, SlicecastError } from "../../../adapters/errors.ts";

/** RFC 2326, 7.1.1. */
export const PHRASES = {
  200: "OK",
  400: "Bad Request",
  403: "Forbidden",
  404: "Not Found",
  408: "Request Time-out",
  413: "Request Entity Too Large",
  415: "Unsupported Media Type",
  451: "Parameter Not Understood",
  453: "Not Enough Bandwidth",
  454: "Session Not Found",
  455: "Method Not Valid in This State",
  457: "Invalid Range",
  461: "Unsupported Transport",
  462: "Destination Unreachable",
  500: "Internal Server Error",
  501: "Not Implemented",
  502: "Bad Gateway",
  503: "Service Unavailable",
  505: "RTSP Version Not Supported",
  551: "Option Not Supported",
} as const;

export type Status = keyof typeof PHRASES;

/** A request that the protocol itself refuses. The message goes to the client. */
export class Refusal extends Error {
  readonly status: Status;
  readonly fields: Record<string, string>;

  constructor(status: Status, detail: string, fields = {}) {
    super(detail);
    this.status = status;
    this.fields = fields;
  }
}

const STATUSES: Partial<Record<ErrorCode, Status>> = {
  "invalid-request": 400,
  forbidden: 403,
  "title-not-allowed": 403,
  "destination-not-allowed": 403,
  "title-not-found": 404,
  "not-transport-stream": 415,
  "no-clock": 415,
  "no-such-program": 415,
  "invalid-playlist": 415,
  "unsupported-playlist": 415,
  "invalid-media": 415,
  "unsupported-media": 415,
  "no-capacity": 453,
  "too-many-sessions": 453,
  "rate-too-low": 453,
  "session-not-found": 454,
  "session-conflict": 455,
  "session-over": 455,
  "cannot-wind": 455,
  "no-keyframe": 457,
  "position-out-of-range": 457,
  // Players answer 461 by trying their next transport.
  "destination-in-use": 461,
  "destination-unusable": 462,
  "origin-failed": 502,
  "title-changed": 502,
  draining: 503,
  closed: 503,
};

export function refusalOf(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof SlicecastError) return new Refusal(STATUSES[error.code] ?? 500, error.message);
  return new Refusal(500, "The request failed. The edge's log has the cause.");
}
