import { SlicecastError } from "../../adapters/errors.ts";

const MAX_VIEWINGS = 5_000_000;
export const MAX_BITRATE = 1e10;

/** One uninterrupted stretch of viewing: a seek or a pause starts another. Times are whole milliseconds. */
export interface Viewing {
  readonly startMs: number;
  readonly watchMs: number;
  readonly title: string;
  readonly titleBytes: number;
  readonly bitrate: number;
  readonly offset: number;
}

export function append(trace: Viewing[], viewing: Viewing): void {
  if (trace.length === MAX_VIEWINGS) {
    throw new SlicecastError("invalid-trace", `a trace may have ${MAX_VIEWINGS} viewings. Simulate a shorter period.`);
  }
  if (viewing.watchMs > 0 && viewing.offset < viewing.titleBytes) trace.push(viewing);
}
