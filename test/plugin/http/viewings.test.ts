import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { createPipeline } from "../../../plugin/http/pipeline.ts";
import { HttpViewings, IDLE_TIMEOUT } from "../../../plugin/http/viewings/viewings.ts";
import { AUTHORIZE_TIMEOUT, mayView } from "../../../plugin/playout/session/authorize.ts";
import { UserLimits } from "../../../plugin/playout/session/user-limits.ts";
import { cacheWith, eventually } from "../../support/cache.ts";
import { ask, pipelineWith, serving, stalledClient } from "../../support/clients/http.ts";
import { startRtspEdge } from "../../support/rtsp-edge.ts";
import { startWebhook } from "../../support/servers/webhook.ts";
import { closing, LONG, stage } from "../../support/stage.ts";

const media = (...uris) => `#EXTM3U\n#EXT-X-TARGETDURATION:4\n${uris.map((uri) => `#EXTINF:4,\n${uri}\n`).join("")}`;
const FILES = {
  "a/film.m3u8": '#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,URI="en.m3u8"\n#EXT-X-STREAM-INF:BANDWIDTH=1\nhd/v.m3u8?t=1\n',
  "a/hd/v.m3u8": `${media("one.ts", "../../ad.ts")}#EXT-X-KEY:METHOD=AES-128,URI="k.key"\n`,
  "a/en.m3u8": gzipSync(media("声.aac")),
  "b.m3u8": media("ad.ts"),
  "c.mpd": "<MPD/>",
  "big.ts": Buffer.alloc(12 << 20),
  ...Object.fromEntries(
    ["a/hd/one.ts", "a/hd/k.key", "a/声.aac", "ad.ts", "other.ts", "s1.ts", "s2.ts", "init.mp4", "v.m4s"].map(
      (name) => [name, "1234"],
    ),
  ),
};
const FILM = ["a/film.m3u8", "a/hd/v.m3u8?t=1", "a/en.m3u8", "a/hd/k.key", "a/hd/one.ts", "a/声.aac", "ad.ts"];

async function start(authorize = ({ headers }) => ({ user: headers.cookie ?? "ann", maxSessions: 1 })) {
  const { cache, skip } = await cacheWith(FILES);
  const viewings = new HttpViewings(cache, new UserLimits());
  const events = [];
  viewings.on("session", ({ type, session }) => events.push({ type, ...session }));
  const pipeline = createPipeline({ cache, viewings, authorize, guarded: false, logger: console });
  onTestFinished(() => {
    viewings.close();
    pipeline.close();
  });
  const url = await serving(pipeline.middleware);
  return {
    url,
    skip,
    events,
    told: () => events.map(({ type, user, title }) => `${type} ${user} ${title}`),
    async watch(paths, headers = {}) {
      const answers = [];
      for (const path of paths) answers.push(await ask(url, encodeURI(`/${path}`), headers));
      return {
        statuses: [...new Set(answers.map(({ status }) => status))],
        bytes: answers.reduce((sum, { body }) => sum + body.length, 0),
      };
    },
    async leave() {
      skip(IDLE_TIMEOUT + 1);
      await eventually(() => expect(viewings.list()).toEqual([]));
    },
  };
}

test("a master playlist with its variants, audio, key and segments is one viewing, with all its bytes", async () => {
  const { watch, leave, events, told } = await start();
  const { statuses, bytes } = await watch(FILM);
  await leave();
  expect([statuses, told()]).toEqual([[200], ["started ann a/film.m3u8", "ended ann a/film.m3u8"]]);
  expect(events[1]).toMatchObject({ id: events[0].id, kind: "http", sentBytes: bytes, endReason: "timeout" });
});

test("maxSessions refuses another title and another player, but not another user, and not after the end", async () => {
  const { watch, leave, told } = await start();
  await watch(FILM);
  expect((await watch(["other.ts", "b.m3u8"])).statuses).toEqual([429]);
  expect((await watch(["a/film.m3u8", "ad.ts"], { "user-agent": "tablet" })).statuses).toEqual([429]);
  expect((await watch(["b.m3u8", "ad.ts"], { cookie: "bob" })).statuses).toEqual([200]);
  expect((await watch(["ad.ts"])).statuses).toEqual([200]);
  expect(told()).toEqual(["started ann a/film.m3u8", "started bob b.m3u8"]);
  await leave();
  expect((await watch(["other.ts"])).statuses).toEqual([200]);
});

test("a player that goes on after a pause, without its playlists, starts a viewing of the same title", async () => {
  const { watch, leave, told } = await start();
  await watch(FILM);
  await leave();
  expect((await watch(["a/hd/one.ts", "a/声.aac"])).statuses).toEqual([200]);
  expect(told().slice(2)).toEqual(["started ann a/film.m3u8"]);
});

test.for([
  ["DASH", ["c.mpd", "init.mp4", "v.m4s"]],
  ["HLS whose playlist went through an earlier process", ["s1.ts", "s2.ts"]],
])("%s is one viewing", async ([, paths]) => {
  const { watch, told } = await start();
  expect([(await watch(paths)).statuses, told()]).toEqual([[200], [`started ann ${paths[0]}`]]);
});

test("one long download is a viewing with progress, for as long as it lasts", async () => {
  const { url, skip, events } = await start(true);
  const socket = stalledClient(url, "/big.ts");
  await eventually(() => expect(events).toHaveLength(1));
  // Less than the time after which a client that takes nothing is cut, but more than a viewing may be idle.
  skip(IDLE_TIMEOUT + 20);
  await new Promise((resolve) => setTimeout(resolve, 600));
  await socket.toArray();
  skip(15);
  await eventually(() => expect(events.map(({ type }) => type)).toEqual(["started", "progress"]));
  expect(events[1]).toMatchObject({ user: undefined, sentBytes: 12 << 20 });
  expect(events[1].playedSeconds).toBeGreaterThanOrEqual(IDLE_TIMEOUT + 20);
});

test.for([
  [{ user: "" }, 500],
  [{ user: undefined }, 500],
  [{ user: "ann", allowed: false }, 500],
  [{ user: "ann", maxSessions: -1 }, 500],
  [{ name: "ann" }, 403],
])("authorize giving %j lets nobody in", async ([answer, status]) => {
  const { get } = await pipelineWith(FILES, { authorize: () => answer });
  expect((await get("/ad.ts")).status).toBe(status);
});

test("an authorize that never answers is given up", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const asked = expect(mayView({ authorize: () => new Promise(() => {}) }, {})).rejects.toThrow("no answer");
  await vi.advanceTimersByTimeAsync(AUTHORIZE_TIMEOUT * 1000);
  await asked;
});

test.for([
  [undefined, false, [], []],
  [() => ({ user: "ann" }), false, ["started", "ended"], []],
  [undefined, true, ["started", "ended"], ["started", "ended"]],
])(
  "with authorize %s and httpEvents %s, listeners get %j and the webhook %j",
  async ([authorize, httpEvents, heard, posted]) => {
    const hook = await closing(startWebhook());
    const { edge, url, logs } = await stage({ authorize, httpEvents, webhook: hook.url });
    const types = [];
    edge.on("session", ({ type }) => types.push(type));
    await ask(url, "/short.ts");
    await edge.close();
    const logged = logs.filter(({ session }) => session?.kind === "http").map(({ type }) => type);
    expect([logged, types, hook.events.map(({ type }) => type)]).toEqual([["started", "ended"], heard, posted]);
  },
);

test("a user's limit holds across RTSP, HTTP and the API, also for SETUPs at once, and the user can be searched for", async () => {
  const authorize = async () => ({ user: "Ann", maxSessions: 3, metadata: { plan: "gold" } });
  const { edge, api, url, connect } = await startRtspEdge({ "a.ts": LONG, "b.ts": LONG }, { authorize });
  const setUp = async (title) =>
    (await (await connect()).ask("SETUP", title, { Transport: "RTP/AVP/TCP;unicast" })).status;
  expect(await setUp("missing.ts")).toBe(404);
  const direct = await edge.play({ title: "a.ts", destination: "udp://127.0.0.1:9", user: "Ann" });
  await ask(url, "/a.ts");
  expect((await Promise.all(["a.ts", "a.ts", "a.ts"].map(setUp))).sort()).toEqual([200, 453, 453]);
  expect((await ask(url, "/b.ts")).status).toBe(429);

  const { body } = await api("GET", "sessions?search=ann");
  const granted = { user: "Ann", metadata: { plan: "gold" } };
  expect(body).toMatchObject([{ id: direct.id }, granted, { ...granted, kind: "http" }]);
  expect((await api("GET", `sessions/${body[2].id}`)).body.title).toBe("a.ts");
  expect((await api("GET", "sessions?kind=stream")).body).toHaveLength(2);
  await direct.stop();
  expect((await ask(url, "/b.ts")).status).toBe(200);
});
