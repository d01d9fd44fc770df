import fc from "fast-check";
import { expect, test } from "vitest";
import { Ranking, UNRANKED } from "../../../../plugin/cache/heat/ranking.ts";

test("after any changes, the first is the lowest number with the least key", () => {
  const change = fc.tuple(fc.nat(70), fc.oneof(fc.integer({ min: -5, max: 5 }), fc.constant(UNRANKED)));
  const property = fc.property(fc.array(change, { size: "large" }), (changes) => {
    const ranking = new Ranking();
    const keys = Array(71).fill(UNRANKED);
    for (const [number, key] of changes) {
      expect(ranking.set(number, key)).toBe(keys[number]);
      keys[number] = key;
      const least = Math.min(...keys);
      expect([ranking.leastKey, ranking.first]).toEqual([least, keys.indexOf(least)]);
    }
  });
  fc.assert(property, { seed: 1 });
});
