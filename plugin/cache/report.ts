import { titleOfKey } from "../../adapters/origins/keys.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Slice } from "./block.ts";
import { positionAt } from "./heat/place.ts";
import type { Title } from "./heat/title.ts";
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

/** Dashboards poll this, so the titles that are left out cost only a count. */
export function describeStore(store: Store, limit: number, now: Seconds): CacheReport {
  const ranks = new Map<Title, number>();
  for (const { resident, count } of store.slices) {
    // One viewer outranks any number of blocks.
    ranks.set(resident.title, (ranks.get(resident.title) ?? resident.title.viewers * store.capacity) + count);
  }
  const lowest = Float64Array.from(ranks.values()).sort().at(-limit) ?? 0;
  const contenders: [Title, number][] = [];
  let ties = 0;
  ranks.forEach((rank, title) => {
    if (rank > lowest || (rank === lowest && ties++ < limit)) contenders.push([title, rank]);
  });
  contenders.sort(([, a], [, b]) => b - a);
  const shown = new Map(contenders.slice(0, limit).map(([title]) => [title, [] as Slice[]]));
  for (const slice of store.slices) shown.get(slice.resident.title)?.push(slice);

  const titles = [...shown].map(([title, slices]): TitleReport => {
    const reports = slices.map((slice) => describeSlice(store, slice, now)).sort((a, b) => a.start - b.start);
    return {
      title: titleOfKey(title.name),
      bytes: reports.reduce((sum, { bytes }) => sum + bytes, 0),
      duration: slices.reduce((end, { version }) => Math.max(end, positionAt(version.place, version.length)), 0),
      playheads: title.playheads(now),
      slices: reports,
    };
  });
  return { titleCount: ranks.size, titles };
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
