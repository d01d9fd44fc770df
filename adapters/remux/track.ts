// What the muxer takes: tracks and their samples, from any container.
import type { Ticks } from "../mpegts/clock.ts";

export interface VideoTrack {
  readonly kind: "video";
  readonly codec: "h264" | "hevc";
  /** Set where each NAL unit follows its length. Without it, samples are Annex B access units. */
  readonly nal?: {
    readonly lengthBytes: number;
    /** In Annex B form. They are repeated at each keyframe that lacks its own. */
    readonly parameterSets: Uint8Array;
  };
}

export interface AudioTrack {
  readonly kind: "audio";
  readonly codec: "aac" | "ac3" | "eac3" | "mpeg1-audio" | "mpeg2-audio";
  /** ISO 639-2. */
  readonly language?: string | undefined;
  /** Set for raw AAC: an ADTS header with no length, and what must follow it. Without it, samples have their headers. */
  readonly adts?: Uint8Array;
  /** AAC with more than two has a larger buffer in the decoder. */
  readonly channels?: number;
}

export type Track = VideoTrack | AudioTrack;

/** One picture or one frame of sound: `bytes[at, at + size)`. Times are not wrapped. */
export interface Sample {
  readonly bytes: Uint8Array;
  /** What follows `bytes`, where the sample goes on past its end. */
  readonly rest?: readonly Uint8Array[] | undefined;
  readonly at: number;
  readonly size: number;
  readonly dts: Ticks;
  readonly pts: Ticks;
  readonly isKey: boolean;
  /** Set where the codec's configuration is another than the track's first. */
  readonly track?: Track | undefined;
}
