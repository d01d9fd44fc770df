import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { SEND_TIMEOUT } from "../../../plugin/http/media/transfer.ts";
import { BLOCK, gate, noise } from "../../support/cache.ts";
import { pipelineWith, stalledClient } from "../../support/clients/http.ts";

/** More than the kernel's socket buffers hold. */
const FILM = noise(160 * BLOCK);
const PATIENT = { timeout: 45_000, interval: 20 };
const bodyOf = (response) => response.subarray(response.indexOf("\r\n\r\n") + 4);

test("an origin that fails in mid-body cuts the connection: there is no short success", async () => {
  const fault = ({ from }) => from >= 12 * BLOCK && { status: 404 };
  const { get, pipeline, logs } = await pipelineWith({ "a.ts": FILM }, { origin: { fault } });
  await expect(get("/a.ts")).rejects.toThrow(/aborted|ECONNRESET/);
  expect([pipeline.stats().aborted, logs[0].err.code]).toEqual([1, "title-not-found"]);
  const response = await pipeline.fetch(new Request("http://edge/a.ts"));
  await expect(response.arrayBuffer()).rejects.toThrow("title-not-found");
});

test("a client that pauses while the cache turns over still gets the right bytes", async () => {
  const cache = { memory: 64 * BLOCK, protection: 0, heat: "lru" };
  const { url, get, pipeline } = await pipelineWith({ "a.ts": FILM, "b.ts": noise(FILM.length, 1) }, { cache });
  const client = stalledClient(url, "/a.ts");
  await expect.poll(() => pipeline.stats().sentBytes, PATIENT).toBeGreaterThan(0);
  await get("/b.ts");
  expect(pipeline.stats().sentBytes).toBeLessThan(2 * FILM.length);
  expect(bodyOf(await buffer(client)).equals(FILM)).toBe(true);
});

test("clients that stop reading keep memory from neither other clients nor new streams, and are cut in the end", async () => {
  const { url, get, pipeline, cache, skip, open, stream } = await pipelineWith(
    { "a.ts": FILM },
    { cache: { memory: 32 * BLOCK } },
  );
  for (let n = 0; n < 20; n++) stalledClient(url, "/a.ts", 3 * n * BLOCK);
  const unread = [];
  for (let n = 0; n < 40; n++) {
    unread.push(await pipeline.fetch(new Request("http://edge/a.ts", { headers: { range: `bytes=${n * BLOCK}-` } })));
  }
  const lendable = (cache.spareBlocks / 2) * BLOCK;
  await expect.poll(() => pipeline.stats().active, PATIENT).toBe(60);
  await expect.poll(() => cache.stats().pinnedBytes, PATIENT).toBeLessThanOrEqual(lendable);

  expect((await get("/a.ts")).body.equals(FILM)).toBe(true);
  expect((await stream(await open("a.ts"), { window: 20 })).equals(FILM)).toBe(true);

  await expect
    .poll(() => skip(SEND_TIMEOUT + 1) ?? pipeline.stats(), PATIENT)
    .toMatchObject({ active: 0, aborted: 60 });
  await expect(unread[0].arrayBuffer()).rejects.toThrow("stopped reading");
});

test("a client that leaves, while it waits for the origin or in mid-body, leaves nothing pinned", async () => {
  const { opened, open } = gate();
  const fault = ({ from }) => from >= 100 * BLOCK && { wait: opened };
  const { url, pipeline, cache } = await pipelineWith({ "a.ts": FILM }, { origin: { fault } });
  const reading = stalledClient(url, "/a.ts");
  await once(reading, "readable");
  const waiting = stalledClient(url, "/a.ts", 100 * BLOCK);
  await (await pipeline.fetch(new Request("http://edge/a.ts"))).body.cancel();
  await expect.poll(() => pipeline.stats().active, PATIENT).toBe(2);
  for (const client of [reading, waiting]) client.destroy();
  open();
  await expect.poll(() => [pipeline.stats().active, cache.stats().pinnedBytes], PATIENT).toEqual([0, 0]);
});

test("close cuts the responses under way before the arena is given back, and refuses new ones", async () => {
  const { url, get, pipeline, cache } = await pipelineWith({ "a.ts": FILM });
  const client = stalledClient(url, "/a.ts");
  await once(client, "readable");
  pipeline.close();
  await cache.close();
  const body = bodyOf(await buffer(client));
  expect([body.length < FILM.length, body.equals(FILM.subarray(0, body.length))]).toEqual([true, true]);
  expect((await get("/a.ts")).status).toBe(503);
});
