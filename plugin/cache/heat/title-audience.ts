import type { Seconds } from "../../../adapters/time.ts";

/** The count of starts halves every hour. */
const STARTS_DECAY = Math.LN2 / 3600;
/** A paused viewer is expected back after this long, plus as long as the pause has lasted. */
const PAUSE: Seconds = 60;

/** A viewer who is paused (scale 0) or winding, and was at `position` at time `at`. */
export interface OffPaceViewer {
  position: Seconds;
  scale: number;
  at: Seconds;
}

/** Where one title's viewers are, and how often a new one starts it. */
export class TitleAudience {
  readonly name: string;
  /** Viewers and cached slices that refer to it. */
  holders = 0;
  /** For each playing viewer, the time at which it was or would have been at position 0. Playing keeps them sorted. */
  readonly #epochs: Seconds[] = [];
  /** Where each viewer is by the title's own clock. The rest of this class measures by its bytes. */
  positions: Set<OffPaceViewer> | undefined;
  #offPace: Set<OffPaceViewer> | undefined;
  /** When the count of starts will have decayed to 1. */
  #fadesAt: Seconds = Number.NEGATIVE_INFINITY;

  constructor(name: string) {
    this.name = name;
  }

  get viewers(): number {
    return this.#epochs.length + (this.#offPace?.size ?? 0);
  }

  playheads(now: Seconds): Seconds[] {
    return Array.from(this.positions ?? [], ({ position, scale, at }) => position + scale * (now - at)).sort(
      (a, b) => a - b,
    );
  }

  countStart(now: Seconds): void {
    this.#fadesAt = now + Math.log1p(this.#startsAt(now)) / STARTS_DECAY;
  }

  /** Starts a second. */
  startRate(now: Seconds): number {
    return this.#startsAt(now) * STARTS_DECAY;
  }

  add(viewer: Seconds | OffPaceViewer): void {
    if (typeof viewer === "number") this.#epochs.splice(this.#firstFrom(viewer), 0, viewer);
    else this.#offPace = (this.#offPace ?? new Set<OffPaceViewer>()).add(viewer);
  }

  delete(viewer: Seconds | OffPaceViewer): void {
    if (typeof viewer === "number") this.#epochs.splice(this.#firstFrom(viewer), 1);
    else if (this.#offPace?.delete(viewer) && this.#offPace.size === 0) this.#offPace = undefined;
  }

  /** Playing time until the nearest viewer reads `[start, end)`; infinite if none is heading there. */
  distance(start: Seconds, end: Seconds, now: Seconds): Seconds {
    // A viewer about to leave the stretch has no more use for it.
    const last = end - Math.min(0.5, (end - start) / 2);
    const next = this.#firstFrom(now - last);
    let nearest = next < this.#epochs.length ? (this.#epochs[next] as number) + start - now : Number.POSITIVE_INFINITY;
    if (this.#offPace) {
      // Winding at n times the speed gets there n times sooner but reads about one byte in n, which cancels out.
      for (const { position, scale, at } of this.#offPace) {
        const here = position + scale * (now - at);
        if (scale < 0 ? here < start : here > last) continue;
        const way = Math.max(0, scale < 0 ? here - end : start - here);
        nearest = Math.min(nearest, scale === 0 ? way + PAUSE + now - at : way);
      }
    }
    return Math.max(0, nearest);
  }

  #startsAt(now: Seconds): number {
    return Math.exp((this.#fadesAt - now) * STARTS_DECAY);
  }

  #firstFrom(epoch: Seconds): number {
    let low = 0;
    for (let high = this.#epochs.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((this.#epochs[middle] as number) < epoch) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
