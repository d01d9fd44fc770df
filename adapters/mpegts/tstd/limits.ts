// This folder has what the system target decoder (T-STD, ISO 13818-1, 2.4.2) needs to know of each codec.
// Here are the sizes of its buffers, and the rates at which they drain, in bits a second.
import { u8 } from "../packet.ts";

export const TRANSPORT_BUFFER_BYTES = 512;
export const SYSTEM_LEAK_RATE = 1e6;

export interface AudioLimits {
  readonly leakRate: number;
  readonly bufferBytes: number;
}

const STEREO: AudioLimits = { leakRate: 2e6, bufferBytes: 3584 };
const AAC_SURROUND: AudioLimits = { leakRate: 5_529_600, bufferBytes: 8976 };
/** Where ATSC and DVB differ, this is the larger buffer. */
const AUDIO: Readonly<Record<string, AudioLimits>> = {
  "mpeg1-audio": STEREO,
  "mpeg2-audio": STEREO,
  aac: AAC_SURROUND,
  "aac-latm": AAC_SURROUND,
  ac3: { leakRate: 2e6, bufferBytes: 5696 },
  eac3: { leakRate: 2e6, bufferBytes: 12_896 },
};

/** AAC whose number of channels is not known gets the limits of up to eight. */
export const audioLimitsOf = (codec: string, channels?: number): AudioLimits | undefined =>
  codec === "aac" && channels && channels <= 2 ? STEREO : AUDIO[codec];

type Table = Readonly<Record<number, number>>;

/** Each level's highest bit rate, in kb/s, by the number that the stream gives it. */
const MPEG2_LEVELS: Table = { 10: 4000, 8: 15_000, 6: 60_000, 4: 80_000 };
// biome-ignore format: a table
const H264_LEVELS: Table = {
  9: 128, 10: 64, 11: 192, 12: 384, 13: 768, 20: 2000, 21: 4000, 22: 4000, 30: 10_000, 31: 14_000, 32: 20_000,
  40: 20_000, 41: 50_000, 42: 50_000, 50: 135_000, 51: 240_000, 52: 240_000, 60: 240_000, 61: 480_000, 62: 800_000,
};
// biome-ignore format: a table
const HEVC_MAIN_TIER: Table = {
  30: 128, 60: 1500, 63: 3000, 90: 6000, 93: 10_000, 120: 12_000, 123: 20_000, 150: 25_000, 153: 40_000, 156: 60_000,
  180: 60_000, 183: 120_000, 186: 240_000,
};
// biome-ignore format: a table
const HEVC_HIGH_TIER: Table = {
  120: 30_000, 123: 50_000, 150: 100_000, 153: 160_000, 156: 240_000, 180: 240_000, 183: 480_000, 186: 800_000,
};
/** `cpbBrNalFactor`, by profile. */
const H264_FACTORS: Table = { 66: 1200, 77: 1200, 88: 1200, 100: 1500, 110: 3600, 122: 4800, 244: 4800 };
const HEVC_FACTORS: Table = { 1: 1100, 2: 1100 };
const MPEG2_FACTORS: Table = { 4: 1000, 5: 1000 };
const START_CODE = Buffer.of(0, 0, 1);
const HEVC_LEVEL_AT = 14;

const times = (a = 0, b = 0): number => a * b;

/** From the bytes after a start code; zero unless they state a profile and a level that are known. */
const HIGHEST_RATE: Readonly<Record<string, (unit: Uint8Array) => number>> = {
  mpeg2(unit) {
    const isSequenceExtension = unit[0] === 0xb5 && u8(unit, 1) >> 4 === 1;
    return isSequenceExtension ? times(MPEG2_FACTORS[u8(unit, 1) & 15], MPEG2_LEVELS[u8(unit, 2) >> 4]) : 0;
  },
  h264: (unit) => ((u8(unit, 0) & 31) === 7 ? times(H264_FACTORS[u8(unit, 1)], H264_LEVELS[u8(unit, 3)]) : 0),
  hevc(unit) {
    if (u8(unit, 0) >> 1 !== 33) return 0;
    const sps = unit.filter((byte, n) => byte !== 3 || unit[n - 1] !== 0 || unit[n - 2] !== 0);
    const levels = u8(sps, 3) & 0x20 ? HEVC_HIGH_TIER : HEVC_MAIN_TIER;
    return times(HEVC_FACTORS[u8(sps, 3) & 31], levels[u8(sps, HEVC_LEVEL_AT)]);
  },
};

/** The rate at which a video's transport buffer drains, if these bytes of it state its profile and level. */
export function videoLeakRateIn(codec: string, bytes: Buffer): number | undefined {
  for (let at = bytes.indexOf(START_CODE); at >= 0; at = bytes.indexOf(START_CODE, at + 3)) {
    const rate = HIGHEST_RATE[codec]?.(bytes.subarray(at + 3));
    if (rate) return 1.2 * rate;
  }
  return undefined;
}
