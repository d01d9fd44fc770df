// Guarded media stays guarded behind the real nginx and inside the real node-media-server.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { promisify } from "node:util";
import express from "express";
import NodeMediaServer from "node-media-server";
import { expect, onTestFinished, test } from "vitest";
import { slicecast } from "../../../plugin/hosts/node-media-server.ts";
import { serving } from "../../support/clients/http.ts";
import { startEdge } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startNginx } from "../../support/servers/nginx.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing } from "../../support/stage.ts";

const isLoggedIn = ({ headers }) => headers.cookie === "login=yes";
const login = (headers) => (request, response, next) =>
  isLoggedIn(request) ? response.set(headers) && next() : response.sendStatus(403);

test.for([
  ["no login", [], {}, 200],
  ["a login that sets its own headers", [login({ "cache-control": "private, no-store", vary: "Cookie" })], {}, 403],
  ["a login that sets none", [login({})], {}, 403],
  ["an authorize function", [], { authorize: isLoggedIn }, 403],
])("nginx's cache gives a stranger only what is open: %s", async ([, before, options, status]) => {
  const origin = await closing(startOrigin({ "a.ts": "film" }));
  origin.fault = () => ({ headers: { "cache-control": "public, max-age=86400" } });
  const { edge } = await closing(startEdge({ origin: origin.url, ...options }));
  const host = await serving(express().use(...before, edge.middleware));
  const nginx = await closing(
    startNginx({
      http: "proxy_cache_path cache keys_zone=films:1m;",
      server: `location / { proxy_pass ${host}; proxy_cache films; add_header X-Cache $upstream_cache_status always; }`,
    }),
  );
  const first = await fetch(`${nginx.url}a.ts`, { headers: status === 200 ? {} : { cookie: "login=yes" } });
  expect(await first.text()).toBe("film");
  const stranger = await fetch(`${nginx.url}a.ts`);
  expect([stranger.status, stranger.headers.get("x-cache")]).toEqual([status, status === 200 ? "HIT" : "MISS"]);
});

async function startMediaServer(origin, auth) {
  const { edge } = await closing(startEdge({ origin }));
  const admin = { username: "admin", password: "a test's password" };
  const server = new NodeMediaServer({
    bind: "127.0.0.1",
    http: { port: "0" },
    store: { path: scratchFolder() },
    auth: { ...auth, jwt: { secret: "a test's key", expiresIn: "1h", users: [{ ...admin, role: "admin" }] } },
  });
  slicecast(server, { edge, prefix: "/vod" });
  const listening = once(server.httpServer.httpServer, "listening");
  await Promise.all([server.run(), listening]);
  onTestFinished(() => server.stop());
  const url = `http://127.0.0.1:${server.httpServer.httpServer.address().port}`;
  const call = (method, path, body, token = "") =>
    fetch(`${url}/api/v1/${path}`, {
      method,
      headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    }).then((response) => response.json());
  return {
    url,
    statusOf: async (path) => (await fetch(url + path)).status,
    async setAuth(auth) {
      const { data } = await call("POST", "login", admin);
      expect(await call("PUT", "config", { auth }, data.token)).toMatchObject({ success: true });
    },
  };
}

function signed(path, secret, expiry = Math.floor(Date.now() / 1000) + 600) {
  const digest = createHash("md5").update(`${path.replace(/\.\w+$/, "")}-${expiry}-${secret}`);
  return `${path}?sign=${expiry}-${digest.digest("hex")}`;
}

test("node-media-server's own API turns play authentication on, and changes its secret", async () => {
  const { statusOf, setAuth } = await startMediaServer(scratchFolder({ "a.ts": "film" }), { play: false });
  const paths = ["/vod/a.ts", signed("/vod/a.ts", "first-secret-0123"), signed("/vod/a.ts", "second-secret-0123")];
  const statuses = () => Promise.all(paths.map(statusOf));
  expect(await statusOf("/vod/a.ts")).toBe(200);
  await setAuth({ play: true, secret: "first-secret-0123" });
  expect(await statuses()).toEqual([403, 200, 403]);
  await setAuth({ secret: "second-secret-0123" });
  expect(await statuses()).toEqual([403, 403, 200]);
});

test.for([undefined, ""])("auth.play with the secret %j serves nobody, and health still answers", async (secret) => {
  const { statusOf } = await startMediaServer(scratchFolder({ "a.ts": "film" }), { play: true, secret });
  const paths = ["/vod/a.ts", signed("/vod/a.ts", secret), "/vod/_slicecast/health"];
  expect(await Promise.all(paths.map(statusOf))).toEqual([403, 403, 200]);
});

test("ffmpeg plays a signed master playlist, with its variant, its key and its segments", async () => {
  const ffmpeg = (args, cwd) => promisify(execFile)("ffmpeg", ["-v", "error", ...args.split(" ")], { cwd });
  const folder = scratchFolder({ "a.key": "0123456789abcdef", info: "a.key\na.key\n" });
  const encode = "-f lavfi -i testsrc=d=3:s=64x64:r=10 -preset ultrafast -g 10 -hls_time 1 -hls_playlist_type vod";
  await ffmpeg(`${encode} -b:v 50k -hls_key_info_file info -master_pl_name film.m3u8 低.m3u8`, folder);
  const { url } = await startMediaServer(folder, { play: true, secret: "s" });
  const { stdout, stderr } = await ffmpeg(`-i ${url}${signed("/vod/film.m3u8", "s")} -f framecrc -`, folder);
  expect([stdout.match(/^0,/gm).length, stderr]).toEqual([30, ""]);
});

test("a signed playlist signs only the edge's own entries, and for no longer than itself", async () => {
  const foreign = ["/live/stream.flv", "../up.ts", "http://cdn.example/vod/b.ts"];
  const playlist = ["\ufeff#EXTM3U", "", "a b.ts?v=1 ", "/vod/c.ts", ...foreign].join("\r\n");
  const { url } = await startMediaServer(scratchFolder({ "a.m3u8": playlist }), { play: true, secret: "s" });
  const expiry = 4_000_000_000;
  const response = await fetch(url + signed("/vod/a.m3u8", "s", expiry), { headers: { range: "bytes=0-3" } });
  expect(response.headers.get("cache-control")).toBe("private, no-store");
  expect((await response.text()).split("\n")).toEqual([
    "#EXTM3U",
    "",
    signed("/vod/a%20b.ts", "s", expiry).replace("/vod/", "").replace("?", "?v=1&"),
    signed("/vod/c.ts", "s", expiry),
    ...foreign,
  ]);
});
