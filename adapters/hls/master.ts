import { invalid, isCount, parseLines, withoutQuery } from "./lines.ts";

export interface AudioRendition {
  /** Unset if the sound is in the variant's own segments. */
  readonly uri: string | undefined;
  /** A tag of RFC 5646, such as en-GB. */
  readonly language: string | undefined;
}

export interface Variant {
  readonly uri: string;
  /** The peak, in bits a second. */
  readonly bandwidth: number;
  readonly averageBandwidth: number | undefined;
  readonly audioOnly: boolean;
  /** The default one first. */
  readonly audio: readonly AudioRendition[];
  readonly hasSubtitles: boolean;
}

export interface MasterPlaylist {
  readonly kind: "master";
  readonly variants: readonly Variant[];
  /** The URIs of the other angles and of the subtitles, which no session plays. */
  readonly renditions: readonly string[];
}

const AUDIO_CODEC = /^\s*(mp4a|ac-[34]|ec-3|opus|flac|alac|mp3|dts)/i;

export function masterOf(lines: readonly string[]): MasterPlaylist {
  const parsed = parseLines(lines);
  if (!parsed.isMasterPlaylist || lines.some((line) => line.startsWith("#EXTINF"))) {
    throw invalid("the playlist has both variants and segments");
  }
  const variants = parsed.variants.map(({ uri, bandwidth, averageBandwidth, codecs, audio, subtitles }): Variant => {
    if (typeof uri !== "string") throw invalid("an EXT-X-STREAM-INF has no URI after it");
    if (!isCount(Math.round(bandwidth))) throw invalid(`the variant ${withoutQuery(uri)} has no BANDWIDTH`);
    return {
      uri,
      bandwidth,
      averageBandwidth: averageBandwidth && isCount(averageBandwidth) ? averageBandwidth : undefined,
      audioOnly: codecs?.split(",").every((codec) => AUDIO_CODEC.test(codec)) ?? false,
      hasSubtitles: subtitles.length > 0,
      audio: audio
        .toSorted((a, b) => Number(b.isDefault ?? false) - Number(a.isDefault ?? false))
        .map((one) => ({ uri: one.uri && one.uri !== uri ? one.uri : undefined, language: one.language })),
    };
  });
  if (variants.length === 0) throw invalid("the master playlist lists no variant");
  const others = parsed.variants.flatMap(({ video, subtitles }) => [...video, ...subtitles]);
  return { kind: "master", variants, renditions: [...new Set(others.flatMap(({ uri }) => uri ?? []))] };
}
