// list/ is what a session plays: its items, their order and their times, and what stands in for one that cannot play.
// This file alone decides what comes next.
import { errorInfoOf, SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Leg } from "../splice/run.ts";
import type { Item } from "./item.ts";
import type { ItemOpener } from "./item-opener.ts";
import { ListEntry } from "./list-entry.ts";
import type { ItemRequest, ListState, SkippedItem } from "./options.ts";

/** An item by its number, or the fallback while the list waits at that number. */
export type Place = Pick<Leg, "item" | "isFallback">;

export interface ListOptions {
  readonly request: { title?: string; items?: readonly ItemRequest[]; fallback?: string; loop?: boolean };
  /** What an earlier process made of the request. */
  readonly saved: ListState | undefined;
  /** How often a list that does not loop is played in all. */
  readonly passes: number;
  readonly opener: ItemOpener;
}

/** A shorter gap is stuffed, since the fallback would only flash up. */
const SHORTEST_FALLBACK: Seconds = 1;
const MOST_REPORTED = 20;

/** The number at which the list goes on after a place. */
export const numberAfter = ({ item, isFallback }: Place): number => (isFallback ? item : item + 1);

const itemsOf = (entries: readonly (ListEntry | undefined)[]): Item[] => entries.flatMap((entry) => entry?.item ?? []);

export class ItemList {
  /** The last reports. It is replaced, never changed. */
  skipped: SkippedItem[] | undefined;
  onSkip: () => void = () => {};
  /** Books what these items need in place of the earlier ones, or throws. */
  admit: (items: readonly Item[]) => void = () => {};
  readonly opener: ItemOpener;
  readonly #fallback: ListEntry | undefined;
  #entries: readonly ListEntry[];
  #first: number;
  #loopFrom: number;
  #loop: boolean;
  #isTimed: boolean;
  /** It is more than one title that was asked for by `title`. */
  #isList: boolean;
  #isChanged: boolean;
  readonly #isRepeated: boolean;
  #passesLeft: number;
  /** The entries whose time is still to come, in order. */
  #timed: ListEntry[];
  readonly #failed = new Set<ListEntry>();
  #isRetrying = false;
  readonly #turns = new WeakMap<Leg["turn"], Item>();
  #lostEarlier = 0;

  constructor({ request, saved, passes, opener }: ListOptions) {
    const items = saved?.items ?? request.items ?? [{ title: request.title ?? "" }];
    this.opener = opener;
    this.#entries = items.map((item) => new ListEntry(item));
    this.#fallback = request.fallback === undefined ? undefined : new ListEntry({ title: request.fallback });
    this.#first = saved?.first ?? 0;
    this.#loopFrom = saved?.loopFrom ?? 0;
    this.#loop = saved?.loop ?? request.loop === true;
    this.#timed = this.#entries.filter(({ request }) => request.at);
    this.#isTimed = saved?.isTimed ?? this.#timed.length > 0;
    this.#isList = (saved ?? request.items ?? request.fallback) !== undefined;
    this.#isChanged = saved !== undefined;
    this.#isRepeated = passes > 1;
    this.#passesLeft = passes - 1;
  }

  /** Opens every title. It throws unless the list can start. */
  async open({ startsAtHead, isResumed }: { startsAtHead: boolean; isResumed: boolean }): Promise<void> {
    const [first] = this.#entries;
    const all = this.#fallback ? [...this.#entries, this.#fallback] : this.#entries;
    const onFailure = (entry: ListEntry, error: unknown): void => {
      if (!this.skipsFailures || (entry === this.#fallback && !isResumed)) throw error;
      this.#fail(entry, error);
    };
    await this.opener.openAll(all, onFailure, startsAtHead && !first?.request.from ? first : undefined);
    if (this.all.length === 0) throw all[0]?.failure?.error;
  }

  /** Those that have opened, and the fallback. */
  get all(): Item[] {
    return itemsOf([...this.#entries, this.#fallback]);
  }

  /** Nothing while it is as its request says. */
  get state(): ListState | undefined {
    if (!this.#isChanged) return undefined;
    const items = this.#entries.map(({ request }) => request);
    return { items, first: this.#first, loopFrom: this.#loopFrom, loop: this.#loop, isTimed: this.#isTimed };
  }

  /** One item follows another, or itself. */
  get hasSplices(): boolean {
    return this.#entries.length > 1 || this.#loop || this.#isTimed || this.#isChanged || this.#isRepeated;
  }

  /** It is a channel, which no one item ends. */
  get skipsFailures(): boolean {
    return this.#isList && (this.#loop || this.#isTimed);
  }

  /** Some items have failed, and none waits for its time. */
  get isExhausted(): boolean {
    return this.#failed.size > 0 && this.#timed.length === 0;
  }

  get lostSegments(): number {
    return this.#entries.reduce((sum, { item }) => sum + (item?.title.lostSegments ?? 0), this.#lostEarlier);
  }

  /** The next item to cut in, with its time; of several that are overdue, the last. */
  get nextTimed(): { readonly item: number; readonly time: number } | undefined {
    let n = 0;
    while ((this.#timed[n + 1]?.time ?? Number.POSITIVE_INFINITY) <= Date.now()) n++;
    const entry = this.#timed[n];
    return entry && { item: this.#first + this.#entries.indexOf(entry), time: entry.time as number };
  }

  at(place: Place): Item {
    const entry = this.#entryAt(place);
    if (entry?.item) return entry.item;
    throw (
      entry?.failure?.error ??
      new SlicecastError("position-out-of-range", `The session has no item ${place.item}. Items count from 0.`)
    );
  }

  isSkipped(place: Place): boolean {
    return this.#entryAt(place)?.failure !== undefined;
  }

  /** What a leg plays, even if an edit has since taken it off the list. */
  of({ turn }: Leg): Item {
    return this.#turns.get(turn) as Item;
  }

  /** The first leg of a new turn of an item. */
  legOn({ item, isFallback }: Place, event?: Leg["event"]): Leg {
    const turn = {};
    this.#turns.set(turn, this.at({ item, isFallback }));
    return { item, isFallback, turn, scale: 1, event };
  }

  /** Where a session begins that would stand at `place`. With `gapAt`, the list waits there, and sends nothing yet. */
  startFrom(place: Place = { item: 0 }): Place & { readonly gapAt?: number } {
    const due = this.nextTimed;
    if (due && due.time <= Date.now()) {
      this.cutIn(due);
      return this.startFrom({ item: due.item });
    }
    const entry = this.#entryAt(place);
    if (entry && !entry.failure && entry.time === undefined) return place;
    const next = this.nextFrom(place.item, 0);
    if (typeof next !== "string") return next;
    const opened = this.#entries.findIndex(({ item }) => item);
    return { item: opened < 0 ? place.item : this.#first + opened, isFallback: opened < 0, gapAt: place.item };
  }

  /** What plays from the item `index` on, once the `inHand` that is queued has been sent. */
  nextFrom(index: number, inHand: Seconds): Place | "gap" | "end" {
    const entries = this.#entries;
    const plays = (entry: ListEntry): boolean => !entry.failure && entry.time === undefined;
    // A loop goes round a timed item, and any other list waits for it.
    const stopsAt = (entry: ListEntry): boolean => plays(entry) || (!this.#loop && entry.time !== undefined);
    const find = (from: number): number => {
      let n = Math.max(0, from - this.#first);
      while (n < entries.length && !stopsAt(entries[n] as ListEntry)) n++;
      return n;
    };
    const awaited = this.#loop || !this.#timed[0] ? index : this.#first + entries.indexOf(this.#timed[0]);
    let found = find(Math.min(index, awaited));
    if (found === entries.length && (this.#loop || this.#passesLeft-- > 0)) found = find(this.#loopFrom);
    const entry = entries[found];
    if (entry && plays(entry)) return { item: this.#first + found };
    if (!this.skipsFailures || !(this.#loop || entry || this.#fallback)) return "end";
    const gap = ((this.#timed[0]?.time ?? Number.POSITIVE_INFINITY) - Date.now()) / 1000 - inHand;
    const isFilled = this.#fallback && !this.#fallback.failure && gap >= SHORTEST_FALLBACK;
    return isFilled ? { item: entry ? this.#first + found : index, isFallback: true } : "gap";
  }

  /** An item's time has come, or the viewer has gone to it. It and those before it are ordinary items from now on. */
  cutIn(place: Place): void {
    const count = this.#timed.indexOf(this.#entryAt(place) as ListEntry) + 1;
    for (const entry of this.#timed.splice(0, count)) entry.forgetTime();
    this.#isChanged ||= count > 0;
  }

  /** Opens an item again before its turn, since a channel outlives what the origin holds. */
  async refresh(place: Place): Promise<void> {
    const entry = this.#entryAt(place);
    if (entry) await this.#refresh(entry);
  }

  /** Passes an item over from now on, until it opens again. */
  skip(place: Place, error: unknown): void {
    const entry = this.#entryAt(place);
    if (entry) this.#fail(entry, error);
  }

  notePlayed(place: Place): void {
    const entry = this.#entryAt(place);
    if (entry) entry.failures = 0;
  }

  /** Tries one of the items that have failed, if it is time to. Play never waits for that. */
  retry(): void {
    if (this.#isRetrying || this.#failed.size === 0) return;
    const now = this.opener.ticker.now();
    const entry = [...this.#failed].find(({ failure }) => failure && failure.retryAt <= now);
    if (!entry) return;
    this.#isRetrying = true;
    void this.#refresh(entry)
      .catch((error: unknown) => this.#failed.delete(entry) && this.#fail(entry, error))
      .finally(() => {
        this.#isRetrying = false;
      });
  }

  /** Opens the items of an edit, and changes nothing. It throws if the list would be the worse for them. */
  async prepare(items: readonly ItemRequest[], loop = this.#loop): Promise<ListEntry[]> {
    const entries = items.map((item) => new ListEntry(item));
    const isTimed = items.some(({ at }) => at);
    await this.opener.openAll(entries, (entry, error) => {
      if (!loop && !isTimed && !this.#isTimed) throw error;
      entry.failure = { error, retryAt: 0 };
    });
    const [first] = entries;
    if (first && !isTimed && !this.#fallback && itemsOf(entries).length === 0) throw first.failure?.error;
    const next = entries.find(({ item }) => item)?.item;
    if (next) await this.opener.warm(next);
    return entries;
  }

  /** Puts `entries` in place of every item but the current one. They are what a loop repeats. It throws if they do not fit. */
  replace(current: Leg, entries: readonly ListEntry[]): void {
    this.admit([this.of(current), ...itemsOf([...entries, this.#fallback])]);
    const kept = current.isFallback ? undefined : this.#entryAt(current);
    kept?.forgetTime();
    for (const entry of this.#entries) {
      if (entry === kept) continue;
      this.#failed.delete(entry);
      this.#lostEarlier += entry.item?.title.lostSegments ?? 0;
    }
    this.#entries = kept ? [kept, ...entries] : entries;
    this.#first = current.item;
    this.#loopFrom = current.item + (kept && entries.length > 0 ? 1 : 0);
    this.#timed = entries.filter(({ request }) => request.at);
    this.#isTimed ||= this.#timed.length > 0;
    this.#isList = this.#isChanged = true;
    for (const entry of entries) if (entry.failure) this.#fail(entry, entry.failure.error);
  }

  setLoop(loop: boolean): void {
    this.#loop = loop;
    this.#isList = this.#isChanged = true;
  }

  #entryAt({ item, isFallback }: Place): ListEntry | undefined {
    return isFallback ? this.#fallback : this.#entries[item - this.#first];
  }

  async #refresh(entry: ListEntry): Promise<void> {
    const item = await this.opener.reopen(entry);
    if (entry !== this.#fallback && !this.#entries.includes(entry)) return;
    if (item !== entry.item) {
      this.admit([...this.all, item]);
      this.#lostEarlier += entry.item?.title.lostSegments ?? 0;
      entry.item = item;
    }
    entry.failure = undefined;
    this.#failed.delete(entry);
  }

  /** An item is reported once, and again only if it has played since. */
  #fail(entry: ListEntry, error: unknown): void {
    entry.fail(error, this.opener.ticker.now());
    this.#failed.add(entry);
    if (entry.failures > 1) return;
    const item = entry === this.#fallback ? undefined : this.#first + this.#entries.indexOf(entry);
    const report = { item, title: entry.request.title, at: new Date().toISOString(), error: errorInfoOf(error) };
    this.skipped = [...(this.skipped ?? []), report].slice(-MOST_REPORTED);
    this.onSkip();
  }
}
