// Titles that are HLS playlists: which playlist a session follows, and the transport stream that each segment gives.
import type { Cache, Version } from "../../cache/cache.ts";
import { SegmentedTitle } from "../segmented/segmented-title.ts";
import type { Wait } from "../source.ts";
import type { Title, TitleOptions } from "../title.ts";
import { PlaylistSource } from "./playlist.ts";
import { sampleRates } from "./rate-samples.ts";
import { Variants } from "./variants.ts";

export { isPlaylist } from "../../../adapters/hls/playlist.ts";

export async function openHls(cache: Cache, version: Version, options: TitleOptions, wait: Wait): Promise<Title> {
  const variants = new Variants(cache, version, options.maxVariantBitrate);
  return variants.best((choice, snapshot) => {
    const openList = () => new PlaylistSource(cache, variants, choice, snapshot);
    const sample = options.samplesRate ? () => sampleRates(version, choice.key, openList, wait) : undefined;
    return SegmentedTitle.open(cache, version.key, openList(), options, wait, sample);
  }, wait);
}
