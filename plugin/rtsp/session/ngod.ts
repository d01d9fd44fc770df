// The cable dialect, as public captures show it. On R2 the back office sets a stream up; on C1 the box controls it.
import { parse } from "sdp-transform";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { SessionEvent } from "../../playout/session/request.ts";
import type { Request } from "../protocol/connection.ts";
import { parseRange } from "../protocol/range.ts";
import { Refusal } from "../protocol/status.ts";
import type { RequestedContent } from "./content.ts";

const R2 = "com.comcast.ngod.r2";
export const OPTION_TAGS = [R2, "com.comcast.ngod.c1"];

const ITEM = /^x-playlist-item:(.*)/i;
const PLACEHOLDER = /\{(provider|asset)\}/g;

export function checkTemplate(template = "{provider}/{asset}.ts"): string {
  if (template.includes("{asset}") && !/[{}]/.test(template.replace(PLACEHOLDER, ""))) return template;
  throw new SlicecastError(
    "invalid-option",
    "titleTemplate: must have {asset}, may have {provider}, and no other braces.",
  );
}

function parseItem(text: string, template: string) {
  const [provider = "", asset, range] = text.trim().split(/\s+/);
  if (!asset) throw new Refusal(400, "A playlist item is PROVIDER ASSET [FROM-[TO]].");
  const { from, to } = parseRange(range);
  return {
    title: template.replace(PLACEHOLDER, (_, name) => (name === "asset" ? asset : provider)),
    from,
    to: Number.isFinite(to) ? to : undefined,
  };
}

/** The playlist in an R2 SETUP; undefined for any other SETUP. */
export function contentOfPlaylist({ headers, body }: Request, template: string): RequestedContent | undefined {
  const sdp = parse(body);
  const items = [sdp, ...sdp.media]
    .flatMap((section) => section.invalid ?? [])
    .flatMap(({ value }) => ITEM.exec(value)?.[1] ?? [])
    .map((item) => parseItem(item, template));
  if (items.length === 0) {
    if (!headers.get("require")?.toLowerCase().includes(R2)) return undefined;
    throw new Refusal(400, "An R2 SETUP needs an SDP body with a=X-playlist-item lines.");
  }
  const onDemandId = headers.get("ondemandsessionid");
  return { content: { items, metadata: fieldsOf(onDemandId) }, titles: items.map(({ title }) => title), onDemandId };
}

export const fieldsOf = (onDemandId: string | undefined) =>
  onDemandId ? { OnDemandSessionId: onDemandId } : undefined;

const TERMINATED = '5402 "Client Session Terminated"';

/** By the event's type, or for an end by its reason. */
const NOTICES: Record<string, string> = {
  stalled: '1103 "Stream Stalled"',
  resumed: '1104 "Stream Resumed"',
  finished: '2101 "End-of-Stream Reached"',
  item: '2103 "Transition"',
  rewound: '2104 "Start-of-Stream Reached"',
  failed: '4400 "Error Reading Content Data"',
  stopped: TERMINATED,
  timeout: TERMINATED,
  "pause-timeout": TERMINATED,
  shutdown: '5403 "Server Shutting Down"',
};

export const noticeOf = ({ type, session }: SessionEvent): string | undefined =>
  NOTICES[type === "ended" ? (session.endReason ?? "") : type];
