// The boxes that tell where a track's fragments are (ISO 14496-12, 8.16.3 and 8.8.10).
import { SECOND, type Ticks } from "../mpegts/clock.ts";
import { Box } from "./box.ts";
import { findBox, type RangedFile } from "./file.ts";
import type { MovieTrack } from "./movie.ts";

/** Rising. The times count from any start. */
export interface Points {
  readonly offsets: number[];
  readonly times: Ticks[];
}

/** Points closer than this would save a read next to nothing. */
export const POINT_SPACING: Ticks = SECOND / 2;
const MFRO_BYTES = 16;

function add({ offsets, times }: Points, offset: number, time: Ticks, fileBytes: number): void {
  const follows =
    offsets.length === 0 || (offset > (offsets.at(-1) ?? 0) && time >= (times.at(-1) ?? 0) + POINT_SPACING);
  if (!follows || offset >= fileBytes) return;
  offsets.push(offset);
  times.push(time);
}

/** From a "sidx" box that ends at `end` in the file, if it is this track's and covers most of what follows. */
export function segmentIndexPoints(sidx: Box, end: number, track: MovieTrack, fileBytes: number): Points | undefined {
  if (sidx.full().uint(4) !== track.id) return undefined;
  const ticks = SECOND / Math.max(1, sidx.uint(4));
  sidx.skip(sidx.wide);
  let [offset, time] = [end + sidx.uint(sidx.wide), 0];
  const points: Points = { offsets: [], times: [] };
  for (let left = sidx.fitting(sidx.uint(4) & 0xffff, 12); left > 0; left--) {
    add(points, offset, time * ticks, fileBytes);
    offset += sidx.uint(4) & 0x7fffffff;
    time += sidx.uint(4);
    sidx.skip(4);
  }
  return offset > 0.9 * fileBytes ? points : undefined;
}

/** From the "mfra" box at a file's end, if there is one. */
export async function randomAccessPoints(file: RangedFile, track: MovieTrack): Promise<Points | undefined> {
  const mfro = await file.read(file.length - MFRO_BYTES, file.length);
  if (mfro.toString("latin1", 4, 8) !== "mfro" || mfro.readUInt32BE(12) > file.length) return undefined;
  const mfra = await findBox(file, file.length - mfro.readUInt32BE(12), ["mfra"]);
  if (!mfra) return undefined;
  const tables = Box.around(await file.read(mfra.offset, mfra.offset + mfra.size)).get("mfra");
  const tfra = tables.all("tfra").find((box) => box.full().uint(4) === track.id);
  if (!tfra) return undefined;
  const widths = tfra.uint(4);
  const numberBytes = 3 + (widths & 3) + ((widths >> 2) & 3) + ((widths >> 4) & 3);
  const points: Points = { offsets: [], times: [] };
  for (let left = tfra.fitting(tfra.uint(4), 2 * tfra.wide + numberBytes); left > 0; left--) {
    const time = tfra.int(tfra.wide) * track.ticks;
    add(points, tfra.uint(tfra.wide), time, file.length);
    tfra.skip(numberBytes);
  }
  return points;
}
