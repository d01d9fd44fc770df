// Every URI that a player may ask for after it has read a playlist, whatever the tag and whether or not we can play it.
import { escapeHighBytes } from "../origins/keys.ts";

/** A playlist's lines with one character a byte, so that those which are left alone keep their bytes. */
export const rawLinesOf = (playlist: Uint8Array): string[] =>
  Buffer.from(playlist)
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split(/\r\n?|\n/);

/** Replaces the line if it is no tag or comment, and else its URI attributes. `map` gets ASCII. */
export function mapUris(line: string, map: (uri: string) => string): string {
  const text = line.replace(/^[ \t]+/, "");
  if (text.startsWith("#")) return text.replace(/(?<=[:, ]URI=")[^"]+/gi, (uri) => map(escapeHighBytes(uri)));
  return text && map(escapeHighBytes(text).trimEnd());
}
