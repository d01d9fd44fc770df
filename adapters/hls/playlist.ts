// Reads HLS playlists (RFC 8216), and the segments that are not transport streams as they come.
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { constants, gunzip, gunzipSync } from "node:zlib";
import type { types } from "hls-parser";
import type { Seconds } from "../time.ts";
import {
  checkPlaylistSize,
  invalid,
  isCount,
  isUri,
  MAX_PLAYLIST_BYTES,
  parseLines,
  piecesOf,
  withoutQuery,
} from "./lines.ts";
import { type MasterPlaylist, masterOf } from "./master.ts";
import { type Encryption, type InitSection, type Resource, rangeOf, SegmentTags } from "./segment-tags.ts";

export { checkPlaylistSize, MAX_PLAYLIST_BYTES } from "./lines.ts";
export const MAX_SEGMENTS = 200_000;
const MAX_SEGMENT_SECONDS = 86_400;
const MAX_MASTER_LINES = 512;
const MAX_TAGS_PER_SEGMENT = 256;

export interface Segment extends Resource {
  /** From the start of the playlist's first segment. */
  readonly start: Seconds;
  readonly duration: Seconds;
  /** The time of day at its start, in milliseconds since the epoch, if it or one before it has a date. */
  readonly time: number | undefined;
  readonly encryption: Encryption | undefined;
  readonly init: InitSection | undefined;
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
  /** Why it cannot be played, and what to do. */
  readonly unsupported: string | undefined;
}

export type Playlist = MediaPlaylist | MasterPlaylist;

/** Everything that must be fetched to play a segment. */
export const resourcesOf = ({ uri, encryption, init }: Segment): string[] =>
  [init?.encryption?.uri, init?.uri, encryption?.uri, uri].filter((listed) => listed !== undefined);

const HEAD_BYTES = 4096;

/** Object stores keep a playlist as it was uploaded, and send it compressed whether asked or not. */
const isGzip = (bytes: Uint8Array): boolean => bytes[0] === 0x1f && bytes[1] === 0x8b;

function plainHead(head: Uint8Array): Uint8Array {
  try {
    return isGzip(head) ? gunzipSync(head.subarray(0, 1024), { finishFlush: constants.Z_SYNC_FLUSH }) : head;
  } catch {
    return head;
  }
}

/** True also of a playlist in UTF-16, so that the parser can say what is wrong with it. */
export function isPlaylist(head: Uint8Array): boolean {
  const text = Buffer.from(plainHead(head).subarray(0, HEAD_BYTES)).toString("latin1").replaceAll("\0", "");
  return /^[^#\w]*#/.test(text) && /#EXTM3U/i.test(text);
}

/** A playlist's text, whether or not it was stored compressed. */
export const decompressed = async (bytes: Uint8Array): Promise<Uint8Array> =>
  !isGzip(bytes)
    ? bytes
    : promisify(gunzip)(bytes, { maxOutputLength: MAX_PLAYLIST_BYTES }).catch(() => {
        throw invalid(
          `the playlist's gzip data is damaged, or holds more than the limit of ${MAX_PLAYLIST_BYTES} bytes`,
        );
      });

const DATE_TAG = "#EXT-X-PROGRAM-DATE-TIME:";

/** A date without a zone is in UTC. One that cannot be read does not keep the playlist from playing. */
function parseDate(text: string): number | undefined {
  const [, date, zone = "Z"] = /^\s*(\d{4}-\d\d-\d\d[T ][\d:.]+)(Z|[+-]\d\d:?\d\d)?$/.exec(text) ?? [];
  return Date.parse(`${date}${zone}`) || undefined;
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

  readonly #tags = new SegmentTags();
  /** Of the next segment. */
  #time: number | undefined;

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
    if (parsed.isIFrame)
      playlist.unsupported ??= "it lists only keyframes (EXT-X-I-FRAMES-ONLY). Play its master playlist";
    const segments = parsed.segments.slice(last?.range ? 1 : 0).values();
    for (const line of lines) {
      this.#tags.read(line);
      if (line.startsWith(DATE_TAG)) this.#time = parseDate(line.slice(DATE_TAG.length)) ?? this.#time;
      const segment = isUri(line) && segments.next().value;
      if (segment) this.#append(segment);
    }
    if (playlist.segments.length > MAX_SEGMENTS) throw invalid(`the playlist has more than ${MAX_SEGMENTS} segments`);
  }

  #checkDurations(lines: readonly string[]): void {
    let duration = Number.NaN;
    for (const line of lines) {
      if (line.startsWith("#EXTINF")) duration = Number(line.slice("#EXTINF:".length));
      if (!isUri(line)) continue;
      if (!(duration >= 0 && duration <= MAX_SEGMENT_SECONDS)) {
        throw invalid(
          `${withoutQuery(line)} has no EXTINF of 0 to ${MAX_SEGMENT_SECONDS} s, so it is not an HLS segment`,
        );
      }
      duration = Number.NaN;
    }
  }

  #append(segment: types.Segment): void {
    const { playlist } = this;
    const { uri, duration, byterange } = segment;
    const { encryption, init, unsupported } = this.#tags;
    playlist.unsupported ??= unsupported;
    if (uri.includes("{$"))
      playlist.unsupported ??= "its segments are named through variables (EXT-X-DEFINE). Write their URIs out";
    const flags = { discontinuous: Boolean(segment.discontinuity), gap: Boolean(segment.gap) };
    playlist.segments.push({
      uri,
      start: playlist.duration,
      duration,
      time: this.#time,
      range: rangeOf(uri, byterange),
      encryption,
      init,
      ...flags,
    });
    playlist.duration += duration;
    if (this.#time !== undefined) this.#time += duration * 1000;
  }
}

/** Parses a piece at a time, and lets the event loop run between pieces. Rejects with invalid-playlist. */
export async function parsePlaylist(bytes: Uint8Array): Promise<Playlist> {
  checkPlaylistSize(bytes.length);
  const media = new MediaBuilder();
  let pending: string[] = [];
  let started = false;
  let master = false;
  let pieces = 0;
  for (const lines of piecesOf(await decompressed(bytes))) {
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
