import { expect, onTestFinished, test, vi } from "vitest";
import { LinkEstimator, MAX_CONNECTIONS, MIN_CONNECTIONS } from "../../../plugin/cache/fetch/pool/link-estimator.ts";
import { BLOCK, bytesOf, cacheOf } from "../../support/cache.ts";

/** A cache on fake timers, whose origin answers each request only when told to. */
async function scripted() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "performance"] });
  onTestFinished(() => vi.useRealTimers());
  const asked = [];
  const origin = (request) =>
    new Promise((resolve) => {
      const [from, last] = request.headers.get("range").match(/\d+/g).map(Number);
      const headers = {
        etag: '"1"',
        "content-range": `bytes ${from}-${last}/${1 << 30}`,
        "cache-control": "max-age=9999",
      };
      const answer = (status = 206) => resolve(new Response(Buffer.alloc(last + 1 - from), { status, headers }));
      asked.push({
        name: new URL(request.url).pathname.slice(1),
        block: from / 1024,
        blocks: (last + 1 - from) / 1024,
        signal: request.signal,
        answer,
      });
    });
  const { cache, open } = cacheOf(origin, { sliceSize: 1024, memory: 1 << 20 });
  const pass = (seconds = 0) => vi.advanceTimersByTimeAsync(seconds * 1000);
  const opening = open("film");
  await pass();
  asked.pop().answer();
  const version = await opening;
  await pass();
  const reserve = cache.reserve(500);
  const pin = (block, due) => reserve.pin(version, block * 1024, cache.now() + due);
  return { cache, open, asked, pass, pin };
}

test("fills start earliest deadline first, and a new session waits behind a stream that is running low", async () => {
  const { open, asked, pass, pin } = await scripted();
  for (let index = 1; index <= MIN_CONNECTIONS; index++) pin(100 + 2 * index, 0);
  await pass();
  open("new").catch(() => {});
  pin(10, 3);
  pin(20, 0.5);
  pin(30, 9);
  pin(30, 2);
  await pass();
  expect(asked).toHaveLength(MIN_CONNECTIONS);
  for (const { answer } of asked.slice(0, 4)) answer();
  await pass();
  const order = asked.slice(MIN_CONNECTIONS).map(({ name, block }) => `${name} ${block}`);
  expect(order).toEqual(["film 20", "new 0", "film 30", "film 10"]);
});

test("when many streams start at once, each gets its first second before any gets its whole window", async () => {
  const { asked, pass, pin } = await scripted();
  for (let stream = 1; stream <= 40; stream++)
    for (let block = 0; block < 8; block++) pin(10 * stream + block, 0.6 * block);
  await pass();
  expect(asked.map(({ blocks }) => blocks)).toEqual(Array(MIN_CONNECTIONS).fill(2));
});

test("a fill that nobody waits for any more is never started, nor tried again", async () => {
  const { asked, pass, pin } = await scripted();
  pin(10, 0).release();
  const started = pin(20, 0);
  await pass();
  started.release();
  await pass(30);
  // After the time-out, the origin's health is checked with requests for one byte.
  expect(asked.filter(({ blocks }) => blocks >= 1)).toMatchObject([{ block: 20, signal: { aborted: true } }]);
});

test("titles that hang keep no other title from a connection", async () => {
  const { asked, pass, pin } = await scripted();
  for (let index = 1; index <= MIN_CONNECTIONS; index++) pin(100 + 2 * index, 0);
  pin(10, 5);
  await pass(1.5);
  expect(asked.at(-1).block).toBe(10);
});

test("when the origin hangs, an open fails within seconds and a stream's pin after two minutes", async () => {
  const { open, pass, pin } = await scripted();
  let failure;
  open("new").catch((error) => {
    failure = error;
  });
  const waiting = pin(10, 0);
  await pass(10);
  expect(failure).toMatchObject({ code: "origin-failed", detail: expect.stringContaining("timed out") });
  await pass(105);
  expect(waiting.error).toBeUndefined();
  await pass(25);
  expect(waiting.error.code).toBe("origin-failed");
});

test("a viewer who shares a stream's open gives up within seconds, and the stream gets its answer later", async () => {
  const { open, asked, pass } = await scripted();
  const stream = open("segment", { patient: true });
  const viewer = expect(open("segment")).rejects.toMatchObject({ code: "origin-failed" });
  await pass(10);
  await viewer;
  asked.at(-1).answer();
  expect((await stream).key).toBe("segment");
});

test("a dead origin gets few requests, and every stream resumes within a second of its return", async () => {
  const { cache, asked, pass, pin } = await scripted();
  const pins = Array.from({ length: 200 }, (_, index) => pin(2 + 2 * index, 0));
  await pass(6);
  const before = asked.length;
  await pass(4);
  expect(cache.stats().originDown).toBe(true);
  expect(asked.length - before).toBeLessThanOrEqual(4 * 16);

  // What was sent into the outage is lost; only new requests are answered.
  asked.length = 0;
  for (let step = 0; step < 200; step++) {
    await pass(0.01);
    for (const { answer } of asked.splice(0)) answer();
    if (step === 99) expect(pins.filter(({ block }) => block).length).toBeGreaterThan(180);
  }
  await pass(10);
  for (const { answer } of asked.splice(0)) answer();
  await Promise.all(pins.map(bytesOf));
  expect(cache.stats().originDown).toBe(false);
  expect(cache.advisedReadAhead).toBeGreaterThan(10);
});

/** Runs the gauge against a link on which `rateOf(connections)` is what each connection carries. */
function settle(roundTrip, rateOf) {
  const gauge = new LinkEstimator();
  gauge.answered(roundTrip, 0);
  gauge.transferred(BLOCK, BLOCK / rateOf(1), false, 0);
  for (let fill = 0; fill < 1000; fill++)
    gauge.transferred(BLOCK, BLOCK / rateOf(gauge.connections), true, fill / 1000);
  return gauge;
}

test("where loss limits each connection, fills are single blocks on many connections", () => {
  const gauge = settle(0.04, () => 437_500);
  expect([gauge.connections, gauge.fillBlocks(BLOCK)]).toEqual([MAX_CONNECTIONS, 1]);
});

test("on a full link no connections are added, and on a quick one fills are long", () => {
  expect(settle(0.0005, (connections) => 12e6 / connections).connections).toBeLessThan(2 * MIN_CONNECTIONS);
  const quick = settle(0.0005, () => 100e6);
  expect([quick.connections, quick.fillBlocks(BLOCK), quick.advisedReadAhead(1)]).toEqual([MIN_CONNECTIONS, 8, 0]);
});

test("a long round trip earns more connections, a queue does not, and advised read-ahead follows slowness up and down", () => {
  const gauge = settle(0.125, () => 100e6);
  gauge.answered(0.9, 0);
  expect(gauge.connections).toBe(MIN_CONNECTIONS + 125);
  gauge.delivered(2, 10);
  expect([10, 70, 300].map((now) => gauge.advisedReadAhead(now))).toEqual([8, 4, 0]);
});
