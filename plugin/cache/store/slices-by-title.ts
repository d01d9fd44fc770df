import type { Title } from "../heat/title.ts";
import type { Slice } from "./block.ts";

export interface Shelf {
  readonly title: Title;
  readonly slices: Set<Slice>;
  blocks: number;
}

/** The cached slices by title, kept up as they change so that a report need not visit them all. */
export class SlicesByTitle {
  readonly byTitle = new Map<Title, Shelf>();

  /** Counts blocks into or, if negative, out of the slice's present title. */
  count(slice: Slice, blocks: number): void {
    const { title } = slice.resident;
    const shelf = this.byTitle.get(title) ?? { title, slices: new Set<Slice>(), blocks: 0 };
    if (shelf.blocks === 0) this.byTitle.set(title, shelf);
    shelf.blocks += blocks;
    if (blocks > 0) shelf.slices.add(slice);
    else if (slice.count + blocks === 0) shelf.slices.delete(slice);
    if (shelf.blocks === 0) this.byTitle.delete(title);
  }
}
