import { expect, test } from "vitest";
import { startSoak } from "../support/playout/soak.ts";
import { closing, PATIENT } from "../support/stage.ts";

test("random starts, seeks, stops, reads and purges in a small arena leave nothing pinned or booked", async () => {
  const { edge, run, done, faults, held } = await closing(startSoak({ restMs: 20 }));
  await run(() => faults.length === 0 && Math.min(...Object.values(done)) < 15);
  expect(faults).toEqual([]);
  expect(edge.stats().cache.evictions).toBeGreaterThan(0);
  await expect.poll(() => Object.entries(held()).filter(([, count]) => count !== 0), PATIENT).toEqual([]);
});
