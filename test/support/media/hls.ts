import { createHash } from "node:crypto";
import { framesIn, synthetic } from "../synthetic.ts";

/** A media playlist. A string that starts with # is a tag; any other is a segment of `seconds`. */
export function mediaPlaylist(lines: string[], { seconds = 2, sequence = 0, ended = true } = {}): string {
  const body = lines.map((line) => (line.startsWith("#") ? line : `#EXTINF:${seconds},\n${line}`));
  const head = ["#EXTM3U", `#EXT-X-TARGETDURATION:${seconds}`, `#EXT-X-MEDIA-SEQUENCE:${sequence}`];
  return [...head, ...body, ended ? "#EXT-X-ENDLIST\n" : ""].join("\n");
}

/** A live playlist of the segments `${prefix}${from}.ts` up to, but without, `to`. */
export function liveWindow(from: number, to: number, { prefix = "", seconds = 0.2, ended = false } = {}): string {
  const names = Array.from({ length: to - from }, (_, n) => `${prefix}${from + n}.ts`);
  return mediaPlaylist(names, { seconds, sequence: from, ended });
}

export const masterPlaylist = (variants: Record<string, number>): string =>
  Object.entries(variants).reduce(
    (text, [uri, rate]) => `${text}#EXT-X-STREAM-INF:BANDWIDTH=${rate}\n${uri}\n`,
    "#EXTM3U\n",
  );

/** An origin function over `files`, which a test may change. A number is a status. `asked` has each request's path. */
export function packager(files: Record<string, string | Uint8Array | number | undefined>, headers = {}) {
  const asked: string[] = [];
  async function origin(request: Request): Promise<Response> {
    const { pathname, search } = new URL(request.url);
    asked.push(pathname.slice(1) + search);
    const file = (await files[pathname.slice(1)]) ?? 404;
    if (typeof file === "number") return new Response(null, { status: file });
    const body = Buffer.from(file);
    const etag = `"${createHash("sha1").update(body).digest("hex")}"`;
    return new Response(body, { headers: { etag, "content-length": String(body.length), ...headers } });
  }
  return { files, asked, origin };
}

export const DATED_EPOCH = Date.parse("2030-01-01T00:00:00Z");
export const DATED_SECONDS = 0.96;

/** The segments `0.ts` and on of one generated title, two GOPs each. */
export function datedSegments(count: number) {
  const bytes = synthetic({ duration: count * DATED_SECONDS - 0.01, bitrate: 300_000 });
  const cuts = framesIn(bytes)
    .filter(({ kind }) => kind === "I")
    .filter((_, n) => n % 2 === 0);
  const cutAt = (n: number) => (n === 0 ? 0 : cuts[n]?.at);
  return Object.fromEntries(cuts.map((_, n) => [`${n}.ts`, bytes.subarray(cutAt(n), cutAt(n + 1))]));
}

/** A live playlist of those, in which segment 0 starts at `DATED_EPOCH`. */
export function datedWindow(from: number, to: number, hasDate = true): string {
  const date = `#EXT-X-PROGRAM-DATE-TIME:${new Date(DATED_EPOCH + from * DATED_SECONDS * 1000).toISOString()}\n`;
  return liveWindow(from, to, { seconds: DATED_SECONDS }).replace("#EXTINF", `${hasDate ? date : ""}#EXTINF`);
}
