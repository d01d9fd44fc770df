import { once } from "node:events";
import { Agent, createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { BLOCK, noise } from "../../support/cache.ts";
import { ask, pipelineWith, serving, stalledClient } from "../../support/clients/http.ts";
import { scratchFolder } from "../../support/scratch.ts";

/** It fits in the kernel's socket buffers, and the film does not. */
const CLIP = noise(BLOCK);
const FILM = noise(48 * BLOCK + 1000, 1);
const PATIENT = { timeout: 45_000, interval: 20 };
const bodyOf = (response) => response.subarray(response.indexOf("\r\n\r\n") + 4);

/** A pipeline whose title has been read so often that sockets get its pages. */
async function hot(title: Buffer, settings = {}, others = {}) {
  const parts = await pipelineWith({ "hot.ts": title, ...others }, settings);
  for (let n = 0; n < 10; n++) expect((await parts.get("/hot.ts")).body.equals(title)).toBe(true);
  const send = vi.spyOn(parts.cache.arena, "send");
  return { ...parts, send, gavePages: () => send.mock.calls.some(([, , , , givesPages]) => givesPages) };
}

test("a client that reads its response only after the cache has turned over gets the right bytes", async () => {
  const cache = { memory: 16 * BLOCK, protection: 0, heat: "lru" };
  const { url, get, pipeline, gavePages, cache: ram } = await hot(CLIP, { cache }, { "b.ts": FILM });
  const { sentBytes } = pipeline.stats();
  const client = stalledClient(url, "/hot.ts");
  await expect.poll(() => pipeline.stats(), PATIENT).toMatchObject({ sentBytes: sentBytes + CLIP.length, active: 0 });
  expect([gavePages(), ram.stats().pinnedBytes]).toEqual([true, 0]);
  expect((await get("/b.ts")).body.equals(FILM)).toBe(true);
  expect(ram.arena.chunks[0].includes(CLIP.subarray(0, 32))).toBe(false);
  expect(bodyOf(await buffer(client)).equals(CLIP)).toBe(true);
});

test("what one full socket left over never reaches another", async () => {
  const { url, get, gavePages } = await hot(FILM);
  const clients = [0, 1000, BLOCK].map((from) => ({ from, socket: stalledClient(url, "/hot.ts", from) }));
  await Promise.all(clients.map(({ socket }) => once(socket, "readable")));
  expect((await get("/hot.ts", { range: "bytes=77-" })).body.equals(FILM.subarray(77))).toBe(true);
  for (const { from, socket } of clients) expect(bodyOf(await buffer(socket)).equals(FILM.subarray(from))).toBe(true);
  expect(gavePages()).toBe(true);
});

test("a title that is read once is copied, which keeps its pages as they are", async () => {
  const { get, cache } = await pipelineWith({ "a.ts": FILM }, { cache: { memory: 16 * BLOCK } });
  const renew = vi.spyOn(cache.arena, "renew");
  expect((await get("/a.ts")).body.equals(FILM)).toBe(true);
  expect([cache.stats().evictions > 0, renew.mock.calls]).toEqual([true, []]);
});

test("a head that the socket takes only in part arrives whole, over a Unix socket", async () => {
  const { pipeline, send } = await hot(CLIP);
  const note = "é".repeat(2 << 20);
  const server = createServer((request, response) => pipeline.middleware(request, response.setHeader("note", note)));
  const socketPath = join(scratchFolder(), "edge.sock");
  await once(server.listen(socketPath), "listening");
  onTestFinished(() => void server.close());
  const { headers, body } = await ask("http://edge", "/hot.ts", {}, { socketPath, maxHeaderSize: 4 << 20 });
  expect([headers.note === note, body.equals(CLIP)]).toEqual([true, true]);
  expect(send.mock.results[0].value).toBeLessThan(note.length);
});

test.each([
  ["counts the body", (response) => Object.assign(response, { strictContentLength: true })],
  ["wraps the socket's write", (response) => vi.spyOn(response.socket, "write")],
])("a host that %s sees every byte", async (_, meddle) => {
  const { pipeline, send } = await hot(CLIP);
  const url = await serving((request, response) => {
    meddle(response);
    pipeline.middleware(request, response);
  });
  expect((await ask(url, "/hot.ts")).body.equals(CLIP)).toBe(true);
  expect(send).not.toHaveBeenCalled();
});

test("the host hears that the response has finished, and its connection serves the next", async () => {
  const { pipeline, gavePages } = await hot(CLIP);
  const finished = [];
  const url = await serving((request, response) => {
    response.on("finish", () => finished.push(request.socket.remotePort));
    pipeline.middleware(request, response);
  });
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  for (let n = 0; n < 3; n++) expect((await ask(url, "/hot.ts", {}, { agent })).body.equals(CLIP)).toBe(true);
  await expect.poll(() => finished.length, PATIENT).toBe(3);
  expect([new Set(finished).size, gavePages()]).toEqual([1, true]);
});
