import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { PACKET_BYTES, pidOf } from "../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../adapters/mpegts/pes.ts";
import { type SyntheticOptions, SyntheticTitle, tagOf } from "../../adapters/mpegts/synthetic/synthetic.ts";

import { blank } from "./media/faults.ts";

export { type SyntheticOptions, SyntheticTitle };

export const FIXTURES = fileURLToPath(new URL("../../fixtures/", import.meta.url));

export const fixture = (name: "mpeg2-cbr" | "h264-vbr" | "h264-open-gop" | "hevc") =>
  readFileSync(`${FIXTURES}${name}.m2t`);

/** A whole generated title. For a long one, use `SyntheticTitle` and read ranges. */
export const synthetic = (options: SyntheticOptions = {}) => new SyntheticTitle(options).read();

/** Every generated PES in a stream, in order: its tag, its timestamps in ticks, its PID and where it starts. */
export function framesIn(bytes: Uint8Array) {
  const frames = [];
  for (let at = 0; at + PACKET_BYTES <= bytes.length; at += PACKET_BYTES) {
    const tag = tagOf(bytes, at);
    const stamps = tag && stampsOf(bytes, at);
    if (stamps) frames.push({ ...tag, ...stamps, pid: pidOf(bytes, at), at });
  }
  return frames;
}

/** A title of which one video packet has been lost at each of these times. */
export function damaged(source: SyntheticTitle, times: number[]) {
  const bytes = Buffer.from(source.read());
  const left = [...times];
  for (let at = 0; left.length > 0 && at < bytes.length; at += PACKET_BYTES) {
    const isPlain = pidOf(bytes, at) === 0x100 && !(bytes[at + 1] & 0x40) && !(bytes[at + 3] & 0x20);
    if (!isPlain || source.timeAt(at) < left[0]) continue;
    blank(bytes.subarray(at, at + PACKET_BYTES));
    left.shift();
  }
  return bytes;
}
