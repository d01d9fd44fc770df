// A live source whose clock is 100 ppm fast, and one that is as slow, on a fake clock.
//   npx tsx test/bench/live/drift.ts [hours] [ppm...]
import { watchDrifting } from "../../support/playout/drift.ts";
import { target } from "../sender/report.ts";

const [hours = 48, ...given] = process.argv.slice(2).map(Number);
for (const ppm of given.length > 0 ? given : [100, -100]) {
  const { state, underruns, delay, clockDriftPpm } = await watchDrifting(ppm, hours);
  console.log(`${ppm} ppm for ${hours} hours, measured as ${clockDriftPpm} ppm; the session is ${state}`);
  console.log(`  The delay stayed between ${delay.least.toFixed(3)} and ${delay.greatest.toFixed(3)} s`);
  target("underruns", state === "playing" ? underruns : null, "exactly", 0);
  target("the spread of the delay, in seconds", delay.greatest - delay.least, "at most", 0.3);
}
