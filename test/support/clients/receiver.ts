import { createSocket } from "node:dgram";
import { EventEmitter, once } from "node:events";
import { isIPv6 } from "node:net";
import { monotonic } from "../../../adapters/time.ts";

const RTP_HEADER_BYTES = 12;

export interface Datagram {
  /** When JavaScript saw it, in seconds on the monotonic clock. */
  readonly at: number;
  readonly payload: Buffer;
  readonly fromPort: number;
  readonly rtp?: { marker: boolean; payloadType: number; seq: number; timestamp: number; ssrc: number };
}

export type Receiver = Awaited<ReturnType<typeof startReceiver>>;

/** Captures one stream, on an ephemeral port unless one is given. `destination` is what to play to. */
export async function startReceiver({ protocol = "udp", host = "127.0.0.1", port = 0 } = {}) {
  // The kernel caps the buffer at net.core.rmem_max.
  const socket = createSocket({ type: isIPv6(host) ? "udp6" : "udp4", recvBufferSize: 64 << 20 });
  const datagrams: Datagram[] = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  let length = 0;
  socket.on("message", (message, from) => {
    const rtp =
      protocol === "rtp"
        ? {
            marker: message.readUInt8(1) >= 0x80,
            payloadType: message.readUInt8(1) & 0x7f,
            seq: message.readUInt16BE(2),
            timestamp: message.readUInt32BE(4),
            ssrc: message.readUInt32BE(8),
          }
        : undefined;
    const payload = message.subarray(rtp ? RTP_HEADER_BYTES : 0);
    datagrams.push({ at: monotonic(), payload, fromPort: from.port, rtp });
    length += payload.length;
    arrivals.emit("datagram");
  });
  await once(socket.bind(port, host), "listening");
  const bound = socket.address().port;

  /** All the TS bytes so far, without RTP headers. */
  const bytes = () => Buffer.concat(datagrams.map(({ payload }) => payload));

  /** Waits until a condition holds. It is tried after each datagram. */
  async function until(condition: () => unknown, timeout = 40) {
    const signal = AbortSignal.timeout(timeout * 1000);
    while (!condition()) {
      await once(arrivals, "datagram", { signal }).catch(() => {
        throw new Error(`Port ${bound} has ${length} bytes after ${timeout} s, and still waits for ${condition}`);
      });
    }
  }

  return {
    socket,
    port: bound,
    destination: `${protocol}://${isIPv6(host) ? `[${host}]` : host}:${bound}`,
    datagrams,
    get length() {
      return length;
    },
    bytes,
    until,
    /** Waits for at least this many TS bytes in all, and gives all that came. */
    async received(count: number, timeout?: number) {
      await until(() => length >= count, timeout);
      return bytes();
    },
    close: () => new Promise<void>((resolve) => socket.close(resolve)),
  };
}
