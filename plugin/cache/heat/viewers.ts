import type { Seconds } from "../../../adapters/time.ts";
import { type OffPaceViewer, TitleAudience } from "./title-audience.ts";

/** Titles remembered though they have neither a viewer nor a cached slice. */
export const MAX_IDLE_TITLES = 20_000;
/** HTTP readers followed between their requests. */
export const MAX_READERS = 20_000;
const READER_TIMEOUT: Seconds = 30;
/** A viewing that begins within this much of a title's beginning is a start. */
const START_WINDOW: Seconds = 15;
/** A playing viewer this close to where it was expected needs no new entry. */
const DRIFT: Seconds = 0.25;

export interface Viewer {
  /** `scale` is 1 when playing, 0 when paused, and the speed when winding. `byClock` is the position that reports show. */
  move(position: Seconds, scale: number, now: Seconds, byClock?: Seconds): void;
  leave(): void;
}

/** Every viewer's playhead, by title. */
export class Audience {
  readonly #titles = new Map<string, TitleAudience>();
  readonly #idle = new Set<TitleAudience>();
  /** Least recently seen first. */
  readonly #readers = new Map<string, { viewer: Viewer; position: Seconds; seenAt: Seconds }>();
  #expiredAt: Seconds = Number.NEGATIVE_INFINITY;

  /** How many titles are remembered. */
  get titles(): number {
    return this.#titles.size;
  }

  join(name: string, position: Seconds, now: Seconds): Viewer {
    const title = this.hold(name);
    if (position < START_WINDOW) title.countStart(now);
    let entry: Seconds | OffPaceViewer | undefined = now - position;
    title.add(entry);
    const shown = { position, scale: 1, at: now };
    title.positions = (title.positions ?? new Set()).add(shown);
    return {
      move(position, scale, now, byClock = position) {
        shown.position = byClock;
        shown.scale = scale;
        shown.at = now;
        if (entry === undefined || isExpected(entry, position, scale, now)) return;
        title.delete(entry);
        entry = scale === 1 ? now - position : { position, scale, at: now };
        title.add(entry);
      },
      leave: () => {
        if (entry === undefined) return;
        title.delete(entry);
        entry = undefined;
        if (title.positions?.delete(shown) && title.positions.size === 0) title.positions = undefined;
        this.release(title);
      },
    };
  }

  /**
   * An HTTP client reads `title` at `position`. It stays a viewer between its requests, until it falls silent.
   * Returns how far it has moved on since its last request: 0 if it is new, or has gone back.
   */
  follow(client: string, title: string, position: Seconds, now: Seconds): Seconds {
    this.expire(now);
    const key = `${client} ${title}`;
    const known = this.#readers.get(key);
    if (!known && this.#readers.size >= MAX_READERS) return 0;
    const viewer = known?.viewer ?? this.join(title, position, now);
    viewer.move(position, 1, now);
    this.#readers.delete(key);
    this.#readers.set(key, { viewer, position, seenAt: now });
    return known ? Math.max(0, position - known.position) : 0;
  }

  /** Drops the HTTP readers that have fallen silent. */
  expire(now: Seconds): void {
    if (now - this.#expiredAt < 1) return;
    this.#expiredAt = now;
    for (const [key, { viewer, seenAt }] of this.#readers) {
      if (now - seenAt < READER_TIMEOUT) break;
      viewer.leave();
      this.#readers.delete(key);
    }
  }

  /** The title's record, which is kept at least until the matching `release`. */
  hold(name: string): TitleAudience {
    let title = this.#titles.get(name);
    if (!title) {
      title = new TitleAudience(name);
      this.#titles.set(name, title);
    }
    if (title.holders++ === 0) this.#idle.delete(title);
    return title;
  }

  release(title: TitleAudience): void {
    if (--title.holders > 0) return;
    this.#idle.add(title);
    if (this.#idle.size <= MAX_IDLE_TITLES) return;
    // In batches, because finding a Set's first entry walks over all the deleted ones.
    for (const oldest of this.#idle) {
      this.#idle.delete(oldest);
      this.#titles.delete(oldest.name);
      if (this.#idle.size <= MAX_IDLE_TITLES * 0.9) break;
    }
  }
}

function isExpected(entry: Seconds | OffPaceViewer, position: Seconds, scale: number, now: Seconds): boolean {
  if (typeof entry === "number") return scale === 1 && Math.abs(now - position - entry) < DRIFT;
  return scale === 0 && entry.scale === 0 && Math.abs(position - entry.position) < DRIFT;
}
