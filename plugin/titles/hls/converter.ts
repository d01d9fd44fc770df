// Makes each segment of a variant a transport stream: as it is where it can be, and else remuxed with its sound.
import { SlicecastError } from "../../../adapters/errors.ts";
import { isPackedAudio } from "../../../adapters/hls/demux.ts";
import { languageOf } from "../../../adapters/hls/language.ts";
import { SECOND, STAMP, type Ticks, WRAP } from "../../../adapters/mpegts/clock.ts";
import { MOST_TRACKS } from "../../../adapters/remux/program.ts";
import { cutOf } from "../../../adapters/remux/schedule.ts";
import type { Cache } from "../../cache/cache.ts";
import { Findings } from "../findings.ts";
import type { Extent, Wait } from "../source.ts";
import { continues, neighbourOf, openTimed, partsTowards, type TimedPart, timed } from "./coverage.ts";
import { type Listing, type Part, partOf } from "./part.ts";
import { type Input, remuxed } from "./recipe.ts";
import { type Need, Rendition } from "./rendition.ts";
import type { Bytes } from "./segment.ts";
import { hasCode, isDamage, isFailureOfOrigin } from "./snapshot.ts";
import type { Choice } from "./variants.ts";

const HEAD_BYTES = 2048;
/** How far sound may start before a recording's pictures, go on after them, and go on after the title's. */
const SOUND_BEFORE: Ticks = SECOND;
const SOUND_AFTER: Ticks = SECOND / 2;
const SOUND_AFTER_TITLE: Ticks = 30 * SECOND;

export type Converted = Bytes & Pick<Extent, "isSeamless"> & { readonly startsRecording?: boolean };

const packed = new Findings<boolean>();

export class Converter {
  /** What is left out, in sentences. */
  readonly notes = new Set<string>();
  readonly #cache: Cache;
  readonly #choice: Choice;
  /** Unset until the first segment has shown which of them can be played. */
  #renditions: Rendition[] | undefined;
  /** Whether the segments of this recording are packed audio. */
  #isPacked: boolean | undefined;
  /** Far enough from zero that no time is negative. */
  #near: Ticks = 1.5 * WRAP;
  /** The part that was remuxed last, in case its playlist no longer lists it. */
  #latest: { readonly sequence: number; readonly timed: TimedPart } | undefined;

  constructor(cache: Cache, choice: Choice) {
    this.#cache = cache;
    this.#choice = choice;
    if (choice.hasSubtitles) this.notes.add("Text subtitles are left out.");
  }

  get lostSegments(): number {
    return this.#renditions?.reduce((sum, { lostSegments }) => sum + lostSegments, 0) ?? 0;
  }

  /** A remuxed segment's last sound goes out with the next segment, so it matters whether there will be one. */
  get looksAhead(): boolean {
    return this.#latest !== undefined;
  }

  /** `isAfterBreak`: play has not come here from the segment before. */
  async convert(listing: Listing, opened: Bytes, isAfterBreak: boolean, wait: Wait): Promise<Converted> {
    const part = await partOf(this.#cache, listing, opened, wait);
    for (const note of part.init?.movie.notes ?? []) this.notes.add(note);
    if (isAfterBreak) this.#isPacked = undefined;
    this.#isPacked ??= !part.init && (await this.#isPackedAudio(part, wait));
    const isTransportStream = !part.init && !this.#isPacked;
    const hasRenditions = this.#renditions ? this.#renditions.length > 0 : this.#choice.audio?.some(({ key }) => key);
    if (isTransportStream && !hasRenditions) return part;
    try {
      const converted = await this.#remux(listing, part, isAfterBreak, wait);
      return isTransportStream && this.#renditions?.length === 0 ? part : converted;
    } catch (error) {
      const isWhole = isTransportStream && this.#hasOwnSound && !this.#renditions;
      if (!isWhole || !hasCode(error, ["unsupported-media", "invalid-media"])) throw error;
      this.notes.add(`Its other audio renditions are left out. ${error.detail}`);
      this.#renditions = [];
      return part;
    }
  }

  get #hasOwnSound(): boolean {
    const { audio = [] } = this.#choice;
    return audio.length === 0 || audio.some(({ key }) => !key);
  }

  #isPackedAudio({ version, from, to }: Part, { deadline }: Wait): Promise<boolean> {
    const end = Math.min(to, from + HEAD_BYTES);
    return packed.of(version, [from], () => this.#cache.inspect(version, from, end, { deadline }, isPackedAudio));
  }

  async #remux(listing: Listing, part: Part, isAfterBreak: boolean, wait: Wait): Promise<Converted> {
    const { playlist } = listing.snapshot;
    const sequence = playlist.sequence + listing.n;
    const pictures = await timed(this.#cache, part, this.#near, wait);
    const before = isAfterBreak ? [] : await this.#partsBefore(listing, sequence, pictures, wait);
    const previous = before.at(-1);
    // A bound just after a segment's last sample is known without the next segment, and can cut off none of its own.
    const from = previous && previous.last + STAMP;
    const isLast = listing.n === playlist.segments.length - 1;
    const to = neighbourOf(listing, 1) || (isLast && !playlist.ended) ? pictures.last + STAMP : undefined;
    const sound = {
      from: from === undefined ? pictures.first - SOUND_BEFORE : cutOf("audio", from),
      to: to === undefined ? pictures.last + (isLast ? SOUND_AFTER_TITLE : SOUND_AFTER) : cutOf("audio", to),
    };
    const inputs = [
      ...this.#ownInputs(pictures, before),
      ...(await this.#renditionInputs({ listing, pictures, ...sound }, wait)),
    ];
    const bytes = await remuxed(this.#cache, { pictures, inputs, bounds: { from, to }, sound }, wait);
    this.#near = pictures.last;
    this.#latest = { sequence, timed: pictures };
    return { ...bytes, isSeamless: from !== undefined, startsRecording: from === undefined };
  }

  /** The segment before, and for sound that is in the same segments, as many as hold what is still to be sent. */
  async #partsBefore(listing: Listing, sequence: number, pictures: TimedPart, wait: Wait): Promise<TimedPart[]> {
    const time = pictures.first - (this.#hasOwnSound ? SOUND_BEFORE : 1);
    const latest = this.#latest?.sequence === sequence - 1 ? this.#latest.timed : undefined;
    if (latest && listing.n === 0) return continues(latest, pictures) ? [latest] : [];
    let hasFailed = false;
    const open = async (at: Listing) => {
      if (latest && at.n === listing.n - 1) return latest;
      try {
        return hasFailed ? undefined : await openTimed(this.#cache, at, pictures.first, wait);
      } catch (error) {
        if (!isFailureOfOrigin(error) && !isDamage(error)) throw error;
        hasFailed = true;
        return undefined;
      }
    };
    return (await partsTowards(time, -1, listing, pictures, open)).parts;
  }

  #ownInputs(pictures: TimedPart, before: readonly TimedPart[]): Input[] {
    const stated = languageOf(this.#choice.audio?.find(({ key }) => !key)?.language);
    // A short segment may have no frame of sound.
    const [own = [], earlier = []] = [pictures, ...before.slice(-1)].map(({ tracks }) =>
      tracks.filter((track) => track.kind === "audio"),
    );
    const sounds = !this.#hasOwnSound ? [] : own.length >= earlier.length ? own : earlier;
    return [
      ...pictures.tracks
        .filter(({ kind }) => kind === "video")
        .map((track) => ({ track, index: 0, parts: [pictures] })),
      ...sounds.map((track, index) => ({
        track: { ...track, language: (index === 0 && stated) || track.language },
        index,
        parts: [...before, pictures],
      })),
    ];
  }

  async #renditionInputs(need: Need, wait: Wait): Promise<Input[]> {
    const inputOf = async (rendition: Rendition): Promise<Input[]> => {
      const parts = await rendition.partsFor(need, wait);
      return rendition.track ? [{ track: rendition.track, index: 0, parts }] : [];
    };
    if (this.#renditions) return (await Promise.all(this.#renditions.map(inputOf))).flat();

    const listed = (this.#choice.audio ?? []).flatMap(({ key, language }) => (key ? { key, language } : []));
    const room = MOST_TRACKS - need.pictures.tracks.length;
    const notes = listed.length > room ? [`Only its first ${room} audio renditions are played.`] : [];
    const opened = await Promise.all(
      listed.slice(0, room).map(async ({ key, language }, n) => {
        try {
          const rendition = await Rendition.open(this.#cache, key, languageOf(language), wait);
          return [{ rendition, inputs: await inputOf(rendition) }];
        } catch (error) {
          // The title's main sound is never left out.
          if (!(error instanceof SlicecastError) || (n === 0 && !this.#hasOwnSound)) throw error;
          notes.push(`One of its audio renditions is left out. ${error.detail}`);
          return [];
        }
      }),
    );
    for (const note of notes) this.notes.add(note);
    this.#renditions = opened.flat().map(({ rendition }) => rendition);
    return opened.flat().flatMap(({ inputs }) => inputs);
  }
}
