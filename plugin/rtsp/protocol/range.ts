import type { Seconds } from "../../../adapters/time.ts";
import { FASTEST_SCALE } from "../../playout/session/request.ts";
import { Refusal } from "./status.ts";

/** A side that is undefined means "from where it is" or "to the end". */
export interface Range {
  readonly from: Seconds | undefined;
  readonly to: Seconds | undefined;
  /** Set in place of the two above by a range of times of day. */
  readonly clock?: ClockRange;
}

/** In milliseconds since the epoch. */
export interface ClockRange {
  readonly from: number | undefined;
  readonly to: number | undefined;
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

const DATE = /^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)(\.\d+)?(z)?$/;

/** `zone` is that of a time without one; an empty zone is this machine's. */
function parseDate(text: string, zone: string): number | undefined {
  if (WORDS.has(text) && WORDS.get(text) === undefined) return undefined;
  if (/^\d{10}$/.test(text)) return Number(text) * 1000;
  const [, year, month, day, hour, minute, second, fraction = "", z] = DATE.exec(text) ?? [];
  const time = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}${fraction}${z ? "Z" : zone}`);
  if (!Number.isNaN(time)) return time;
  throw new Refusal(457, "A time of day is written as 20300101T180000Z or 20300101180000, or in Unix seconds.");
}

function parseClockRange(text: string, zone: string): ClockRange {
  const [, from = "", to = ""] = /^([^-;]*)-?([^;]*)/.exec(text.toLowerCase()) ?? [];
  return { from: parseDate(from.trim(), zone), to: parseDate(to.trim(), zone) };
}

/** The `playseek=` of a URL, which boxes write in their local time. */
export function parsePlayseek(text: string): ClockRange {
  const range = parseClockRange(text, "");
  if (range.from === undefined || range.to === undefined || range.from < range.to) return range;
  throw new Refusal(457, "A playseek must end after it starts.");
}

/** Reads a Range header, or the bare `FROM-TO` of a playlist item. */
export function parseRange(text = ""): Range {
  const clock = /^clock *[=:](.*)/i.exec(text)?.[1];
  if (clock !== undefined) return { from: undefined, to: undefined, clock: parseClockRange(clock, "Z") };
  const [, from = "", to = ""] = /^(?:npt *[=:])?([^-;]*)-?([^;]*)/.exec(text.toLowerCase()) ?? [];
  return { from: parseTime(from.trim()), to: parseTime(to.trim()) };
}

export const formatTime = (time: Seconds): string => time.toFixed(3);

/** The end is left open where it is not known. */
export const formatRange = (from: Seconds, to?: Seconds): string =>
  `npt=${formatTime(from)}-${to === undefined ? "" : formatTime(to)}`;

/** As in RFC 2326, 3.7. */
export const formatDate = (time: number | string): string => new Date(time).toISOString().replace(/[-:]/g, "");

export const formatClockRange = (from: string, to: number | undefined): string =>
  `clock=${formatDate(from)}-${to === undefined ? "" : formatDate(to)}`;

export function parseScale(text = "1"): number {
  const scale = Number(text);
  if (!Number.isFinite(scale) || scale === 0) throw new Refusal(400, "Scale must be a number other than 0.");
  return Math.max(-FASTEST_SCALE, Math.min(scale, FASTEST_SCALE));
}
