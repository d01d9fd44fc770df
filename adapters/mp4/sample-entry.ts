// What a track's samples are coded with (ISO 14496-12, 8.5.2).
import { aacTrack, h264Track, hevcTrack } from "../remux/configuration.ts";
import type { AudioTrack, Track } from "../remux/track.ts";
import { type Box, printable } from "./box.ts";

export const ENCRYPTED = "encrypted (DRM)";

const NAMES: readonly (readonly [RegExp, string])[] = [
  [/^(enc[av]|drm[si]|aavd)$/, ENCRYPTED],
  [/^(av01|dav1)$/, "AV1"],
  [/^vp0\d$/, "VP8 or VP9"],
  [/^(vvc1|vvi1)$/, "VVC"],
  [/^dv(h1|he|a1|av)$/, "Dolby Vision with no compatible base layer"],
  [/^(mp4v|m2v1)$/, "MPEG-4 Part 2 or MPEG-2 video"],
  [/^ap(c[hnso]|4[hx])$/, "ProRes"],
  [/^(twos|sowt|[lif]pcm|in24|in32|fl32|fl64|raw |[ua]law)$/, "PCM"],
  [/^ac-4$/, "AC-4"],
  [/^dts.$/, "DTS"],
  [/^mlpa$/, "TrueHD"],
  [/^Opus$/, "Opus"],
  [/^fLaC$/, "FLAC"],
  [/^alac$/, "ALAC"],
];

const nameOf = (type: string): string => NAMES.find(([types]) => types.test(type))?.[1] ?? printable(type);

const VISUAL_ENTRY_BYTES = 78;

function videoOf(entry: Box): Track | string {
  const isH264 = entry.type === "avc1" || entry.type === "avc3";
  if (!isH264 && entry.type !== "hvc1" && entry.type !== "hev1") return nameOf(entry.type);
  entry.skip(VISUAL_ENTRY_BYTES);
  return isH264 ? h264Track(entry.get("avcC").rest()) : hevcTrack(entry.get("hvcC").rest());
}

/** Reads a descriptor's tag and length (ISO 14496-1, 8.3.3), and returns the length. */
function descriptorLength(esds: Box): number {
  esds.skip(1);
  let length = 0;
  for (let n = 0, byte = 0x80; n < 4 && byte & 0x80; n++) {
    byte = esds.uint(1);
    length = (length << 7) | (byte & 0x7f);
  }
  return length;
}

const AAC_OBJECT_TYPES = [0x40, 0x66, 0x67, 0x68];
const MPEG_AUDIO_OBJECT_TYPES = [0x69, 0x6b];

function mpeg4AudioOf(esds: Box, mpegAudio: AudioTrack): Track | string {
  descriptorLength(esds.full());
  const flags = esds.uint(3);
  if (flags & 0x80) esds.skip(2);
  if (flags & 0x40) esds.skip(esds.uint(1));
  if (flags & 0x20) esds.skip(2);
  descriptorLength(esds);
  const type = esds.uint(1);
  if (MPEG_AUDIO_OBJECT_TYPES.includes(type)) return mpegAudio;
  if (!AAC_OBJECT_TYPES.includes(type)) return type === 0xa9 ? "DTS" : `MPEG-4 audio of type 0x${type.toString(16)}`;
  esds.skip(12);
  const length = descriptorLength(esds);
  return aacTrack(esds.rest().subarray(0, length));
}

/** What each version of QuickTime's sound description adds. */
const QUICKTIME_BYTES = [0, 16, 36];

function audioOf(entry: Box, listVersion: number): Track | string {
  if (entry.type === "ac-3" || entry.type === "ec-3")
    return { kind: "audio", codec: entry.type === "ac-3" ? "ac3" : "eac3" };
  if (!["mp4a", ".mp2", ".mp3"].includes(entry.type)) return nameOf(entry.type);
  entry.skip(8);
  const version = entry.uint(2);
  entry.skip(14);
  const rate = entry.uint(4) >>> 16;
  if (listVersion === 0) entry.skip(QUICKTIME_BYTES[version] ?? 0);
  const mpegAudio: AudioTrack = { kind: "audio", codec: version < 2 && rate < 32_000 ? "mpeg2-audio" : "mpeg1-audio" };
  return entry.type === "mp4a" ? mpeg4AudioOf((entry.find("wave") ?? entry).get("esds"), mpegAudio) : mpegAudio;
}

/** A track for each entry of an "stsd" box; or, if any cannot be carried, the name of its coding. */
export function describeSamples(stsd: Box, kind: Track["kind"]): Track[] | string {
  stsd.full().skip(4);
  const all = stsd.children().map((entry) => (kind === "video" ? videoOf(entry) : audioOf(entry, stsd.version)));
  const tracks = all.filter((one) => typeof one !== "string");
  if (tracks.some(({ codec }) => codec !== tracks[0]?.codec)) return "in several codecs by turns";
  return all.find((one) => typeof one === "string") ?? (tracks.length > 0 ? tracks : "in no stated codec");
}
