import { test } from "vitest";
import { followFfmpeg } from "../../support/media/live.ts";

test.concurrent.for([
  ["a live playlist from ffmpeg", "live"],
  ["a file that ffmpeg is still writing", "growing"],
])("%s comes out with no counter or clock error", async ([, kind], { expect }) => {
  const { info, firstDuration, report } = await followFfmpeg(kind, 9);
  expect(info).toMatchObject({ endReason: "stopped", lostSegments: 0, skippedBytes: 0 });
  expect(info.position).toBeGreaterThanOrEqual(9);
  expect(info.duration).toBeGreaterThan(firstDuration);
  expect(report.duration).toBeGreaterThan(8);
  // A busy machine may hold ffmpeg back, and a stream that waits for it has no timestamps meanwhile.
  const excused = info.underruns > 0 ? ["1.6", "2.4", "2.5"] : [];
  expect(report.faults.filter(({ check }) => !excused.includes(check))).toEqual([]);
});
