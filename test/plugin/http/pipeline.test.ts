import { once } from "node:events";
import { connect, constants, createServer } from "node:http2";
import { buffer } from "node:stream/consumers";
import express from "express";
import { expect, onTestFinished, test } from "vitest";
import { pathMatcher } from "../../../plugin/http/match.ts";
import { BLOCK, noise } from "../../support/cache.ts";
import { ask, pipelineWith, serving } from "../../support/clients/http.ts";

const files = { "a.ts": "film", "电影/b 1.ts": "other" };
const echo = async (request, path) => Response.json({ path, url: request.url, body: await request.text() });

test.for([
  [
    undefined,
    ["/a.ts", "/x/A.M3U8", "/a.%74s", "/.b/a.m4s", "/a.key", "/a.mpd"],
    ["/a.tsx", "/a.ts/", "/index.html", "/"],
  ],
  [["*.mpg", ".webm"], ["/a.mpg", "/x/y/A.MPG", "/x/a.webm"], ["/a.ts"]],
  [
    ["/vod/**", "!*.json"],
    ["/vod/a", "/vod/x/a.ts"],
    ["/a.ts", "/vod/x/a.json"],
  ],
  ["电影/*", ["/%E7%94%B5%E5%BD%B1/a"], ["/b/a"]],
  [(path) => path === "/a b", ["/a%20b"], ["/a.ts"]],
])("match %s claims its paths and no others", ([match, ours, theirs]) => {
  expect([...ours, ...theirs].filter(pathMatcher(match))).toEqual(ours);
});

test("what is not claimed reaches the host with its body unread, and gets 404 where there is no host", async () => {
  const { pipeline, get, origin } = await pipelineWith(files, { control: echo });
  const url = await serving((request, response) =>
    pipeline.middleware(request, response, () => request.pipe(response)),
  );
  for (const [method, path] of [
    ["PUT", "/a.ts"],
    ["POST", "/_slicecaster"],
    ["POST", "/form?a.ts"],
  ]) {
    expect(await (await fetch(url + path, { method, body: "kept" })).text()).toBe("kept");
  }
  expect((await get("/index.html")).status).toBe(404);
  expect((await pipeline.fetch(new Request("http://edge/index.html"))).status).toBe(404);
  expect(origin.requests).toEqual([]);
});

test.for([
  ["no parser", (_request, _response, next) => next()],
  ["express.json", express.json()],
  ["express.text", express.text({ type: "*/*" })],
  ["express.raw", express.raw({ type: "*/*" })],
])("under a prefix and after %s, the control API gets the path and the body", async ([, parser]) => {
  const { pipeline } = await pipelineWith(files, { control: echo });
  const url = await serving(express().use(parser).use("/vod", pipeline.middleware));
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: '{"title":"电影"}' };
  expect(await (await fetch(`${url}/vod/_slicecast/sessions?x=1`, post)).json()).toEqual({
    path: "/_slicecast/sessions",
    url: "http://edge/_slicecast/sessions?x=1",
    body: post.body,
  });
  expect(await (await fetch(`${url}/vod/a.ts`)).text()).toBe("film");
});

test("authorize is asked on hits as well as misses, and a refusal costs the origin nothing", async () => {
  const asked = [];
  const authorize = async (viewing) => asked.push(viewing) && viewing.headers.cookie === "yes";
  const { get, origin, pipeline } = await pipelineWith(files, { authorize, guarded: true, ignoreQuery: ["t"] });
  const path = `${encodeURI("/电影/b 1.ts")}?t=1`;
  expect([(await get(path)).status, origin.requests.length]).toEqual([403, 0]);
  expect((await get(path, { cookie: "yes" })).status).toBe(200);
  expect((await get(path)).status).toBe(403);
  expect((await pipeline.fetch(new Request(`http://edge${path}`), { remoteAddr: { hostname: "::1" } })).status).toBe(
    403,
  );
  expect((await get("/free/../a.ts", { cookie: "yes" })).status).toBe(403);
  const viewing = { kind: "http", title: "电影/b 1.ts", query: "t=1", clientAddress: "127.0.0.1" };
  expect(asked).toMatchObject([viewing, viewing, viewing, { ...viewing, clientAddress: "::1" }]);
});

test.for([
  [true, undefined, 403],
  [true, true, 200],
  [false, false, 403],
  [false, () => "yes", 403],
])("guarded: %s and authorize: %s answer %i", async ([guarded, authorize, status]) => {
  const { get } = await pipelineWith(files, { guarded, authorize });
  expect((await get("/a.ts")).status).toBe(status);
});

test("an authorize that throws serves nobody, and its words go only to the log", async () => {
  const { get, logs } = await pipelineWith(files, { authorize: () => Promise.reject(new Error("database password")) });
  const { status, body } = await get("/a.ts");
  expect([status, body.includes("password"), logs[0].err.message]).toEqual([500, false, "database password"]);
});

test("a host that keeps what is written gets copies, which outlast eviction", async () => {
  const [first, second] = [noise(6 * BLOCK), noise(64 * BLOCK, 1)];
  const cache = { memory: 16 * BLOCK, protection: 0, heat: "lru" };
  const { pipeline, get } = await pipelineWith({ "a.ts": first, "b.ts": second }, { cache });
  const kept = [];
  const url = await serving((request, response) => {
    for (const name of ["write", "end"]) {
      const inner = response[name].bind(response);
      response[name] = (chunk) => kept.push(chunk) && inner(chunk);
    }
    pipeline.middleware(request, response);
  });
  await ask(url, "/a.ts");
  await get("/b.ts");
  expect(Buffer.concat(kept).equals(first)).toBe(true);
});

test("HTTP/2 is served too", async () => {
  const film = noise(3 * BLOCK);
  const { pipeline } = await pipelineWith({ "a.ts": film }, { control: echo });
  const server = createServer(pipeline.middleware).listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => void client.close(() => server.close()));
  expect((await buffer(client.request({ ":path": "/a.ts" }))).equals(film)).toBe(true);
  const posted = client.request({ ":method": "POST", ":path": "/_slicecast/x" }).end("body");
  expect(JSON.parse(await buffer(posted)).body).toBe("body");
});

test("an HTTP/2 response that is cut short ends in an error", async () => {
  const { pipeline } = await pipelineWith({ "a.ts": noise(64 * BLOCK) });
  const server = createServer(pipeline.middleware).listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => void client.close(() => server.close()));
  const stream = client.request({ ":path": "/a.ts" });
  await once(stream, "response");
  pipeline.close();
  await expect(buffer(stream)).rejects.toThrow();
  expect(stream.rstCode).toBe(constants.NGHTTP2_INTERNAL_ERROR);
});

test.for([false, true])(
  "after a form parser (extended: %s), curl's JSON arrives whole or is refused",
  async (extended) => {
    const { pipeline } = await pipelineWith(files, { control: echo });
    const url = await serving(express().use(express.urlencoded({ extended }), pipeline.middleware));
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    const post = async (body) => (await fetch(`${url}/_slicecast/x`, { method: "POST", headers, body })).json();
    const plain = '{"title": "电影.ts", "destination": "udp://127.0.0.1:5000?ttl=4&dscp=8", "loop": true}';
    expect((await post(plain)).body).toBe(plain);
    for (const changed of ['{"title": "a+b.ts"}', '{"title": "a%41.ts"}'])
      expect((await post(changed)).detail).toContain("Content-Type: application/json");
    const list = '{"items": [{"title": "a.ts"}], "loop": true}';
    const { body, code } = await post(list);
    expect(body ?? code).toBe(extended ? "invalid-request" : list);
  },
);
