// Cuts sound that carries its own frame headers into samples: ADTS, AC-3, E-AC-3 and MPEG audio.
import { SECOND, type Ticks } from "../mpegts/clock.ts";
import { u8, u16 } from "../mpegts/packet.ts";
import type { AudioTrack, Sample } from "../remux/track.ts";

interface Frame {
  readonly codec: AudioTrack["codec"];
  readonly size: number;
  /** Zero for a substream of E-AC-3 that belongs with the frame before it. */
  readonly duration: Ticks;
  readonly channels?: number;
}

const frame = (codec: Frame["codec"], size: number, samples: number, rate = 0): Frame | undefined =>
  size > 7 && rate > 0 ? { codec, size, duration: (samples * SECOND) / rate } : undefined;

const AAC_RATES = [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];

/** ISO 13818-7, 6.2. */
function adtsFrame(bytes: Uint8Array, at: number): Frame | undefined {
  const size = ((u8(bytes, at + 3) & 3) << 11) | (u16(bytes, at + 4) >> 5);
  const found = frame("aac", size, 1024 * (1 + (u8(bytes, at + 6) & 3)), AAC_RATES[(u8(bytes, at + 2) >> 2) & 15]);
  return found && { ...found, channels: (u16(bytes, at + 2) >> 6) & 7 };
}

const AC3_RATES = [48000, 44100, 32000];
const AC3_KILOBITS = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640];
const LAST_AC3_VERSION = 10;

/** ATSC A/52, 5.4.1 and E.2.3.1. */
function dolbyFrame(bytes: Uint8Array, at: number): Frame | undefined {
  const codes = u8(bytes, at + 4);
  const rate = AC3_RATES[codes >> 6];
  if (u8(bytes, at + 5) >> 3 <= LAST_AC3_VERSION) {
    const words = Math.floor(((AC3_KILOBITS[(codes & 63) >> 1] ?? 0) * 96_000) / (rate ?? 1));
    return frame("ac3", 2 * (words + (rate === 44100 ? codes & 1 : 0)), 1536, rate);
  }
  const header = u16(bytes, at + 2);
  const isFirstSubstream = header >> 14 !== 1 && ((header >> 11) & 7) === 0;
  const blocks = rate ? ([1, 2, 3, 6][(codes >> 4) & 3] as number) : 6;
  const samples = isFirstSubstream ? 256 * blocks : 0;
  return frame("eac3", 2 * ((header & 0x7ff) + 1), samples, rate ?? (AC3_RATES[(codes >> 4) & 3] ?? 0) / 2);
}

const MPEG_RATES = [44100, 48000, 32000];
const LAYER_2_KILOBITS = [0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384];
const LAYER_3_KILOBITS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const LOW_RATE_KILOBITS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];

/** Layers II and III of ISO 11172-3 and 13818-3. */
function mpegFrame(bytes: Uint8Array, at: number): Frame | undefined {
  const [isMpeg1, layer, codes] = [
    (u8(bytes, at + 1) & 8) !== 0,
    4 - ((u8(bytes, at + 1) >> 1) & 3),
    u8(bytes, at + 2),
  ];
  if (layer === 1) return undefined;
  const rate = (MPEG_RATES[(codes >> 2) & 3] ?? 0) / (isMpeg1 ? 1 : 2);
  const kilobits = (isMpeg1 ? (layer === 2 ? LAYER_2_KILOBITS : LAYER_3_KILOBITS) : LOW_RATE_KILOBITS)[codes >> 4] ?? 0;
  const samples = layer === 3 && !isMpeg1 ? 576 : 1152;
  const size = Math.floor((samples * kilobits * 125) / rate) + ((codes >> 1) & 1);
  return frame(isMpeg1 ? "mpeg1-audio" : "mpeg2-audio", size, samples, rate);
}

export function audioFrameAt(bytes: Uint8Array, at: number): Frame | undefined {
  const sync = u16(bytes, at);
  if (sync === 0x0b77) return dolbyFrame(bytes, at);
  if (sync >> 4 !== 0xfff) return undefined;
  return (sync & 6) === 0 ? adtsFrame(bytes, at) : mpegFrame(bytes, at);
}

/** The time of the first frame that starts at or after a byte. */
export interface Mark {
  readonly at: number;
  readonly time: Ticks;
}

/** Nothing, if no frame has a time. Bytes that are no frame are passed over. */
export function audioSamples(
  bytes: Uint8Array,
  marks: readonly Mark[],
): { track: AudioTrack; samples: Sample[] } | undefined {
  const samples: Sample[] = [];
  let track: AudioTrack | undefined;
  for (let at = marks[0]?.at ?? bytes.length, mark = 0, time = 0, synced = false; at < bytes.length; ) {
    const found = audioFrameAt(bytes, at);
    const end = at + (found?.size ?? 0);
    // A sync word may occur by chance, so a first frame must lead to another.
    synced =
      end <= bytes.length && found !== undefined && (synced || end === bytes.length || !!audioFrameAt(bytes, end));
    if (!found || !synced) {
      at++;
      continue;
    }
    for (; (marks[mark]?.at ?? bytes.length) <= at; mark++) time = (marks[mark] as Mark).time;
    const last = samples.at(-1);
    if (found.duration > 0) samples.push({ bytes, at, size: found.size, dts: time, pts: time, isKey: true });
    else if (last && last.at + last.size === at) samples[samples.length - 1] = { ...last, size: end - last.at };
    // E-AC-3 may have a core of AC-3.
    if (!track || (track.codec === "ac3" && found.codec === "eac3"))
      track = { kind: "audio", codec: found.codec, channels: found.channels };
    time += found.duration;
    at = end;
  }
  return track && { track, samples };
}
