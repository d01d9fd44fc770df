import { SlicecastError } from "../../../adapters/errors.ts";
import type { Item } from "./item.ts";

/** A session's items, and the order that they play in. */
export class ItemList {
  readonly all: readonly Item[];
  /** One item follows another, or itself. */
  readonly hasSplices: boolean;
  #passesLeft: number;

  /** `passes` is how often they are played in all. */
  constructor(items: readonly Item[], passes: number) {
    this.all = items;
    this.hasSplices = items.length * passes > 1;
    this.#passesLeft = passes - 1;
  }

  at(index: number): Item {
    const item = this.all[index];
    if (!item) throw new SlicecastError("position-out-of-range", `The session has no item ${index}.`);
    return item;
  }

  /** The number of the item to play after one that has ended; nothing when the session is to end. */
  advanceFrom(index: number): number | undefined {
    if (index + 1 < this.all.length) return index + 1;
    return this.#passesLeft-- > 0 ? 0 : undefined;
  }
}
