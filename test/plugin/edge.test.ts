import cluster from "node:cluster";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { createEdge } from "../../plugin/index.ts";
import { startReceiver } from "../support/clients/receiver.ts";
import { CLI, runCli } from "../support/edge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startWebhook } from "../support/servers/webhook.ts";
import { closing, SHORT, stage, titleFolder } from "../support/stage.ts";

const INDEX = JSON.stringify(import.meta.resolve("../../plugin/index.ts"));
const TSX = CLI.slice(0, 2);

test("each event goes to listeners, the log and the webhook, even when a listener throws", async () => {
  const hook = await closing(startWebhook());
  const { edge, logs, destination } = await stage({ webhook: hook.url, name: "hub-7" });
  const heard = [];
  edge.on("session", (event) => {
    heard.push(event);
    throw new Error("the host's own bug");
  });
  const session = await edge.play({ title: "short.ts", destination, metadata: { viewer: 7 } });
  expect(await session.finished).toMatchObject({ endReason: "finished", sentBytes: SHORT.length });
  await edge.drain();
  expect(heard.map(({ type }) => type)).toEqual(["started", "ended"]);
  expect(hook.events).toEqual(heard.map((event) => ({ ...event, edge: "hub-7" })));
  expect(logs.filter(({ session }) => session)).toMatchObject(heard);
});

test("a drain refuses new sessions, and waits for a running one until it ends", async () => {
  const { edge, api, url, receiver, destination } = await stage();
  const session = await edge.play({ title: "long.ts", destination });
  const drained = edge.drain({ timeout: 600 });
  expect((await api("GET", "health")).status).toBe(503);
  const refused = await api("POST", "sessions", { title: "short.ts", destination: `udp://127.0.0.2:${receiver.port}` });
  expect(refused.body).toMatchObject({ status: 503, code: "draining" });
  expect((await fetch(`${url}/short.ts`)).status).toBe(200);
  expect((await api("PATCH", `sessions/${session.id}`, { position: 119 })).status).toBe(200);
  await drained;
  expect(session.endReason).toBe("finished");
});

test("when a drain's time is up the rest are ended, and billing hears of it before it resolves", async () => {
  const hook = await closing(startWebhook());
  const { edge, destination } = await stage({ webhook: hook.url });
  await edge.play({ title: "long.ts", destination });
  await edge.drain({ timeout: 0.05 });
  expect(hook.events.at(-1)).toMatchObject({ type: "ended", session: { endReason: "shutdown" } });
});

test("two edges in a process share nothing, and one plays on when the other closes", async () => {
  const [one, other] = [await stage({ token: undefined }), await stage({ token: undefined })];
  expect(one.token).not.toBe(other.token);
  for (const { edge, destination } of [one, other]) await edge.play({ id: "same", title: "long.ts", destination });
  const draining = one.edge.drain({ timeout: 600 });
  await Promise.all([one.edge.close(), one.edge.close(), draining]);
  await expect(one.edge.play({ title: "long.ts", destination: one.destination })).rejects.toThrow(/draining|closed/);
  await other.receiver.received(other.receiver.length + 10_000);
  expect(other.edge.sessions()).toMatchObject([{ state: "playing" }]);
});

test("a start that fails half way names the cause", async () => {
  const { url } = await stage();
  const options = { origin: titleFolder(), memory: "16MiB", controlListen: new URL(url).host };
  await expect(createEdge(options)).rejects.toThrow(/controlListen: .*another process listens there/);
});

test("as a guest it changes no global, adds no handler, prints nothing, and lets the process exit", async () => {
  const [hook, { destination }] = [await closing(startWebhook()), await closing(startReceiver())];
  const origin = titleFolder();
  const options = { origin, memory: "16MiB", webhook: hook.url, stateFile: join(origin, "state.json") };
  const script = `
    import assert from "node:assert";
    import "zod"; // It keeps two names of its own on globalThis, for all its users.
    const shared = () => [Request, Response, fetch, Object.keys(globalThis), process.eventNames().map((name) => [name, process.listenerCount(name)])];
    const before = shared();
    const { createEdge } = await import(${INDEX});
    const edge = await createEdge({ ...${JSON.stringify(options)}, rtsp: 0, controlListen: 0 });
    await edge.play({ title: "long.ts", destination: "${destination}" });
    await edge.fetch(new Request("http://edge/_slicecast/metrics", { headers: { authorization: "Bearer " + edge.token } }));
    assert.deepStrictEqual(shared(), before);
    await edge.close();`;
  const run = await runCli([], { cli: [...TSX, "--input-type=module", "--eval", script] });
  expect(run).toEqual({ code: 0, stdout: "", stderr: "" });
  expect(hook.events.map(({ type }) => type)).toEqual(["started", "ended"]);
});

test("a cluster worker is refused, and told what to do", async () => {
  const folder = scratchFolder({
    "worker.mjs": `const { createEdge } = await import(${INDEX}); await createEdge({ origin: "." });`,
  });
  cluster.setupPrimary({ exec: join(folder, "worker.mjs"), execArgv: TSX, silent: true });
  const worker = cluster.fork();
  const [stderr, [code]] = await Promise.all([text(worker.process.stderr), once(worker, "exit")]);
  expect(stderr).toMatch(/cannot run in a cluster worker.*exec_mode "fork"/);
  expect(code).toBe(1);
});
