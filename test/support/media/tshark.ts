import { execFileSync } from "node:child_process";
import { PACKET_BYTES, SYNC_BYTE } from "../../../adapters/mpegts/packet.ts";
import { captureOf, cut, overIp } from "./faults.ts";

/** The packets that Wireshark finds missing by the counters. It gets one a frame, so that no packet hides another. */
export function lossByTshark(stream: Buffer, stride = PACKET_BYTES): number {
  const packets = cut(stream.subarray(stream.indexOf(SYNC_BYTE)), stride).filter(
    ({ length }) => length >= PACKET_BYTES,
  );
  const input = captureOf(overIp(packets.map((packet) => ({ time: 0, payload: packet.subarray(0, PACKET_BYTES) }))));
  const command = "cat | tshark -r - -d udp.port==5000,mp2t -T fields -e mp2t.analysis.skips";
  const skips = execFileSync("sh", ["-c", command], { input, encoding: "utf8", stdio: "pipe" });
  return (skips.match(/\d+/g) ?? []).reduce((sum, count) => sum + Number(count), 0);
}
