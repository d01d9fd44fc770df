import { expect, test } from "vitest";
import { bitrateSchema, sizeSchema } from "../../plugin/units.ts";

test.each([
  ["512MiB", 2 ** 29],
  ["64GB", 64e9],
  ["64g", 2 ** 36],
  ["1.5 gib", 1.5 * 2 ** 30],
  ["4096", 4096],
  [4096, 4096],
])("the size %s is %d bytes", (text, bytes) => {
  expect(sizeSchema.parse(text)).toBe(bytes);
});

test.each([
  ["3.75M", 3_750_000],
  ["3750000", 3_750_000],
  ["800 kb/s", 800_000],
  ["38Mbps", 38e6],
])("the rate %s is %d bits a second", (text, rate) => {
  expect(bitrateSchema.parse(text)).toBe(rate);
});

test.each(["", "-1", "0", "3,75M", "1e400", "lots"])("%j is neither", (text) => {
  expect(sizeSchema.safeParse(text).error?.message).toContain("512MiB");
  expect(bitrateSchema.safeParse(text).error?.message).toContain("3.75M");
});
