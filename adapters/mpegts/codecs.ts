// What a PMT entry carries, from its stream type and, where that is private, its descriptors.
import { descriptorsIn } from "./descriptors.ts";
import type { ElementaryStream, Pmt } from "./psi.ts";

export type StreamKind = "video" | "audio" | "subtitles" | "cues" | "data";

export interface Codec {
  readonly kind: StreamKind;
  readonly name: string;
}

const codec = (kind: StreamKind, name: string): Codec => ({ kind, name });

const BY_TYPE: Readonly<Record<number, Codec>> = {
  0x01: codec("video", "mpeg1"),
  0x02: codec("video", "mpeg2"),
  0x03: codec("audio", "mpeg1-audio"),
  0x04: codec("audio", "mpeg2-audio"),
  0x05: codec("data", "sections"),
  0x0b: codec("data", "dsmcc"),
  0x0d: codec("data", "dsmcc"),
  0x0f: codec("audio", "aac"),
  0x10: codec("video", "mpeg4"),
  0x11: codec("audio", "aac-latm"),
  0x15: codec("data", "id3"),
  0x1b: codec("video", "h264"),
  0x24: codec("video", "hevc"),
  0x33: codec("video", "vvc"),
  0x42: codec("video", "avs"),
  // DigiCipher II's number, still in use on North American cable.
  0x80: codec("video", "mpeg2"),
  0x81: codec("audio", "ac3"),
  0x86: codec("cues", "scte35"),
  0x87: codec("audio", "eac3"),
  0xd2: codec("video", "avs2"),
  0xd4: codec("video", "avs3"),
  0xea: codec("video", "vc1"),
};

/** Blu-ray and AVCHD give the private stream types their own meanings. */
const BY_HDMV_TYPE: Readonly<Record<number, Codec>> = {
  0x80: codec("audio", "lpcm"),
  0x82: codec("audio", "dts"),
  0x83: codec("audio", "truehd"),
  0x84: codec("audio", "eac3"),
  0x85: codec("audio", "dts-hd"),
  0x86: codec("audio", "dts-hd-ma"),
  0x90: codec("subtitles", "pgs"),
};

const BY_DESCRIPTOR: Readonly<Record<number, Codec>> = {
  0x56: codec("subtitles", "teletext"),
  0x59: codec("subtitles", "dvbsub"),
  0x6a: codec("audio", "ac3"),
  0x7a: codec("audio", "eac3"),
  0x7b: codec("audio", "dts"),
};

const BY_REGISTRATION: Readonly<Record<string, Codec>> = {
  "AC-3": codec("audio", "ac3"),
  "AC-4": codec("audio", "ac4"),
  EAC3: codec("audio", "eac3"),
  Opus: codec("audio", "opus"),
};

const REGISTRATION_TAG = 0x05;
const EXTENSION_TAG = 0x7f;
const AC4_EXTENSION = 0x15;
const PRIVATE_PES = 0x06;

const registrationsIn = (loop: Uint8Array): string[] =>
  [...descriptorsIn(loop)]
    .filter(({ tag }) => tag === REGISTRATION_TAG)
    .map(({ data }) => String.fromCharCode(...data.subarray(0, 4)));

function privateCodec(descriptors: Uint8Array): Codec | undefined {
  for (const { tag, data } of descriptorsIn(descriptors)) {
    const found = tag === EXTENSION_TAG && data[0] === AC4_EXTENSION ? BY_REGISTRATION["AC-4"] : BY_DESCRIPTOR[tag];
    if (found) return found;
  }
  return BY_REGISTRATION[registrationsIn(descriptors)[0] ?? ""];
}

export function codecOf(stream: ElementaryStream, pmt: Pmt): Codec {
  const hdmv = registrationsIn(pmt.descriptors).includes("HDMV") ? BY_HDMV_TYPE[stream.type] : undefined;
  const known = hdmv ?? (stream.type === PRIVATE_PES ? privateCodec(stream.descriptors) : BY_TYPE[stream.type]);
  return known ?? codec("data", `0x${stream.type.toString(16).padStart(2, "0")}`);
}
