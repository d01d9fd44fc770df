// `udp://HOST:PORT` and `rtp://HOST:PORT`, with the forms that VLC and ffmpeg use.
import { BlockList, isIP } from "node:net";
import { SlicecastError } from "./errors.ts";
import { FEC_PORT_OFFSETS, type FecMatrix, parseFecMatrix } from "./fec.ts";
import { PACKET_BYTES } from "./mpegts/packet.ts";

export interface Destination {
  readonly protocol: "udp" | "rtp";
  /** An IP address, in its one canonical spelling. */
  readonly host: string;
  readonly port: number;
  readonly family: 4 | 6;
  readonly multicast: boolean;
  readonly ttl?: number;
  readonly localaddr?: string;
  readonly dscp?: number;
  readonly packetsPerDatagram?: number;
  readonly fec?: FecMatrix;
  /** For a receiver: the senders of a source-specific group. */
  readonly sources: string[];
}

const PARAMETERS = ["ttl", "localaddr", "dscp", "pkt_size", "fec", "sources"];
const FORM = /^(udp|rtp):\/\/@?(\[[^\]]*\]|[^:/?[\]]*):(\d+)\/?(?:\?(.*))?$/i;

const multicast = new BlockList();
multicast.addSubnet("224.0.0.0", 4, "ipv4");
multicast.addSubnet("ff00::", 8, "ipv6");

/** One spelling for each address, so that two destinations can be compared. A mapped IPv4 address is plain IPv4. */
export function canonicalAddress(address: string): string | undefined {
  const bare = address.replace(/^\[(.*)\]$/, "$1");
  if (bare.toLowerCase() === "localhost") return "127.0.0.1";
  if (isIP(bare) === 4) return bare;
  if (isIP(bare) !== 6 || bare.includes("%")) return undefined;
  const host = new URL(`http://[${bare}]`).hostname.slice(1, -1);
  const mapped = /^::ffff:([0-9a-f]+):([0-9a-f]+)$/.exec(host)?.slice(1);
  return (
    mapped?.flatMap((group) => [Number.parseInt(group, 16) >> 8, Number.parseInt(group, 16) & 255]).join(".") ?? host
  );
}

export function parseDestination(text: string): Destination {
  const refuse = (why: string): never => {
    throw new SlicecastError("invalid-request", `The destination ${JSON.stringify(text.slice(0, 200))} ${why}.`);
  };
  const addressIn = (name: string, value: string): string =>
    canonicalAddress(value) ?? refuse(`needs an IP address as its ${name}; names are not looked up`);
  const numberIn = (name: string, value: string | null, least: number, most: number): number | undefined => {
    if (value === null) return undefined;
    const fits = /^\d+$/.test(value) && Number(value) >= least && Number(value) <= most;
    return fits ? Number(value) : refuse(`needs a ${name} from ${least} to ${most}`);
  };

  const [, protocol = "", hostText = "", port = "", query] =
    FORM.exec(text.trim()) ?? refuse("is not udp://HOST:PORT or rtp://HOST:PORT");
  const parameters = new URLSearchParams(query);
  for (const name of parameters.keys()) {
    if (!PARAMETERS.includes(name)) refuse(`has the unknown parameter "${name}"; known are ${PARAMETERS.join(", ")}`);
  }
  // VLC's udp://@:PORT listens on every address.
  const host = addressIn("host", hostText || "0.0.0.0");
  const family = host.includes(":") ? 6 : 4;
  const localaddr = parameters.get("localaddr");
  const size = numberIn("pkt_size", parameters.get("pkt_size"), PACKET_BYTES, 65507);
  const isRtp = protocol.toLowerCase() === "rtp";
  const matrix = parameters.get("fec");
  if (matrix !== null && !isRtp) refuse("has fec, which needs rtp://");
  const fec =
    matrix === null
      ? undefined
      : (parseFecMatrix(matrix) ??
        refuse("needs a fec of COLUMNSxROWS, each from 4 to 20 and 100 at most together, such as 10x10"));
  return {
    protocol: isRtp ? "rtp" : "udp",
    host,
    port: numberIn("port", port, 1, 65535 - (fec ? Math.max(...FEC_PORT_OFFSETS) : 0)) ?? 0,
    family,
    multicast: multicast.check(host, `ipv${family}`),
    ttl: numberIn("ttl", parameters.get("ttl"), 1, 255),
    localaddr: localaddr === null ? undefined : addressIn("localaddr", localaddr),
    dscp: numberIn("dscp", parameters.get("dscp"), 0, 63),
    packetsPerDatagram: size && Math.min(7, Math.floor(size / PACKET_BYTES)),
    fec,
    sources: (parameters.get("sources")?.split(",") ?? []).map((source) => addressIn("source", source)),
  };
}

/** The ports that a stream takes: its own, and those of its FEC. */
export const portsOf = ({ port, fec }: Destination): number[] => [
  port,
  ...(fec ? FEC_PORT_OFFSETS.map((up) => port + up) : []),
];

export const formatDestination = ({ protocol, host, port, family }: Destination): string =>
  `${protocol}://${family === 6 ? `[${host}]` : host}:${port}`;
