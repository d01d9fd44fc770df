import { once, setMaxListeners } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { createOrigin } from "../../../../adapters/origins/origin.ts";
import { monotonic } from "../../../../adapters/time.ts";
import { Cache } from "../../../../plugin/cache/cache.ts";
import { MAX_LIVE_SILENCE, PlaylistSource } from "../../../../plugin/titles/hls/playlist.ts";
import { readPlaylist } from "../../../../plugin/titles/hls/snapshot.ts";
import { Variants } from "../../../../plugin/titles/hls/variants.ts";
import { liveWindow, masterPlaylist, mediaPlaylist, packager } from "../../../support/media/hls.ts";

const SEGMENTS = Object.fromEntries(
  ["", "new"].flatMap((prefix) => Array.from({ length: 120 }, (_, n) => [`${prefix}${n}.ts`, Buffer.alloc(1000, n)])),
);
const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

function setUp(files, { headers = {}, base = undefined } = {}) {
  const served = packager({ ...SEGMENTS, ...files }, headers);
  const time = { skipped: 0 };
  const cache = new Cache({
    origin: createOrigin({ origin: base ?? served.origin }),
    memory: 32 << 20,
    sliceSize: 8 << 20,
    protection: 0,
    heat: "lru",
    clock: () => monotonic() + time.skipped,
  });
  const leaving = new AbortController();
  onTestFinished(() => {
    leaving.abort();
    return cache.close();
  });
  setMaxListeners(0, leaving.signal);
  const wait = { deadline: 0, signal: leaving.signal };
  const open = async (key = "a.m3u8", { maxVariantBitrate = undefined } = {}) => {
    const variants = new Variants(cache, await cache.open(key, wait), maxVariantBitrate);
    return variants.best(async (choice, snapshot) => new PlaylistSource(cache, variants, choice, snapshot), wait);
  };
  const reloads = () => served.asked.filter((path) => path === "a.m3u8").length;
  /** Waits until a session has had the time to act on the playlist as it is now. */
  const reloaded = (count = reloads()) => until(() => expect(reloads()).toBeGreaterThan(count + 1));
  /** As a session does, it reads its first segment before it waits for any. */
  const follow = async () => {
    const source = await open();
    await source.extent(source.firstIndex, wait);
    return source;
  };
  const read = async (source, index) => {
    const extent = await source.extent(index, wait);
    return extent && { ...extent, key: extent.version.key };
  };
  return { ...served, cache, time, wait, leaving, open, follow, read, reloads, reloaded };
}

test("a playlist is its segments in order, with breaks marked and gaps skipped and counted", async () => {
  const lines = ["#EXT-X-GAP", "0.ts", "1.ts", "2.ts", "#EXT-X-DISCONTINUITY", "3.ts", "#EXT-X-GAP", "4.ts", "5.ts"];
  const { open, read, asked } = setUp({ "a.m3u8": mediaPlaylist([...lines, "#EXT-X-GAP", "6.ts"], { sequence: 90 }) });
  const source = await open();
  const seen = [];
  for (let extent = await read(source, source.firstIndex); extent; extent = await read(source, extent.index + 1)) {
    seen.push([extent.key, extent.start, extent.discontinuous]);
  }
  expect(seen).toEqual([
    ["1.ts", 2, true],
    ["2.ts", 4, false],
    ["3.ts", 6, true],
    ["5.ts", 10, true],
  ]);
  expect(source).toMatchObject({ duration: 14, live: false, lostSegments: 2 });
  expect([-1, 3.99, 4, 13, 99].map((position) => source.indexAt(position))).toEqual([0, 1, 2, 5, 5]);
  expect(asked).not.toContain("4.ts");
});

test("a byte range is read from its object, and one past the end is an error", async () => {
  const lines = ["#EXT-X-BYTERANGE:300@7", "0.ts", "#EXT-X-BYTERANGE:500", "0.ts", "#EXT-X-BYTERANGE:500", "0.ts"];
  const { open, read } = setUp({ "a.m3u8": mediaPlaylist(lines) });
  const source = await open();
  expect(await read(source, 1)).toMatchObject({ from: 307, to: 807 });
  await expect(read(source, 2)).rejects.toThrow(/0\.ts has 1000 bytes, but an EXT-X-BYTERANGE ends at 1307/);
});

test.for([404, 403])("on demand, an isolated segment that answers %i is skipped and counted", async (status) => {
  const names = ["bad.ts", "1.ts", "bad.ts", "3.ts", "bad.ts"];
  const { open, read } = setUp({ "a.m3u8": mediaPlaylist(names), "bad.ts": status });
  const source = await open();
  expect(await read(source, 0)).toMatchObject({ key: "1.ts", start: 2 });
  expect(await read(source, 2)).toMatchObject({ key: "3.ts", start: 6, discontinuous: true });
  expect(await read(source, 4)).toBeUndefined();
  expect(source.lostSegments).toBe(3);
});

test("on demand, two missing segments in a row are an error, and so is a title's only one", async () => {
  const { open, read } = setUp({ "a.m3u8": mediaPlaylist(["0.ts", "x", "y", "1.ts"]), "b.m3u8": mediaPlaylist(["x"]) });
  await expect(read(await open(), 1)).rejects.toThrow(/^title-not-found: x/);
  await expect(read(await open("b.m3u8"), 0)).rejects.toThrow(/^title-not-found: x/);
});

test("on demand, a segment that answers 500 is waited for, and skipped only after a stall", async () => {
  const { open, read, time, wait, cache } = setUp({ "a.m3u8": mediaPlaylist(["0.ts", "1.ts"]), "0.ts": 500 });
  const source = await open();
  Object.assign(wait, { patient: true, deadline: cache.now() });
  await expect(read(source, 0)).rejects.toThrow(/answered 500/);
  time.skipped += 11;
  expect(await read(source, 0)).toMatchObject({ key: "1.ts" });
});

test.for([403, 500, "nothing"])("a live segment that answers %s is skipped and counted", async (answer) => {
  const bad = answer === "nothing" ? new Promise(() => {}) : answer;
  const { follow, read, wait } = setUp({ "a.m3u8": liveWindow(0, 3), "1.ts": bad });
  const source = await follow();
  wait.patient = true;
  expect(await read(source, 1)).toMatchObject({ key: "2.ts", discontinuous: true });
  expect(source.lostSegments).toBe(1);
});

test("an outage costs a live session no segment that is still listed when it ends", async () => {
  const { follow, read, wait, files } = setUp({ "a.m3u8": liveWindow(0, 3), "1.ts": 503, "2.ts": 503 });
  const source = await follow();
  wait.patient = true;
  await expect(read(source, 1)).rejects.toMatchObject({ code: "origin-failed" });
  Object.assign(files, SEGMENTS);
  expect(await read(source, 1)).toMatchObject({ key: "1.ts", discontinuous: false });
});

test("a live segment that is listed a moment too early is waited for", async () => {
  const { follow, read, wait, files, asked, cache } = setUp({
    "a.m3u8": liveWindow(0, 3, { seconds: 60 }),
    "1.ts": 404,
  });
  const source = await follow();
  Object.assign(wait, { patient: true, deadline: cache.now() + 60 });
  const next = read(source, 1);
  await until(() => expect(asked).toContain("1.ts"));
  files["1.ts"] = SEGMENTS["1.ts"];
  expect(await next).toMatchObject({ key: "1.ts" });
});

test("a live segment's name may be used again for new content, and sessions still share each fetch", async () => {
  const listing = (sequence, names) =>
    mediaPlaylist(names, { sequence, seconds: 60, ended: false }).replace("TARGETDURATION:60", "TARGETDURATION:0.2");
  const { follow, read, files, cache, wait, asked } = setUp(
    { "a.m3u8": listing(0, ["0.ts", "1.ts"]) },
    { headers: { "cache-control": "max-age=3600" } },
  );
  const sources = [await follow(), await follow()];
  Object.assign(files, { "a.m3u8": listing(1, ["1.ts", "0.ts"]), "0.ts": "new" });
  for (const source of sources)
    expect(String(await cache.read((await read(source, 2)).version, 0, 9, wait))).toBe("new");
  expect(asked.filter((path) => path === "0.ts")).toHaveLength(2);
});

const WITH_BACKUP = masterPlaylist({ "main.m3u8": 1e6, "backup.m3u8": 1e6, "low.m3u8": 1e5 });

test.for([404, 403, 500, "<html>"])("a variant that answers %s gives way to its backup", async (answer) => {
  const { open, read } = setUp({ "a.m3u8": WITH_BACKUP, "main.m3u8": answer, "backup.m3u8": mediaPlaylist(["1.ts"]) });
  expect(await read(await open(), 0)).toMatchObject({ key: "1.ts" });
});

test("a session goes over to the backup for a segment that fails, and stays there", async () => {
  const { open, read } = setUp({
    "a.m3u8": WITH_BACKUP,
    "main.m3u8": liveWindow(0, 3, { ended: true }),
    "backup.m3u8": liveWindow(0, 3, { ended: true, prefix: "new" }),
    "1.ts": 404,
  });
  const source = await open();
  expect([await read(source, 0), await read(source, 1), await read(source, 2)]).toMatchObject([
    { key: "0.ts" },
    { key: "new1.ts", discontinuous: true },
    { key: "new2.ts", discontinuous: false },
  ]);
  expect(source.lostSegments).toBe(0);
});

test.for([404, liveWindow(0, 3)])("a live session goes on in the backup when its playlist stops (%#)", async (main) => {
  const backup = liveWindow(1, 5, { prefix: "new" });
  const { follow, read, files } = setUp({
    "a.m3u8": WITH_BACKUP,
    "main.m3u8": liveWindow(0, 3),
    "backup.m3u8": backup,
  });
  const source = await follow();
  files["main.m3u8"] = main;
  expect(await read(source, 3)).toMatchObject({ key: "new3.ts", start: expect.closeTo(0.6), discontinuous: true });
});

test("when the signatures in cached playlists have expired, new ones are fetched", async () => {
  const { open, read, files, time } = setUp({}, { headers: { "cache-control": "max-age=3600" } });
  const sign = (token) => {
    time.skipped += 5;
    files[`${token - 1}/v.m3u8`] = files[`${token - 1}/0.ts`] = files[`${token - 1}/1.ts`] = 403;
    files["a.m3u8"] = masterPlaylist({ [`${token}/v.m3u8`]: 1e6 });
    files[`${token}/v.m3u8`] = mediaPlaylist(["0.ts", "1.ts"]);
    files[`${token}/0.ts`] = files[`${token}/1.ts`] = "segment";
  };
  sign(1);
  const source = await open();
  await read(source, 0);
  sign(2);
  expect(await read(source, 1)).toMatchObject({ key: "2/1.ts" });
  expect(source.lostSegments).toBe(0);
});

test("a gzipped playlist plays", async () => {
  const { open, read } = setUp({ "a.m3u8": gzipSync(mediaPlaylist(["0.ts"])) });
  expect(await read(await open(), 0)).toMatchObject({ key: "0.ts" });
});

test("a master playlist gives the best variant that fits and can be relayed", async () => {
  const { open, read } = setUp({
    "a.m3u8": masterPlaylist({ "low.m3u8": 1e6, "drm.m3u8": 9e6, "high.m3u8?session=1": 3e6 }),
    "low.m3u8": mediaPlaylist(["1.ts"]),
    "high.m3u8": mediaPlaylist(["3.ts"]),
    "drm.m3u8": mediaPlaylist(['#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"', "9.ts"]),
  });
  const [best, capped] = [await open(), await open("a.m3u8", { maxVariantBitrate: 2e6 })];
  expect([best.bitrate, (await read(best, 0)).key]).toEqual([3e6, "3.ts"]);
  expect([capped.bitrate, (await read(capped, 0)).key]).toEqual([1e6, "1.ts"]);
});

test.each([
  [mediaPlaylist(["0.ts", '#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"', "1.ts"]), /^unsupported-playlist.*encrypted/],
  [mediaPlaylist([]), /^invalid-playlist.*no segment/],
  [masterPlaylist({ "a.m3u8": 1 }), /^invalid-playlist.*master playlist where a media playlist should be/],
])("what cannot be played whole is refused before any segment is fetched (%#)", async (text, message) => {
  const { open, asked } = setUp({ "a.m3u8": text });
  await expect(open()).rejects.toThrow(message);
  expect(asked.filter((path) => path !== "a.m3u8")).toEqual([]);
});

test("URIs resolve against where the playlist was found, and lead nowhere else", async () => {
  const asked = [];
  const server = createServer(({ url }, response) => {
    asked.push(url);
    if (url === "/vod/a.m3u8") response.writeHead(302, { location: "moved/here/a.m3u8" }).end();
    else response.end(mediaPlaylist(["b.ts?x=1", "../c.ts", "/vod/d.ts", `//127.0.0.2:${port}/vod/e.ts`]));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address();
  const { open, read } = setUp({}, { base: `http://127.0.0.1:${port}/vod/` });
  const source = await open();
  for (const index of [0, 1, 2]) await read(source, index);
  expect(asked.filter((url) => url.includes(".ts"))).toEqual([
    "/vod/moved/here/b.ts?x=1",
    "/vod/moved/c.ts",
    "/vod/d.ts",
  ]);
  await expect(read(source, 3)).rejects.toMatchObject({ code: "title-not-allowed" });
});

test("40,000 segments are parsed once for all sessions, and only the wanted one is fetched", async () => {
  const { open, read, cache, wait, asked } = setUp({ "a.m3u8": liveWindow(0, 40_000, { seconds: 2, ended: true }) });
  const [source] = await Promise.all([open(), open(), open()]);
  const version = await cache.open("a.m3u8", wait);
  expect(await readPlaylist(cache, version, 0)).toBe(await readPlaylist(cache, version, 0));
  expect([source.duration, source.indexAt(79_999)]).toEqual([80_000, 39_999]);
  await read(source, source.indexAt(201));
  expect(asked.filter((path) => path.endsWith(".ts"))).toEqual(["100.ts"]);
});

test("a live playlist starts three segments from its end, is followed as it slides, and ends when it says", async () => {
  const { open, read, files, reloaded } = setUp({ "a.m3u8": liveWindow(10, 16) });
  const source = await open();
  expect(await read(source, source.firstIndex)).toMatchObject({ key: "13.ts", index: 3 });
  const next = read(source, 6);
  await reloaded();
  files["a.m3u8"] = liveWindow(12, 17, { ended: true });
  expect(await next).toMatchObject({ key: "16.ts", index: 6, start: expect.closeTo(1.2), discontinuous: false });
  expect(await read(source, 7)).toBeUndefined();
  expect(source).toMatchObject({ live: false, duration: expect.closeTo(1.4), lostSegments: 0 });
});

test("a live playlist that the origin lets stay fresh is reloaded all the same", async () => {
  const { open, read, files, cache, wait, time } = setUp(
    { "a.m3u8": liveWindow(0, 5) },
    { headers: { "cache-control": "max-age=3600" } },
  );
  await cache.open("a.m3u8", wait);
  files["a.m3u8"] = liveWindow(50, 55);
  time.skipped += 10;
  const source = await open();
  expect((await read(source, source.firstIndex)).key).toBe("52.ts");
});

test("stale, missing, half-written and failed reloads neither end a live title nor repeat a segment", async () => {
  const { follow, read, files, reloaded } = setUp({ "a.m3u8": liveWindow(10, 13) });
  const next = read(await follow(), 3);
  for (const answer of [liveWindow(8, 11), 404, "#EXT", "#EXTM3U\n", 500]) {
    files["a.m3u8"] = answer;
    await reloaded();
  }
  files["a.m3u8"] = liveWindow(11, 14);
  expect(await next).toMatchObject({ key: "13.ts", index: 3, discontinuous: false });
});

test("live segments that have left the playlist or the origin are skipped and counted", async () => {
  const { follow, read, files } = setUp({ "a.m3u8": liveWindow(0, 3), "20.ts": 404 });
  const source = await follow();
  await read(source, 2);
  files["a.m3u8"] = liveWindow(20, 24);
  expect(await read(source, 3)).toMatchObject({ key: "21.ts", start: expect.closeTo(4.2), discontinuous: true });
  expect(source.lostSegments).toBe(18);
});

test("an encoder that restarts its numbering is joined, and positions go on rising", async () => {
  const { follow, read, files, time, reloaded } = setUp({ "a.m3u8": liveWindow(100, 103) });
  const source = await follow();
  const next = read(source, 3);
  files["a.m3u8"] = liveWindow(0, 2, { prefix: "new" });
  await reloaded();
  time.skipped += 1;
  files["a.m3u8"] = liveWindow(0, 5, { prefix: "new" });
  expect(await next).toMatchObject({ key: "new2.ts", index: 3, start: expect.closeTo(0.6), discontinuous: true });
  expect(await read(source, 4)).toMatchObject({ key: "new3.ts", discontinuous: false });
});

test("a live playlist that turns to SAMPLE-AES fails by name", async () => {
  const { follow, read, files } = setUp({ "a.m3u8": liveWindow(0, 3) });
  const source = await follow();
  files["a.m3u8"] = `${liveWindow(0, 3)}#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"\n#EXTINF:1,\n3.ts\n`;
  await expect(read(source, 3)).rejects.toThrow(/encrypted/);
});

test("a live playlist that has stopped is given up in the end", async () => {
  const { follow, read, time, reloaded } = setUp({ "a.m3u8": liveWindow(0, 3) });
  const next = read(await follow(), 3);
  await reloaded();
  time.skipped += MAX_LIVE_SILENCE;
  await expect(next).rejects.toThrow(/gained no segment/);
});

test("fifty sessions at the live edge share each reload, though the origin forbids caching and one leaves", async () => {
  const { follow, read, files, reloads, reloaded } = setUp(
    { "a.m3u8": liveWindow(0, 3) },
    { headers: { "cache-control": "no-store" } },
  );
  const [first, ...others] = await Promise.all(Array.from({ length: 50 }, () => follow()));
  const [before, since] = [reloads(), monotonic()];
  const leaving = new AbortController();
  const left = first.extent(3, { deadline: 0, signal: leaving.signal });
  const waiting = others.map((source) => read(source, 3));
  leaving.abort();
  await expect(left).rejects.toMatchObject({ name: "AbortError" });
  await reloaded();
  files["a.m3u8"] = liveWindow(1, 4);
  expect(new Set((await Promise.all(waiting)).map(({ key }) => key))).toEqual(new Set(["3.ts"]));
  // The interval is 0.1 s, and a reload takes at most two requests.
  expect(reloads() - before).toBeLessThanOrEqual(2 * Math.ceil((monotonic() - since) / 0.1 + 1));
});

test("a live playlist whose segments are all missing fails to open, and does not wait", async () => {
  const { follow } = setUp({ "a.m3u8": liveWindow(0, 3, { prefix: "missing" }) });
  await expect(follow()).rejects.toMatchObject({ code: "title-not-found" });
});
