import { createHash } from "node:crypto";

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
