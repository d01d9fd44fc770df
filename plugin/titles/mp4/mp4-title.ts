// This folder plays an MP4 or QuickTime file as a segmented title, whose segments the edge remuxes.
import { SlicecastError } from "../../../adapters/errors.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { SegmentedTitle } from "../segmented/segmented-title.ts";
import type { Wait } from "../source.ts";
import type { Title, TitleOptions } from "../title.ts";
import { indexOf } from "./indexing.ts";
import { StretchList } from "./stretch-list.ts";

export { isMp4 } from "../../../adapters/mp4/movie.ts";

export async function openMp4(cache: Cache, version: Version, options: TitleOptions, wait: Wait): Promise<Title> {
  const list = new StretchList(cache, await indexOf(cache, version, wait));
  const { program = 1 } = options;
  if (program !== 1)
    throw new SlicecastError("no-such-program", `${titleOfKey(version.key)} has no programme ${program}; it has 1.`);
  // A fault in it then refuses the session, and does not end it.
  if (options.startsAtHead) await list.extent(0, wait);
  return SegmentedTitle.open(cache, version.key, list, options, wait);
}

/** Remuxes the title ahead of any viewer: all of it, or as much of its beginning as fits in half of the free memory. */
export async function warmMp4(cache: Cache, version: Version, wait: Wait) {
  const title = titleOfKey(version.key);
  if (!version.shared)
    throw new SlicecastError("forbidden", `${title}: the origin marks it private, so it cannot be kept.`);
  const list = new StretchList(cache, await indexOf(cache, version, wait));
  const { memoryBytes, reservedBytes } = cache.stats();
  const ahead = wait.deadline - cache.now();
  let [next, bytes] = [0, 0];
  while (bytes < (memoryBytes - reservedBytes) / 2) {
    const deadline = cache.now() + ahead;
    const extent = await list.extent(next++, { ...wait, deadline });
    if (!extent) break;
    const { start, to, duration = 1 } = extent;
    cache.place(extent.version, { title: version.key, start, from: 0, bytesPerSecond: to / duration });
    // It may have been made before, and evicted since.
    await cache.inspect(extent.version, to - 1, to, { ...wait, deadline }, () => {});
    bytes += to;
  }
  return { title, length: version.length, bytes, objects: 1 };
}
