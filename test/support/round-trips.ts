import { setTimeout as sleep } from "node:timers/promises";

/**
 * How many round trips to the origin some work takes, one after another. The origin holds every answer until the cache
 * can do no more without one, and then gives them all, so the count does not depend on the machine's speed.
 */
export async function roundTripsOf({ origin, cache }, work: () => Promise<unknown>) {
  const held = [];
  origin.fault = () => ({ wait: new Promise((answer) => held.push(answer)) });
  let [rounds, isDone] = [0, false];
  const done = Promise.allSettled([work()]).finally(() => {
    isDone = true;
  });
  for (let idle = 0; !isDone; ) {
    await sleep(1);
    idle = held.length > 0 && held.length === cache.stats().fillsActive ? idle + 1 : 0;
    if (idle < 5 || isDone) continue;
    rounds++;
    for (const answer of held.splice(0)) answer();
  }
  origin.fault = undefined;
  for (const answer of held) answer();
  const [outcome] = await done;
  if (outcome.status === "rejected") throw outcome.reason;
  return rounds;
}
