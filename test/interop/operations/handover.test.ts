// The recipes of docs/handover.md.
import { EventEmitter } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { docExample } from "../../support/docs.ts";
import { controlClient, startServe } from "../../support/edge.ts";
import { apiOf, hearFrom, sendersOf, startPair, TITLES, wireFaultsOf } from "../../support/playout/handover.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startDaemon } from "../../support/servers/daemon.ts";
import { freePort } from "../../support/servers/nginx.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, PATIENT } from "../../support/stage.ts";

test("an upgrade on one machine keeps the port, the state file, a multiplex and the cache", async () => {
  const origin = await closing(startOrigin(TITLES, { headers: { "cache-control": "max-age=3600" } }));
  const receiver = await closing(startReceiver({ protocol: "rtp" }));
  const [own, other] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const multiplexes = { qam: { destination: receiver.destination, bitrate: "1M" } };
  const settings = { origin: origin.url, listen: own, multiplexes, handoverTo: `http://${other}/_slicecast/` };
  const folder = scratchFolder({ "edge.yaml": JSON.stringify(settings) });
  async function serve(flags: string) {
    const args = flags.split(" ").map((word) => (/\.(yaml|json)$/.test(word) ? join(folder, word) : word));
    const started = await startServe(args, { env: { SLICECAST_LISTEN: "" } });
    await closing({ close: () => started.stop() });
    return started;
  }
  const service = () => serve("--config edge.yaml --state-file state.json");
  const readFilm = async ({ url }) => (await (await fetch(`${url}/film.ts`)).arrayBuffer()).byteLength;

  const old = await service();
  await readFilm(old);
  await old.api("POST", "sessions", { id: "tv", title: "film.ts", multiplex: "qam" });
  const [, flags] = /^slicecast serve (.*) &$/m.exec(docExample("handover.md", "sh", "stand-in"));
  const standIn = await serve(flags.replace("127.0.0.1:8081", other).replace("127.0.0.1:8080", own));
  const asked = origin.requests.length;
  expect(await old.stop("SIGTERM")).toMatchObject({ code: 0, stderr: expect.stringContaining("with 1 sessions") });
  const upgraded = await service();
  expect((await standIn.stop("SIGTERM")).code).toBe(0);

  await hearFrom(receiver, 3);
  expect([sendersOf(receiver), ...wireFaultsOf(receiver)]).toEqual([3]);
  expect((await upgraded.api("GET", "sessions/tv")).body.state).toBe("playing");
  expect([await readFilm(upgraded), origin.requests.length]).toEqual([TITLES["film.ts"].length, asked]);
});

test("a host hands over as it stops", async () => {
  const { old, next, watch } = await startPair();
  const { receiver, session } = await watch({ title: "film.ts" });
  const host = Object.assign(new EventEmitter(), { env: { NEXT_EDGE: apiOf(next) } });
  await new Promise((close) => {
    new Function("process", "edge", "server", docExample("handover.md", "js"))(host, old.edge, { close });
    host.emit("SIGTERM");
  });
  await hearFrom(receiver, 2);
  expect([(await session.finished).endReason, sendersOf(receiver), ...wireFaultsOf(receiver)]).toEqual(["handover", 2]);
});

test("an edge behind HAProxy retires into another", async () => {
  const { old, next, watch } = await startPair({}, { name: "edge-2" });
  const config = docExample("several-edges.md", "haproxy")
    .replace("10.20.0.2:8080", new URL(old.url).host)
    .replace("10.20.0.3:8080", new URL(next.url).host)
    .replace(/.*server edge-3.*\n/, "");
  const { url } = await startDaemon((address) => {
    const folder = scratchFolder({ "haproxy.cfg": config.replace("10.20.0.1:8080", address) });
    return ["haproxy", "-db", "-f", join(folder, "haproxy.cfg")];
  }, "/_slicecast/health");
  const api = controlClient(url);
  const { receiver, id } = await watch({ title: "film.ts" });
  const { body } = await api("POST", "handover", { to: apiOf(next) }, { "slicecast-edge": "edge-1" });
  await old.close();
  expect((await api("PATCH", `sessions/${id}`, { position: 60 }, { "slicecast-edge": body.edge })).status).toBe(200);
  await hearFrom(receiver, 2);
  expect([sendersOf(receiver), ...wireFaultsOf(receiver)]).toEqual([2]);
  const { destination } = await closing(startReceiver());
  const start = async () => (await api("POST", "sessions", { title: "film.ts", destination })).status;
  await expect.poll(start, PATIENT).toBe(201);
});
