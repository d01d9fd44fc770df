import { expect, test } from "vitest";
import { HISTORY_SECONDS, History } from "../../../../plugin/playout/history/history.ts";
import { MOST_ENTRIES, SessionTimeline } from "../../../../plugin/playout/history/timeline.ts";
import { startDeck } from "../../../support/playout/deck.ts";
import { stage } from "../../../support/stage.ts";
import { damaged, SyntheticTitle, synthetic } from "../../../support/synthetic.ts";

const entriesOf = (session) => session.timeline.toJSON().entries;

test("a timeline has the viewer's buttons, a stall and the source's faults, in order and with their positions", async () => {
  const title = damaged(new SyntheticTitle({ bitrate: 2_000_000, duration: 60 }), [3]);
  const deck = await startDeck({ title }, { memory: 4 << 20, sliceSize: 64 << 10, readAhead: 2 });
  const { session } = await deck.play({ title: "title" });
  await deck.run(5);
  expect(session.trouble).toEqual({
    at: "source",
    detail: expect.stringMatching(/1 continuity error, the last at 3\.\d s/),
  });
  await deck.run(8);
  expect(session.trouble).toBeUndefined();
  await session.seek(30);
  await expect(session.seek(1000)).rejects.toThrow();
  await session.pause();
  await session.resume();
  await deck.run(1);
  const outage = new AbortController();
  deck.origin.fault = () => ({ wait: new Promise((cure) => outage.signal.addEventListener("abort", cure)) });
  while (session.state !== "stalled") await deck.run(0.2);
  deck.origin.fault = undefined;
  outage.abort();
  while (session.state === "stalled") await deck.run(0.2);
  await session.setScale(4);
  await session.stop();

  const about = (seconds) => expect.closeTo(seconds, -0.5);
  expect(entriesOf(session)).toMatchObject([
    { type: "started", position: 0, detail: "title" },
    { type: "source-fault", position: about(3), stage: "source", detail: "1 continuity error" },
    { type: "seek", position: about(13), to: about(30) },
    { type: "seek", to: 1000, stage: undefined, detail: expect.stringMatching(/past the end/) },
    { type: "pause", position: about(30) },
    { type: "resume" },
    { type: "trouble", stage: "origin", detail: expect.stringMatching(/running low/) },
    { type: "stalled", stage: "origin" },
    { type: "resumed" },
    { type: "scale", to: 4 },
    { type: "ended", detail: "stopped" },
  ]);
  expect(session.timeline.toJSON().troubles).toEqual(["source", "origin"]);
  expect(deck.playout.stats().sourceFaults).toEqual({ continuityErrors: 1, transportErrors: 0, syncLosses: 0 });
});

test.each([4, 16])("no button on a cached title blames the origin (read-ahead %d s)", async (readAhead) => {
  const deck = await startDeck({ title: synthetic({ bitrate: 1_000_000, duration: 120 }) }, { readAhead });
  await deck.cache.warm("title");
  const { session } = await deck.play({ title: "title" });
  const troubles = new Set();
  const buttons = [
    ["seek", 40],
    ["pause"],
    ["resume"],
    ["setScale", 8],
    ["setScale", -4],
    ["setScale", 1],
    ["seek", 9],
  ];
  for (const [button, argument] of buttons) {
    await session[button](argument);
    for (let step = 0; step < 50; step++) {
      troubles.add(session.trouble?.detail);
      await deck.run(0.04);
    }
  }
  expect([...troubles]).toEqual([undefined]);
});

test("faults that follow one another are one entry, but not across a seek", async () => {
  const deck = await startDeck(
    { title: damaged(new SyntheticTitle({ bitrate: 800_000, duration: 60 }), [1, 3, 41]) },
    { sliceSize: 16 << 10 },
  );
  const { session } = await deck.play({ title: "title" });
  await deck.run(5);
  await session.seek(40);
  await deck.run(3);
  expect(entriesOf(session).filter(({ stage }) => stage)).toMatchObject([
    { position: expect.closeTo(1, 0), to: expect.closeTo(3, 0), detail: "2 continuity errors" },
    { position: expect.closeTo(41, 0), detail: "1 continuity error" },
  ]);
});

test("a full timeline keeps its start, its latest entries, and faults before buttons", () => {
  const timeline = new SessionTimeline();
  timeline.add("started", 0);
  timeline.add("stalled", 1, { stage: "origin" });
  for (let n = 0; n < 500; n++) timeline.add("seek", n);
  const { entries, omitted } = timeline.toJSON();
  expect([entries.length, omitted]).toEqual([MOST_ENTRIES, 502 - MOST_ENTRIES]);
  expect([entries[0].type, entries[1].type, entries.at(-1).position]).toEqual(["started", "stalled", 499]);
  for (let n = 0; n < 500; n++) timeline.add("stalled", n, { stage: "edge" });
  expect([entries.length, entries[0].type, entries.at(-1).position]).toEqual([MOST_ENTRIES, "started", 499]);
  expect(entries.filter(({ type }) => type === "seek").length).toBeGreaterThan(40);
});

test("the history keeps to its bytes and its hours, and forgets the oldest first", () => {
  let now = 0;
  const history = new History(() => now, 100_000);
  for (; now < 1000; now++) history.add({ id: `id-${now}`, title: "电影.ts", metadata: "x".repeat(4000) });
  const ids = history.list().map(({ json }) => JSON.parse(json).id);
  expect(ids.length).toBeGreaterThan(150);
  expect(ids).toEqual(ids.map((_, n) => `id-${999 - n}`));
  expect(history.stats()).toMatchObject({ sessions: ids.length, seconds: ids.length });
  expect(history.stats().bytes).toBeLessThanOrEqual(100_000);
  now = HISTORY_SECONDS + 997.5;
  expect(history.list()).toHaveLength(2);
  now += 2;
  expect(history.stats()).toEqual({ sessions: 0, bytes: 0, seconds: 0 });
});

test("ended sessions are found by user, destination, or any title that they played", async () => {
  const { edge, api, destination, receiver } = await stage({ readToken: "reader" });
  const items = [{ title: "short.ts" }, { title: "long.ts" }];
  const first = await edge.play({ id: "one", items, destination, user: "Zoë", metadata: "secret" });
  await expect.poll(() => entriesOf(first).at(-1).type, { timeout: 30_000 }).toBe("item");
  await first.seek(50);
  expect((await api("GET", "sessions/one/timeline")).body.entries.at(-1)).toMatchObject({ type: "seek" });
  await first.stop();
  await (await edge.play({ id: "two", title: "long.ts", destination: `udp://127.0.0.2:${receiver.port}` })).stop();
  await edge.play({ id: "running", title: "long.ts", destination });

  const find = (query) => api("GET", `history?${query}`, undefined, { authorization: "Bearer reader" });
  const ids = async (query) => (await find(query)).body.map(({ id }) => id);
  expect(await ids("")).toEqual(["two", "one"]);
  expect(await ids("search=ZO%C3%8B")).toEqual(["one"]);
  expect(await ids("search=short")).toEqual(["one"]);
  expect(await ids("search=127.0.0.2")).toEqual(["two"]);
  expect(await ids("trouble=source")).toEqual([]);
  const { body, headers } = await find("offset=1&limit=1");
  expect([headers.get("x-total-count"), headers.get("slicecast-access")]).toEqual(["2", "read"]);
  expect(body[0].timeline.entries.map(({ type }) => type)).toEqual(expect.arrayContaining(["item", "seek", "ended"]));
  expect(JSON.stringify(body)).not.toContain("secret");
  expect((await find("limit=5000")).status).toBe(400);
});
