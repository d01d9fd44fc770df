// This folder plays an MP4 or QuickTime file as a segmented title, whose segments the edge remuxes.
import { SlicecastError } from "../../../adapters/errors.ts";
import { STAMP } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { Findings } from "../findings.ts";
import { probeHead } from "../probe.ts";
import { SegmentedTitle } from "../segmented/segmented-title.ts";
import type { Extent, Wait } from "../source.ts";
import type { Title, TitleOptions } from "../title.ts";
import { type IndexedFile, indexOf } from "./indexing.ts";
import { StretchList } from "./stretch-list.ts";

export { isMp4 } from "../../../adapters/mp4/movie.ts";

const formats = new Findings<Format>();

/** Every stretch has the format of the first. */
async function formatOf(cache: Cache, file: IndexedFile, program: number | undefined, { deadline }: Wait) {
  const wait = { deadline, signal: new AbortController().signal };
  const first = (await new StretchList(cache, file).extent(0, wait)) as Extent;
  const { format } = await probeHead(cache, first, { program }, wait);
  // The picture may start later than the probe reads.
  const { tracks, pmt } = file.index.muxer;
  const [{ kind, codec }] = tracks as [(typeof tracks)[number]];
  const beat = format.lead?.pid === pmt.pcrPid ? format.lead.beat : STAMP;
  return { ...format, lead: { pid: pmt.pcrPid, isVideo: kind === "video", codec, hasRandomAccessFlags: true, beat } };
}

export async function openMp4(cache: Cache, version: Version, options: TitleOptions, wait: Wait): Promise<Title> {
  const file = await indexOf(cache, version, wait);
  const { program } = options;
  const found = formats.of(version, [program], () => formatOf(cache, file, program, wait));
  const list = new StretchList(cache, file, await unlessAborted(found, wait.signal));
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
