import { setImmediate } from "node:timers/promises";
import { getOptions, parse, setOptions, type types } from "hls-parser";
import type { Seconds } from "../time.ts";
import { checkPlaylistSize, invalid, piecesOf } from "./lines.ts";

export { checkPlaylistSize, MAX_PLAYLIST_BYTES } from "./lines.ts";
export const MAX_SEGMENTS = 200_000;
const MAX_SEGMENT_SECONDS = 86_400;
const MAX_MASTER_LINES = 512;
const MAX_TAGS_PER_SEGMENT = 256;

export interface Segment {
  /** As the playlist spells it. */
  readonly uri: string;
  /** From the start of the playlist's first segment. */
  readonly start: Seconds;
  readonly duration: Seconds;
  readonly range: { readonly from: number; readonly to: number } | undefined;
  readonly discontinuous: boolean;
  readonly gap: boolean;
}

export interface MediaPlaylist {
  readonly kind: "media";
  /** The media sequence number of the first segment. */
  readonly sequence: number;
  readonly segments: readonly Segment[];
  readonly duration: Seconds;
  readonly targetDuration: Seconds;
  /** No segment will be added. */
  readonly ended: boolean;
  /** Why its segments, put end to end, are not a transport stream that can be played. */
  readonly unsupported: string | undefined;
}

export interface Variant {
  readonly uri: string;
  /** The peak, in bits a second. */
  readonly bandwidth: number;
  readonly averageBandwidth: number | undefined;
  readonly audioOnly: boolean;
  /** All its sound is in other playlists. */
  readonly separateAudio: boolean;
}

export interface MasterPlaylist {
  readonly kind: "master";
  readonly variants: readonly Variant[];
}

export type Playlist = MediaPlaylist | MasterPlaylist;

/** True also of a playlist in UTF-16, so that the parser can say what is wrong with it. */
export function isPlaylist(head: Uint8Array): boolean {
  const text = Buffer.from(head.subarray(0, 4096)).toString("latin1").replaceAll("\0", "");
  return /^[^#\w]*#/.test(text) && /#EXTM3U/i.test(text);
}

/** hls-parser keeps its options in a module that the host may share, so they change only for the call. */
function parseLines(lines: readonly string[]): ReturnType<typeof parse> {
  const { strictMode, silent } = getOptions();
  setOptions({ strictMode: false, silent: true });
  try {
    return parse(lines.join("\n"));
  } catch {
    throw invalid("a tag in the playlist lacks a value that it must have");
  } finally {
    setOptions({ strictMode, silent } as Parameters<typeof setOptions>[0]);
  }
}

const isUri = (line: string): boolean => !line.startsWith("#");
const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;
const AUDIO_CODEC = /^\s*(mp4a|ac-[34]|ec-3|opus|flac|alac|mp3|dts)/i;

function masterOf(lines: readonly string[]): MasterPlaylist {
  const parsed = parseLines(lines);
  if (!parsed.isMasterPlaylist || lines.some((line) => line.startsWith("#EXTINF"))) {
    throw invalid("the playlist has both variants and segments");
  }
  const variants = parsed.variants.map(({ uri, bandwidth, averageBandwidth, codecs, audio }): Variant => {
    if (typeof uri !== "string") throw invalid("an EXT-X-STREAM-INF has no URI after it");
    if (!isCount(Math.round(bandwidth))) throw invalid(`the variant ${withoutQuery(uri)} has no BANDWIDTH`);
    return {
      uri,
      bandwidth,
      averageBandwidth: averageBandwidth && isCount(averageBandwidth) ? averageBandwidth : undefined,
      audioOnly: codecs?.split(",").every((codec) => AUDIO_CODEC.test(codec)) ?? false,
      separateAudio: audio.length > 0 && audio.every((rendition) => rendition.uri && rendition.uri !== uri),
    };
  });
  if (variants.length === 0) throw invalid("the master playlist lists no variant");
  return { kind: "master", variants };
}

function whyUnsupported({ key, map, uri }: types.Segment): string | undefined {
  const reasons = [
    key && key.method !== "NONE" && `encrypted (EXT-X-KEY with METHOD=${key.method})`,
    map && "fMP4, or otherwise need an initialization section (EXT-X-MAP)",
    uri.includes("{$") && "named through variables (EXT-X-DEFINE)",
  ].filter(Boolean);
  return reasons.length > 0 ? `its segments are ${reasons.join(" and ")}` : undefined;
}

/** A media playlist, put together from pieces that each end with a whole segment. */
class MediaBuilder {
  readonly playlist = {
    kind: "media" as const,
    sequence: 0,
    segments: [] as Segment[],
    duration: 0,
    targetDuration: 0,
    ended: false,
    unsupported: undefined as string | undefined,
  };

  add(lines: readonly string[]): void {
    const { playlist } = this;
    this.#checkDurations(lines);
    // A byte range without an offset goes on from the segment before, so a piece starts with that one again.
    const last = playlist.segments.at(-1);
    const carried = last?.range ? [`#EXT-X-BYTERANGE:${last.range.to}@0`, last.uri] : [];
    const parsed = parseLines([`#EXT-X-TARGETDURATION:${MAX_SEGMENT_SECONDS}`, ...carried, ...lines]);
    if (parsed.isMasterPlaylist) throw invalid("the playlist has both variants and segments");

    playlist.sequence ||= parsed.mediaSequenceBase ?? 0;
    if (!isCount(playlist.sequence + MAX_SEGMENTS) || playlist.sequence < 0) {
      throw invalid(`EXT-X-MEDIA-SEQUENCE:${playlist.sequence} is out of range`);
    }
    if (parsed.targetDuration < MAX_SEGMENT_SECONDS) playlist.targetDuration = Math.max(0, parsed.targetDuration);
    playlist.ended ||= parsed.endlist || parsed.playlistType === "VOD";
    if (parsed.isIFrame) playlist.unsupported ??= "it lists only keyframes (EXT-X-I-FRAMES-ONLY)";
    for (const segment of parsed.segments.slice(last?.range ? 1 : 0)) if (segment.uri) this.#append(segment);
    if (playlist.segments.length > MAX_SEGMENTS) throw invalid(`the playlist has more than ${MAX_SEGMENTS} segments`);
  }

  #checkDurations(lines: readonly string[]): void {
    let duration = Number.NaN;
    for (const line of lines) {
      if (line.startsWith("#EXTINF")) duration = Number(line.slice("#EXTINF:".length));
      if (!isUri(line)) continue;
      if (!(duration >= 0 && duration <= MAX_SEGMENT_SECONDS)) {
        throw invalid(`${withoutQuery(line)} has no EXTINF of 0 to ${MAX_SEGMENT_SECONDS} s, so it is no HLS segment`);
      }
      duration = Number.NaN;
    }
  }

  #append(segment: types.Segment): void {
    const { playlist } = this;
    const { uri, duration, byterange } = segment;
    const range = byterange && { from: byterange.offset, to: byterange.offset + byterange.length };
    if (range && !(isCount(range.from) && isCount(range.to) && range.to > range.from)) {
      throw invalid(`the EXT-X-BYTERANGE of ${withoutQuery(uri)} is empty, or has no offset and follows no other`);
    }
    playlist.unsupported ??= whyUnsupported(segment);
    const flags = { discontinuous: Boolean(segment.discontinuity), gap: Boolean(segment.gap) };
    playlist.segments.push({ uri, start: playlist.duration, duration, range, ...flags });
    playlist.duration += duration;
  }
}

/** A query may hold a signature, which must not reach a message. */
export const withoutQuery = (uri: string): string => uri.replace(/\?.*/s, "").slice(0, 200);

/** Parses a piece at a time, and lets the event loop run between pieces. Rejects with invalid-playlist. */
export async function parsePlaylist(bytes: Uint8Array): Promise<Playlist> {
  checkPlaylistSize(bytes.length);
  const media = new MediaBuilder();
  let pending: string[] = [];
  let started = false;
  let master = false;
  let pieces = 0;
  for (const lines of piecesOf(bytes)) {
    if (pieces++ > 0) await setImmediate();
    if (!started && lines.length > 0 && lines[0] !== "#EXTM3U") break;
    started ||= lines.length > 0;
    master ||= lines.some((line) => /^#EXT-X-(STREAM-INF|MEDIA)(:|$)/.test(line));
    pending = pending.concat(lines);
    if (master) {
      if (media.playlist.segments.length > 0) throw invalid("the playlist has both variants and segments");
      if (pending.length > MAX_MASTER_LINES) {
        throw invalid(`the master playlist has more than ${MAX_MASTER_LINES} lines of variants and renditions`);
      }
      continue;
    }
    media.add(pending.splice(0, pending.findLastIndex(isUri) + 1));
    if (pending.length > MAX_TAGS_PER_SEGMENT) throw invalid("the playlist has a long run of tags with no segment");
  }
  if (!started) throw invalid("the playlist does not start with #EXTM3U in UTF-8");
  if (master) return masterOf(pending);
  media.add(pending);
  const { playlist } = media;
  playlist.targetDuration ||= playlist.duration / playlist.segments.length || 1;
  return playlist;
}
