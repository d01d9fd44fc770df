// Cuts each timed item in. That is a seek to it, so it also works in a pause, in an underrun and in trick play.
import type { Seconds } from "../../../adapters/time.ts";
import type { ItemList, Place } from "./item-list.ts";

/** An item is opened and its start fetched so long before its time. */
const PREPARE_AHEAD: Seconds = 5;

export class Timetable {
  readonly #items: ItemList;
  readonly #cutTo: (place: Place) => Promise<void>;
  readonly #onProgress: () => void;
  #prepared: { readonly item: number; isReady: boolean } | undefined;

  constructor(items: ItemList, cutTo: (place: Place) => Promise<void>, onProgress: () => void) {
    this.#items = items;
    this.#cutTo = cutTo;
    this.#onProgress = onProgress;
  }

  /** The list has been edited, so a number may mean another item. */
  reset(): void {
    this.#prepared = undefined;
  }

  /** Does what is due, unless a seek is under way. Returns how long it may rest. */
  step(isSeeking: boolean): Seconds {
    const next = this.#items.nextTimed;
    if (!next) return Number.POSITIVE_INFINITY;
    const until = (next.time - Date.now()) / 1000;
    if (until > PREPARE_AHEAD) return until - PREPARE_AHEAD;
    const prepared = this.#prepared;
    if (prepared?.item !== next.item) void this.#prepare(next);
    else if (until <= 0 && prepared.isReady && !isSeeking) void this.#cut(next);
    return Math.max(0, until);
  }

  async #prepare(next: Place): Promise<void> {
    const items = this.#items;
    const prepared = { item: next.item, isReady: false };
    this.#prepared = prepared;
    try {
      await items.refresh(next);
      await items.opener.warm(items.at(next));
    } catch (error) {
      if (this.#prepared === prepared) items.skip(next, error);
    }
    prepared.isReady = true;
    this.#onProgress();
  }

  /** If the item cannot play, what is playing goes on. */
  async #cut(place: Place): Promise<void> {
    const items = this.#items;
    const prepared = this.#prepared;
    try {
      if (items.isSkipped(place)) items.cutIn(place);
      else await this.#cutTo(place);
    } catch (error) {
      if (this.#prepared !== prepared) return;
      items.skip(place, error);
      items.cutIn(place);
    }
    this.#onProgress();
  }
}
