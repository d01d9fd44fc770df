// The networks that streams may go to, their defaults, and their caps.
import { networkInterfaces } from "node:os";
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { type Destination, portsOf } from "../../../adapters/destination.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { FEC_HEADER_BYTES, parityShareOf } from "../../../adapters/fec.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { RTP_HEADER_BYTES } from "../../../adapters/rtp.ts";
import { Subnet } from "../../../adapters/subnet.ts";
import type { BitrateCap, NetworkShare, Route } from "../../../addon/addon.ts";
import type { ProgramOptions } from "../program/options.ts";

export interface NetworkOptions extends ProgramOptions {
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
  readonly subnet: Subnet;
  /** The same after a reload, so that old and new streams share one cap. */
  readonly name: string;
  readonly cap: BitrateCap | undefined;
  booked: number;
}

/** As in ffmpeg. The system's default of 1 would stop at the first router. */
const MULTICAST_TTL = 16;
/** Preamble, header, checksum and gap. */
const ETHERNET_BYTES = 38;
const UDP_HEADER_BYTES = 8;
const IP_HEADER_BYTES = { 4: 20, 6: 40 } as const;

/** The share of a maxBitrate that is kept for bursts, since no second may exceed it. */
const BURST_SHARE = 0.01;
/** For streams that were started under a maxBitrate which has since been removed. */
const UNLIMITED = 1e13;
const LARGEST_FRAME_BYTES = 1430;

const overheadOf = ({ family }: Destination): number => ETHERNET_BYTES + IP_HEADER_BYTES[family] + UDP_HEADER_BYTES;

function wireRateOf(rate: number, destination: Destination): number {
  const { protocol, packetsPerDatagram = 7, fec } = destination;
  const headers = overheadOf(destination) + (protocol === "rtp" ? RTP_HEADER_BYTES : 0) + (fec ? FEC_HEADER_BYTES : 0);
  return rate * (1 + parityShareOf(fec)) * (1 + headers / (packetsPerDatagram * PACKET_BYTES));
}

function capOf(name: string, maxBitrate: number): BitrateCap {
  const depthBytes = Math.max((maxBitrate * BURST_SHARE) / 8, 2 * LARGEST_FRAME_BYTES);
  return { name, bitrate: Math.max(0, maxBitrate - depthBytes * 8), depthBytes };
}

const interfaceWith = (address: string): string =>
  Object.entries(networkInterfaces()).find(([, all]) => all?.some((own) => own.address === address))?.[0] ?? "";

/** A rate that is booked for a stream. */
export interface RateBooking {
  /** Throws, and changes nothing, if a higher rate does not fit. */
  resize(rate: number): void;
  release(): void;
}

/** A destination, and the networks that hold it. */
export class Target {
  readonly destination: Destination;
  /** The longest prefix first. */
  readonly #networks: readonly Network[];
  readonly #all: Networks;

  constructor(destination: Destination, all: Networks) {
    this.destination = destination;
    this.#networks = all.holding(destination.host);
    this.#all = all;
  }

  get padTo(): number | undefined {
    return this.#networks[0]?.padTo;
  }

  get programDefaults(): ProgramOptions | undefined {
    return this.#networks[0];
  }

  get isCapped(): boolean {
    return this.#networks.some(({ cap }) => cap);
  }

  get localaddr(): string | undefined {
    return this.destination.localaddr ?? this.#networks[0]?.localaddr;
  }

  /** Which host's traffic a stream of this rate is spread with, and the caps that hold it. */
  share(rate: number): NetworkShare {
    const { host, family, multicast } = this.destination;
    return {
      // Nothing tells which ports a group reaches, so all groups count as one host.
      host: multicast ? `multicast ${family}` : host,
      bitrate: Math.max(1, wireRateOf(rate, this.destination)),
      overheadBytes: overheadOf(this.destination),
      caps: this.#networks.flatMap(({ cap }) => cap ?? []),
    };
  }

  route(localPort = 0): Omit<Route, "gso" | "zeroCopy"> {
    const { host, port, family, multicast, ttl, dscp } = this.destination;
    const { localaddr } = this;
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

  /** Books a rate on every network, or on none. */
  book(rate: number): RateBooking {
    let booked = 0;
    const resize = (next: number): void => {
      const wireRate = Math.ceil(wireRateOf(next, this.destination));
      if (wireRate > booked) this.#checkRoom(wireRate, booked);
      this.#all.addBooked(this.destination.host, wireRate - booked);
      booked = wireRate;
    };
    resize(rate);
    return { resize, release: () => resize(0) };
  }

  #checkRoom(wireRate: number, own: number): void {
    const { host } = this.destination;
    // A reload may have replaced the networks since this was made.
    const full = this.#all.holding(host).find(({ booked, cap }) => cap && booked - own + wireRate > cap.bitrate);
    if (full) {
      throw new SlicecastError(
        "no-capacity",
        `The network ${full.network} has ${formatBitrate(full.booked - own)} of its maxBitrate of ` +
          `${formatBitrate(full.maxBitrate ?? 0)} booked, and this stream needs ${formatBitrate(wireRate)} on the wire. ` +
          `A maxBitrate counts the Ethernet, IP and UDP headers too, and streams can book ${formatBitrate(full.cap?.bitrate ?? 0)} in all.`,
      );
    }
  }
}

/** What a stream takes for itself: its own port, and those of its FEC. */
export const addressesOf = ({ destination }: Target): string[] =>
  portsOf(destination).map((port) => `${destination.host} port ${port}`);

/** A session's id is all that an RTSP client needs to steer it, so it is not told. */
export const destinationInUse = (address: string): SlicecastError =>
  new SlicecastError(
    "destination-in-use",
    `${address} carries another session or multiplex, or its FEC. Stop that one first.`,
  );

export class Networks {
  #networks: readonly Network[] = [];
  readonly #bookedByHost = new Map<string, number>();
  readonly #setCap: ((cap: BitrateCap) => void) | undefined;

  /** `setCap` is told when the cap over running streams changes. */
  constructor(options: readonly NetworkOptions[], setCap?: (cap: BitrateCap) => void) {
    this.replace(options);
    this.#setCap = setCap;
  }

  /** Running streams keep their bookings, which count against the new networks that hold them. */
  replace(options: readonly NetworkOptions[]): void {
    this.#networks = options
      .map((own, n) => {
        const name = `${own.network} ${options.slice(0, n).filter(({ network }) => network === own.network).length}`;
        const cap = own.maxBitrate === undefined ? undefined : capOf(name, own.maxBitrate);
        return { ...own, subnet: new Subnet(own.network), name, cap, booked: 0 };
      })
      .sort((a, b) => b.subnet.prefix - a.subnet.prefix);
    for (const [host, rate] of this.#bookedByHost) for (const network of this.holding(host)) network.booked += rate;
    for (const network of this.#networks) this.#applyCap(network);
  }

  /** A cap that was lowered below what is booked comes down as those streams end, so that none of them is harmed. */
  #applyCap({ name, cap = capOf(name, UNLIMITED), booked }: Network): void {
    const depthBytes = Math.max(cap.depthBytes, (booked * BURST_SHARE) / 8);
    // The addon takes no rate below the depth, which the least maxBitrate would give.
    this.#setCap?.({ name, bitrate: Math.max(cap.bitrate, booked, depthBytes), depthBytes });
  }

  /** The longest prefix first. */
  holding(host: string): Network[] {
    return this.#networks.filter(({ subnet }) => subnet.has(host));
  }

  addBooked(host: string, wireRate: number): void {
    const booked = (this.#bookedByHost.get(host) ?? 0) + wireRate;
    if (booked > 0) this.#bookedByHost.set(host, booked);
    else this.#bookedByHost.delete(host);
    for (const network of this.holding(host)) {
      const wasOverbooked = network.cap && network.booked > network.cap.bitrate;
      network.booked += wireRate;
      if (wasOverbooked) this.#applyCap(network);
    }
  }

  /** Throws unless a network holds the destination, or the caller vouches for it. */
  target(destination: Destination, isVouchedFor: boolean): Target {
    const { host } = destination;
    if (this.holding(host).length === 0 && !isVouchedFor) {
      const allowed = this.#networks.map(({ network }) => network).join(", ");
      const detail = `${host} is outside the allowed networks (${allowed}). Add its network to "destinations".`;
      throw new SlicecastError("destination-not-allowed", detail);
    }
    return new Target(destination, this);
  }
}
