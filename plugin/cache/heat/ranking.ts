/** The key of a number that is not ranked. */
export const UNRANKED = Number.POSITIVE_INFINITY;

/**
 * Which of the numbers from 0 up has the least key: a tournament tree. Unlike a heap it never moves an entry, so
 * giving new keys to numbers in their order reads memory in its order.
 */
export class Ranking {
  /** The second half has the keys. Before it, entry n is the lesser of entries 2n and 2n + 1. */
  #least = new Float64Array(2).fill(UNRANKED);

  get leastKey(): number {
    return this.#least[1] as number;
  }

  /** The lowest number that has the least key. */
  get first(): number {
    const least = this.#least;
    const room = least.length >> 1;
    let at = 1;
    while (at < room) at = 2 * at + Number(least[2 * at] !== least[1]);
    return at - room;
  }

  keyOf(number: number): number {
    const room = this.#least.length >> 1;
    return number < room ? (this.#least[room + number] as number) : UNRANKED;
  }

  /** Returns the key that it had. */
  set(number: number, key: number): number {
    const before = this.keyOf(number);
    if (key === before) return before;
    while (number >= this.#least.length >> 1) this.#grow();
    const least = this.#least;
    for (let at = (least.length >> 1) + number, lesser = key; at > 0 && least[at] !== lesser; at >>= 1) {
      least[at] = lesser;
      lesser = Math.min(lesser, least[at ^ 1] as number);
    }
    return before;
  }

  /** The old tree becomes the left half of the new. */
  #grow(): void {
    const old = this.#least;
    this.#least = new Float64Array(2 * old.length).fill(UNRANKED);
    this.#least[1] = old[1] as number;
    for (let level = 1; level < old.length; level *= 2) this.#least.set(old.subarray(level, 2 * level), 2 * level);
  }
}
