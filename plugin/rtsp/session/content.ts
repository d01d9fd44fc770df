import { keyOfPath, titleOfKey } from "../../../adapters/origins/keys.ts";
import { parseTarget, withoutParameters } from "../../http/request-target.ts";
import type { Grant } from "../../playout/session/authorize.ts";
import type { PlayRequest } from "../../playout/session/request.ts";
import { parsePlayseek } from "../protocol/range.ts";
import { TRACK } from "../protocol/sdp.ts";

/** What a SETUP asks to have played. */
export interface RequestedContent {
  readonly content: Pick<PlayRequest, "title" | "items" | "start" | "metadata" | "user">;
  /** What `authorize` is asked about. */
  readonly titles: readonly string[];
  readonly query?: string;
  /** The title's key, where it came as a URL. */
  readonly key?: string;
  /** Where a catch-up programme ends, in milliseconds since the epoch. */
  readonly endTime?: number | undefined;
  /** Repeated in every message about the session. */
  readonly onDemandId?: string | undefined;
}

/** What clients add to Content-Base. Some put it before the query, and some after. */
const CONTROL_SUFFIX = new RegExp(`/(?:${TRACK})?$`);

/** The title that an ordinary client names by its URL. */
export function contentOfUrl(url: string, ignoreQuery: readonly string[]): RequestedContent & { key: string } {
  // ffmpeg sends a space as the user typed it.
  const { path, query } = parseTarget(url.replaceAll(" ", "%20").replace(CONTROL_SUFFIX, ""));
  const name = (query ? path.replace(CONTROL_SUFFIX, "") : path).slice(1);
  const kept = withoutParameters(query, [...ignoreQuery, "playseek"]);
  const key = keyOfPath(kept ? `${name}?${kept}` : name);
  const title = titleOfKey(key);
  const { from, to } = parsePlayseek(new URLSearchParams(query).get("playseek") ?? "");
  const content = from === undefined ? { title } : { title, start: new Date(from).toISOString() };
  return { content, titles: [title], query, key, endTime: to };
}

/** With the user that `authorize` named. A back office's own id for the session stays in the metadata. */
export function grantedContent({ content }: RequestedContent, grant: Grant | undefined): RequestedContent["content"] {
  if (!grant) return content;
  const { user, metadata = content.metadata } = grant;
  const fields = typeof metadata === "object" ? metadata : { value: metadata };
  return { ...content, user, metadata: content.metadata ? { ...fields, ...content.metadata } : metadata };
}
