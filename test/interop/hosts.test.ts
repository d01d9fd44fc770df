import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { startReceiver } from "../support/clients/receiver.ts";
import { docExample } from "../support/docs.ts";
import { controlClient, startServe, TOKEN } from "../support/edge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { startOrigin } from "../support/servers/origin.ts";
import { synthetic } from "../support/synthetic.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const FILM = synthetic({ duration: 0.96, bitrate: 6_000_000 });
const COOKIE = "login=yes";
const AS_CURL = { "content-type": "application/x-www-form-urlencoded" };
const SECRET = "play-secret";
const lines = (containing) => docExample("hosts.md", "js", containing);

/** Runs a host's program against the built package. It prints its port, and calls `stop` when its input ends. */
async function startProgram(origin, program, command = [process.execPath]) {
  const folder = scratchFolder({
    hello: "the host's own",
    "package.json": "{}",
    "host.mjs": `
      import process from "node:process";
      const options = ${JSON.stringify({ origin, memory: "64MiB", token: TOKEN })};
      const isLoggedIn = (cookie) => cookie === "${COOKIE}";
      ${program}
      console.log("port " + port);
      process.stdin.resume().on("end", stop);`,
  });
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/slicecast"));
  for (const name of ["express", "fastify", "hono", "@hono", "node-media-server"]) {
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  }
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DENO_DIR: join(folder, "deno") };
  const child = spawn(command[0], [...command.slice(1), "host.mjs"], { cwd: folder, env, stdio: ["pipe", "pipe", 2] });
  const exited = once(child, "exit").then(([code]) => code);
  onTestFinished(() => void child.kill("SIGKILL"));
  for await (const line of createInterface(child.stdout)) {
    if (!line.startsWith("port ")) continue;
    child.stdout.resume();
    return { url: `http://127.0.0.1:${line.slice(5)}/vod`, close: () => child.stdin.end() && exited };
  }
  throw new Error(`The host exited with ${await exited} before it listened`);
}

const LISTENING = `
  if (!server.listening) await new Promise((resolve) => server.once("listening", resolve));
  const { port } = server.address();
  const stop = () => server.close();`;

const HOSTS = {
  Express: (origin) =>
    startProgram(
      origin,
      `import express from "express";
      const app = express();
      const server = app.listen(0, "127.0.0.1");
      const requireLogin = (req, res, next) => (isLoggedIn(req.headers.cookie) ? next() : res.sendStatus(403));
      ${lines("edge.middleware")}
      app.get("/vod/hello", (req, res) => res.send("the host's own"));
      ${LISTENING}`,
    ),

  Fastify: (origin) =>
    startProgram(
      origin,
      `import fastify from "fastify";
      const app = fastify();
      const requireLogin = async (request, reply) => isLoggedIn(request.headers.cookie) || reply.code(403).send();
      ${lines("slicecast/fastify")}
      app.get("/vod/*", () => "the host's own");
      await app.listen({ host: "127.0.0.1", port: 0 });
      const { port } = app.server.address();
      const stop = () => app.close();`,
    ),

  Hono: (origin) =>
    startProgram(
      origin,
      `import { serve } from "@hono/node-server";
      import { Hono } from "hono";
      const app = new Hono().get("/vod/hello", (c) => c.text("the host's own"));
      const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
      const requireLogin = (c, next) => (isLoggedIn(c.req.header("cookie")) ? next() : c.body(null, 403));
      ${lines("app.mount")}
      ${LISTENING}`,
    ),

  "node-media-server": (origin) =>
    startProgram(
      origin,
      `const config = {
        bind: "127.0.0.1",
        http: { port: "0" },
        static: { router: "/vod", root: "." },
        auth: { play: true, secret: "${SECRET}" },
      };
      ${lines("NodeMediaServer")}
      const listener = server.httpServer.httpServer;
      if (!listener.listening) await new Promise((resolve) => listener.once("listening", resolve));
      const { port } = listener.address();`,
    ),

  async "Deno.serve"(origin) {
    const [platform] = readdirSync(join(ROOT, "node_modules/@deno"));
    const host = await startProgram(
      origin,
      `const listen = { hostname: "127.0.0.1", port: 0 };
      const app = () => new Response("the host's own");
      ${lines("Deno.serve")}
      const { port } = server.addr;
      const stop = () => server.shutdown();`,
      [join(ROOT, "node_modules/@deno", platform, "deno"), "run", "-A"],
    );
    return { ...host, url: host.url.replace("/vod", "") };
  },

  async nginx(origin) {
    const serve = await startServe(["--origin", origin]);
    onTestFinished(() => serve.stop());
    const login = createServer((req, res) => res.writeHead(req.headers.cookie === COOKIE ? 204 : 403).end());
    await once(login.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void login.close());
    const locations = docExample("hosts.md", "nginx")
      .replaceAll("http://127.0.0.1:8080", serve.url)
      .replace(":3000", `:${login.address().port}`);
    const nginx = await startNginx({ server: `${locations} location = /vod/hello { return 200 "the host's own"; }` });
    onTestFinished(() => nginx.close());
    return { url: new URL("/vod", nginx.url).href, close: async () => (await serve.stop("SIGTERM")).code };
  },
};

function signature(path, expiry) {
  return `?sign=${expiry}-${createHash("md5").update(`${path}-${expiry}-${SECRET}`).digest("hex")}`;
}

test.for(Object.keys(HOSTS))("%s serves media and a UDP session with the lines in the docs", async (name) => {
  const origin = await startOrigin({ "films/a.ts": FILM });
  onTestFinished(() => origin.close());
  const host = await HOSTS[name](origin.url);
  let expiry = Math.floor(Date.now() / 1000) + 600;
  const signed = name === "node-media-server";
  const get = (headers = {}) =>
    fetch(`${host.url}/films/a.ts${signed ? signature("/vod/films/a", expiry++) : ""}`, {
      headers: { cookie: COOKIE, ...headers },
    });

  const miss = await get();
  expect(miss.headers.get("cache-status")).toBe("slicecast; fwd=uri-miss");
  expect(Buffer.from(await miss.arrayBuffer()).equals(FILM)).toBe(true);

  const asked = origin.requests.length;
  const hit = await get();
  expect(hit.headers.get("cache-status")).toBe("slicecast; hit");
  expect(hit.headers.get("content-length")).toBe(`${FILM.length}`);
  expect(Buffer.from(await hit.arrayBuffer()).equals(FILM)).toBe(true);

  const range = await get({ range: "bytes=200000-299999" });
  expect([range.status, range.headers.get("content-range")]).toEqual([206, `bytes 200000-299999/${FILM.length}`]);
  expect(Buffer.from(await range.arrayBuffer()).equals(FILM.subarray(200_000, 300_000))).toBe(true);

  for (const query of ["", signature("/vod/films/b", expiry), signature("/vod/films/a", 1)]) {
    expect((await fetch(`${host.url}/films/a.ts${query}`)).status).toBe(403);
  }
  expect(await (await fetch(`${host.url}/hello`, { headers: { cookie: COOKIE } })).text()).toBe("the host's own");

  const receiver = await startReceiver();
  onTestFinished(() => receiver.close());
  const play = { title: "films/a.ts", destination: receiver.destination, metadata: "a+b & c" };
  expect((await controlClient(host.url, "wrong")("POST", "sessions", play)).status).toBe(401);
  expect((await controlClient(host.url)("POST", "sessions", play, AS_CURL)).status).toBe(201);
  expect((await fetch(`${host.url}/_slicecast/health`)).status).toBe(200);
  expect((await receiver.received(FILM.length)).equals(FILM)).toBe(true);
  expect(origin.requests.length).toBe(asked);

  expect(await host.close()).toBe(0);
});
