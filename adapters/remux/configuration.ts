// Tracks from the decoder configuration records that MP4 and FLV carry (ISO 14496-15 and 14496-3).
import { SlicecastError } from "../errors.ts";
import { u8, u16 } from "../mpegts/packet.ts";
import type { AudioTrack, VideoTrack } from "./track.ts";

export const START_CODE = Uint8Array.of(0, 0, 0, 1);
/** They are repeated at each keyframe, so a file must not make them large. Real ones take well under 1 KiB. */
const MOST_PARAMETER_BYTES = 16 << 10;

const damaged = (codec: string) => new SlicecastError("invalid-media", `Its ${codec} configuration is damaged.`);

/** Adds `count` NAL units, each after a 16-bit length, and returns where they end. */
function gatherUnits(record: Uint8Array, from: number, count: number, parts: Uint8Array[]): number {
  let at = from;
  for (let n = 0; n < count; n++) {
    const end = at + 2 + u16(record, at);
    if (end > Math.min(record.length, MOST_PARAMETER_BYTES)) throw damaged("video");
    if (end > at + 2) parts.push(START_CODE, record.subarray(at + 2, end));
    at = end;
  }
  return at;
}

const videoTrack = (codec: VideoTrack["codec"], lengthField: number, parts: Uint8Array[]): VideoTrack => ({
  kind: "video",
  codec,
  nal: { lengthBytes: (lengthField & 3) + 1, parameterSets: new Uint8Array(Buffer.concat(parts)) },
});

/** From an AVCDecoderConfigurationRecord. */
export function h264Track(record: Uint8Array): VideoTrack {
  if (record.length < 7) throw damaged("H.264");
  const parts: Uint8Array[] = [];
  const at = gatherUnits(record, 6, u8(record, 5) & 31, parts);
  gatherUnits(record, at + 1, u8(record, at), parts);
  return videoTrack("h264", u8(record, 4), parts);
}

/** From an HEVCDecoderConfigurationRecord. */
export function hevcTrack(record: Uint8Array): VideoTrack {
  if (record.length < 23) throw damaged("HEVC");
  const parts: Uint8Array[] = [];
  for (let n = 0, at = 23; n < u8(record, 22); n++) at = gatherUnits(record, at + 3, u16(record, at + 1), parts);
  return videoTrack("hevc", u8(record, 21), parts);
}

class BitReader {
  at = 0;
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  read(count: number): number {
    if (this.at + count > this.#bytes.length * 8) throw damaged("AAC");
    let value = 0;
    for (const end = this.at + count; this.at < end; this.at++)
      value = (value << 1) | ((u8(this.#bytes, this.at >> 3) >> (7 - (this.at & 7))) & 1);
    return value;
  }
}

const ID_PCE = "101";

/** A program_config_element as it starts a raw data block, and the channels that it declares (14496-3, 4.4.1.1). */
function programConfig(bits: BitReader): { bytes: number[]; channels: number } {
  let copy = ID_PCE;
  const take = (count: number): number => {
    const value = bits.read(count);
    copy += value.toString(2).padStart(count, "0");
    return value;
  };
  take(10);
  const [placed, lfes, data, couplings] = [take(4) + take(4) + take(4), take(2), take(3), take(4)];
  for (const mixdownBits of [4, 4, 3]) if (take(1)) take(mixdownBits);
  let channels = 0;
  for (let n = 0; n < placed; n++) channels += 1 + (take(5) >> 4);
  for (let n = 0; n < (lfes + data) * 4 + couplings * 5; n++) take(1);
  const bytes = (copy.match(/.{1,8}/g) ?? []).map((byte) => Number.parseInt(byte.padEnd(8, "0"), 2));
  // The comment is left empty.
  return { bytes: [...bytes, 0], channels };
}

const AAC_LTP = 4;
const AAC_SBR = 5;
const AAC_PS = 29;
const EXPLICIT_RATE = 15;
const PROFILE_NAMES: Readonly<Record<number, string>> = { 23: "AAC-LD", 39: "AAC-ELD", 42: "xHE-AAC" };

/** From an AudioSpecificConfig. For a kind of AAC that ADTS cannot carry, it gives that kind's name. */
export function aacTrack(config: Uint8Array): AudioTrack | string {
  const bits = new BitReader(config);
  const readType = (): number => {
    const type = bits.read(5);
    return type === 31 ? 32 + bits.read(6) : type;
  };
  let type = readType();
  const rate = bits.read(4);
  if (rate === EXPLICIT_RATE) return PROFILE_NAMES[type] ?? "AAC at an unusual sampling rate";
  const layout = bits.read(4);
  // ADTS states only the core of HE-AAC, and a decoder finds the rest in the frames.
  if (type === AAC_SBR || type === AAC_PS) {
    if (bits.read(4) === EXPLICIT_RATE) bits.read(24);
    type = readType();
  }
  if (type < 1 || type > AAC_LTP) return PROFILE_NAMES[type] ?? `MPEG-4 audio of object type ${type}`;
  if (layout > 7) return "AAC with an unusual channel layout";
  if (bits.read(1)) return "AAC with frames of 960 samples";
  if (bits.read(1)) bits.read(14);
  bits.read(1);
  const { bytes, channels } = layout === 0 ? programConfig(bits) : { bytes: [], channels: layout };
  const header = [0xff, 0xf1, ((type - 1) << 6) | (rate << 2) | (layout >> 2), (layout & 3) << 6, 0, 0x1f, 0xfc];
  return { kind: "audio", codec: "aac", adts: Uint8Array.of(...header, ...bytes), channels };
}
