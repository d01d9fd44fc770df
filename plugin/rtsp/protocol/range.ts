import type { Seconds } from "../../../adapters/time.ts";
import { FASTEST_SCALE } from "../../playout/session/request.ts";
import { Refusal } from "./status.ts";

/** A side that is undefined means "from where it is" or "to the end". */
export interface Range {
  readonly from: Seconds | undefined;
  readonly to: Seconds | undefined;
}

/** Normal play time (RFC 2326, 3.6), and the words that IPTV boxes use in its place. */
const WORDS = new Map([
  ["", undefined],
  ["now", undefined],
  ["current", undefined],
  ["beginning", 0],
  ["end", Number.POSITIVE_INFINITY],
]);

function parseTime(text: string): Seconds | undefined {
  if (WORDS.has(text)) return WORDS.get(text);
  if (!/^(\d+:\d\d?:)?\d+(\.\d*)?$/.test(text))
    throw new Refusal(457, "A range is npt=FROM-[TO], in seconds or h:mm:ss, or now, beginning or end.");
  return text.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
}

/** Reads a Range header, or the bare `FROM-TO` of a playlist item. */
export function parseRange(text = ""): Range {
  const [, from = "", to = ""] = /^(?:npt *[=:])?([^-;]*)-?([^;]*)/.exec(text.toLowerCase()) ?? [];
  return { from: parseTime(from.trim()), to: parseTime(to.trim()) };
}

export const formatTime = (time: Seconds): string => time.toFixed(3);

/** The end is left open where it is not known. */
export const formatRange = (from: Seconds, to?: Seconds): string =>
  `npt=${formatTime(from)}-${to === undefined ? "" : formatTime(to)}`;

export function parseScale(text = "1"): number {
  const scale = Number(text);
  if (!Number.isFinite(scale) || scale === 0) throw new Refusal(400, "Scale must be a number other than 0.");
  return Math.max(-FASTEST_SCALE, Math.min(scale, FASTEST_SCALE));
}
