export const NOTHING = "–";

const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function scaled(value: number, step: number, units: readonly string[]): string {
  const power = Math.min(Math.max(Math.floor(Math.log(value) / Math.log(step)), 0), units.length - 1);
  return `${short.format(value / step ** power)} ${units[power]}`;
}

export const count = (value: number): string => value.toLocaleString("en");
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const bitrate = (bits: number): string => scaled(bits, 1000, ["b/s", "kb/s", "Mb/s", "Gb/s"]);
export const size = (bytes: number): string => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const percent = (share: number): string => `${Math.round(share * 100)}%`;
export const delay = (seconds: number): string => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);

export const clockTime = (time: string | number): string => new Date(time).toLocaleTimeString("en-GB");
export const speed = (scale: number): string => `${String(scale).replace("-", "−")}×`;

const LONGEST_NAME = 120;
/** A long name loses its middle, since its end is often what tells it from the next. */
export function shortName(name: string): string {
  const letters = [...name];
  if (letters.length <= LONGEST_NAME) return name;
  return `${letters.slice(0, LONGEST_NAME / 2).join("")}…${letters.slice(-LONGEST_NAME / 2).join("")}`;
}

/** As 4:05 or 1:04:05. */
export function timecode(seconds: number): string {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (part = 0) => String(part).padStart(2, "0");
  return hours ? `${hours}:${padded(minutes)}:${padded(rest)}` : `${minutes}:${padded(rest)}`;
}
