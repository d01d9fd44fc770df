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

export function describeStore(store: Store, limit: number, now: Seconds): CacheReport {
  const byTitle = new Map<string, { slices: Slice[]; blocks: number; title: Title }>();
  for (const slice of store.slices) {
    const { title } = slice.resident;
    let entry = byTitle.get(title.name);
    if (!entry) {
      entry = { slices: [], blocks: 0, title };
      byTitle.set(title.name, entry);
    }
    entry.slices.push(slice);
    entry.blocks += slice.count;
  }
  const titles = [...byTitle]
    .sort(([, a], [, b]) => b.title.viewers - a.title.viewers || b.blocks - a.blocks)
    .slice(0, limit)
    .map(([name, { slices, title }]): TitleReport => {
      const reports = slices.map((slice) => describeSlice(store, slice, now)).sort((a, b) => a.start - b.start);
      return {
        title: titleOfKey(name),
        bytes: reports.reduce((sum, { bytes }) => sum + bytes, 0),
        duration: slices.reduce((end, { version }) => Math.max(end, positionAt(version.place, version.length)), 0),
        playheads: title.playheads(now),
        slices: reports,
      };
    });
  return { titleCount: byTitle.size, titles };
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
