// Opens a title of any kind, from a few small reads.
import { SlicecastError } from "../../adapters/errors.ts";
import type { Cache, Version } from "../cache/cache.ts";
import { openFile } from "./file/file-title.ts";
import { Findings } from "./findings.ts";
import { isPlaylist, openHls } from "./hls/hls-title.ts";
import { warmTitle as warmObjects } from "./hls/objects.ts";
import { ChannelTitle } from "./live/channel-title.ts";
import type { Channels } from "./live/channels.ts";
import { isMp4, openMp4, warmMp4 } from "./mp4/mp4-title.ts";
import { FIRST_PROBE_BYTES } from "./probe.ts";
import type { Wait } from "./source.ts";
import type { Title, TitleOptions } from "./title.ts";

type Open = (cache: Cache, version: Version, options: TitleOptions, wait: Wait) => Promise<Title>;

/** Each kind is told by an object's first bytes. What none of them recognises is taken for a transport stream. */
const KINDS: readonly { recognises(head: Buffer): boolean; open: Open }[] = [
  { recognises: isPlaylist, open: openHls },
  { recognises: isMp4, open: openMp4 },
];
const HEAD_BYTES = 1024;
/** A title whose clock asks for more is damaged. */
const HIGHEST_BITRATE = 1e9;

const kinds = new Findings<Open>();

async function identify(cache: Cache, key: string, wait: Wait): Promise<{ version: Version; open: Open }> {
  const version = await cache.open(key, { ...wait, want: { from: 0, to: FIRST_PROBE_BYTES }, staleIfError: true });
  const open = await kinds.of(version, [Math.min(version.length, HEAD_BYTES)], async () => {
    const head = await cache.read(version, 0, HEAD_BYTES, { deadline: wait.deadline });
    return KINDS.find(({ recognises }) => recognises(head))?.open ?? openFile;
  });
  return { version, open };
}

/** Far enough ahead to put its reads behind every viewer's. */
const WARMING_DUE_IN = 60;

/** Brings into RAM what a session of the title would read. */
export async function warmTitle(cache: Cache, key: string, signal: AbortSignal) {
  const wait = { deadline: cache.now() + WARMING_DUE_IN, signal };
  const { version, open } = await identify(cache, key, wait);
  if (open === openMp4) return warmMp4(cache, version, wait);
  const warmed = await warmObjects(cache, key, signal);
  // Opening a file tells the cache how long it lasts. What is no transport stream is warm all the same.
  if (open === openFile)
    await openFile(cache, version, {}, wait).catch((error: unknown) => {
      if (!(error instanceof SlicecastError)) throw error;
    });
  return warmed;
}

/** Where titles are found. */
export interface Library {
  readonly cache: Cache;
  readonly channels?: Channels | undefined;
}

export async function openTitle(
  { cache, channels }: Library,
  key: string,
  options: TitleOptions,
  wait: Wait,
): Promise<Title> {
  const channel = channels?.find(key);
  if (channel) return ChannelTitle.open(channel, options, wait);
  const { version, open } = await identify(cache, key, wait);
  const title = await open(cache, version, options, wait);
  if (!(title.bitrate <= HIGHEST_BITRATE)) {
    const rate = `${Math.round(title.bitrate / 1e6)} Mb/s`;
    throw new SlicecastError("no-clock", `The title's clock asks for ${rate}, and the limit is 1,000 Mb/s.`);
  }
  return title;
}
