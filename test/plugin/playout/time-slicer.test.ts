import { expect, test } from "vitest";
import { TimeSlicer } from "../../../plugin/playout/scheduling/time-slicer.ts";

async function orderOf(groups) {
  const slicer = new TimeSlicer();
  const order = [];
  await Promise.all(groups.map((group, n) => slicer.next({}, group).then(() => order.push(n))));
  return order;
}

test("jobs go in order, but those of one group go together", async () => {
  expect(await orderOf(["a", undefined, "b", "a", undefined, "b"])).toEqual([0, 3, 1, 2, 5, 4]);
});

test("a crowd on one title does not keep another title's viewer waiting for all of it", async () => {
  expect((await orderOf([...Array(1000).fill("premiere"), "other"])).indexOf(1000)).toBe(64);
});
