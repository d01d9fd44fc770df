import { expect, test, vi } from "vitest";
import { parsePlayseek, parseRange } from "../../../plugin/rtsp/protocol/range.ts";
import { DATED_EPOCH, datedSegments, datedWindow } from "../../support/media/hls.ts";
import { pacer } from "../../support/playout/channel.ts";
import { startRtspEdge, testReceiver } from "../../support/rtsp-edge.ts";
import { PATIENT } from "../../support/stage.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const TITLES = { ...datedSegments(30), "tv.m3u8": Buffer.from(datedWindow(0, 30)) };
const compact = (time: number) => new Date(time).toISOString().replace(/[-:]/g, "");
const pictureTimes = (media) => framesIn(media.bytes()).flatMap(({ kind, frame }) => (kind === "A" ? [] : frame / 25));

async function setUp({ connect }, target: string) {
  const [client, media] = [await connect(), await testReceiver()];
  const { status } = await client.ask("SETUP", target, { Transport: `MP2T/UDP;unicast;client_port=${media.port}` });
  async function firstPicture() {
    await media.until(() => pictureTimes(media).length > 0);
    return pictureTimes(media)[0];
  }
  const state = async () => (await client.ask("GET_PARAMETER", target, {}, "presentation_state")).body;
  return { status, media, firstPicture, state, play: (headers = {}) => client.ask("PLAY", target, headers) };
}

test("Range: clock= plays a live playlist from one time of day to another", async () => {
  const box = await setUp(await startRtspEdge(TITLES), "tv.m3u8");
  const reply = await box.play({ Range: "clock=20300101T000012.1Z-20300101T000013Z" });
  expect(reply.headers.Range).toMatch(/^clock=20300101T0000(12\.0|11\.9)\d\dZ-20300101T000013\.000Z$/);
  expect(await box.firstPicture()).toBe(12);
  await expect.poll(box.state, PATIENT).toContain("pause");
  expect(Math.max(...pictureTimes(box.media))).toBeGreaterThan(12.8);
});

test("playseek= plays a programme, and is no part of the title", async () => {
  const started = await startRtspEdge(TITLES);
  const box = await setUp(started, `tv.m3u8?playseek=${DATED_EPOCH / 1000 + 5}-20300101000006Z`);
  expect((await box.play({ Range: "npt=0-" })).status).toBe(200);
  expect(await box.firstPicture()).toBe(4.8);
  await expect.poll(box.state, PATIENT).toContain("pause");
  expect(started.edge.sessions()[0].sourceKey).toBe("tv.m3u8");
  await box.play();
  expect(await box.state()).toContain("play");
});

test("both reach back into a channel, and a channel's own guard holds", async () => {
  const started = await startRtspEdge({});
  const feed = started.edge.channels.publish("news", {}, (query) => query.includes("sign=good"));
  feed.write(pacer(synthetic({ bitrate: 400_000, duration: 31 }))(30));
  await started.edge.channels.get("news").untilReady();
  const ago = (seconds) => compact(Date.now() - seconds * 1000);
  for (const target of ["live/news", "live/news.ts?sign=bad", "live%2Fnews"])
    expect((await setUp(started, target)).status).not.toBe(200);
  const { window } = started.edge.channels.get("news");
  // Thirty seconds that come at once are indexed in turns, and the channel's clock steps with them.
  await expect.poll(() => window.end, PATIENT).toBeGreaterThan(29);
  const byQuery = await setUp(started, `live/news?sign=good&playseek=${compact(window.timeAt(10.3))}-`);
  await byQuery.play();
  expect(Math.abs((await byQuery.firstPicture()) - 10)).toBeLessThan(0.6);
  const byRange = await setUp(started, "live/news?sign=good");
  await byRange.play({ Range: `clock=${ago(3600)}-` });
  expect(await byRange.firstPicture()).toBeLessThan(1);
});

test("a time that cannot be read, or a title without times, is refused", async () => {
  const started = await startRtspEdge(TITLES);
  expect((await (await setUp(started, "0.ts")).play({ Range: "clock=20300101T000012Z-" })).status).toBe(457);
  for (const playseek of ["yesterday", "20301301000000-", "20300101000005-20300101000001"])
    expect((await setUp(started, `tv.m3u8?playseek=${playseek}`)).status).toBe(457);
});

test("without a zone, playseek is in the edge's local time and a range in UTC", ({ onTestFinished }) => {
  vi.stubEnv("TZ", "Asia/Shanghai");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(parsePlayseek("20300101080000-").from).toBe(DATED_EPOCH);
  expect(parseRange("Clock=20300101T000000-").clock.from).toBe(DATED_EPOCH);
});
