import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { startReceiver } from "../../support/clients/receiver.ts";
import { docExample } from "../../support/docs.ts";
import { controlClient, startEdge } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startDaemon } from "../../support/servers/daemon.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, LONG, PATIENT, SHORT } from "../../support/stage.ts";

test("hubs pull a title once through a regional edge, and go round it when it is down", async () => {
  const origin = await closing(startOrigin({ "a.ts": SHORT, "b.ts": SHORT }));
  const example = (containing) =>
    docExample("several-edges.md", "yaml", containing).replace("http://origin.example/vod/", origin.url);
  const regional = await closing(startEdge({ origin: parse(example("listen")).origin }));
  const hubOptions = parse(
    example("destinations").replace("http://10.1.0.2:8080", regional.url).replace("10.20.0.0/16", "127.0.0.1"),
  );
  const hubs = [await closing(startEdge(hubOptions)), await closing(startEdge(hubOptions))];
  const watch = async ({ edge }, title) => {
    const receiver = await closing(startReceiver());
    await edge.play({ title, destination: receiver.destination });
    expect((await receiver.received(SHORT.length)).equals(SHORT)).toBe(true);
  };
  await Promise.all(hubs.map((hub) => watch(hub, "a.ts")));
  expect(origin.sentBytes("a.ts")).toBe(SHORT.length);
  await regional.close();
  await watch(hubs[0], "b.ts");
});

test("behind HAProxy each title is pulled once, and stopping an edge touches only its own sessions", async () => {
  const titles = Array.from({ length: 12 }, (_, n) => (n === 0 ? "电影 #0.ts" : `film-${n}.ts`));
  const origin = await closing(startOrigin(Object.fromEntries(titles.map((title) => [title, LONG]))));
  let config = docExample("several-edges.md", "haproxy");
  const edges = {};
  for (const n of [1, 2, 3]) {
    edges[`edge-${n}`] = await closing(startEdge({ origin: origin.url, name: `edge-${n}`, memory: "192MiB" }));
    config = config.replace(`10.20.0.${n + 1}:8080`, new URL(edges[`edge-${n}`].url).host);
  }
  const { url } = await startDaemon((address) => {
    const folder = scratchFolder({ "haproxy.cfg": config.replace("10.20.0.1:8080", address) });
    return ["haproxy", "-db", "-f", join(folder, "haproxy.cfg")];
  }, "/_slicecast/health");
  const api = controlClient(url);

  async function start(title, fields = { title }) {
    const receiver = await closing(startReceiver());
    const { status, headers, body } = await api("POST", "sessions", { ...fields, destination: receiver.destination });
    const name = headers.get("slicecast-edge");
    const steer = (method, change) => api(method, `sessions/${body.id}`, change, { "slicecast-edge": name });
    return { status, title, name, receiver, steer };
  }
  const sessions = [];
  for (const title of titles)
    sessions.push(await start(title), await start(title), await start(title, { items: [{ title }] }));
  expect(sessions.filter(({ status }) => status !== 201)).toEqual([]);
  expect(new Set(sessions.map(({ name }) => name)).size).toBe(3);
  expect(new Set(sessions.map(({ name, title }) => name + title)).size).toBe(titles.length);
  for (const title of titles) {
    // An HTTP viewer reaches the same edge, and reads what its sessions have not.
    expect((await (await fetch(`${url}/${encodeURIComponent(title)}`)).arrayBuffer()).byteLength).toBe(LONG.length);
    expect(origin.sentBytes(title), title).toBe(LONG.length);
  }

  const [{ name: leaving, title: moving, steer }] = sessions;
  void edges[leaving].edge.drain({ timeout: 600 });
  await expect.poll(async () => (await start(moving)).status, { ...PATIENT, interval: 300 }).toBe(201);
  expect((await steer("PATCH", { position: 60 })).status).toBe(200);
  await edges[leaving].close();

  for (const { name, title, receiver, steer } of sessions.filter(({ name }) => name !== leaving)) {
    const bytes = await receiver.received(receiver.length + 1);
    expect(bytes.equals(LONG.subarray(0, bytes.length))).toBe(true);
    expect((await steer("DELETE")).body).toMatchObject({ endReason: "stopped", underruns: 0 });
    expect((await start(title)).name).toBe(name);
  }
});
