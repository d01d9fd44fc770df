import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, SlicecastError } from "../../adapters/errors.ts";
import type { Clock, Seconds } from "../../adapters/time.ts";

const OUTAGE_TIMEOUT: Seconds = 300;
const RETRY_MS = 500;
export const PASSING: readonly ErrorCode[] = ["origin-failed", "no-capacity"];

/** Why work is aborted that nobody waits for any more. Without a reason, each abort makes an error, with its stack. */
export const CALLED_OFF = new SlicecastError("closed", "The work was cancelled.");

/** Tries again while the origin fails or memory is short. An open or a probe gives up in seconds, but a playing stream outlasts an outage. */
export async function patiently<T>(now: Clock, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  for (const since = now(); ; await sleep(RETRY_MS, undefined, { signal })) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof SlicecastError && PASSING.includes(error.code)) || now() - since > OUTAGE_TIMEOUT)
        throw error;
    }
  }
}
