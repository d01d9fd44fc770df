/** In a rising sequence of `length` values, the index of the last that is at most `limit`; 0 if none is. */
export function lastAtOrBefore(length: number, valueAt: (index: number) => number | undefined, limit: number): number {
  let [low, high] = [0, length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if ((valueAt(middle) ?? 0) <= limit) low = middle;
    else high = middle - 1;
  }
  return low;
}
