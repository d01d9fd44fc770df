// Opens a title of any kind, from a few small reads.
import { SlicecastError } from "../../adapters/errors.ts";
import type { Cache, Version } from "../cache/cache.ts";
import { openFile } from "./file/file-title.ts";
import { Findings } from "./findings.ts";
import { isPlaylist, openHls } from "./hls/hls-title.ts";
import { FIRST_PROBE_BYTES } from "./probe.ts";
import type { Wait } from "./source.ts";
import type { Title, TitleOptions } from "./title.ts";

type Open = (cache: Cache, version: Version, options: TitleOptions, wait: Wait) => Promise<Title>;

/** Each kind is told by an object's first bytes. What none of them recognises is taken for a transport stream. */
const KINDS: readonly { recognises(head: Buffer): boolean; open: Open }[] = [{ recognises: isPlaylist, open: openHls }];
const HEAD_BYTES = 1024;
/** A title whose clock asks for more is damaged. */
const HIGHEST_BITRATE = 1e9;

const kinds = new Findings<Open>();

export async function openTitle(cache: Cache, key: string, options: TitleOptions, wait: Wait): Promise<Title> {
  const version = await cache.open(key, { ...wait, want: { from: 0, to: FIRST_PROBE_BYTES }, staleIfError: true });
  const open = await kinds.of(version, [Math.min(version.length, HEAD_BYTES)], async () => {
    const head = await cache.read(version, 0, HEAD_BYTES, { deadline: wait.deadline });
    return KINDS.find(({ recognises }) => recognises(head))?.open ?? openFile;
  });
  const title = await open(cache, version, options, wait);
  if (!(title.bitrate <= HIGHEST_BITRATE)) {
    const rate = `${Math.round(title.bitrate / 1e6)} Mb/s`;
    throw new SlicecastError("no-clock", `The title's clock asks for ${rate}, and the limit is 1,000 Mb/s.`);
  }
  return title;
}
