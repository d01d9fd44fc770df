// A real evening: most streams miss the cache, they differ in kind, and they start anywhere in their titles.
import { nothingLost, show, target } from "./report.ts";
import type { Load, Rig, Run } from "./rig.ts";

const POPULAR_TITLES = 30;

export const EVENING: Partial<Load> = {
  seconds: 20,
  hosts: 10,
  spread: 60,
  callsAtOnce: 8,
  // Seven streams in ten have a title of their own, which is not cached.
  vary: (n) => ({ titles: Math.floor(n / 6) % 10 < 7 ? 0 : POPULAR_TITLES, vbr: n % 3 === 0, rtp: n % 2 === 0 }),
};

function startsQuickly(run: Run) {
  target("seconds until all had started", run.startSeconds, "at most", 5);
  target("the slowest call in ms", run.slowestCallMs, "at most", 250);
}

export async function evening(rig: Rig) {
  const warm = show("the warm reference load", await rig.run({ seconds: EVENING.seconds }));
  const run = show("the evening", await rig.run(EVENING));
  nothingLost(run);
  startsQuickly(run);
  target("percent of the warm load's Gb/s a core", (100 * run.gbpsPerCore) / warm.gbpsPerCore, "at least", 75);
}

export async function newEdge(rig: Rig) {
  const load = { ...EVENING, seconds: 5, justStarted: true, cached: false };
  // These need little of the arena, so they show what its faulting costs the rest of the process.
  const few = show("ten titles", await rig.run({ ...load, vary: undefined, titles: 10, spread: 0 }));
  nothingLost(few);
  startsQuickly(few);
  nothingLost(show("the evening", await rig.run(load)));
}
