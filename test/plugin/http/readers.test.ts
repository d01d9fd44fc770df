import { expect, test } from "vitest";
import { BLOCK, noise } from "../../support/cache.ts";
import { pipelineWith } from "../../support/clients/http.ts";
import { mediaPlaylist } from "../../support/media/hls.ts";

const SLICE = 8 * BLOCK;
const FILM = noise(6 * SLICE);
const PATIENT = { timeout: 45_000, interval: 10 };
const range = (from, length) => ({ range: `bytes=${from}-${from + length - 1}` });
const idle = (cache) => expect.poll(() => cache.stats(), PATIENT).toMatchObject({ fillsActive: 0, fillsWaiting: 0 });

test("a client that reads on through a title finds the next slice in RAM", async () => {
  const { get, cache, origin } = await pipelineWith({ "a.ts": FILM });
  for (let from = 0; from < SLICE - BLOCK; from += BLOCK) await get("/a.ts", range(from, BLOCK));
  await expect.poll(() => origin.sentBytes(), PATIENT).toBe(2 * SLICE);
  await idle(cache);
  expect((await get("/a.ts", range(SLICE, SLICE))).headers["cache-status"]).toBe("slicecast; hit");
});

test("a client that jumps about costs the origin only what it reads", async () => {
  const { get, cache, origin } = await pipelineWith({ "a.ts": FILM });
  for (const block of [1, 13, 7, 23, 37]) await get("/a.ts", range(block * BLOCK, BLOCK));
  await idle(cache);
  expect(origin.sentBytes()).toBe(5 * BLOCK);
});

test("an HLS player is a viewer of its playlist, and finds the next segment in RAM", async () => {
  const names = [0, 1, 2, 3, 4].map((n) => `s${n}.ts`);
  const files = Object.fromEntries(names.map((name, n) => [`show/${name}`, noise(300_000, n)]));
  files["show/index.m3u8"] = mediaPlaylist(names.map((name) => `${name}?token=1`));
  const { get, cache, origin } = await pipelineWith(files, { ignoreQuery: ["token"] });
  for (const name of ["index.m3u8", "s0.ts", "s1.ts"]) await get(`/show/${name}?token=2`);
  await expect.poll(() => origin.sentBytes("show/s2.ts"), PATIENT).toBe(300_000);
  await idle(cache);
  expect(origin.sentBytes("show/s3.ts")).toBe(0);
  expect(cache.placeOf(cache.peek("show/s2.ts"))).toMatchObject({ title: "show/index.m3u8", start: 4 });
  expect((await get("/show/s2.ts")).headers["cache-status"]).toBe("slicecast; hit");
});
