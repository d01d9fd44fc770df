import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { seededRandom } from "../../../plugin/simulation/synthetic.ts";
import { bytesOf, cacheOf, eventually, noise, originOf } from "../../support/cache.ts";

const BLOCK = 8192;
const CAPACITY = 48;
const ROUNDS = 25;

test.for([
  { mirrors: 1 },
  { mirrors: 2 },
  { mirrors: 1, validator: "none" },
  { mirrors: 1, ranges: false },
  { mirrors: 2, ranges: false, length: false, validator: "none" },
])(
  "readers that come and go under faults, purges and replacements get one version each and leak nothing: %o",
  async (behaviour) => {
    const random = seededRandom(1);
    const below = (limit) => Math.floor(random() * limit);
    const lengths = [100, 2000, BLOCK, 5 * BLOCK + 1, 30 * BLOCK, 70 * BLOCK + 99];
    const editions = lengths.map((length, title) => [0, 1, 2].map((edition) => noise(length, 3 * title + edition)));
    const files = Object.fromEntries(editions.map(([first], title) => [title, first]));
    const faults = [{ end: "reset" }, { end: "close", after: 5000 }, { end: "reset", after: 20_000 }, { status: 500 }];
    const origins = [];
    for (let mirror = 0; mirror < behaviour.mirrors; mirror++) {
      origins.push(await originOf(files, { ...behaviour, fault: () => faults[below(60)] }));
    }
    const settings = { sliceSize: BLOCK, memory: CAPACITY * BLOCK };
    const { cache, open, skip } = cacheOf(
      origins.map(({ url }) => url),
      settings,
    );
    const possible = new WeakMap();
    let checked = 0;

    async function visit() {
      const title = below(lengths.length);
      const version = await open(String(title), { maxAge: below(4) || undefined });
      const reserve = (below(2) && cache.reserve(4)) || cache.spare;
      const first = below(version.length);
      const offsets = [0, 1, 2, 3].map((index) => first + index * BLOCK).filter((offset) => offset < version.length);
      const pins = offsets.map((offset) => reserve.pin(version, offset, cache.now() + below(5), true));
      try {
        if (below(5) === 0) return await setImmediate();
        for (const pin of pins) {
          const bytes = await bytesOf(pin);
          await setImmediate();
          const matches = (edition) => bytes.equals(edition.subarray(pin.block.offset, pin.block.offset + BLOCK));
          possible.set(version, (possible.get(version) ?? editions[title]).filter(matches));
          expect(possible.get(version)).toHaveLength(1);
          checked++;
          pin.release();
        }
      } finally {
        for (const pin of pins) pin.release();
        reserve.release();
      }
    }

    const reader = async () => {
      for (let round = 0; round < ROUNDS; round++) {
        const title = below(40 * lengths.length);
        if (title < lengths.length) {
          const edition = editions[title][below(3)];
          for (const origin of origins) origin.set(String(title), edition);
        } else if (title < 2 * lengths.length) cache.purge(String(title - lengths.length));
        await visit().catch((error) => {
          if (error.code !== "title-changed" && error.code !== "origin-failed") throw error;
        });
      }
    };
    await Promise.all(Array.from({ length: 12 }, reader));
    expect(checked).toBeGreaterThan(6 * ROUNDS);
    await eventually(() => {
      skip(60);
      for (const title of lengths.keys()) cache.purge(String(title));
      expect(cache.stats()).toMatchObject({ usedBytes: 0, pinnedBytes: 0, slices: 0, fillsActive: 0, fillsWaiting: 0 });
    });
    expect(cache.reserve(CAPACITY - cache.spareBlocks)).toBeDefined();
  },
);
