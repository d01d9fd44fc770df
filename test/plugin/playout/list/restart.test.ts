import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { controlClient } from "../../../support/edge.ts";
import { errorsIn } from "../../../support/media/soundness.ts";
import { itemsOf } from "../../../support/playout/lists.ts";
import { scratchFolder } from "../../../support/scratch.ts";
import { PATIENT, stage } from "../../../support/stage.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const titles = Object.fromEntries(
  ["a", "b", "c"].map((name, n) => [name, synthetic({ bitrate: 400_000, duration: 0.9, seed: n + 1 })]),
);

test("a channel on a socket takes 100 edits over HTTP, and the last outlives a restart", async () => {
  const options = { origin: scratchFolder(titles), stateFile: join(scratchFolder(), "state.json") };
  const { edge, receiver, destination, url } = await stage(options);
  const call = controlClient(url);
  const request = { id: "tv", items: itemsOf("a", "b"), loop: true, destination };
  await call("POST", "sessions", request);
  for (let n = 0; n < 100; n++) {
    expect((await call("PATCH", "sessions/tv", { items: itemsOf(n % 2 ? "a" : "b", "gone") })).status).toBe(200);
    await sleep(25);
  }
  await call("PATCH", "sessions/tv", { items: itemsOf("c") });
  const before = receiver.bytes();
  expect(errorsIn(before)).toEqual({});
  const pictures = framesIn(before).filter(({ kind }) => kind !== "A");
  const whole = framesIn(titles.a).filter(({ kind }) => kind !== "A");
  expect(pictures.length).toBeGreaterThan(2 * whole.length);
  expect(pictures.map(({ frame }) => frame)).toEqual(pictures.map((_, n) => whole[n % whole.length].frame));
  await edge.drain({ timeout: 0 });
  await edge.close();

  const next = await stage(options);
  await expect.poll(() => next.edge.session("tv")?.title, PATIENT).toBe("c");
  expect(await next.edge.play(request)).toBe(next.edge.session("tv"));
});
