import { createSocket } from "node:dgram";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ask, stalledClient } from "../../../support/clients/http.ts";
import { startServe } from "../../../support/edge.ts";
import { onFreePorts } from "../../../support/media/fec.ts";
import { scratchFolder } from "../../../support/scratch.ts";
import { startOrigin } from "../../../support/servers/origin.ts";
import { closing, PATIENT, SHORT, stage } from "../../../support/stage.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const SOURCE = synthetic({ duration: 30, bitrate: 300_000 });
const HALF = 188 * Math.floor(SOURCE.length / 376);

async function onAir(options = {}) {
  const staged = await stage(options);
  const feed = staged.edge.channels.publish("one");
  feed.write(SOURCE.subarray(0, HALF));
  staged.edge.channels.tick();
  return { ...staged, feed };
}

test.each([
  ["Node", "", 13.2],
  ["Node", "?start=-10", 4.8],
  ["fetch", "?start=2.5", 2.4],
])("through %s, /live/one.ts%s is the source's own bytes from a keyframe on", async (way, query, seconds) => {
  const { edge, url, feed } = await onAir();
  const request = new Request(`${url}/live/one.ts${query}`);
  const response = await (way === "Node" ? fetch(request) : edge.fetch(request));
  expect(Object.fromEntries(response.headers)).toMatchObject({
    "content-type": "video/mp2t",
    "cache-control": "no-store",
  });
  const body = response.arrayBuffer();
  feed.write(SOURCE.subarray(HALF));
  const from = Number(response.headers.get("slicecast-offset").split(":")[1]);
  await expect.poll(() => edge.stats().http.sentBytes, PATIENT).toBe(SOURCE.length - from);
  feed.close();
  const bytes = Buffer.from(await body);
  expect(bytes.equals(SOURCE.subarray(from))).toBe(true);
  const [first] = framesIn(bytes);
  expect(first).toMatchObject({ kind: "I", at: 0 });
  expect(Math.abs(first.frame / 25 - seconds)).toBeLessThan(0.5);
  expect(edge.stats().http.active).toBe(0);
});

test("the route is guarded like other media, and leaves other files in live/ to the origin", async () => {
  const { url: origin } = await closing(startOrigin({ "live/film.ts": SHORT }));
  const authorize = ({ query }) => query.includes("pass") && { user: "ann" };
  const { edge, url, api } = await onAir({ origin, authorize });
  for (const path of ["/live/one.ts", "/live/%6Fne.ts", "/%6Cive/one.ts"])
    expect((await ask(url, path)).status).toBe(403);
  expect((await ask(url, "/live/film.ts?pass")).body.equals(SHORT)).toBe(true);
  const unclear = await ask(url, "/live/one.ts?pass&start=yesterday");
  expect([unclear.status, String(unclear.body)]).toEqual([400, expect.stringContaining("must be seconds, or a time")]);
  expect((await ask(url, "/live/one.ts?pass", {}, { method: "HEAD" })).status).toBe(200);
  const response = await fetch(`${url}/live/one.ts?pass`);
  expect(response.headers.get("cache-control")).toMatch(/no-store/);
  expect((await api("GET", "sessions?kind=http")).body).toContainEqual(
    expect.objectContaining({ user: "ann", title: "live/one.ts" }),
  );
  await response.body.cancel();
  await expect.poll(() => edge.channels.get("one").toJSON().httpViewers, PATIENT).toBe(0);
});

test("a client that stops reading is cut once the window has passed it", async () => {
  const { edge, url } = await stage();
  const feed = edge.channels.publish("fast", { window: 2 });
  const source = synthetic({ duration: 14, bitrate: 16_000_000 });
  feed.write(source.subarray(0, 188 * 40_000));
  stalledClient(url, "/live/fast.ts");
  await expect.poll(() => edge.stats().http.active, PATIENT).toBe(1);
  feed.write(source.subarray(188 * 40_000));
  await expect.poll(() => edge.stats().http, PATIENT).toMatchObject({ active: 0, aborted: 1 });
});

test("a session over UDP starts behind live, returns to live, and has a preview", async () => {
  const { api, receiver, destination } = await onAir();
  const { body: session } = await api("POST", "sessions", { title: "live/one", destination, start: -10 });
  expect(session.duration - session.position).toBeCloseTo(10.2, 0);
  await receiver.received(20_000);
  expect(framesIn(receiver.bytes())[0].kind).toBe("I");
  expect((await api("GET", `sessions/${session.id}/clip`)).status).toBe(200);
  const { body: live } = await api("PATCH", `sessions/${session.id}`, { position: -0.001 });
  expect(live.duration - live.position).toBeLessThan(2.1);
  expect((await api("GET", "titles/live/one")).body).toMatchObject({ isLive: true });
});

test("calls make, change and delete a channel, and refuse what cannot be had", async () => {
  const { api, edge } = await stage();
  const [port] = onFreePorts((port) => edge.channels.put("probe", { source: `udp://127.0.0.1:${port}` }));
  edge.channels.delete("probe");
  const source = `udp://127.0.0.1:${port}`;
  expect(await api("PUT", "channels/one", { source, window: 10 })).toMatchObject({
    status: 201,
    body: { source, window: 10 },
  });
  expect(await api("PUT", "channels/one", { source, window: 20 })).toMatchObject({ status: 200, body: { window: 20 } });
  expect((await api("PUT", "channels/one", { source, window: 3600, bitrate: "4M" })).body.code).toBe("no-capacity");
  expect((await api("GET", "channels")).body).toMatchObject([{ name: "one", window: 20 }]);
  expect((await api("GET", "metrics")).body).toContain('slicecast_channel_held_seconds{channel="one"} 0');
  const taken = await closing(createSocket("udp4").bind(0, "127.0.0.1"));
  await expect.poll(() => taken.address().port, PATIENT).toBeGreaterThan(0);
  const refusal = await api("PUT", "channels/two", { source: `udp://127.0.0.1:${taken.address().port}` });
  expect(refusal.body).toMatchObject({ code: "source-unusable", detail: expect.stringMatching(/in use/) });
  expect((await api("DELETE", "channels/one")).status).toBe(200);
  expect((await api("GET", "channels/one")).body.code).toBe("channel-not-found");
  expect(edge.stats().cache.reservedBytes).toBe(0);
});

test("a reload changes the option's channels and leaves the others, or changes nothing", async () => {
  const { edge, url } = await onAir();
  const source = `${url}/live/one.ts`;
  const windows = () => Object.fromEntries(edge.stats().channels.map(({ name, window }) => [name, window]));
  await edge.configure({ channels: { a: { source }, b: { source } } });
  const kept = edge.channels.get("a");
  await edge.configure({ channels: { a: { source, window: 5 } } });
  expect(windows()).toEqual({ one: 60, a: 5 });
  expect(edge.channels.get("a")).toBe(kept);
  await expect(edge.configure({ channels: { c: { source, window: 3600, bitrate: "4M" } } })).rejects.toThrow(/memory/);
  expect(windows()).toEqual({ one: 60, a: 5 });
});

test("a channel that a call made, and its viewer, go on after a restart", async () => {
  const head = await onAir();
  const stateFile = join(scratchFolder(), "state.json");
  const before = await stage({ stateFile });
  await before.api("PUT", "channels/copy", { source: `${head.url}/live/one.ts?start=-60` });
  const { id } = await before.edge.play({ title: "live/copy", destination: head.destination });
  await before.close();
  const after = await stage({ stateFile });
  await expect.poll(() => after.edge.session(id)?.sentBytes, PATIENT).toBeGreaterThan(20_000);
  expect(after.edge.session(id).error).toBeUndefined();
});

test("serve takes channels from its flags, where every value is text", async () => {
  const { url } = await onAir();
  const source = `${url}/live/one.ts`;
  const flags = [
    `{a: {source: "${source}", window: 30, program: 1}}`,
    JSON.stringify({ b: { source: [source], window: 5 } }),
  ];
  const serve = await startServe(["--origin", scratchFolder(), ...flags.flatMap((flag) => ["--channels", flag])]);
  await closing({ close: () => serve.stop() });
  expect((await serve.api("GET", "channels")).body).toMatchObject([
    { name: "a", window: 30 },
    { name: "b", window: 5 },
  ]);
});
