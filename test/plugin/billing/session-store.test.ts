import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createEdge } from "../../../plugin/index.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { startWebhook } from "../../support/servers/webhook.ts";
import { closing, LONG, PATIENT, stage, titleFolder } from "../../support/stage.ts";
import { framesIn } from "../../support/synthetic.ts";

const freshOptions = () => ({ origin: titleFolder(), stateFile: join(scratchFolder(), "state.json") });
const saved = ({ stateFile }) => JSON.parse(readFileSync(stateFile, "utf8"));
const ends = (logs) => logs.filter(({ type }) => type === "ended").map(({ session }) => session);

test("the next edge resumes each session under its id, where and as it was", async () => {
  const options = freshOptions();
  const { edge, receiver, destination } = await stage(options);
  const [second, third] = [await closing(startReceiver()), await closing(startReceiver())];
  const playing = await edge.play({ title: "long.ts", destination, start: 40, metadata: { viewer: 7 } });
  const items = [{ title: "short.ts" }, { title: "long.ts" }];
  const paused = await edge.play({ id: "paused", items, destination: second.destination });
  await paused.pause();
  await paused.seek(20, 1);
  await (await edge.play({ id: "stopped", title: "long.ts", destination: third.destination })).stop();
  await receiver.received(10_000);
  await edge.drain({ timeout: 0 });
  const before = saved(options).sessions[0].session;
  await edge.close();

  const sent = receiver.length;
  const next = await stage(options);
  await expect.poll(() => next.edge.stats().stateFile, PATIENT).toMatchObject({ kept: 2, resuming: 0 });
  expect(next.edge.session("stopped")).toBeUndefined();
  expect(next.edge.session("paused")).toMatchObject({ state: "paused", item: 1, position: expect.closeTo(19.75, 0) });
  const resumed = next.edge.session(playing.id);
  expect(resumed).toMatchObject({ state: "playing", startedAt: before.startedAt, metadata: { viewer: 7 } });
  expect(resumed.playedSeconds).toBeGreaterThanOrEqual(before.playedSeconds);
  const frames = framesIn((await receiver.received(sent + 30_000)).subarray(sent));
  const lastPicture = frames.findLast(({ kind }) => kind !== "A");
  expect(lastPicture.frame / 25).toBeGreaterThan(before.position - 1);
});

test("events that the webhook did not take are delivered by the next edge", async () => {
  const hook = await closing(startWebhook());
  hook.answer = () => 503;
  const options = { ...freshOptions(), webhook: hook.url };
  const first = await stage(options);
  await (await first.edge.play({ title: "long.ts", destination: first.destination })).stop();
  await expect.poll(() => saved(options).events, PATIENT).toHaveLength(2);
  // What a crash would leave now.
  const left = { ...options, stateFile: join(scratchFolder({ left: JSON.stringify(saved(options)) }), "left") };

  const nextHook = await closing(startWebhook());
  await (await stage({ ...left, webhook: nextHook.url })).edge.drain();
  expect(nextHook.events.map(({ id }) => id)).toEqual(first.logs.filter(({ type }) => type).map(({ id }) => id));
  expect(saved(left).events).toEqual([]);
  hook.answer = () => 204;
});

test("a session that cannot be resumed, or was away too long, gets an end for billing", async () => {
  for (const [change, end] of [
    [({ origin }) => rmSync(join(origin, "long.ts")), { state: "failed", error: { code: "title-not-found" } }],
    [() => ({ resumeWithin: 0 }), { state: "ended", endReason: "shutdown" }],
  ]) {
    const options = freshOptions();
    const first = await stage(options);
    await first.edge.play({ id: "a", title: "long.ts", destination: first.destination });
    await first.close();
    const next = await stage({ ...options, ...change(options) });
    await expect.poll(() => ends(next.logs), PATIENT).toMatchObject([{ id: "a", ...end }]);
    await expect.poll(() => saved(options).sessions, PATIENT).toEqual([]);
  }
});

test("sessions wait for an origin that is down at the restart", async () => {
  const options = freshOptions();
  const first = await stage(options);
  await first.edge.play({ id: "a", title: "long.ts", destination: first.destination });
  await first.close();
  const origin = await closing(startOrigin({ "long.ts": LONG }));
  origin.fault = () => origin.requests.length === 1 && { status: 401 };
  const next = await stage({ ...options, origin: origin.url });
  await expect.poll(() => next.edge.session("a")?.state, PATIENT).toBe("playing");
  expect(ends(next.logs)).toEqual([]);
});

test.each([
  ['{"version":2,"streams":[]}', "has format version 2, and this release reads version 1"],
  ['{"version":1,"sessions":[{"requ', "is damaged"],
  ["origin: /srv/vod\n", "is not a state file"],
])("a state file with %s stops the start and is left alone", async (content, message) => {
  const options = freshOptions();
  writeFileSync(options.stateFile, content);
  await expect(createEdge(options)).rejects.toThrow(message);
  expect(readFileSync(options.stateFile, "utf8")).toBe(content);
});

test("a state file that cannot be written stops the start", async () => {
  const origin = titleFolder();
  await expect(createEdge({ origin, stateFile: join(origin, "no/state.json") })).rejects.toThrow("cannot be written");
});
