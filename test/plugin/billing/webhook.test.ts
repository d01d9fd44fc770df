import { expect, onTestFinished, test } from "vitest";
import { Webhook } from "../../../plugin/billing/webhook.ts";
import { startWebhook } from "../../support/servers/webhook.ts";

async function setUp({ limit = 1000, credentials = "" } = {}) {
  const hook = await startWebhook();
  const logs = [];
  const log = (fields, message) => logs.push({ ...fields, message });
  const logger = { debug: log, info: log, warn: log, error: log };
  const webhook = new Webhook(`${hook.url.replace("//", `//${credentials}`)}/bill?key=hunter2`, logger, limit);
  onTestFinished(async () => {
    webhook.close();
    await hook.close();
  });
  const add = (sessionId, type) => {
    const id = `${sessionId}-${type}`;
    webhook.add({ id, type, sessionId, body: JSON.stringify({ id, type }) });
  };
  return { hook, webhook, logs, add, taken: () => hook.events.map(({ id }) => id) };
}

test("events outlast resets and 5xx answers, and each session's arrive in order", async () => {
  const { hook, webhook, add, taken } = await setUp();
  const faults = [503, 204, "reset", 204, 204, 429, 204, 401];
  hook.answer = () => faults.shift() ?? 204;
  const sessions = Array.from({ length: 30 }, (_, index) => `s${index}`);
  for (const type of ["started", "progress", "ended"]) for (const session of sessions) add(session, type);
  await webhook.flush(50);
  for (const session of sessions)
    expect(taken().filter((id) => id.startsWith(`${session}-`))).toEqual(
      ["started", "progress", "ended"].map((type) => `${session}-${type}`),
    );
  expect(webhook.stats()).toEqual({ queued: 0, delivered: 90, retried: 4, dropped: 0 });
  expect(hook.attempts.every(({ id, headers }) => headers["idempotency-key"] === id)).toBe(true);
});

test("a full queue gives up other events before any end, and counts them", async () => {
  const { hook, webhook, add, taken } = await setUp({ limit: 20 });
  hook.answer = () => 503;
  for (let index = 0; index < 20; index++) for (const type of ["started", "ended"]) add(index, type);
  expect(webhook.undelivered.map(({ type }) => type)).toEqual(Array(20).fill("ended"));
  add(20, "ended");
  expect(webhook.stats()).toMatchObject({ queued: 20, dropped: 21 });
  hook.answer = () => 204;
  await webhook.flush(50);
  expect(taken().filter((id) => id.endsWith("ended"))).toHaveLength(20);
});

test("events that the receiver chokes on or rejects do not hold up other sessions", async () => {
  const { hook, webhook, add, taken } = await setUp();
  hook.answer = ({ id }) => ({ c: 500, r: 400 })[id[0]] ?? 204;
  for (let index = 0; index < 10; index++) add(`choke${index}`, "ended");
  add("rejected", "ended");
  add("good", "ended");
  await expect.poll(() => webhook.stats(), { timeout: 50_000 }).toMatchObject({ queued: 10, dropped: 1, delivered: 1 });
  expect(taken()).toEqual(["good-ended"]);
});

test("a flush gives up at its time-out, and the URL's credentials reach the receiver but not the log", async () => {
  const { hook, webhook, logs, add } = await setUp({ credentials: "edge:hunter2@" });
  hook.answer = () => "reset";
  add("a", "ended");
  await expect.poll(() => webhook.stats().retried, { timeout: 50_000 }).toBeGreaterThan(0);
  await webhook.flush(0.05);
  expect(webhook.undelivered).toHaveLength(1);
  expect(hook.attempts[0].headers.authorization).toBe(`Basic ${btoa("edge:hunter2")}`);
  expect(logs).toContainEqual(expect.objectContaining({ message: "webhook failed", cause: "ECONNRESET" }));
  expect(JSON.stringify(logs)).not.toContain("hunter2");
});
