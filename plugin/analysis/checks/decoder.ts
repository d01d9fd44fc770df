// The buffers that one PID has in the system target decoder (ISO 13818-1, 2.4.2). Times are on its programme's clock.
import { MILLISECOND, SECOND, STAMP, type Ticks, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import { isScrambled, PACKET_BYTES, payloadAt, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { pesHeaderBytes, stampsOf, startsPes } from "../../../adapters/mpegts/pes.ts";
import { AUDIO_HEADER_BYTES, audioFrameOf } from "../../../adapters/mpegts/tstd/audio-frames.ts";
import {
  audioLimitsOf,
  SYSTEM_LEAK_RATE,
  TRANSPORT_BUFFER_BYTES,
  videoLeakRateIn,
} from "../../../adapters/mpegts/tstd/limits.ts";
import type { BufferReport } from "../report.ts";

type Kind = "video" | "audio" | "table";
type Violation = "transport" | "audio" | "late";

/** More frames than this wait only where the timestamps are nonsense. */
const MOST_FRAMES = 4096;

/** Follows an audio stream frame by frame, and holds each frame until its decode time. */
class AudioBuffer {
  bytes = 0;
  channels: number | undefined;
  /** Of the frame that is arriving. */
  decodeTime: Ticks | undefined;
  readonly #frames: { decodeTime: Ticks; bytes: number }[] = [];
  readonly #header = new Uint8Array(AUDIO_HEADER_BYTES);
  #headerBytes = 0;
  #left = 0;
  #nextDecodeTime: Ticks | undefined;
  /** A PES header leaves with the next frame. */
  #overhead = 0;
  /** It belongs to the first frame that starts in its PES. */
  #stamp: Ticks | undefined;

  startPes(headerBytes: number, stamp: Ticks | undefined): void {
    this.#stamp = stamp;
    this.#overhead = headerBytes;
  }

  /** Takes bytes at a time, and gives the decode time of the earliest frame that they are part of. */
  take(data: Uint8Array, time: Ticks): Ticks | undefined {
    const frames = this.#frames;
    while (frames[0] && (frames[0].decodeTime <= time || frames.length > MOST_FRAMES)) {
      this.bytes -= frames.shift()?.bytes ?? 0;
    }
    let earliest: Ticks | undefined;
    for (let at = 0; at < data.length; ) {
      if (this.#left > 0) {
        const count = Math.min(this.#left, data.length - at);
        earliest ??= this.decodeTime;
        this.#left -= count;
        this.bytes += count;
        at += count;
        continue;
      }
      if (this.#headerBytes === 0 && this.#stamp !== undefined) {
        [this.#nextDecodeTime, this.#stamp] = [this.#stamp, undefined];
      }
      if (this.#nextDecodeTime === undefined) break;
      this.#header[this.#headerBytes++] = data[at++] ?? 0;
      if (this.#headerBytes < AUDIO_HEADER_BYTES) continue;
      this.#startFrame(this.#nextDecodeTime);
    }
    return earliest;
  }

  #startFrame(next: Ticks): void {
    const frame = audioFrameOf(this.#header);
    this.#headerBytes = 0;
    // What cannot be read is passed over, up to the next timestamp.
    this.#nextDecodeTime = frame && next + frame.duration * SECOND;
    if (!frame) return;
    const decodeTime = frame.duration > 0 ? next : (this.decodeTime ?? next);
    this.#frames.push({ decodeTime, bytes: frame.bytes + this.#overhead });
    this.bytes += AUDIO_HEADER_BYTES + this.#overhead;
    this.#overhead = 0;
    this.#left = frame.bytes - AUDIO_HEADER_BYTES;
    this.decodeTime = decodeTime;
    this.channels = frame.channels;
  }
}

export class Decoder {
  readonly report: { -readonly [Key in keyof BufferReport]: BufferReport[Key] };
  readonly codec: string;
  readonly #kind: Kind;
  readonly #raise: (detail: string, offset: number) => void;
  /** Each is raised once for a PES or a section. */
  readonly #raised = new Set<Violation>();
  #leakRate: number | undefined;
  /** When the transport buffer will have drained. */
  #emptyAt: Ticks = -Infinity;
  #decodeTime: Ticks | undefined;
  #audio: AudioBuffer | undefined;
  /** What is left of a PES header that is longer than its first packet. */
  #headerLeft = 0;

  constructor(pid: number, kind: Kind, codec: string, raise: (detail: string, offset: number) => void) {
    this.#kind = kind;
    this.codec = codec;
    this.#raise = raise;
    this.#leakRate = kind === "table" ? SYSTEM_LEAK_RATE : undefined;
    const unknown = { transportBytes: null, audioBytes: null, audioLimitBytes: null };
    this.report = { pid, ...unknown, leastLeadMs: null, leastMarginMs: null };
  }

  /** Empties the buffers, as a break in the clock does. */
  reset(): void {
    this.#emptyAt = -Infinity;
    this.#decodeTime = undefined;
    this.#audio = undefined;
  }

  /** Takes a packet that arrives between two times. */
  take(packet: Buffer, from: Ticks, to: Ticks, offset: number): void {
    if (startsUnit(packet, 0)) this.#raised.clear();
    const data = this.#kind === "table" || isScrambled(packet, 0) ? undefined : this.#readPes(packet, from);
    if (this.#kind === "audio") this.#leakRate = audioLimitsOf(this.codec, this.#audio?.channels)?.leakRate;
    else if (data && (!this.#leakRate || startsUnit(packet, 0))) {
      this.#leakRate = videoLeakRateIn(this.codec, data) ?? this.#leakRate;
    }
    const time = this.#passTransportBuffer(from, to, offset);
    if (!data?.length) return;
    const decodeTime = this.#kind === "audio" ? this.#fillAudioBuffer(data, time, offset) : this.#decodeTime;
    if (decodeTime === undefined) return;
    const marginMs = (decodeTime - time) / MILLISECOND;
    this.report.leastMarginMs = Math.min(this.report.leastMarginMs ?? Infinity, marginMs);
    if (time <= decodeTime + STAMP) return;
    this.#violate("late", `a frame is still arriving ${(-marginMs).toFixed(1)} ms after its decode time`, offset);
  }

  /** Gives the packet's bytes of the elementary stream. */
  #readPes(packet: Buffer, time: Ticks): Buffer {
    if (startsPes(packet, 0)) {
      const stamps = stampsOf(packet, 0);
      this.#decodeTime = stamps && unwrapNear(stamps.dts, time);
      this.#headerLeft = pesHeaderBytes(packet, 0);
      if (this.#kind === "audio") this.#audio ??= new AudioBuffer();
      this.#audio?.startPes(this.#headerLeft, this.#decodeTime);
      if (this.#decodeTime !== undefined) {
        const leadMs = (this.#decodeTime - time) / MILLISECOND;
        this.report.leastLeadMs = Math.min(this.report.leastLeadMs ?? Infinity, leadMs);
      }
    }
    const start = payloadAt(packet, 0) + this.#headerLeft;
    this.#headerLeft = Math.max(0, start - PACKET_BYTES);
    return packet.subarray(start);
  }

  /** Gives the time at which the packet's last byte leaves it. */
  #passTransportBuffer(from: Ticks, to: Ticks, offset: number): Ticks {
    if (!this.#leakRate) return to;
    const perByte = (8 * SECOND) / this.#leakRate;
    const emptyAt = Math.max(to, Math.max(from, this.#emptyAt) + PACKET_BYTES * perByte);
    const bytes = Math.round((emptyAt - to) / perByte);
    this.#emptyAt = emptyAt;
    this.report.transportBytes = Math.max(this.report.transportBytes ?? 0, bytes);
    if (bytes > TRANSPORT_BUFFER_BYTES) {
      const rate = `${Number((this.#leakRate / 1e6).toFixed(2))} Mb/s`;
      this.#violate("transport", `the transport buffer overflows: packets come faster than ${rate}`, offset);
    }
    return emptyAt;
  }

  #fillAudioBuffer(data: Uint8Array, time: Ticks, offset: number): Ticks | undefined {
    const audio = this.#audio;
    const stamp = this.#decodeTime;
    this.#decodeTime = undefined;
    const decodeTime = audio?.take(data, time);
    const limit = audioLimitsOf(this.codec, audio?.channels)?.bufferBytes;
    // Of frames that cannot be told apart, only the first one's start can be judged.
    if (!audio || decodeTime === undefined || !limit) return decodeTime ?? stamp;
    this.report.audioBytes = Math.max(this.report.audioBytes ?? 0, audio.bytes);
    this.report.audioLimitBytes = limit;
    if (audio.bytes > limit) {
      this.#violate("audio", `the audio buffer of ${limit} bytes overflows: sound is sent too early`, offset);
    }
    return decodeTime;
  }

  #violate(violation: Violation, detail: string, offset: number): void {
    if (!this.#raised.has(violation)) this.#raise(detail, offset);
    this.#raised.add(violation);
  }
}
