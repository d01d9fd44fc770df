// The time and date table (EN 300 468, 5.2.5 and annex C).
import { word } from "../mpegts/sections.ts";

export const TDT_PID = 0x14;
const TDT_TABLE = 0x70;
/** The modified Julian date of 1 January 1970. */
const EPOCH_MJD = 40_587;
const DAY_MS = 86_400_000;

const bcd = (value: number): number => Math.floor(value / 10) * 16 + (value % 10);

export function writeTdt(time: Date): Buffer {
  const day = (EPOCH_MJD + Math.floor(time.getTime() / DAY_MS)) & 0xffff;
  const clock = [time.getUTCHours(), time.getUTCMinutes(), time.getUTCSeconds()].map(bcd);
  return Buffer.of(TDT_TABLE, 0x70, 5, ...word(day), ...clock);
}
