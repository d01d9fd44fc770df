import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { z } from "zod";
import { analyse } from "../../../../plugin/analysis/analyser.ts";
import { listen } from "../../../../plugin/http/listen.ts";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { controlClient, TOKEN } from "../../../support/edge.ts";
import { startOrigin } from "../../../support/servers/origin.ts";
import { closing, LONG, PATIENT, SHORT, stage, titleFolder } from "../../../support/stage.ts";

test("a session is started, read, steered and stopped", async () => {
  const { api, receiver, destination } = await stage({ name: "hub-7" });
  const request = { id: "tv:7", title: "long.ts", destination, metadata: { viewer: 7 } };
  const started = await api("POST", "sessions", request);
  expect(started).toMatchObject({ status: 201, body: request });
  expect(started.headers.get("slicecast-edge")).toBe("hub-7");
  const path = started.headers.get("location");
  expect((await receiver.received(1316)).subarray(0, 1316)).toEqual(LONG.subarray(0, 1316));

  expect((await api("POST", "sessions", request)).body.startedAt).toBe(started.body.startedAt);
  expect((await api("GET", "sessions")).body).toMatchObject([request]);
  const { body: paused } = await api("PATCH", path, { position: 50, paused: true });
  expect(paused.state).toBe("paused");
  expect(paused.position).toBeCloseTo(49.75, 0);
  expect((await api("PATCH", path, { scale: 2, paused: false })).body).toMatchObject({ state: "playing", scale: 2 });

  const { status, body: last } = await api("DELETE", path);
  expect({ status, ...last }).toMatchObject({ status: 200, state: "ended", endReason: "stopped" });
  expect(last.position).toBeGreaterThan(49);
  expect((await api("GET", path)).body.endedAt).toBe(last.endedAt);
  expect((await api("PATCH", path, { paused: true })).body).toMatchObject({ status: 409, code: "session-over" });
});

test("each bad request gets its own error, and a running stream does not notice", async () => {
  const { api, receiver, destination } = await stage({ destinations: "127.0.0.1/32" });
  const free = (await closing(startReceiver())).destination;
  const { body: running } = await api("POST", "sessions", { title: "long.ts", destination });
  const start = (fields) => ["POST", "sessions", { title: "long.ts", destination: free, ...fields }];
  for (const [call, status, code, detail] of [
    [start({ title: "missing.ts" }), 404, "title-not-found", "missing.ts"],
    [start({ title: "page.ts" }), 422, "not-transport-stream", "HTML"],
    [start({ title: "../long.ts" }), 403, "title-not-allowed", ""],
    [start({ destination: "udp://127.0.0.2:5000" }), 403, "destination-not-allowed", "127.0.0.2"],
    [start({ destination }), 409, "destination-in-use", String(receiver.port)],
    [start({ destination: undefined }), 400, "invalid-request", "destination: is required"],
    [start({ strat: 5 }), 400, "invalid-request", 'Did you mean "start"?'],
    [["POST", "sessions", "{title:"], 400, "invalid-request", "not JSON"],
    [start({ title: "x".repeat(300_000) }), 413, "request-too-large", "262144"],
    [["PATCH", `sessions/${running.id}`, {}], 400, "invalid-request", "at least one"],
    [["PATCH", `sessions/${running.id}`, { paused: true, scale: 65 }], 400, "invalid-request", "scale"],
    [["DELETE", "sessions/nobody"], 404, "session-not-found", "id"],
    [["GET", "sessions?limit=many"], 400, "invalid-request", "limit"],
    [["GET", "nothing"], 404, "not-found", "GET"],
  ]) {
    const answer = await api(...call);
    expect(answer).toMatchObject({ status, body: { status, code, detail: expect.stringContaining(detail) } });
    expect(answer.headers.get("content-type")).toBe("application/problem+json");
  }
  const sent = await receiver.received(receiver.length + 5000);
  expect(sent.equals(LONG.subarray(0, sent.length))).toBe(true);
  expect(analyse(sent).errors["1.4"]).toBe(0);
  expect((await api("GET", "sessions?state=playing")).body).toMatchObject([{ id: running.id, underruns: 0 }]);
});

test("a body with no stated length is cut off at the limit", async () => {
  const { edge } = await stage();
  let pulled = 0;
  const body = new ReadableStream({ pull: (source) => source.enqueue(new Uint8Array(65536).fill(++pulled)) });
  const headers = { authorization: `Bearer ${TOKEN}` };
  const request = new Request("http://edge/_slicecast/sessions", { method: "POST", headers, body, duplex: "half" });
  expect((await edge.fetch(request)).status).toBe(413);
  expect(pulled).toBeLessThan(10);
});

test("every call but health needs a token, and readToken changes nothing", async () => {
  const { api, url } = await stage({ readToken: "reader" });
  const { body: document } = await api("GET", "openapi.json");
  const calls = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path.replace(/\{\w+\}/, "short.ts")]),
  );
  expect(calls.length).toBeGreaterThan(10);
  for (const [method, path] of calls) {
    const bare = await fetch(`${url}/_slicecast${path}`, { method });
    const wrong = await controlClient(url, `${TOKEN}x`)(method, path);
    expect([bare.status, wrong.status], path).toEqual(path === "/health" ? [200, 200] : [401, 401]);
    const reader = await controlClient(url, "reader")(method, path);
    expect(reader.status === 403, `${method} ${path}`).toBe(method !== "GET" || path.endsWith("/clip"));
  }
});

test("the OpenAPI document describes what is really taken and sent", async () => {
  const { api, destination } = await stage();
  const { requestBody, responses } = (await api("GET", "openapi.json")).body.paths["/sessions"].post;
  const [takes, sends] = [requestBody, responses[201]].map(({ content }) =>
    z.fromJSONSchema(content["application/json"].schema),
  );
  const request = { title: "long.ts", destination, start: 3 };
  expect([request, { ...request, start: "soon" }].map((one) => takes.safeParse(one).success)).toEqual([true, false]);
  const { body } = await api("POST", "sessions", request);
  expect(sends.safeParse(body).error).toBeUndefined();
  expect(sends.safeParse({ ...body, state: "dancing" }).success).toBe(false);
});

test("a long list comes whole, and can be searched and paged", async () => {
  const { api, edge, receiver } = await stage({ memory: "128MiB", sliceSize: "64KiB", readAhead: 1 });
  const ids = Array.from({ length: 201 }, (_, index) => `Box-${index}`);
  for (const [index, id] of ids.entries()) {
    const destination = `udp://127.0.${1 + (index >> 7)}.${1 + (index & 127)}:${receiver.port}`;
    await (await edge.play({ id, title: "long.ts", destination })).pause();
  }
  expect((await api("GET", "sessions")).body.map(({ id }) => id)).toEqual(ids);
  const page = await api("GET", "sessions?search=box-19&offset=1&limit=2&sort=trouble");
  expect(page.body.map(({ id }) => id)).toEqual(["Box-190", "Box-191"]);
  expect(page.headers.get("x-total-count")).toBe("11");
  expect((await api("GET", "sessions?state=playing,ended")).body).toEqual([]);
});

test("a pre-warmed title is a hit, and a purged one is fetched anew", async () => {
  const origin = titleFolder();
  const path = encodeURIComponent("电影 #2 100%.ts");
  writeFileSync(join(origin, decodeURIComponent(path)), SHORT);
  const { api, url } = await stage({ origin });
  const cacheStatus = async () => {
    const response = await fetch(`${url}/${path}`);
    expect(Buffer.from(await response.arrayBuffer()).equals(SHORT)).toBe(true);
    return response.headers.get("cache-status");
  };
  expect((await api("PUT", `cache/${path}`)).status).toBe(200);
  expect((await api("GET", "cache")).body).toMatchObject({ titleCount: 1, titles: [{ title: "电影 #2 100%.ts" }] });
  expect(await cacheStatus()).toContain("hit");
  expect((await api("DELETE", `cache/${path}`)).status).toBe(200);
  expect(await cacheStatus()).toContain("miss");
  expect((await api("GET", `titles/${path}`)).body.duration).toBeCloseTo(0.96, 1);
  expect((await api("PUT", "cache/missing.ts")).body.code).toBe("title-not-found");
});

test("the control API can listen or be mounted apart, leaving only health beside media", async () => {
  const listening = await stage({ controlListen: "127.0.0.1:0", authorize: false });
  const mounted = await stage({ controlApart: true, authorize: false });
  const own = await closing(listen({ host: "127.0.0.1", port: 0 }, "listen", mounted.edge.control.middleware));
  for (const [{ api, url }, controlUrl] of [
    [listening, listening.edge.urls.control],
    [mounted, own.url],
  ]) {
    expect([(await api("GET", "stats")).status, (await api("GET", "health")).status]).toEqual([404, 200]);
    const control = controlClient(controlUrl);
    expect((await control("GET", "stats")).body.draining).toBe(false);
    expect([(await fetch(`${controlUrl}/short.ts`)).status, (await fetch(`${url}/short.ts`)).status]).toEqual([
      404, 403,
    ]);
  }
});

test("a dead origin is named as the cause, and no secret is in an answer, the log or the metrics", async () => {
  let answer = (_request, response) => response.writeHead(500).end();
  const origin = await listen({ host: "127.0.0.1", port: 0 }, "listen", (...call) => answer(...call));
  const secretly = (path) => `${origin.url.replace("//", "//user:hunter2@")}/${path}`;
  const { api, url, logs, destination } = await stage({
    origin: secretly("vod/"),
    originHeaders: { "x-key": "hunter2" },
    sign: (url) => `${url}?signature=hunter2`,
    webhook: secretly("bill?key=hunter2"),
    token: "hunter2",
    authorize: true,
  });
  const seen = [];
  const attempt = async (title) => {
    const [session, media] = await Promise.all([
      api("POST", "sessions", { title, destination }),
      fetch(`${url}/${title}`),
    ]);
    seen.push(session.body, await media.text());
    return session.body.code;
  };
  answer = (_request, response) => response.writeHead(404).end();
  expect(await attempt("a.ts")).toBe("title-not-found");
  answer = (_request, response) => response.writeHead(302, { location: "http://u:hunter2@127.0.0.2/?k=hunter2" }).end();
  expect(await attempt("b.ts")).toMatch(/origin-failed|title-not-allowed/);
  await origin.close();
  expect(await attempt("c.ts")).toBe("origin-failed");
  await expect.poll(() => logs.filter(({ msg }) => msg === "session refused"), PATIENT).toHaveLength(3);
  for (const path of ["stats", "metrics", "cache", "sessions"]) seen.push((await api("GET", path)).body);
  expect(inspect([seen, logs], { depth: null, maxStringLength: null })).not.toMatch(/hunter2|dXNlcjpodW50ZXIy/);
});

test("a title that is encoded as one path parameter is pre-warmed and purged", async () => {
  const origin = await closing(startOrigin({ "films/a, b.ts": "film" }));
  const { api, url } = await stage({ origin: origin.url });
  const path = `cache/${encodeURIComponent("films/a, b.ts")}`;
  const status = async () => (await fetch(`${url}/films/a, b.ts`)).headers.get("cache-status");
  expect((await api("PUT", path)).body.bytes).toBe(4);
  expect(await status()).toBe("slicecast; hit");
  expect((await api("DELETE", path)).body.objects).toBe(1);
  expect(await status()).toBe("slicecast; fwd=uri-miss");
  expect((await api("DELETE", "cache/..%2Fa.ts")).body.code).toBe("title-not-allowed");
});

test("a purge finds a title however its viewers spelt it, and no other title", async () => {
  const origin = await closing(startOrigin({ "a+b.ts": "film", "a%2Bb.ts": "other" }));
  const { api, url } = await stage({ origin: origin.url });
  for (const path of ["a+b.ts", "a%2bb.ts?v=1", "a%2Bb.ts?v=12", "a%252Bb.ts"])
    await (await fetch(`${url}/${path}`)).text();
  const purged = async (path) => (await api("DELETE", `cache/${path}`)).body.objects;
  expect([await purged("a+b.ts?v=1"), await purged("a%2Bb.ts"), await purged("a%252Bb.ts")]).toEqual([1, 2, 1]);
});
