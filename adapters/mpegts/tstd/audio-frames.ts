// The size and duration of an audio frame, from its header. A decoder takes one frame from its buffer at a time.
import type { Seconds } from "../../time.ts";
import { u8, u16 } from "../packet.ts";

export interface AudioFrame {
  readonly bytes: number;
  /** Zero for a frame that is decoded with the one before it. */
  readonly duration: Seconds;
  /** Only ADTS states it in a way that matters to the buffers. */
  readonly channels?: number;
}

export const AUDIO_HEADER_BYTES = 6;

const AAC_RATES = [96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025, 8000, 7350];
const MPEG_RATES = [44_100, 48_000, 32_000];
const AC3_RATES = [48_000, 44_100, 32_000];
const AC3_KBPS = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640];
const LAYER_2_KBPS = [0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384];
const LAYER_3_KBPS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const LOW_RATE_KBPS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];

function adtsFrame(header: Uint8Array): AudioFrame | undefined {
  const rate = AAC_RATES[(u8(header, 2) >> 2) & 15];
  const bytes = ((u8(header, 3) & 3) << 11) | (u16(header, 4) >> 5);
  return rate ? { bytes, duration: 1024 / rate, channels: (u16(header, 2) >> 6) & 7 } : undefined;
}

/** Layers II and III. */
function mpegFrame(header: Uint8Array): AudioFrame | undefined {
  const [isMpeg1, isLayer3] = [(u8(header, 1) & 8) !== 0, (u8(header, 1) & 6) === 2];
  const kbps = (isMpeg1 ? (isLayer3 ? LAYER_3_KBPS : LAYER_2_KBPS) : LOW_RATE_KBPS)[u8(header, 2) >> 4];
  const rate = (MPEG_RATES[(u8(header, 2) >> 2) & 3] ?? 0) / (isMpeg1 ? 1 : 2);
  if (!kbps || !rate || (u8(header, 1) & 6) === 6) return undefined;
  const samples = isLayer3 && !isMpeg1 ? 576 : 1152;
  return { bytes: Math.floor((samples * kbps * 125) / rate) + ((u8(header, 2) >> 1) & 1), duration: samples / rate };
}

function dolbyFrame(header: Uint8Array): AudioFrame | undefined {
  const rate = AC3_RATES[u8(header, 4) >> 6];
  if (!rate) return undefined;
  const isEnhanced = u8(header, 5) >> 3 > 10;
  if (isEnhanced) {
    const isFirstSubstream = (u8(header, 2) & 0x78) === 0;
    const blocks = isFirstSubstream ? ([1, 2, 3, 6][(u8(header, 4) >> 4) & 3] ?? 0) : 0;
    return { bytes: 2 * ((u16(header, 2) & 0x7ff) + 1), duration: (256 * blocks) / rate };
  }
  const kbps = AC3_KBPS[(u8(header, 4) & 63) >> 1];
  const padding = rate === 44_100 ? u8(header, 4) & 1 : 0;
  return kbps ? { bytes: 2 * (Math.floor((kbps * 96_000) / rate) + padding), duration: 1536 / rate } : undefined;
}

/** Reads the first `AUDIO_HEADER_BYTES` of a frame of AAC in ADTS, MPEG audio, AC-3 or E-AC-3. */
export function audioFrameOf(header: Uint8Array): AudioFrame | undefined {
  const sync = u16(header, 0);
  const read = sync === 0x0b77 ? dolbyFrame : sync >> 4 !== 0xfff ? undefined : sync & 6 ? mpegFrame : adtsFrame;
  const frame = read?.(header);
  return frame && frame.bytes > AUDIO_HEADER_BYTES ? frame : undefined;
}
