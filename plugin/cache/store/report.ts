import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { positionAt } from "../heat/place.ts";
import type { Slice } from "./block.ts";
import type { TitleSlices } from "./slices-by-title.ts";
import type { Store } from "./store.ts";

export interface SliceReport {
  /** The object, as plain text; a segment's differs from its title. */
  object: string;
  index: number;
  /** The stretch of the title that its cached blocks span. */
  start: Seconds;
  end: Seconds;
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
      return [...slices].reduce((end, { version }) => Math.max(end, positionAt(version.place, version.length)), 0);
    },
    playheads: title.playheads(now()),
    get slices() {
      const at = now();
      reports ??= Array.from(slices, (slice) => describeSlice(store, slice, at)).sort((a, b) => a.start - b.start);
      return reports;
    },
  };
}

function describeSlice(store: Store, { version, index, blocks, resident }: Slice, now: Seconds): SliceReport {
  const cached = blocks.filter((block) => block !== undefined);
  const [first, last] = [cached[0], cached.at(-1)];
  const pins = cached.filter((block) => block.holds > Number(store.prefetched.has(block))).length;
  return {
    object: titleOfKey(version.key),
    index,
    start: positionAt(version.place, first?.offset ?? 0),
    end: positionAt(version.place, last ? last.offset + last.length : 0),
    bytes: cached.reduce((sum, { received }) => sum + received, 0),
    ...store.eviction.describe(resident, now),
    pins,
    pinned: pins > 0,
  };
}
