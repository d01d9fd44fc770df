// A process that opens UDP ports and never reads them. The kernel drops what comes, which is the cheapest way to
// take a stream without root: a closed port would answer with ICMP.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readSync } from "node:fs";
import { isIPv6 } from "node:net";

const [host = "", count] = process.argv.slice(2);

async function open(): Promise<number> {
  const socket = createSocket({ type: isIPv6(host) ? "udp6" : "udp4", recvBufferSize: 1 });
  await once(socket.bind(0, host), "listening");
  return socket.address().port;
}

const ports = await Promise.all(Array.from({ length: Number(count) }, open)).catch((error: Error) => error.message);
process.send?.(ports, () => {
  // This blocks the event loop until the parent ends.
  readSync(0, Buffer.alloc(1));
  process.exit();
});
