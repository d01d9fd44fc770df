import fc from "fast-check";
import { expect, test } from "vitest";
import { nextMove, pacerFor } from "../../../plugin/playout/output/balance.ts";

const loadsOf = (shares, pacers, usesAll = false) => ({
  work: Array.from({ length: pacers }, (_, n) =>
    shares.reduce((sum, one) => sum + (one.pacer === n ? one.work : 0), 0),
  ),
  full: 100,
  usesAll,
});
const sockets = (pacer, count, work) => Array.from({ length: count }, () => ({ pacer, work }));

/** Makes every move, and gives the work of each pacer after the last. */
function settle(shares, pacers, usesAll = false) {
  for (let moves = 0; moves < 50; moves++) {
    const move = nextMove(shares, loadsOf(shares, pacers, usesAll));
    if (move.shares.length === 0) return loadsOf(shares, pacers).work;
    for (const share of move.shares) share.pacer = move.to;
  }
  throw new Error("The sockets never come to rest.");
}

test("a new stream joins a busy pacer while that has room, unless the operator asked for all", () => {
  expect(pacerFor(5, { work: [0, 60, 0], full: 100, usesAll: false })).toBe(1);
  expect(pacerFor(6, { work: [0, 60, 0], full: 100, usesAll: false })).toBe(0);
  expect(pacerFor(5, { work: [10, 60, 0], full: 100, usesAll: true })).toBe(2);
});

test("a new stream stays with its host's pacer for longer, but not up to a full one", () => {
  expect(pacerFor(6, { work: [10, 70], full: 100, usesAll: false }, 1)).toBe(1);
  expect(pacerFor(6, { work: [10, 80], full: 100, usesAll: false }, 1)).toBe(0);
});

test("a pacer that turns out to be overloaded shares its sockets", () => {
  expect(settle(sockets(0, 40, 5), 4)).toEqual([50, 50, 50, 50]);
  expect(settle(sockets(0, 40, 2), 2, true)).toEqual([40, 40]);
});

test("pacers whose streams have dwindled hand them to one, unless the operator asked for all", () => {
  const dwindled = () => [...sockets(0, 10, 1), ...sockets(1, 10, 2), ...sockets(2, 10, 2)];
  expect(settle(dwindled(), 3).toSorted()).toEqual([0, 0, 50]);
  expect(settle(dwindled(), 3, true)).toEqual([10, 20, 20]);
});

test("sockets always come to rest, and no pacer ends up overloaded by a move", () => {
  const share = fc.record({ pacer: fc.nat(3), work: fc.integer({ min: 1, max: 90 }) });
  const property = fc.property(fc.array(share, { maxLength: 30 }), (given) => {
    const before = Math.max(...loadsOf(given, 4).work);
    expect(Math.max(...settle(structuredClone(given), 4))).toBeLessThanOrEqual(Math.max(before, 65));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
