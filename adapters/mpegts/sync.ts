// Finding packets in bytes: their size, where they start, and what the bytes are if they are not packets.
import { PACKET_BYTES, SYNC_BYTE } from "./packet.ts";

/** The distance from one sync byte to the next: plain, with a four-byte timecode, or with 16 bytes of parity. */
export type Stride = 188 | 192 | 204;

const STRIDES: readonly Stride[] = [188, 192, 204];
/** Sync is regained on this many sync bytes in a row, as in TR 101 290. */
export const SYNC_RUN = 5;

function syncBytesAt(bytes: Uint8Array, at: number, to: number, stride: Stride, most: number): number {
  let count = 0;
  while (count < most && at + count * stride < to && bytes[at + count * stride] === SYNC_BYTE) count++;
  return count;
}

/**
 * The first index in `[from, to)` where packets start, or `to`. A run of sync bytes that is cut short by `to`
 * counts, so a caller that has more bytes to come should have `SYNC_RUN` packets in hand before it trusts one.
 */
export function findSync(bytes: Uint8Array, from: number, to: number, stride: Stride): number {
  const searched = bytes.subarray(0, to);
  for (let at = searched.indexOf(SYNC_BYTE, from); at >= 0; at = searched.indexOf(SYNC_BYTE, at + 1)) {
    const count = syncBytesAt(bytes, at, to, stride, SYNC_RUN);
    if (count === SYNC_RUN || at + count * stride >= to) return at;
  }
  return to;
}

/** The packet size of a stream and its first packet, or nothing if these bytes hold no run of packets. */
export function detectFraming(bytes: Uint8Array): { stride: Stride; first: number } | undefined {
  const convincing = 2 * SYNC_RUN;
  for (let at = bytes.indexOf(SYNC_BYTE); at >= 0; at = bytes.indexOf(SYNC_BYTE, at + 1)) {
    for (const stride of STRIDES) {
      const count = syncBytesAt(bytes, at, bytes.length, stride, convincing);
      const isWholeFile = at <= 4 && at + count * stride >= bytes.length && at + PACKET_BYTES <= bytes.length;
      if (count === convincing || isWholeFile) return { stride, first: findSync(bytes, 0, bytes.length, stride) };
    }
  }
  return undefined;
}

const SIGNATURES: readonly (readonly [RegExp, string])[] = [
  [/^$/, "an empty file"],
  [/^(\xef\xbb\xbf)?\s*#EXTM3U/, "an HLS playlist"],
  [/^(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)/i, "an HTML page"],
  [/^(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<MPD/, "a DASH manifest. Play an HLS playlist of the same segments, or an MP4"],
  [/^(\xef\xbb\xbf)?\s*</, "an XML document"],
  [/^....(ftyp|styp|moov|moof|sidx)/s, "an MP4 file"],
  [/^ID3|^\xff[\xe0-\xff]/, "bare audio (AAC or MP3)"],
  [/^.E\xdf\xa3/s, "a Matroska or WebM file. Remux it as MP4 or TS, as ffmpeg does with -c copy"],
  [/^FLV/, "an FLV file"],
  [/^RIFF/, "an AVI or WAV file"],
  [/^\0\0.\xba/s, "an MPEG program stream"],
  [/^[\t\r\n -~]+$/, "text"],
];

/** What a file that is not a transport stream seems to be, in words for an error message. */
export function looksLike(bytes: Uint8Array): string {
  const head = String.fromCharCode(...bytes.subarray(0, 512));
  return SIGNATURES.find(([signature]) => signature.test(head))?.[1] ?? "binary data with no run of sync bytes";
}
