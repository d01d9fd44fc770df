// The queue that the traffic on the test link would meet at each host's switch port, from a capture at the far end.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { readFrames } from "../../../adapters/pcap/capture.ts";
import { RTP_HEADER_BYTES } from "../../../adapters/rtp.ts";
import { FRAME_HEADER_BYTES, PortQueue } from "../../../plugin/analysis/network/port-queue.ts";
import type { Namespace } from "../../support/network.ts";

const SECONDS = 1;
const SYNC_BYTE = 0x47;

/** In bytes, at the worst host: what 95% of datagrams find before them at most. */
export async function measureQueue(qam: Namespace) {
  const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
  const path = join(folder, "headers.pcapng");
  try {
    const flags = `-q -i lan -s 64 -B 128 -a duration:${SECONDS} -w`.split(" ");
    const [code] = await once(qam.spawn(["dumpcap", "-f", "ip and udp", ...flags, path]), "exit");
    if (code !== 0) throw new Error("dumpcap failed. Is it installed?");
    const queue = new PortQueue();
    for await (const { frames } of readFrames(path)) {
      for (const { time, bytes } of frames) {
        // A veth pair passes a segmented message whole.
        const datagram = 7 * PACKET_BYTES + (bytes[FRAME_HEADER_BYTES] === SYNC_BYTE ? 0 : RTP_HEADER_BYTES);
        const host = bytes.readUInt32BE(30);
        for (let left = bytes.readUInt16BE(16) - 28; left > 0; left -= datagram) {
          queue.add(time, Math.min(left, datagram), host);
        }
      }
    }
    return queue.finish()?.queueBytes ?? Number.NaN;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
