import type { Seconds } from "../../../adapters/time.ts";

/** Without this bound, a fast scan would fill the cache with protected slices and push out every hot one. */
const PROTECTED_SHARE = 1 / 4;

interface Protectable {
  readonly cachedAt: Seconds;
}

/** The newest slices, each until its protection time is over or newer ones fill the protected share of the cache. */
export class Protection<T extends Protectable> {
  readonly #seconds: Seconds;
  readonly #onLapse: (slice: T) => void;
  readonly #ring: (T | undefined)[];
  #first = 0;
  #count = 0;

  constructor(seconds: Seconds, slots: number, onLapse: (slice: T) => void) {
    this.#seconds = seconds;
    this.#onLapse = onLapse;
    this.#ring = Array.from({ length: Math.max(1, Math.ceil(slots * PROTECTED_SHARE)) });
  }

  add(slice: T): void {
    if (this.#count === this.#ring.length) this.#lapseOldest();
    this.#ring[(this.#first + this.#count++) % this.#ring.length] = slice;
  }

  expire(now: Seconds): void {
    while (this.#count > 0 && now - (this.#ring[this.#first] as T).cachedAt >= this.#seconds) this.#lapseOldest();
  }

  *[Symbol.iterator](): Generator<T> {
    for (let n = 0; n < this.#count; n++) yield this.#ring[(this.#first + n) % this.#ring.length] as T;
  }

  #lapseOldest(): void {
    this.#onLapse(this.#ring[this.#first] as T);
    this.#ring[this.#first] = undefined;
    this.#first = (this.#first + 1) % this.#ring.length;
    this.#count--;
  }
}
