// The networks that streams may go to, their defaults, and their caps.
import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";
import type { Destination } from "../../adapters/destination.ts";
import { SlicecastError } from "../../adapters/errors.ts";
import { PACKET_BYTES } from "../../adapters/mpegts/packet.ts";
import type { Route } from "../../addon/addon.ts";
import { formatBitrate } from "./units.ts";

export interface NetworkOptions {
  /** A CIDR, or one address. */
  readonly network: string;
  /** In bits a second on the wire. */
  readonly maxBitrate?: number;
  readonly localaddr?: string;
  readonly dscp?: number;
  readonly ttl?: number;
  readonly padTo?: number;
}

interface Network extends NetworkOptions {
  readonly addresses: BlockList;
  readonly prefix: number;
  booked: number;
}

/** As in ffmpeg. The system's default of 1 would stop at the first router. */
const MULTICAST_TTL = 16;
export const RTP_HEADER_BYTES = 12;
/** Preamble, header, checksum and gap. */
const ETHERNET_BYTES = 38;
const UDP_HEADER_BYTES = 8;
const IP_HEADER_BYTES = { 4: 20, 6: 40 } as const;

function wireRateOf(rate: number, { protocol, family, packetsPerDatagram = 7 }: Destination): number {
  const headers =
    ETHERNET_BYTES + IP_HEADER_BYTES[family] + UDP_HEADER_BYTES + (protocol === "rtp" ? RTP_HEADER_BYTES : 0);
  return rate * (1 + headers / (packetsPerDatagram * PACKET_BYTES));
}

function parseNetwork(options: NetworkOptions): Network {
  const [address = "", length] = options.network.split("/");
  const family = isIP(address) === 6 ? "ipv6" : "ipv4";
  const prefix = Number(length ?? (family === "ipv6" ? 128 : 32));
  const addresses = new BlockList();
  addresses.addSubnet(address, prefix, family);
  return { ...options, addresses, prefix, booked: 0 };
}

const interfaceWith = (address: string): string =>
  Object.entries(networkInterfaces()).find(([, all]) => all?.some((own) => own.address === address))?.[0] ?? "";

/** A destination, and the networks that hold it. */
export class Target {
  readonly destination: Destination;
  /** The longest prefix first. */
  readonly #networks: readonly Network[];

  constructor(destination: Destination, networks: readonly Network[]) {
    this.destination = destination;
    this.#networks = networks;
  }

  get padTo(): number | undefined {
    return this.#networks[0]?.padTo;
  }

  route(localPort = 0): Omit<Route, "gso" | "zeroCopy"> {
    const { host, port, family, multicast, ttl, dscp, localaddr = this.#networks[0]?.localaddr } = this.destination;
    const anyAddress = family === 6 ? "::" : "0.0.0.0";
    return {
      host,
      port,
      localHost: localaddr ?? (localPort > 0 ? anyAddress : ""),
      localPort,
      interface: multicast && family === 6 && localaddr ? interfaceWith(localaddr) : "",
      ttl: ttl ?? this.#networks[0]?.ttl ?? (multicast ? MULTICAST_TTL : 0),
      dscp: dscp ?? this.#networks[0]?.dscp ?? 0,
    };
  }

  /** Books a rate on every network, or on none. Returns what gives it back. */
  book(rate: number): () => void {
    const wireRate = Math.ceil(wireRateOf(rate, this.destination));
    const full = this.#networks.find(
      ({ booked, maxBitrate }) => maxBitrate !== undefined && booked + wireRate > maxBitrate,
    );
    if (full) {
      throw new SlicecastError(
        "no-capacity",
        `The network ${full.network} has ${formatBitrate(full.booked)} of its maxBitrate of ` +
          `${formatBitrate(full.maxBitrate ?? 0)} booked, and this stream needs ${formatBitrate(wireRate)} on the wire.`,
      );
    }
    for (const network of this.#networks) network.booked += wireRate;
    return () => {
      for (const network of this.#networks) network.booked -= wireRate;
    };
  }
}

export class Networks {
  readonly #networks: readonly Network[];

  constructor(options: readonly NetworkOptions[]) {
    this.#networks = options.map(parseNetwork).sort((a, b) => b.prefix - a.prefix);
  }

  /** Throws unless a network holds the destination, or the caller vouches for it. */
  target(destination: Destination, isVouchedFor: boolean): Target {
    const { host, family } = destination;
    const holding = this.#networks.filter(({ addresses }) => addresses.check(host, `ipv${family}`));
    if (holding.length === 0 && !isVouchedFor) {
      const allowed = this.#networks.map(({ network }) => network).join(", ");
      const detail = `${host} is outside the allowed networks (${allowed}). Add its network to "destinations".`;
      throw new SlicecastError("destination-not-allowed", detail);
    }
    return new Target(destination, holding);
  }
}
