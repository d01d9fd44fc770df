// Opens the titles of a list, at its start, for an edit, and again before each turn.
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { CALLED_OFF } from "../../titles/patience.ts";
import type { Title } from "../../titles/title.ts";
import { within } from "../scheduling/deadlines.ts";
import type { Ticker } from "../scheduling/ticker.ts";
import { SPLICE_SIGHT } from "../splice/feed.ts";
import { findTrueDuration, Item, isPastEnd } from "./item.ts";
import type { ListEntry } from "./list-entry.ts";
import type { ItemRequest } from "./options.ts";

const OPENED_TOGETHER = 16;
/** After an edit, the next item may be due at once. */
const JUST_OPENED: Seconds = 2;
const WARMED: Seconds = 1.5 * SPLICE_SIGHT;
/** A running list waits this long for one item, since it has others to play. */
export const ITEM_TIMEOUT: Seconds = 5;

export type OpenTitle = (name: string, startsAtHead: boolean) => Promise<Title>;

const versionOf = ({ title }: Item) => title.start.extent.version;

export class ItemOpener {
  readonly ticker: Ticker;
  readonly #openTitle: OpenTitle;

  constructor(openTitle: OpenTitle, ticker: Ticker) {
    this.#openTitle = openTitle;
    this.ticker = ticker;
  }

  /** `onFailure` may throw, which ends the opening. `atHead` is about to play from its first byte. */
  async openAll(
    entries: readonly ListEntry[],
    onFailure: (entry: ListEntry, error: unknown) => void,
    atHead?: ListEntry,
  ): Promise<void> {
    for (let n = 0; n < entries.length; n += OPENED_TOGETHER) {
      const opening = entries.slice(n, n + OPENED_TOGETHER).map(async (entry) => {
        try {
          entry.item = await this.#open(entry.request, entry === atHead);
          entry.openedAt = this.ticker.now();
        } catch (error) {
          onFailure(entry, error);
        }
      });
      await Promise.all(opening);
    }
  }

  /** The item as the origin has it now. A file that has not changed keeps its opening, and what that has learnt. */
  async reopen({ request, item, openedAt, failure }: ListEntry): Promise<Item> {
    if (item && !failure && this.ticker.now() - openedAt < JUST_OPENED) return item;
    const fresh = await within(this.ticker, ITEM_TIMEOUT, this.#open(request, false));
    const isSame = item && versionOf(item) === versionOf(fresh) && item.title.duration === fresh.title.duration;
    return isSame && !item.title.isLive && !fresh.title.isLive ? item : fresh;
  }

  /** Brings into RAM what a splice into the item will read. A failure shows when it is played. */
  async warm(item: Item): Promise<void> {
    const warming = new AbortController();
    const { signal } = warming;
    const read = async (): Promise<void> => {
      const { cursor } = await item.entryAt(undefined, { signal, deadline: this.ticker.now() });
      let until: number | undefined;
      await item.title.scan(cursor, { ahead: WARMED, signal }, ({ start, end }) => {
        until ??= start + WARMED * SECOND;
        return end >= until;
      });
    };
    await within(this.ticker, ITEM_TIMEOUT, read(), () => warming.abort(CALLED_OFF)).catch(() => {});
  }

  async #open(request: ItemRequest, startsAtHead: boolean): Promise<Item> {
    const title = await this.#openTitle(request.title, startsAtHead);
    if (isPastEnd(title, request.from ?? 0))
      await findTrueDuration(title, { signal: new AbortController().signal, deadline: this.ticker.now() });
    return new Item(title, request);
  }
}
