import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { LiveConfig } from "../../plugin/reload.ts";
import { eventually, gate, originOf } from "../support/cache.ts";
import { startReceiver } from "../support/clients/receiver.ts";
import { controlClient, TOKEN } from "../support/edge.ts";
import { startRtspEdge } from "../support/rtsp-edge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startWebhook } from "../support/servers/webhook.ts";
import { closing, LONG, stage } from "../support/stage.ts";
import { synthetic } from "../support/synthetic.ts";

test("tokens change at once, and one that is taken away is revoked", async () => {
  const { edge, url } = await stage({ readToken: "reader" });
  const statuses = (...tokens) =>
    Promise.all(tokens.map(async (token) => (await controlClient(url, token)("GET", "stats")).status));
  expect(await edge.configure({ token: "new" })).toEqual({ changed: ["token"] });
  expect(await statuses(TOKEN, "new", "reader")).toEqual([401, 200, 200]);
  await edge.configure({ token: undefined, readToken: undefined });
  expect(await statuses("new", "reader", edge.token)).toEqual([401, 401, 200]);
});

test.for([
  [{ memory: "32MiB", rtsp: 0 }, /"memory" and "rtsp" needs a restart/],
  [{ destinations: "10.0.0.0/33" }, /destinations/],
  [{ origin: "/no/such/folder" }, /neither an http/],
  [{ ca: "/no/such/file" }, /ca: /],
  [{ tokne: "x" }, /Did you mean "token"/],
])("%j changes nothing, and says why", async ([bad, why]) => {
  const { edge, api, url } = await stage();
  await expect(edge.configure({ token: "new", authorize: false, ...bad })).rejects.toThrow(why);
  expect([(await api("GET", "stats")).status, (await fetch(`${url}/short.ts`)).status]).toEqual([200, 200]);
  expect(await edge.configure({})).toEqual({ changed: [] });
});

test("a part that refuses makes the others give back what they prepared", async () => {
  const config = new LiveConfig({ origin: "." });
  const change = { commit: vi.fn(), discard: vi.fn() };
  config.add(
    { options: ["token"], prepare: async () => change },
    { options: ["token"], prepare: () => Promise.reject(new Error("no")) },
  );
  await expect(config.change({ token: "a" }, new AbortController().signal)).rejects.toThrow("no");
  expect([change.commit.mock.calls, change.discard.mock.calls, config.current.token]).toEqual([[], [[]], undefined]);
});

test("a request under way finishes at the old origin, and the next goes to the new one with its credentials", async () => {
  const [held, second] = [gate(), await originOf({ "b.ts": "second" })];
  const first = await originOf({ "a.ts": "first" }, { fault: () => ({ wait: held.opened }) });
  const { edge, url } = await stage({ origin: first.url, originHeaders: { "x-key": "old" }, authorize: true });
  const begun = fetch(`${url}/a.ts`);
  await eventually(() => expect(first.requests).toHaveLength(1));
  await edge.configure({ origin: second.url, originHeaders: { "x-key": "new" } });
  held.open();
  expect([await (await begun).text(), await (await fetch(`${url}/b.ts`)).text()]).toEqual(["first", "second"]);
  expect([first, second].map(({ requests }) => requests.map(({ headers }) => headers["x-key"]))).toEqual([
    ["old"],
    ["new"],
  ]);
});

test("a mirror that is added is used, and one that is taken away is not", async () => {
  const down = await originOf({}, { fault: () => ({ status: 503 }) });
  const mirror = await originOf({ "a.ts": "a", "b.ts": "b" });
  const { edge, url } = await stage({ origin: down.url });
  await edge.configure({ origin: [down.url, mirror.url] });
  expect(await (await fetch(`${url}/a.ts`)).text()).toBe("a");
  await edge.configure({ origin: mirror.url });
  const asked = down.requests.length;
  expect(await (await fetch(`${url}/a.ts`, { headers: { "cache-control": "no-cache" } })).text()).toBe("a");
  expect(down.requests).toHaveLength(asked);
});

test("what was fetched with credentials stays guarded when they are taken away", async () => {
  const origin = await originOf({ "a.ts": "film" });
  const { edge, url } = await stage({ origin: origin.url });
  const status = async () => (await fetch(`${url}/a.ts`)).status;
  await edge.configure({ originHeaders: { "x-key": "k" } });
  expect(await status()).toBe(403);
  await edge.configure({ authorize: true });
  expect(await status()).toBe(200);
  await edge.configure({ originHeaders: undefined, authorize: undefined });
  expect(await status()).toBe(403);
});

test("authorize and backOffice change for an RTSP connection that is already open", async () => {
  const { edge, connect } = await startRtspEdge({ "a.ts": LONG });
  const client = await connect();
  const Transport = "RTP/AVP;unicast;destination=127.0.0.7;client_port=9";
  await edge.configure({ backOffice: [] });
  expect((await client.ask("SETUP", "a.ts", { Transport })).status).toBe(403);
  expect((await client.ask("DESCRIBE", "a.ts")).status).toBe(200);
  await edge.configure({ authorize: true });
  expect((await client.ask("DESCRIBE", "a.ts")).status).toBe(403);
});

test("new destinations apply to new sessions, and running ones go on and count against the new caps", async () => {
  const { edge, receiver, destination } = await stage({ destinations: "127.0.0.1" });
  const play = (host) => edge.play({ title: "long.ts", destination: `udp://${host}:9` });
  const running = await edge.play({ title: "long.ts", destination });
  await expect(play("127.0.0.2")).rejects.toMatchObject({ code: "destination-not-allowed" });
  await edge.configure({ destinations: { network: "127.0.0.0/8", maxBitrate: 2.6 * running.bitrate } });
  const second = await play("127.0.0.2");
  await expect(play("127.0.0.3")).rejects.toMatchObject({ code: "no-capacity" });
  await edge.configure({ destinations: { network: "127.0.0.2/31", maxBitrate: 1.5 * running.bitrate } });
  await expect(play("127.0.0.3")).rejects.toMatchObject({ code: "no-capacity" });
  await second.stop();
  await play("127.0.0.3");
  await receiver.received(receiver.length + 10_000);
  expect(running.state).toBe("playing");
});

test("a webhook can be added, and events that wait follow it to its new address", async () => {
  const [broken, working] = [await closing(startWebhook()), await closing(startWebhook())];
  broken.answer = () => 503;
  const { edge, destination } = await stage({ stateFile: join(scratchFolder(), "state.json") });
  await edge.configure({ webhook: broken.url });
  await (await edge.play({ title: "long.ts", destination })).stop();
  await eventually(() => expect(broken.attempts).not.toEqual([]));
  await edge.configure({ webhook: working.url });
  await eventually(() => expect(working.events.map(({ type }) => type)).toEqual(["started", "ended"]));
  await edge.configure({ webhook: undefined });
  expect(edge.stats().webhook).toBeUndefined();
});

test("100 reloads change no byte of streams that read from the origin, and leak no socket", async () => {
  const film = synthetic({ duration: 6, bitrate: 3_000_000 });
  const titles = ["a.ts", "b.ts", "c.ts", "d.ts"];
  const files = Object.fromEntries(titles.map((title) => [title, film]));
  // The second has other ETags for the same bytes, as another server would.
  const origins = [await originOf(files), await originOf({ "first.ts": "x", ...files })];
  for (const origin of origins) origin.fault = () => ({ trickle: 16_000 });
  const { edge } = await stage({ origin: origins[0].url, readAhead: 2 });
  const receivers = await Promise.all(titles.map(() => closing(startReceiver())));
  const descriptors = () => readdirSync("/proc/self/fd").length;
  const before = descriptors();
  const sessions = await Promise.all(
    titles.map((title, n) => edge.play({ title, destination: receivers[n].destination })),
  );
  for (let n = 1; n <= 100; n++) {
    await edge.configure({
      origin: origins[n % 2].url,
      originHeaders: { "x-key": `${n}` },
      token: `t${n}`,
      destinations: ["127.0.0.1", `10.0.${n}.0/24`],
    });
    await receivers[0].received((n * film.length) / 110);
  }
  for (const receiver of receivers) expect((await receiver.received(film.length)).equals(film)).toBe(true);
  for (const session of sessions) expect((await session.finished).endReason).toBe("finished");
  for (const origin of origins) expect(origin.requests.filter(({ sent }) => sent > 16_000)).not.toEqual([]);
  await edge.configure({ originHeaders: undefined });
  // The pacers keep a socket each.
  await eventually(() => expect(descriptors()).toBeLessThanOrEqual(before + edge.stats().playout.pacers.length));
});

test("a closed edge takes no change", async () => {
  const { edge } = await stage();
  await edge.close();
  await expect(edge.configure({ token: "new" })).rejects.toMatchObject({ code: "closed" });
});
