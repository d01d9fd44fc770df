import type { Seconds } from "../../../../adapters/time.ts";

/** A mirror that has failed is left alone for this long, and then gets one request to prove itself. */
const REST: Seconds = 5;

/** Which mirror to ask: the one that an object came from while it is in good health, else the first that is. */
export class Mirrors {
  /** Undefined for one in good health. */
  readonly #restingUntil: (Seconds | undefined)[] = [];
  /** Its number of mirrors can change at a reload. */
  readonly #origin: { readonly mirrors: number };

  constructor(origin: { readonly mirrors: number }) {
    this.#origin = origin;
  }

  /** A retry takes the mirror `after` the one that failed it, so that each gets its turn. */
  pick(after: number, home: number, now: Seconds): number {
    const resting = this.#restingUntil;
    resting.length = this.#origin.mirrors;
    if (after >= 0) return (after + 1) % resting.length;
    if (home < resting.length && resting[home] === undefined) return home;
    const mirror = resting.findIndex((until) => until === undefined || until <= now);
    if (mirror < 0) return resting.indexOf(Math.min(...(resting as Seconds[])));
    if (resting[mirror] !== undefined) this.failed(mirror, now);
    return mirror;
  }

  failed(mirror: number, now: Seconds): void {
    this.#restingUntil[mirror] = now + REST;
  }

  answered(mirror: number): void {
    this.#restingUntil[mirror] = undefined;
  }
}
