import fc from "fast-check";
import { expect, test } from "vitest";
import { Heap } from "../../../plugin/cache/heap.ts";

test("after any additions, changes and removals, the top has the least key", () => {
  const step = fc.tuple(fc.nat(40), fc.option(fc.integer({ min: -50, max: 50 }), { freq: 3 }));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      const heap = new Heap();
      const items = Array.from({ length: 41 }, () => ({ heapIndex: -1 }));
      const keys = new Map();
      for (const [index, key] of steps) {
        const item = items[index];
        if (key !== null) {
          heap.set(item, key);
          keys.set(item, key);
        } else if (keys.has(item)) {
          expect(heap.delete(item)).toBe(keys.get(item));
          keys.delete(item);
        }
        const least = Math.min(...keys.values());
        expect([heap.topKey, keys.get(heap.top) ?? Infinity]).toEqual([least, least]);
      }
    }),
  );
});
