import { SlicecastError } from "../../../adapters/errors.ts";
import type { Grant } from "./authorize.ts";
import type { SessionEvent } from "./request.ts";

/** Counts what each user is watching, over every protocol, and keeps that within their `maxSessions`. */
export class UserLimits {
  /** The ids of each user's sessions, from their admission to their end. */
  readonly #sessions = new Map<string, Set<string>>();

  /** Counts a session that is about to start, or throws. If it then never starts, `release` it. */
  admit({ user, maxSessions = Number.POSITIVE_INFINITY }: Grant, id: string): void {
    if ((this.#sessions.get(user)?.size ?? 0) < maxSessions) this.add(user, id);
    else
      throw new SlicecastError(
        "too-many-sessions",
        `This user has reached the limit on sessions (${maxSessions}). Stop one first.`,
      );
  }

  release(user: string, id: string): void {
    const ids = this.#sessions.get(user);
    if (ids?.delete(id) && ids.size === 0) this.#sessions.delete(user);
  }

  /** Sessions that nobody admitted here count too: those of the control API, and those that were resumed. */
  note({ type, session: { user, id } }: SessionEvent): void {
    if (user === undefined) return;
    if (type === "started") this.add(user, id);
    else if (type === "ended") this.release(user, id);
  }

  add(user: string, id: string): void {
    this.#sessions.set(user, (this.#sessions.get(user) ?? new Set<string>()).add(id));
  }
}
