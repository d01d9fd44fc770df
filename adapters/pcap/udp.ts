// From a captured frame to its UDP datagram.
import { SocketAddress } from "node:net";
import { u8, u16 } from "../mpegts/packet.ts";
import type { Frame } from "./capture.ts";

export interface Udp {
  /** Both addresses, then both ports, as on the wire and one character a byte. */
  readonly key: string;
  readonly payload: Buffer;
  /** False if the capture's snap length or IP fragmentation cut it. */
  readonly isWhole: boolean;
}

/** By link type: where the EtherType is, if there is one, and where the link's header ends. */
const LINKS: Readonly<Record<number, { etherType?: number; bytes: number }>> = {
  0: { bytes: 4 }, // BSD loopback
  1: { etherType: 12, bytes: 14 }, // Ethernet
  101: { bytes: 0 }, // Raw IP
  108: { bytes: 4 }, // OpenBSD loopback
  113: { etherType: 14, bytes: 16 }, // Linux "any"
  228: { bytes: 0 }, // Raw IPv4
  229: { bytes: 0 }, // Raw IPv6
  276: { etherType: 0, bytes: 20 }, // Linux "any", version 2
};
const VLAN_TAGS = [0x8100, 0x88a8, 0x9100];
const IP_TYPES = [0x0800, 0x86dd];
const IPV6_OPTIONS = [0, 43, 60];
const IPV6_FRAGMENT = 44;
const UDP = 17;

export const isKnownLink = (link: number): boolean => link in LINKS;

function ipAt({ link, bytes }: Frame): number | undefined {
  const layout = LINKS[link];
  if (layout?.etherType === undefined) return layout?.bytes;
  let [type, at] = [u16(bytes, layout.etherType), layout.bytes];
  for (; VLAN_TAGS.includes(type); at += 4) type = u16(bytes, at + 2);
  return IP_TYPES.includes(type) ? at : undefined;
}

/** Where the UDP header is. Only the first fragment of a datagram has one. */
function udpAt(bytes: Buffer, ip: number): number | undefined {
  if (u8(bytes, ip) >> 4 === 4) {
    return u8(bytes, ip + 9) === UDP && (u16(bytes, ip + 6) & 0x1fff) === 0 ? ip + 4 * (u8(bytes, ip) & 15) : undefined;
  }
  let [next, at] = [u8(bytes, ip + 6), ip + 40];
  while (at < bytes.length && (IPV6_OPTIONS.includes(next) || (next === IPV6_FRAGMENT && u16(bytes, at + 2) < 8))) {
    [next, at] = [u8(bytes, at), at + 8 + 8 * u8(bytes, at + 1)];
  }
  return u8(bytes, ip) >> 4 === 6 && next === UDP ? at : undefined;
}

export function udpIn(frame: Frame): Udp | undefined {
  const { bytes } = frame;
  const ip = ipAt(frame);
  const udp = ip === undefined ? undefined : udpAt(bytes, ip);
  if (ip === undefined || udp === undefined || udp < ip + 20 || udp + 8 > bytes.length) return undefined;
  const [from, to] = u8(bytes, ip) >> 4 === 4 ? [12, 20] : [8, 40];
  const end = udp + u16(bytes, udp + 4);
  return {
    key: bytes.toString("latin1", ip + from, ip + to) + bytes.toString("latin1", udp, udp + 4),
    payload: bytes.subarray(udp + 8, end),
    isWhole: end <= bytes.length,
  };
}

export function hostOf(address: Buffer): string {
  if (address.length === 4) return address.join(".");
  const groups = Array.from({ length: 8 }, (_, n) => u16(address, 2 * n).toString(16));
  return `[${new SocketAddress({ address: groups.join(":"), family: "ipv6" }).address}]`;
}

/** Whether a key is of the same two hosts as another, and how far above that one's destination port it is. */
export function portOffset(key: string, from: string): number | undefined {
  const portOf = (key: string) => 256 * key.charCodeAt(key.length - 2) + key.charCodeAt(key.length - 1);
  return key.slice(0, -4) === from.slice(0, -4) ? portOf(key) - portOf(from) : undefined;
}

/** A key in words: `SOURCE:PORT>DESTINATION:PORT`. */
export function nameOf(key: string): string {
  const bytes = Buffer.from(key, "latin1");
  const size = (bytes.length - 4) / 2;
  return [0, 1]
    .map((n) => `${hostOf(bytes.subarray(n * size, (n + 1) * size))}:${u16(bytes, 2 * size + 2 * n)}`)
    .join(">");
}
