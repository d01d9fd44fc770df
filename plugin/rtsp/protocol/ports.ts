import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { isIPv4, isIPv6 } from "node:net";
import { canonicalAddress } from "../../../adapters/destination.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { isRtcp } from "./rtcp.ts";

const ATTEMPTS = 64;

/** An address that a socket gave, spelt as destinations are. On a dual-stack socket, IPv4 peers come mapped. */
export const hostOf = (address = ""): string => canonicalAddress(address) ?? address;

/** The listener's `server_port` pair. The pacers send media from the even port; RTCP uses the odd one. */
export interface Ports {
  readonly media: number;
  onRtcp(heard: (host: string, port: number) => void): void;
  sendRtcp(packet: Buffer, host: string, port: number): void;
  close(): Promise<void>;
}

async function bind(host: string, port: number, reuseAddr: boolean): Promise<Socket> {
  const socket = createSocket({ type: isIPv6(host) ? "udp6" : "udp4", reuseAddr });
  await once(socket.bind({ address: host, port, exclusive: true }), "listening").catch((error) => {
    socket.close();
    throw error;
  });
  return socket;
}

const close = (socket: Socket) => new Promise<void>((resolve) => socket.close(resolve));

export async function holdPorts(host: string): Promise<Ports> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const rtcp = await bind(host, 0, false);
    const port = rtcp.address().port - 1;
    // The first bind proves that nobody has the port. The second lets the pacers share it.
    const media =
      port % 2 === 0 &&
      (await bind(host, port, false)
        .then(close)
        .then(() => bind(host, port, true))
        .catch(() => undefined));
    if (!media) {
      await close(rtcp);
      continue;
    }
    // A report that cannot be sent is as good as lost, which RTCP allows.
    for (const socket of [media, rtcp]) socket.on("error", () => {});
    return {
      media: port,
      onRtcp: (heard) => rtcp.on("message", (bytes, from) => isRtcp(bytes) && heard(hostOf(from.address), from.port)),
      sendRtcp: (packet, to, toPort) => rtcp.send(packet, toPort, isIPv6(host) && isIPv4(to) ? `::ffff:${to}` : to),
      close: () => Promise.all([media, rtcp].map(close)).then(() => {}),
    };
  }
  throw new SlicecastError("cannot-listen", `rtsp: no pair of UDP ports is free on ${host}.`);
}
