import picomatch from "picomatch";

/** The paths that are the edge's. A function gets the path as plain text, from the mount point's slash on. */
export type Match = string | readonly string[] | ((path: string) => boolean);

const MEDIA = /\.(?:ts|m2ts|mts|m3u8|m4s|mp4|aac|vtt)$/i;

/** A glob with no slash, or a bare extension, applies in every folder. */
const anchored = (glob: string): string =>
  glob.includes("/") ? glob.replace(/^\//, "") : `**/${glob.replace(/^\./, "*.")}`;

export function titleMatcher(match: Match | undefined): (title: string) => boolean {
  if (match === undefined) return (title) => MEDIA.test(title);
  if (typeof match === "function") return (title) => match(`/${title}`);
  const globs = [match].flat();
  const ignore = globs.filter((glob) => glob.startsWith("!")).map((glob) => anchored(glob.slice(1)));
  const wanted = globs.filter((glob) => !glob.startsWith("!")).map(anchored);
  const matches = picomatch(wanted, { ignore, nocase: true, dot: true });
  return (title) => matches(title);
}
