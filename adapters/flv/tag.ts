// flv/ reads the tags that RTMP and HTTP-FLV carry (FLV 10.1, annex E, and Enhanced RTMP) as samples for the muxer.
import { SlicecastError } from "../errors.ts";
import { MILLISECOND } from "../mpegts/clock.ts";
import { aacTrack, h264Track, hevcTrack } from "../remux/configuration.ts";
import type { AudioTrack, Sample, Track, VideoTrack } from "../remux/track.ts";

const HEADER_BYTES = 11;
const AUDIO = 8;
const VIDEO = 9;
const KEYFRAME = 1;
const COMMAND_FRAME = 5;
const SEQUENCE_START = 0;
const CODED_FRAMES = 1;
/** Frames with no composition time. */
const CODED_FRAMES_X = 3;
const MP3 = 2;
const AAC = 10;

/** By codec id, or by FourCC. 12 is in no standard, but is what encoders sent for HEVC before there was one. */
const VIDEO_CODECS = new Map<number | string, (record: Uint8Array) => VideoTrack>([
  [7, h264Track],
  [12, hevcTrack],
  ["avc1", h264Track],
  ["hvc1", hevcTrack],
]);

export type TrackSample = Sample & { readonly track: Track };

const unsupported = (what: string, wanted: string): SlicecastError =>
  new SlicecastError("unsupported-media", `Its ${what}, which is left out. Publish ${wanted}.`);

export class FlvReader {
  #video: VideoTrack | undefined;
  #audio: AudioTrack | undefined;

  /** Takes one whole tag. The sample, if it holds one, refers to its bytes. Throws for a codec that cannot be carried. */
  read(tag: Buffer): TrackSample | undefined {
    if (tag.length < HEADER_BYTES || (tag[0] !== AUDIO && tag[0] !== VIDEO)) return undefined;
    const body = tag.subarray(HEADER_BYTES, HEADER_BYTES + tag.readUIntBE(1, 3));
    const dts = (tag.readUIntBE(4, 3) + tag.readUInt8(7) * 2 ** 24) * MILLISECOND;
    return tag[0] === VIDEO ? this.#readVideo(body, dts) : this.#readAudio(body, dts);
  }

  #readVideo(body: Buffer, dts: number): TrackSample | undefined {
    if (body.length <= 5) return undefined;
    const first = body.readUInt8(0);
    const [isEnhanced, frameType] = [first >= 0x80, (first >> 4) & 7];
    if (frameType === COMMAND_FRAME) return undefined;
    const codec = isEnhanced ? body.toString("latin1", 1, 5) : first & 15;
    const trackOf = VIDEO_CODECS.get(codec);
    if (!trackOf) throw unsupported(`video has the FLV codec ${JSON.stringify(codec)}`, "H.264 or HEVC");
    const type = isEnhanced ? first & 15 : body.readUInt8(1);
    if (type === SEQUENCE_START) this.#video = trackOf(body.subarray(5));
    const at = isEnhanced && type === CODED_FRAMES ? 8 : 5;
    const isFrame = type === CODED_FRAMES || (isEnhanced && type === CODED_FRAMES_X);
    if (!isFrame || !this.#video || body.length <= at) return undefined;
    const pts = dts + (type === CODED_FRAMES ? body.readIntBE(at - 3, 3) * MILLISECOND : 0);
    return { bytes: body, at, size: body.length - at, dts, pts, isKey: frameType === KEYFRAME, track: this.#video };
  }

  #readAudio(body: Buffer, dts: number): TrackSample | undefined {
    if (body.length <= 2) return undefined;
    const format = body.readUInt8(0) >> 4;
    if (format === MP3) {
      const codec = body.readUInt8(2) & 8 ? "mpeg1-audio" : "mpeg2-audio";
      if (this.#audio?.codec !== codec) this.#audio = { kind: "audio", codec };
    } else if (format !== AAC) throw unsupported(`sound has the FLV codec ${format}`, "AAC or MP3");
    else if (body[1] === SEQUENCE_START) {
      const track = aacTrack(body.subarray(2));
      this.#audio = typeof track === "string" ? undefined : track;
      if (typeof track === "string") throw unsupported(`sound is ${track}`, "AAC-LC or HE-AAC");
      return undefined;
    }
    const at = format === AAC ? 2 : 1;
    return this.#audio && { bytes: body, at, size: body.length - at, dts, pts: dts, isKey: true, track: this.#audio };
  }
}
