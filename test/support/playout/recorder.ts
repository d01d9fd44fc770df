// Records a stream to a file. Run by `remote`, it loses nothing while the test's own event loop is busy.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createWriteStream, type WriteStream } from "node:fs";
import { finished } from "node:stream/promises";

const socket = createSocket({ type: "udp4", recvBufferSize: 64 << 20 });
let recording: WriteStream;

/** Gives the destination to play to. */
export async function start(file: string): Promise<string> {
  recording = createWriteStream(file);
  await once(socket.on("message", (datagram) => recording.write(datagram)).bind(0, "127.0.0.1"), "listening");
  return `udp://127.0.0.1:${socket.address().port}`;
}

export async function stop(): Promise<void> {
  socket.close();
  await finished(recording.end());
}
