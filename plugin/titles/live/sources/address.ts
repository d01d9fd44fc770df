// A source's URL. Nothing that is shown of one, in an error either, has its credentials or its query.
import { type Destination, formatDestination, parseDestination } from "../../../../adapters/destination.ts";
import { SlicecastError } from "../../../../adapters/errors.ts";

export type SourceAddress = { readonly shown: string } & (
  | { readonly kind: "http"; readonly url: URL }
  | { readonly kind: "udp"; readonly listen: Destination; readonly fec: "off" | "if-free" | "required" }
);

const FORMS = "must be a udp://HOST:PORT, rtp://HOST:PORT or http(s):// URL";
/** VLC's form of a source-specific group: udp://SENDER@GROUP:PORT. */
const WITH_SENDER = /^(\w+:\/\/)([\d.]+|\[[\da-f:]+\])@([^?]*)\??(.*)$/i;

function parseUdp(text: string): SourceAddress {
  const [base = "", query] = text.replace(WITH_SENDER, "$1$3?sources=$2&$4").split("?", 2);
  if (/\/\/.+@/.test(base)) throw new SlicecastError("invalid-request", "is UDP, which takes no credentials");
  const parameters = new URLSearchParams(query);
  const fec = parameters.get("fec");
  if (!/^(?:on|off|\d+x\d+)$/.test(fec ?? "on")) throw new SlicecastError("invalid-request", "takes fec=on or fec=off");
  parameters.delete("fec");
  try {
    const listen = parseDestination(`${base}?${parameters}`);
    const unstated = listen.protocol === "rtp" ? "if-free" : "off";
    const senders = listen.sources.length > 0 ? `?sources=${listen.sources}` : "";
    const shown = formatDestination(listen) + senders;
    return { kind: "udp", shown, listen, fec: fec === null ? unstated : fec === "off" ? "off" : "required" };
  } catch (error) {
    if (!(error instanceof SlicecastError)) throw error;
    throw new SlicecastError("invalid-request", error.detail.replace(/^The destination "(?:[^"\\]|\\.)*" |\.$/g, ""));
  }
}

export function parseSource(given: string): SourceAddress {
  const text = given.trim();
  if (/^(?:udp|rtp):/i.test(text)) return parseUdp(text);
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) throw new SlicecastError("invalid-request", FORMS);
  return { kind: "http", shown: url.origin + url.pathname, url };
}
