// A session's programme: its number, PIDs and tracks. It is one value, planned from all items when the session starts.
// `pid-map.ts` maps each item onto it, and `tables.ts` writes the tables from it.
import { z } from "zod";
import { withEcmPids } from "../../../adapters/mpegts/descriptors.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { FIRST_FREE_PID, NULL_PID } from "../../../adapters/mpegts/packet.ts";
import type { Pmt } from "../../../adapters/mpegts/psi.ts";
import { fixedPidsOf, type ProgramOptions, programOptionsSchema } from "./options.ts";
import { ecmPidsOf, matchTracks, type SourceTrack, selectTracks, type Track, trackSchema } from "./tracks.ts";

export const programSchema = z.object({
  options: programOptionsSchema,
  transportStreamId: z.int(),
  number: z.int(),
  pmtPid: z.int(),
  pcrPid: z.int(),
  tracks: z.array(trackSchema),
  ecmPids: z.array(z.int()),
});

export type Program = z.output<typeof programSchema>;

export const programInfoSchema = programSchema
  .pick({ number: true, pmtPid: true, pcrPid: true })
  .extend({ tracks: z.array(trackSchema.pick({ pid: true, kind: true, language: true })) });

export const describeProgram = ({ number, pmtPid, pcrPid, tracks }: Program): z.output<typeof programInfoSchema> => ({
  number,
  pmtPid,
  pcrPid,
  tracks: tracks.map(({ pid, kind, language }) => ({ pid, kind, language })),
});

/** Streams past this many are left out. It is more than the PMT of a broadcast lists. */
const MOST_TRACKS = 64;

/** Hands out PIDs that are neither in use nor fixed for something else: the wished one, or the next that is free. */
class FreePids {
  readonly #taken: Set<number>;

  constructor(taken: Iterable<number>) {
    this.#taken = new Set(taken);
  }

  take(wished: number): number {
    let pid = wished;
    while (pid < FIRST_FREE_PID || pid >= NULL_PID || this.#taken.has(pid)) pid = (pid + 1) % NULL_PID;
    this.#taken.add(pid);
    return pid;
  }
}

/** Every PID that the programme uses, or keeps for a track to come. */
export const pidsOf = ({ options, pmtPid, pcrPid, tracks, ecmPids }: Program): number[] => [
  ...new Set([pmtPid, pcrPid, ...tracks.map(({ pid }) => pid), ...ecmPids, ...fixedPidsOf(options.pids)]),
];

const trackOf = ({ pid, kind, languages, type, descriptors }: SourceTrack): Track => ({
  pid,
  kind,
  language: languages[0],
  type,
  descriptors: withEcmPids(descriptors, new Map()).toString("hex"),
});

const pmtsOf = (formats: readonly Format[]): Pmt[] =>
  [...new Set(formats)].flatMap(({ programs }) => programs[0]?.pmt ?? []);

/**
 * For each kind, the tracks of the item that has the most. So every item fits, and a list whose items have one language
 * each keeps its sound on one PID. The PIDs are wishes: the first item's own, where it has the track. Unless the options
 * give an order, those tracks come first, since a box plays the first sound that the PMT lists.
 */
function wishedTracks(pmts: readonly Pmt[], options: ProgramOptions): Track[] {
  const items = pmts.map((pmt) => selectTracks(pmt, options));
  const named = (tracks: readonly SourceTrack[]): number => tracks.filter(({ languages }) => languages.length).length;
  const kinds = new Set(["video", "audio", "subtitles", ...items.flat().map(({ kind }) => kind)]);
  const tracks = [...kinds].flatMap((kind) => {
    const ofKind = items.map((item) => item.filter((track) => track.kind === kind));
    const [opening = []] = ofKind;
    const most = ofKind.toSorted((a, b) => b.length - a.length || named(b) - named(a))[0]?.map(trackOf) ?? [];
    const matched = matchTracks(opening, most);
    for (const [source, track] of matched) track.pid = source.pid;
    const isOrdered = (kind === "audio" || kind === "subtitles") && options[kind] !== undefined;
    return isOrdered ? most : [...new Set([...opening.flatMap((source) => matched.get(source) ?? []), ...most])];
  });
  return tracks.slice(0, MOST_TRACKS);
}

/** Adds tracks, each on the PID that is fixed for its place among its kind, or else on a free one. */
function addTracks(program: Program, wished: readonly Track[], free: FreePids): Program {
  const { video, audio, subtitles } = program.options.pids ?? {};
  const fixed: Record<string, readonly (number | undefined)[] | undefined> = { video: [video], audio, subtitles };
  const tracks = [...program.tracks];
  for (const track of wished.slice(0, MOST_TRACKS - tracks.length)) {
    const place = tracks.filter(({ kind }) => kind === track.kind).length;
    tracks.push({ ...track, pid: fixed[track.kind]?.[place] ?? free.take(track.pid) });
  }
  return { ...program, tracks };
}

function addEcmPids(program: Program, pmt: Pmt, free: FreePids): Program {
  const lacking = ecmPidsOf(pmt, selectTracks(pmt, program.options)).slice(program.ecmPids.length, MOST_TRACKS);
  if (lacking.length === 0) return program;
  return { ...program, ecmPids: [...program.ecmPids, ...lacking.map((pid) => free.take(pid))] };
}

/** Nothing if no format has a PMT. `taken` are the PIDs of the other programmes on the same output. */
export function planProgram(
  options: ProgramOptions,
  formats: readonly Format[],
  taken: readonly number[] = [],
): Program | undefined {
  const first = formats.find(({ programs }) => programs.length > 0);
  const main = first?.programs[0];
  if (!main) return undefined;
  const pmts = pmtsOf(formats);
  const free = new FreePids([...taken, ...fixedPidsOf(options.pids)]);
  const { pcrPid: ownPcrPid, streams } = main.pmt;
  const keepsPcrPid = !options.pids && ownPcrPid !== NULL_PID && !streams.some(({ pid }) => pid === ownPcrPid);
  const empty: Program = {
    options,
    transportStreamId: options.service?.transportStreamId ?? first.pat?.transportStreamId ?? 1,
    number: options.service?.number ?? main.pmt.number,
    pmtPid: options.pids?.pmt ?? free.take(main.pmtPid),
    pcrPid: keepsPcrPid ? free.take(ownPcrPid) : NULL_PID,
    tracks: [],
    ecmPids: [],
  };
  const program = pmts.reduce(
    (planned, pmt) => addEcmPids(planned, pmt, free),
    addTracks(empty, wishedTracks(pmts, options), free),
  );
  if (keepsPcrPid) return program;
  const clocked = program.tracks.find(({ pid }) => pid === ownPcrPid && !options.pids) ?? program.tracks[0];
  return { ...program, pcrPid: clocked?.pid ?? free.take(ownPcrPid) };
}

/** The programme with room for a PMT that was not known when it was planned. Nothing that it has is changed. */
export function extendProgram(program: Program, pmt: Pmt, taken: readonly number[] = []): Program {
  const sources = selectTracks(pmt, program.options);
  const matched = matchTracks(sources, program.tracks);
  const lacking = sources.filter((source) => !matched.has(source)).map(trackOf);
  const free = new FreePids([...taken, ...pidsOf(program)]);
  return addEcmPids(lacking.length > 0 ? addTracks(program, lacking, free) : program, pmt, free);
}

/** The programme with other audio languages. They take over its audio PIDs in order, so a box stays on its PID. */
export function withAudio(
  program: Program,
  audio: readonly string[],
  formats: readonly Format[],
  taken: readonly number[] = [],
): Program {
  const isAudio = ({ kind }: Track): boolean => kind === "audio";
  const inUse = program.tracks.filter(isAudio).map(({ pid }) => pid);
  const fixed = program.options.pids?.audio ?? [];
  const pids = { ...program.options.pids, audio: inUse.length > fixed.length ? inUse : fixed };
  const options = { ...program.options, audio: [...audio], pids };
  const video = program.tracks.filter(({ kind }) => kind === "video");
  const wished = wishedTracks(pmtsOf(formats), options).filter(isAudio);
  const { tracks } = addTracks(
    { ...program, options, tracks: video },
    wished,
    new FreePids([...taken, ...pidsOf(program)]),
  );
  const others = program.tracks.filter((track) => !video.includes(track) && !isAudio(track));
  return { ...program, options, tracks: [...tracks, ...others] };
}
