// history/ answers "what did this viewer see?". Each session keeps a timeline (timeline.ts), and this file keeps the
// sessions that are over, with their timelines, for some hours.
import { z } from "zod";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { type SessionInfo, type Stage, searchTextOf, sessionSchema } from "../session/request.ts";
import { type TimelineInfo, timelineSchema } from "./timeline.ts";

export const HISTORY_SECONDS: Seconds = 12 * 3600;
export const HISTORY_BYTES = 48 << 20;
/** What a record takes besides its text. */
const RECORD_BYTES = 256;

export const pastSessionSchema = z.object({
  ...sessionSchema.omit({ metadata: true }).shape,
  timeline: timelineSchema,
});

export interface HistoryRecord {
  readonly endedAt: Seconds;
  /** In lower case. */
  readonly searchText: string;
  readonly troubles: readonly Stage[];
  /** Text, since the garbage collector need not look into it. */
  readonly json: string;
  readonly bytes: number;
}

/** V8 keeps a text in one byte a character, unless one of them needs two. */
const bytesOf = (text: string): number => text.length * (/[^\0-\xff]/.test(text) ? 2 : 1);

export class History {
  /** Oldest first, from `#first` on. */
  #records: (HistoryRecord | undefined)[] = [];
  #first = 0;
  #bytes = 0;
  readonly #clock: Clock;
  readonly #mostBytes: number;

  constructor(clock: Clock, mostBytes = HISTORY_BYTES) {
    this.#clock = clock;
    this.#mostBytes = mostBytes;
  }

  /** `metadata` is the back office's own, and may be large, so it is not kept. */
  add({ metadata, ...session }: SessionInfo, timeline: TimelineInfo = { entries: [], omitted: 0, troubles: [] }): void {
    const titles = timeline.entries.filter(({ type }) => type === "started" || type === "item");
    const searchText = searchTextOf(session, new Set(titles.map(({ detail = "" }) => detail)));
    const json = JSON.stringify({ ...session, timeline });
    const bytes = RECORD_BYTES + bytesOf(json) + bytesOf(searchText);
    this.#records.push({ endedAt: this.#clock(), searchText, troubles: timeline.troubles, json, bytes });
    this.#bytes += bytes;
    this.#forgetOld();
  }

  /** The latest to end comes first. */
  list(): HistoryRecord[] {
    this.#forgetOld();
    return this.#records.slice(this.#first).reverse() as HistoryRecord[];
  }

  stats() {
    this.#forgetOld();
    const oldest = this.#records[this.#first];
    const seconds = oldest ? this.#clock() - oldest.endedAt : 0;
    return { sessions: this.#records.length - this.#first, bytes: this.#bytes, seconds };
  }

  #forgetOld(): void {
    const since = this.#clock() - HISTORY_SECONDS;
    for (let oldest = this.#records[this.#first]; oldest; oldest = this.#records[++this.#first]) {
      if (oldest.endedAt > since && this.#bytes <= this.#mostBytes) break;
      this.#bytes -= oldest.bytes;
      this.#records[this.#first] = undefined;
    }
    if (this.#first <= this.#records.length / 2) return;
    this.#records = this.#records.slice(this.#first);
    this.#first = 0;
  }
}
