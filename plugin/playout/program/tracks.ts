// Which of an item's streams are kept, and which of the programme's tracks carries each.
import { z } from "zod";
import { codecOf } from "../../../adapters/mpegts/codecs.ts";
import { ecmPidsIn, isSameLanguage, languagesIn } from "../../../adapters/mpegts/descriptors.ts";
import type { ElementaryStream, Pmt } from "../../../adapters/mpegts/psi.ts";
import type { ProgramOptions } from "./options.ts";

export const trackSchema = z.object({
  pid: z.int(),
  /** "video", "audio", "subtitles" or "cues"; for other data, its codec. */
  kind: z.string(),
  language: z.string().optional(),
  /** What the PMT says of the track while an item has nothing for it. The descriptors are in hexadecimal. */
  type: z.int(),
  descriptors: z.hex(),
});

export type Track = z.output<typeof trackSchema>;

export interface SourceTrack extends ElementaryStream {
  readonly kind: string;
  /** One PID of teletext or subtitles may have several. */
  readonly languages: readonly string[];
}

const speaks = ({ languages }: SourceTrack, language: string | undefined): boolean =>
  language === undefined ? languages.length === 0 : languages.some((own) => isSameLanguage(own, language));

/** The streams that the options keep: video first, then audio and subtitles in the options' order, then the rest. */
export function selectTracks(pmt: Pmt, { audio, subtitles }: ProgramOptions): SourceTrack[] {
  // A damaged PMT may list a PID twice.
  const streams = new Map(pmt.streams.map((stream) => [stream.pid, stream]));
  const all = Array.from(streams.values(), (stream): SourceTrack => {
    const { kind, name } = codecOf(stream, pmt);
    return { ...stream, kind: kind === "data" ? name : kind, languages: languagesIn(stream.descriptors) };
  });
  const ofKind = (kind: string, languages?: readonly string[]): SourceTrack[] => {
    const tracks = all.filter((track) => track.kind === kind);
    return languages ? languages.flatMap((language) => tracks.filter((track) => speaks(track, language))) : tracks;
  };
  const spoken = ofKind("audio", audio);
  const sound = spoken.length === 0 && audio?.length !== 0 ? ofKind("audio").slice(0, 1) : spoken;
  const others = all.filter(({ kind }) => kind !== "audio" && kind !== "subtitles");
  return [...new Set([...ofKind("video"), ...sound, ...ofKind("subtitles", subtitles), ...others])];
}

/** The PIDs of the ECMs that some of a PMT's streams need. */
export const ecmPidsOf = (pmt: Pmt, kept: readonly SourceTrack[]): number[] => [
  ...new Set([pmt, ...kept].flatMap(({ descriptors }) => ecmPidsIn(descriptors))),
];

/** Each is tried on all of an item's streams before the next, so no stream takes a track that suits another better. */
const MATCHES: readonly ((source: SourceTrack, track: Track) => boolean)[] = [
  (source, track) => speaks(source, track.language) && source.type === track.type,
  (source, track) => speaks(source, track.language),
  () => true,
];

/** Gives each stream a track of its kind, of its language where there is one. A stream may be left without. */
export function matchTracks(sources: readonly SourceTrack[], tracks: readonly Track[]): Map<SourceTrack, Track> {
  const matched = new Map<SourceTrack, Track>();
  const free = new Set(tracks);
  for (const suits of MATCHES) {
    for (const source of sources.filter((one) => !matched.has(one))) {
      const track = [...free].find((one) => one.kind === source.kind && suits(source, one));
      if (!track) continue;
      matched.set(source, track);
      free.delete(track);
    }
  }
  return matched;
}
