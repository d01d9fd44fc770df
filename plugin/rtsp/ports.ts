import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { isIPv4, isIPv6 } from "node:net";
import { SlicecastError } from "../../adapters/errors.ts";
import { isRtcp } from "./rtcp.ts";

const ATTEMPTS = 64;

/** An IPv4 peer of a dual-stack socket has a mapped address. */
export const unmapped = (address = ""): string => address.replace(/^::ffff:(?=\d+\.)/i, "");

/** The listener's `server_port` pair. The pacers send media from the even port; RTCP uses the odd one. */
export interface Ports {
  readonly media: number;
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

export async function holdPorts(host: string, onRtcp: (host: string, port: number) => void): Promise<Ports> {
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
    rtcp.on("message", (bytes, from) => isRtcp(bytes) && onRtcp(unmapped(from.address), from.port));
    // A report that cannot be sent is as good as lost, which RTCP allows.
    for (const socket of [media, rtcp]) socket.on("error", () => {});
    return {
      media: port,
      sendRtcp: (packet, to, toPort) => rtcp.send(packet, toPort, isIPv6(host) && isIPv4(to) ? `::ffff:${to}` : to),
      close: () => Promise.all([media, rtcp].map(close)).then(() => {}),
    };
  }
  throw new SlicecastError("invalid-option", `rtsp: no pair of UDP ports is free on ${host}.`);
}
