// The muxer plans runs of packets, and leaves the moving of their bytes to a writer.
import { PACKET_BYTES } from "../mpegts/packet.ts";

export const PAYLOAD_BYTES = 184;

/**
 * A run is five numbers: where its first packet goes, where its payload is, the payload's size, the first packet's
 * header, and the flags for the adaptation field that fills up its last packet if the payload does not.
 */
export const RUN_FIELDS = 5;
export type RunWriter = (bytes: Uint8Array, runs: Int32Array) => void;

export const UNIT_START = 0x400000;
const HAS_ADAPTATION = 0x20;

/** The addon has a quicker one. */
export const writeRuns: RunWriter = (bytes, runs) => {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let n = 0; n < runs.length; n += RUN_FIELDS) {
    let [to = 0, from = 0, left = 0, header = 0, flags = 0] = runs.subarray(n, n + RUN_FIELDS);
    do {
      const size = Math.min(left, PAYLOAD_BYTES);
      view.setInt32(to, size < PAYLOAD_BYTES ? header | HAS_ADAPTATION : header);
      if (size < PAYLOAD_BYTES) {
        bytes.fill(0xff, to + 4, to + PACKET_BYTES - size);
        view.setUint16(to + 4, ((PAYLOAD_BYTES - size - 1) << 8) | flags);
      }
      to += PACKET_BYTES;
      bytes.copyWithin(to - size, from, from + size);
      header = (header & ~(UNIT_START | 15)) | ((header + 1) & 15);
      from += size;
      left -= size;
    } while (left > 0);
  }
};
