import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { positionAt } from "../heat/place.ts";
import type { CachedBlock, Slice } from "./block.ts";
import type { TitleSlices } from "./slices-by-title.ts";
import type { Store } from "./store.ts";

type Part = [start: Seconds, end: Seconds];

export interface SliceReport {
  /** The object, as plain text; a segment's differs from its title. */
  object: string;
  index: number;
  /** The stretch of the title that its cached blocks span. */
  start: Seconds;
  end: Seconds;
  /** The parts of that which can be served from RAM. */
  cached: Part[];
  bytes: number;
  heat: number;
  protected: boolean;
  /** Its blocks that are in use. */
  pins: number;
  pinned: boolean;
}

export interface TitleReport {
  title: string;
  bytes: number;
  /** As far as it is known. */
  duration: Seconds;
  /** False for an object that was never opened as a title. Its times are then only in proportion to its bytes. */
  isTimed: boolean;
  playheads: Seconds[];
  slices: SliceReport[];
}

export interface CacheReport {
  /** How many titles have something cached; `titles` has those with the most viewers, then the most bytes. */
  titleCount: number;
  titles: TitleReport[];
}

/** Dashboards poll this, so the titles that are left out cost only a comparison. */
export function describeStore(store: Store, limit: number, now: Clock): CacheReport {
  // One viewer outranks any number of blocks.
  const rankOf = ({ title, blocks }: TitleSlices) => title.viewers * store.capacity + blocks;
  const best = (entries: TitleSlices[]) => entries.sort((a, b) => rankOf(b) - rankOf(a)).slice(0, limit);
  let shown: TitleSlices[] = [];
  let lowest = 0;
  for (const entry of store.titles.byTitle.values()) {
    if (rankOf(entry) <= lowest || shown.push(entry) <= 2 * limit) continue;
    shown = best(shown);
    lowest = rankOf(shown.at(-1) ?? entry);
  }
  return {
    titleCount: store.titles.byTitle.size,
    titles: best(shown).map((entry) => describeTitle(store, entry, now)),
  };
}

/** What takes a walk over the slices is worked out when it is read, so a reply can spread its titles over turns. */
function describeTitle(store: Store, { title, slices }: TitleSlices, now: Clock): TitleReport {
  let reports: SliceReport[] | undefined;
  return {
    title: titleOfKey(title.name),
    get bytes() {
      return this.slices.reduce((sum, { bytes }) => sum + bytes, 0);
    },
    get duration() {
      const endOf = ({ version: { place, length } }: Slice) => place.duration ?? positionAt(place, length);
      return [...slices].reduce((end, slice) => Math.max(end, endOf(slice)), 0);
    },
    get isTimed() {
      return [...slices].some(({ version }) => !version.place.nominal);
    },
    playheads: title.playheads(now()),
    get slices() {
      const at = now();
      reports ??= Array.from(slices, (slice) => describeSlice(store, slice, at)).sort((a, b) => a.start - b.start);
      return reports;
    },
  };
}

function positionOf(block: CachedBlock, side: "start" | "end"): Seconds {
  const { place, length } = block.version;
  const offset = block.offset + (side === "end" ? block.length : 0);
  const isInside = offset > 0 && offset < length;
  return (isInside && block.ready ? place.positionOf?.(block, side) : undefined) ?? positionAt(place, offset);
}

/** Each row of neighbouring blocks. */
function partsOf(blocks: CachedBlock[]): Part[] {
  const starts = blocks.filter(({ index }, n) => blocks[n - 1]?.index !== index - 1);
  const ends = blocks.filter(({ index }, n) => blocks[n + 1]?.index !== index + 1);
  return starts.map((first, n) => [positionOf(first, "start"), positionOf(ends[n] ?? first, "end")]);
}

function describeSlice(store: Store, { version, index, blocks, resident }: Slice, now: Seconds): SliceReport {
  const cached = blocks.filter((block) => block !== undefined);
  const [first, last] = [cached[0], cached.at(-1)];
  const pins = cached.filter((block) => block.holds > Number(store.prefetched.has(block))).length;
  return {
    object: titleOfKey(version.key),
    index,
    start: first ? positionOf(first, "start") : 0,
    end: last ? positionOf(last, "end") : 0,
    cached: version.state === "retired" ? [] : partsOf(cached.filter(({ ready }) => ready)),
    bytes: cached.reduce((sum, { received }) => sum + received, 0),
    ...store.eviction.describe(resident, now),
    pins,
    pinned: pins > 0,
  };
}
