import type { Seconds } from "../../../adapters/time.ts";
import type { Item } from "./item.ts";
import type { ItemRequest } from "./options.ts";

const FIRST_RETRY: Seconds = 5;
const LONGEST_RETRY: Seconds = 30;

/** One line of a list: what was asked for, and how its last opening went. */
export class ListEntry {
  request: ItemRequest;
  /** Its last opening that succeeded. */
  item: Item | undefined;
  openedAt: Seconds = 0;
  /** Set while it is passed over. */
  failure: { readonly error: unknown; readonly retryAt: Seconds } | undefined;
  /** How often it has failed since it last played to its end. */
  failures = 0;

  constructor(request: ItemRequest) {
    this.request = request;
  }

  /** When it cuts in, in milliseconds since the epoch. Unset once it has. */
  get time(): number | undefined {
    return this.request.at === undefined ? undefined : Date.parse(this.request.at);
  }

  forgetTime(): void {
    this.request = { ...this.request, at: undefined };
  }

  fail(error: unknown, now: Seconds): void {
    this.failure = { error, retryAt: now + Math.min(FIRST_RETRY * 2 ** this.failures++, LONGEST_RETRY) };
  }
}
