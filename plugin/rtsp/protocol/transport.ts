import { Refusal } from "./status.ts";

interface Form {
  readonly rtp: boolean;
  readonly tcp: boolean;
  /** Who asks by this name. Boxes expect an ANNOUNCE at the end, which players do not understand. */
  readonly client: "player" | "box" | "qam";
}

const FORMS = new Map<string, Form>([
  ["RTP/AVP", { rtp: true, tcp: false, client: "player" }],
  ["RTP/AVP/UDP", { rtp: true, tcp: false, client: "player" }],
  ["RTP/AVP/TCP", { rtp: true, tcp: true, client: "player" }],
  ["RAW/RAW/UDP", { rtp: false, tcp: false, client: "player" }],
  ["MP2T/H2221/UDP", { rtp: false, tcp: false, client: "box" }],
  ["MP2T/RTP/UDP", { rtp: true, tcp: false, client: "box" }],
  ["MP2T/RTP/TCP", { rtp: true, tcp: true, client: "box" }],
  ["MP2T/UDP", { rtp: false, tcp: false, client: "box" }],
  ["MP2T/TCP", { rtp: false, tcp: true, client: "box" }],
  ["MP2T/DVBC/UDP", { rtp: false, tcp: false, client: "qam" }],
]);

export interface Transport extends Form {
  /** The alternative as the client wrote it, split at its semicolons. */
  readonly parts: readonly string[];
  /** The client's UDP port, or the interleaved channel. */
  readonly media: number;
  /** The same for RTCP. A lone UDP port gets none: on a QAM, the next port is another viewer's. */
  readonly rtcp: number | undefined;
  /** The interleaved channels that it takes. */
  readonly channels: readonly number[];
  readonly destination: string | undefined;
  readonly bandwidth: number | undefined;
}

/** The first alternative of a Transport header that can be served. `taken` has the channels in use on the connection. */
export function chooseTransport(header: string, taken: ReadonlySet<number>): Transport {
  for (const alternative of header.split(",")) {
    const transport = parseAlternative(alternative, taken);
    if (transport) return transport;
  }
  throw new Refusal(
    461,
    `Transport must be one of ${[...FORMS.keys()].join(", ")}: unicast, with client_port for UDP.`,
  );
}

function parseAlternative(text: string, taken: ReadonlySet<number>): Transport | undefined {
  const parts = text.split(";").flatMap((part) => part.trim() || []);
  const form = FORMS.get(parts[0]?.toUpperCase() ?? "");
  const parameters = new Map(parts.map(parseParameter));
  const destination = parameters.get("destination") || undefined;
  if (!form || /record/i.test(parameters.get("mode") ?? "")) return undefined;
  // The edge never picks a multicast group.
  if (parameters.has("multicast") && !destination) return undefined;

  const pair = form.tcp
    ? freeChannels(parameters.get("interleaved"), taken)
    : (parameters.get("client_port") ?? parameters.get("port") ?? "");
  if (!/^\d+(-\d+)?$/.test(pair)) return undefined;
  const numbers = pair.split("-").map(Number);
  if (numbers.some((number) => (form.tcp ? number > 255 : number < 1 || number > 65535))) return undefined;
  const [media = 0, rtcp] = numbers;
  return {
    ...form,
    parts,
    media,
    rtcp: form.rtp && rtcp !== media ? rtcp : undefined,
    channels: form.tcp ? numbers : [],
    destination: form.tcp ? undefined : destination,
    bandwidth: Number(parameters.get("bandwidth")) || undefined,
  };
}

/** The server has the last word on channels. */
function freeChannels(asked: string | undefined, taken: ReadonlySet<number>): string {
  if (asked && !asked.split("-").some((channel) => taken.has(Number(channel)))) return asked;
  let channel = 0;
  while (taken.has(channel) || taken.has(channel + 1)) channel += 2;
  return `${channel}-${channel + 1}`;
}

function parseParameter(part: string): [name: string, value: string] {
  const [name = "", value = ""] = part.split("=");
  return [name.trim().toLowerCase(), value.trim().replaceAll('"', "")];
}

/** The reply's Transport: the client's own words, and the edge's end of the path. */
export function formatTransport({ parts, client, tcp, rtp, channels }: Transport, serverPort: number): string {
  if (client === "qam") return parts.join(";");
  const ours = tcp
    ? `interleaved=${channels.join("-")}`
    : `server_port=${serverPort}${rtp ? `-${serverPort + 1}` : ""}`;
  return [...parts.filter((part) => !/^(interleaved|server_port)\b/i.test(part)), ours].join(";");
}
