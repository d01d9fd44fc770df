import { hasPayload, NULL_PID, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import type { Patch } from "../../../addon/addon.ts";
import { outputPid, partOf, type Run, THINNED } from "./run.ts";
import { type LastStamps, stampsIn } from "./stamps.ts";

/**
 * Leaves out the first frames of each source PID that takes over an output PID at an out point, for as long as they
 * would overlap the last frame there. Tracks are not multiplexed in step, and the picture should not wait for them.
 */
export function withoutOverlap(runs: readonly Run[], before: Patch, stamps: LastStamps): Run[] {
  const entered = new Set<number>();
  return runs.flatMap((run) => {
    const { span, patch } = run;
    if (!span) return [run];
    const { bytes } = span.stretch;
    const kept = span.edit((at, n) => {
      const pid = pidOf(bytes, at);
      const to = outputPid(patch, pid);
      if (to === NULL_PID || to === outputPid(before, pid) || entered.has(pid) || !hasPayload(bytes, at)) return true;
      const [first, earliest] = [stampsIn(run, span, n), stamps.earliestNext(to, false)];
      if (startsUnit(bytes, at) && (!first || !earliest || first.dts >= earliest.dts)) entered.add(pid);
      return entered.has(pid);
    });
    return kept.map((part) => partOf({ ...run, flags: run.flags | THINNED }, part));
  });
}
