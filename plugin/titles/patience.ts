import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import type { Clock, Seconds } from "../../adapters/time.ts";

const PATIENCE: Seconds = 300;
const RETRY_MS = 500;

/** Why work is aborted that nobody waits for any more. Without a reason, each abort makes an error, with its stack. */
export const CALLED_OFF = new SlicecastError("closed", "The work was called off.");

/** Tries again while the origin fails. An open or a probe gives up in seconds, but a playing stream outlasts an outage. */
export async function patiently<T>(now: Clock, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  for (const since = now(); ; await sleep(RETRY_MS, undefined, { signal })) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof SlicecastError && error.code === "origin-failed") || now() - since > PATIENCE) throw error;
    }
  }
}
