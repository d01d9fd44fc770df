import type { SessionStore } from "../billing/session-store.ts";
import type { Cache } from "../cache/cache.ts";
import type { Logger } from "../logger.ts";
import type { Playout } from "../playout/playout.ts";
import type { UserLimits } from "../playout/session/user-limits.ts";
import type { Sessions } from "../rtsp/session/sessions.ts";

/** What both sides of a handover need of their edge. */
export interface HandoverParts {
  readonly cache: Cache;
  readonly playout: Playout;
  readonly users: UserLimits;
  readonly logger: Logger;
  rtsp(): Pick<Sessions, "resume" | "setups"> | undefined;
  store(): SessionStore | undefined;
  /** Whether the `multiplexes` option names it. */
  isConfigured(multiplex: string): boolean;
}
