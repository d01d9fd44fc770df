import { getOptions, parse, setOptions } from "hls-parser";
import { SlicecastError } from "../errors.ts";

export const MAX_PLAYLIST_BYTES = 16 << 20;
const MAX_LINE_LENGTH = 16_384;
const PIECE_BYTES = 32 << 10;
const NEWLINES = [0x0a, 0x0d];

/**
 * The tags that decide what is played. The rest never reach hls-parser, which takes quadratic time over
 * some (EXT-X-DATERANGE, EXT-X-SESSION-DATA) and throws on others.
 */
const USED_TAG =
  /^#EXT(?:M3U|INF|-X-(?:BYTERANGE|DISCONTINUITY|ENDLIST|GAP|I-FRAMES-ONLY|KEY|MAP|MEDIA|MEDIA-SEQUENCE|PLAYLIST-TYPE|PROGRAM-DATE-TIME|STREAM-INF|TARGETDURATION))(?=\s*(?::|$))/i;

export const invalid = (detail: string): SlicecastError => new SlicecastError("invalid-playlist", detail);

export function checkPlaylistSize(bytes: number): void {
  if (bytes > MAX_PLAYLIST_BYTES) throw invalid(`the playlist has ${bytes} bytes; the limit is ${MAX_PLAYLIST_BYTES}`);
}

/** The line in the one spelling that hls-parser knows, or nothing if it has no bearing on play. */
function tidy(raw: string): string | undefined {
  const line = raw.trim();
  if (line && !line.startsWith("#")) {
    if (/[\0\ufffd]/.test(line)) throw invalid("the playlist is not UTF-8 text, which HLS requires");
    return line;
  }
  const tag = USED_TAG.exec(line)?.[0].toUpperCase();
  if (!tag) return undefined;
  const rest = line.slice(tag.length).trimStart();
  // hls-parser throws on a segment's title unless it is ASCII.
  if (tag === "#EXTINF") return `${tag}:${Number.parseFloat(rest.slice(1))}`;
  return tag + rest.replace(/"[^"]*"|([^"]+)/g, (quoted, bare?: string) => bare?.toUpperCase() ?? quoted);
}

/** The URIs and the tags that matter, a piece of the playlist at a time. */
export function* piecesOf(bytes: Uint8Array): Generator<string[]> {
  const decoder = new TextDecoder();
  for (let from = 0, to = 0; from < bytes.length; from = to) {
    to = Math.min(from + PIECE_BYTES, bytes.length);
    const limit = Math.min(to + MAX_LINE_LENGTH + 1, bytes.length);
    while (to < limit && !NEWLINES.includes(bytes[to] ?? 0)) to++;
    const lines = decoder.decode(bytes.subarray(from, to)).split(/[\r\n]+/);
    if (lines.some((line) => Buffer.byteLength(line) > MAX_LINE_LENGTH)) {
      throw invalid(`the playlist has a line of more than ${MAX_LINE_LENGTH} bytes`);
    }
    yield lines.flatMap((line) => tidy(line) ?? []);
  }
}

/** hls-parser keeps its options in a module that the host may share, so they change only for the call. */
export function parseLines(lines: readonly string[]): ReturnType<typeof parse> {
  const { strictMode, silent } = getOptions();
  setOptions({ strictMode: false, silent: true });
  try {
    return parse(lines.join("\n"));
  } catch {
    throw invalid("a tag in the playlist lacks a value that it must have");
  } finally {
    setOptions({ strictMode, silent } as Parameters<typeof setOptions>[0]);
  }
}

export const isUri = (line: string): boolean => !line.startsWith("#");
export const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

/** A query may hold a signature, which must not reach a message. */
export const withoutQuery = (uri: string): string => uri.replace(/\?.*/s, "").slice(0, 200);
