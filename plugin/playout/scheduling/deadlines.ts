// How long a call may wait for the origin. A stream that runs waits far longer, since nobody waits for its answer.
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Ticker } from "./ticker.ts";

/** For opening a title, and again for finding where to start in it. */
export const START_TIMEOUT: Seconds = 30;
export const BUTTON_TIMEOUT: Seconds = 15;

/** Gives `work`'s result, or else calls `giveUp` after `timeout` and fails. */
export function within<T>(ticker: Ticker, timeout: Seconds, work: Promise<T>, giveUp?: () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const alarm = ticker.alarm(() => {
      alarm.cancel();
      reject(new SlicecastError("origin-failed", `The origin did not deliver the title within ${timeout} s.`));
      giveUp?.();
    });
    alarm.set(ticker.now() + timeout);
    work.finally(alarm.cancel).then(resolve, reject);
  });
}
