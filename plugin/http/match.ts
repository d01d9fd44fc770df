import picomatch from "picomatch";
import { titleOfKey } from "../../adapters/origins/keys.ts";

/** The paths that are the edge's. A function gets the path as plain text, from the mount point's slash on. */
export type Match = string | readonly string[] | ((path: string) => boolean);

const MEDIA = /\.(?:ts|m2ts|mts|m3u8|mpd|m4s|mp4|m4a|m4v|cmfa|cmfv|aac|vtt|key)$/i;

/** A glob with no slash, or a bare extension, applies in every folder. */
const anchored = (glob: string): string =>
  glob.includes("/") ? glob.replace(/^\//, "") : `**/${glob.replace(/^\./, "*.")}`;

/** Tests a path as it came on the wire. */
export function pathMatcher(match: Match | undefined): (path: string) => boolean {
  if (match === undefined) return (path) => MEDIA.test(path.includes("%") ? titleOfKey(path) : path);
  if (typeof match === "function") return (path) => match(titleOfKey(path));
  const globs = [match].flat();
  const ignore = globs.filter((glob) => glob.startsWith("!")).map((glob) => anchored(glob.slice(1)));
  const wanted = globs.filter((glob) => !glob.startsWith("!")).map(anchored);
  const matches = picomatch(wanted, { ignore, nocase: true, dot: true });
  return (path) => matches(titleOfKey(path.slice(1)));
}
