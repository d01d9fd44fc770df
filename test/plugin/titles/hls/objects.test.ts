import { expect, test } from "vitest";
import { purgeTitle, warmTitle } from "../../../../plugin/titles/hls/objects.ts";
import { BLOCK, cacheOf, noise } from "../../../support/cache.ts";
import { liveWindow, mediaPlaylist, packager } from "../../../support/media/hls.ts";

const FRESH = { "cache-control": "max-age=3600" };
const same = (key) => key;
const FILES = {
  "a.m3u8": `#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="en",URI="en.m3u8"
#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="s",NAME="en",URI="text.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a",SUBTITLES="s"
v.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=1
missing.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=1
a.m3u8`,
  "v.m3u8": mediaPlaylist(['#EXT-X-MAP:URI="init"', '#EXT-X-KEY:METHOD=AES-128,URI="key"', "0?t=1", "gone", "//far/1"]),
  "en.m3u8": mediaPlaylist(["#EXT-X-BYTERANGE:1@0", "sound", "#EXT-X-BYTERANGE:1", "sound"]),
  "text.m3u8": mediaPlaylist(["words"]),
  ...Object.fromEntries(["init", "key", "0", "sound", "words"].map((name) => [name, "media"])),
};
const LENGTH = Object.values(FILES).join("").length;

test("pre-warming a playlist brings all that it lists, and a purge takes that away, even once the origin has", async () => {
  const { origin, files, asked } = packager({ ...FILES, other: "film" }, FRESH);
  const { cache, open, skip } = cacheOf(origin);
  expect(await warmTitle(cache, "a.m3u8")).toEqual({ title: "a.m3u8", objects: 9, length: LENGTH, bytes: LENGTH });
  expect(asked.filter((path) => path === "sound" || path === "0?t=1").sort()).toEqual(["0?t=1", "sound"]);
  await open("other");
  await open("0");
  skip(7200);
  for (const name of Object.keys(FILES)) delete files[name];
  expect(await purgeTitle(cache, "a.m3u8", (key) => key.split("?")[0])).toMatchObject({ title: "a.m3u8", objects: 10 });
  expect(cache.describe().titles.map(({ title }) => title)).toEqual(["other"]);
});

test("a purge finds the segments of a playlist that is no longer cached, and asks nothing about a film", async () => {
  const { origin, asked } = packager({ ...FILES, "film.ts": "film" }, FRESH);
  const { cache, open } = cacheOf(origin);
  await open("words");
  expect(await purgeTitle(cache, "a.m3u8", same)).toMatchObject({ objects: 1 });
  expect(cache.stats().objects).toBe(0);
  await purgeTitle(cache, "film.ts", same);
  expect(asked).not.toContain("film.ts");
});

test("pre-warming a playlist larger than memory brings its beginning, and no more than half of the memory", async () => {
  const segments = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`${n}.ts`, noise(BLOCK)]));
  const { origin } = packager({ "a.m3u8": liveWindow(0, 100, { ended: true }), ...segments }, FRESH);
  const { cache } = cacheOf(origin, { memory: 64 * BLOCK });
  const { bytes } = await warmTitle(cache, "a.m3u8");
  expect(Math.ceil(bytes / BLOCK)).toBe(32);
  expect([cache.peek("0.ts")?.key, cache.peek("50.ts")]).toEqual(["0.ts", undefined]);
});
