// This folder reads MP4, QuickTime and CMAF (ISO 14496-12): which tracks there are, and where and when each sample is.
// Here is the "moov" box, and the choice of tracks.
import { SlicecastError } from "../errors.ts";
import { SECOND, type Ticks } from "../mpegts/clock.ts";
import type { Track } from "../remux/track.ts";
import { Box, damaged } from "./box.ts";
import { describeSamples, ENCRYPTED } from "./sample-entry.ts";

/** A track's edit list, on the movie's timeline. */
export interface Edit {
  /** Added to the track's own times. */
  readonly shift: Ticks;
  /** What is shown. */
  readonly from: Ticks;
  readonly to: Ticks;
}

/** What a fragment's samples have unless it says otherwise. */
export interface SampleDefaults {
  readonly description: number;
  readonly duration: number;
  readonly size: number;
  readonly flags: number;
}

export interface MovieTrack {
  readonly id: number;
  readonly track: Track;
  /** One for each sample description, of which `track` is the first. */
  readonly descriptions: readonly Track[];
  /** Of one unit of the track's own times. */
  readonly ticks: Ticks;
  readonly edit: Edit;
}

export interface Movie {
  /** One of pictures if there is any, and then every one of sound that can be carried. */
  readonly tracks: readonly MovieTrack[];
  /** By track id, for every track. Empty unless fragments may follow. */
  readonly defaults: ReadonlyMap<number, SampleDefaults>;
  /** What is left out, in sentences. */
  readonly notes: readonly string[];
}

/** Whether a file starts as MP4 and QuickTime files do. */
export const isMp4 = (head: Buffer): boolean =>
  /^(ftyp|styp|moov|moof|mdat|free|skip|wide|pnot)$/.test(head.toString("latin1", 4, 8));

const MOST_TRAKS = 256;
const KINDS: Readonly<Record<string, Track["kind"]>> = { vide: "video", soun: "audio" };
const SUBTITLE_HANDLERS = ["sbtl", "subt", "text", "subp", "clcp"];
/** QuickTime's first language codes. */
const MACINTOSH_LANGUAGES = (
  "eng fra deu ita nld swe spa dan por nor heb jpn ara fin ell isl mlt tur hrv zho urd hin tha kor lit pol hun est " +
  "lav sme fao fas rus zho nld gle sqi ron ces slk slv yid srp mkd bul ukr"
).split(" ");

function languageOf(code: number): string | undefined {
  if (code < 0x400) return MACINTOSH_LANGUAGES[code];
  const language = String.fromCharCode(...[10, 5, 0].map((shift) => 0x60 + ((code >> shift) & 31)));
  return /^[a-z]{3}$/.test(language) && language !== "und" ? language : undefined;
}

/** Reads the field that follows the two dates of a "mvhd", "tkhd" or "mdhd" box. */
function afterDates(box: Box): number {
  box.skip(2 * box.full().wide);
  return box.uint(4);
}

function ticksOf(header: Box): Ticks {
  const timescale = afterDates(header);
  if (timescale === 0) throw damaged("a timescale is zero");
  return SECOND / timescale;
}

export const idOf = (trak: Box): number => afterDates(trak.get("tkhd"));
export const tablesOf = (trak: Box): Box => trak.get("mdia").get("minf").get("stbl");

const NORMAL_RATE = 0x10000;

/** A delay and a trim at each end are all that can be done without decoding. */
function editOf(trak: Box, movieTicks: Ticks, ticks: Ticks): Edit {
  const list = trak.find("edts")?.find("elst")?.full();
  let edit: Edit | undefined;
  for (let left = list?.fitting(list.uint(4), 2 * list.wide + 4) ?? 0, time = 0; list && left > 0; left--) {
    const [duration, start, rate] = [list.uint(list.wide) * movieTicks, list.int(list.wide) * ticks, list.int(4)];
    if (start >= 0) {
      const follows = !edit || Math.abs(time - start - edit.shift) <= movieTicks + ticks;
      if (!follows || (rate !== NORMAL_RATE && rate !== 0)) {
        const detail = "Its edit list cuts, repeats or changes the speed of a track. Export it as one plain clip.";
        throw new SlicecastError("unsupported-media", detail);
      }
      edit = { shift: time - start, from: time, ...edit, to: duration > 0 ? time + duration : Infinity };
    }
    time += duration;
  }
  return edit ?? { shift: 0, from: -Infinity, to: Infinity };
}

function defaultsIn(moov: Box): Map<number, SampleDefaults> {
  const entries = (moov.find("mvex")?.all("trex") ?? []).map((trex): [number, SampleDefaults] => [
    trex.full().uint(4),
    { description: trex.uint(4), duration: trex.uint(4), size: trex.uint(4), flags: trex.uint(4) },
  ]);
  return new Map(entries);
}

function chapterIdsOf(trak: Box): number[] {
  const chap = trak.find("tref")?.find("chap");
  return chap ? Array.from({ length: Math.min(MOST_TRAKS, chap.rest().length >> 2) }, () => chap.uint(4)) : [];
}

function hasSamples(trak: Box): boolean {
  const sizes = tablesOf(trak).find("stsz") ?? tablesOf(trak).find("stz2");
  sizes?.skip(8);
  return sizes !== undefined && sizes.uint(4) > 0;
}

function refusal(kind: Track["kind"], coding: string): SlicecastError {
  const [what, codecs] = kind === "video" ? ["picture", "H.264 or HEVC"] : ["sound", "AAC, AC-3, E-AC-3 or MPEG audio"];
  const remedy = coding === ENCRYPTED ? "Use a clear copy of the title." : `Encode the ${what} as ${codecs}.`;
  return new SlicecastError(
    "unsupported-media",
    `Its ${kind === "audio" ? "only " : ""}${what} is ${coding}. ${remedy}`,
  );
}

/** From bytes that have a "moov" box at their top level. Throws if the picture, or all of the sound, cannot be carried. */
export function readMovie(bytes: Buffer): Movie {
  const moov = Box.around(bytes).get("moov");
  const traks = moov.all("trak");
  if (traks.length > MOST_TRAKS) throw damaged(`it has ${traks.length} tracks`);
  const movieTicks = ticksOf(moov.get("mvhd"));
  const defaults = defaultsIn(moov);
  const chapters = new Set(traks.flatMap(chapterIdsOf));
  const found = { video: [] as (MovieTrack | string)[], audio: [] as (MovieTrack | string)[] };
  const notes = new Set<string>();
  for (const trak of traks) {
    const [id, mdia] = [idOf(trak), trak.get("mdia")];
    const handler = mdia.get("hdlr").rest().toString("latin1", 8, 12);
    const kind = KINDS[handler];
    if (chapters.has(id)) continue;
    if (SUBTITLE_HANDLERS.includes(handler)) notes.add("Text subtitles are left out.");
    if (!kind || !(defaults.has(id) || hasSamples(trak))) continue;
    const described = describeSamples(tablesOf(trak).get("stsd"), kind);
    if (typeof described === "string") {
      found[kind].push(described);
      continue;
    }
    const mdhd = mdia.get("mdhd");
    const ticks = ticksOf(mdhd);
    mdhd.skip(mdhd.wide);
    const language = languageOf(mdhd.uint(2));
    const descriptions = described.map((track) => (track.kind === "audio" ? { ...track, language } : track));
    found[kind].push({
      id,
      track: descriptions[0] as Track,
      descriptions,
      ticks,
      edit: editOf(trak, movieTicks, ticks),
    });
  }

  const [video, audio] = (["video", "audio"] as const).map((kind) => {
    const usable = found[kind].filter((one) => typeof one !== "string");
    const [first] = found[kind];
    if (usable.length === 0 && typeof first === "string") throw refusal(kind, first);
    return usable;
  }) as [MovieTrack[], MovieTrack[]];
  if (found.video.length > 1) notes.add("Only one of its video tracks is sent.");
  for (const one of found.audio) if (typeof one === "string") notes.add(`An audio track is left out: it is ${one}.`);
  const tracks = [...video.slice(0, 1), ...audio];
  if (tracks.length === 0) throw new SlicecastError("unsupported-media", "It has no picture or sound.");
  return { tracks, defaults, notes: [...notes] };
}
