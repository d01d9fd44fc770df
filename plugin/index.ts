export { type ErrorCode, SlicecastError } from "../adapters/errors.ts";
export type { EdgeOptions } from "./config.ts";
export { createEdge, type Edge } from "./edge.ts";
export type { Logger } from "./logger.ts";
export type { Authorize, Grant, Viewing } from "./playout/session/authorize.ts";
export type { PlayRequest, SessionEvent, SessionInfo } from "./playout/session/request.ts";
export type { Session } from "./playout/session/session.ts";
export type { EdgeStats } from "./stats.ts";
