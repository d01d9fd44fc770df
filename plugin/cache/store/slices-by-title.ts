import type { TitleAudience } from "../heat/title-audience.ts";
import type { Slice } from "./block.ts";

export interface TitleSlices {
  readonly title: TitleAudience;
  readonly slices: Set<Slice>;
  blocks: number;
}

/** The cached slices by title, kept up as they change so that a report need not visit them all. */
export class SlicesByTitle {
  readonly byTitle = new Map<TitleAudience, TitleSlices>();

  /** Counts blocks into or, if negative, out of the slice's present title. */
  count(slice: Slice, blocks: number): void {
    const { title } = slice.resident;
    const entry = this.byTitle.get(title) ?? { title, slices: new Set<Slice>(), blocks: 0 };
    if (entry.blocks === 0) this.byTitle.set(title, entry);
    entry.blocks += blocks;
    if (blocks > 0) entry.slices.add(slice);
    else if (slice.count + blocks === 0) entry.slices.delete(slice);
    if (entry.blocks === 0) this.byTitle.delete(title);
  }
}
