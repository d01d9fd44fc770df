export interface HeapItem {
  /** The item's index in the heap that holds it, or -1. Only the heap writes it. */
  heapIndex: number;
}

/** A binary min-heap whose items can be re-keyed or removed in place. */
export class Heap<T extends HeapItem> {
  readonly #items: T[] = [];
  // Apart from the items, so that sifting reads one dense array of doubles.
  readonly #keys: number[] = [];

  get top(): T | undefined {
    return this.#items[0];
  }

  get topKey(): number {
    return this.#keys[0] ?? Number.POSITIVE_INFINITY;
  }

  /** Adds the item, or moves it to its new key. */
  set(item: T, key: number): void {
    this.#sift(item.heapIndex < 0 ? this.#items.length : item.heapIndex, item, key);
  }

  /** Removes the item, and returns the key that it had. */
  delete(item: T): number {
    const key = this.#keys[item.heapIndex] as number;
    const last = this.#items.pop() as T;
    const lastKey = this.#keys.pop() as number;
    if (last !== item) this.#sift(item.heapIndex, last, lastKey);
    item.heapIndex = -1;
    return key;
  }

  #sift(hole: number, item: T, key: number): void {
    const keys = this.#keys;
    let at = hole;
    while (at > 0 && (keys[(at - 1) >> 1] as number) > key) at = this.#fill(at, (at - 1) >> 1);
    for (let child = 2 * at + 1; child < keys.length; child = 2 * at + 1) {
      if (child + 1 < keys.length && (keys[child + 1] as number) < (keys[child] as number)) child++;
      if ((keys[child] as number) >= key) break;
      at = this.#fill(at, child);
    }
    keys[at] = key;
    this.#items[at] = item;
    item.heapIndex = at;
  }

  #fill(hole: number, from: number): number {
    const item = this.#items[from] as T;
    this.#keys[hole] = this.#keys[from] as number;
    this.#items[hole] = item;
    item.heapIndex = hole;
    return from;
  }
}
