// This folder has the parts of `replay`. Here, what it was pointed at becomes an origin and titles on it.
import { readdir, realpath, stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { SlicecastError } from "../../../adapters/errors.ts";
import { keyOfEntry, titleOfKey } from "../../../adapters/origins/keys.ts";
import { isCapture } from "../../../adapters/pcap/capture.ts";
import type { SourceOptions } from "../../playout/session/options.ts";

const STREAM_FILE = /^[^.].*\.(ts|m2t|m2ts|mts|mpegts|trp|mp4|m4v|mov)$/is;

export interface Input {
  origin: string | ((request: Request) => Promise<Response>);
  redirectHosts?: readonly string[];
  titles: [string, ...string[]];
  /** The path or URL, as it was given. */
  location: string;
  isRemote?: boolean;
  isFolder?: boolean;
  source?: SourceOptions;
}

type Found = Omit<Input, "location">;

function fromUrl(text: string): Found {
  if (!/^(?:https?|s3):/i.test(text) || !URL.canParse(text))
    throw new SlicecastError(
      "invalid-option",
      "The input must be a file, a folder, or an http://, https:// or s3:// URL.",
    );
  const url = new URL(text);
  // An s3:// URL's query says where the bucket is.
  const [ofOrigin, ofTitle] = url.protocol === "s3:" ? [url.search, ""] : ["", url.search];
  const key = keyOfEntry(url.pathname.slice(1) + ofTitle);
  const title = titleOfKey(url.pathname.slice(1));
  return { origin: new URL(`/${ofOrigin}`, url).href, titles: [title], isRemote: true, source: { key } };
}

async function fromFolder(folder: string): Promise<Found> {
  const entries = await readdir(folder, { withFileTypes: true });
  const [first, ...rest] = entries
    .filter((entry) => !entry.isDirectory() && STREAM_FILE.test(entry.name))
    .map(({ name }) => name)
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  if (first) return { origin: folder, titles: [first, ...rest], isFolder: true };
  throw new SlicecastError(
    "title-not-found",
    `${folder} holds no .ts, .m2t, .m2ts, .mts, .mpegts, .trp, .mp4, .m4v or .mov file.`,
  );
}

async function fromPath(given: string, flow: string | undefined): Promise<Found> {
  const path = await realpath(given);
  const kind = await stat(path);
  if (kind.isDirectory()) return fromFolder(path);
  if (!kind.isFile()) throw new SlicecastError("invalid-option", `${given} is a pipe or a device. Save it to a file.`);
  const file = { titles: [basename(path)] as [string] };
  if (!(await isCapture(path))) return { ...file, origin: dirname(path) };
  const { openCapturedTitle } = await import("../../../adapters/pcap/title.ts");
  const { origin, schedule } = await openCapturedTitle(path, flow);
  return { ...file, origin, source: { schedule } };
}

export async function openInput(input: string, flow: string | undefined): Promise<Input> {
  const opened = /^\w+:\/\//.test(input)
    ? fromUrl(input)
    : await fromPath(input, flow).catch((error: NodeJS.ErrnoException) => {
        if (!error.syscall) throw error;
        const why = error.code === "ENOENT" ? "does not exist" : `cannot be read (${error.code})`;
        throw new SlicecastError("title-not-found", `${input} ${why}.`);
      });
  if (flow && !opened.source?.schedule)
    throw new SlicecastError("invalid-option", "--flow is for a capture in a file.");
  return { ...opened, location: input };
}
