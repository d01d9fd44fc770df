export type ErrorCode =
  | "invalid-option"
  | "invalid-request"
  | "unsupported-platform"
  | "unauthorized"
  | "forbidden"
  | "title-not-allowed"
  | "destination-not-allowed"
  | "title-not-found"
  | "session-not-found"
  | "multiplex-not-found"
  | "multiplex-conflict"
  | "channel-not-found"
  | "channel-conflict"
  | "source-unusable"
  | "destination-in-use"
  | "destination-unusable"
  | "session-conflict"
  | "session-over"
  | "session-moving"
  | "handover-conflict"
  | "handover-failed"
  | "handover-unconfirmed"
  | "not-transport-stream"
  | "invalid-capture"
  | "no-clock"
  | "no-such-program"
  | "no-keyframe"
  | "position-out-of-range"
  | "cannot-wind"
  | "rate-too-low"
  | "invalid-trace"
  | "invalid-playlist"
  | "unsupported-playlist"
  | "invalid-media"
  | "unsupported-media"
  | "origin-failed"
  | "title-changed"
  | "no-capacity"
  | "too-many-sessions"
  | "not-found"
  | "request-too-large"
  | "internal"
  | "cannot-listen"
  | "draining"
  | "closed";

/** A failure that a user can act on: a stable code, and a detail that names the cause. */
export class SlicecastError extends Error {
  override readonly name: string = "SlicecastError";
  readonly code: ErrorCode;
  readonly detail: string;

  constructor(code: ErrorCode, detail: string, options?: ErrorOptions) {
    super(`${code}: ${detail}`, options);
    this.code = code;
    this.detail = detail;
  }
}

/** Any error as a user is told of it. */
export function errorInfoOf(error: unknown): { code: string; detail: string } {
  if (error instanceof SlicecastError) return { code: error.code, detail: error.detail };
  return { code: "internal", detail: error instanceof Error ? error.message : String(error) };
}
