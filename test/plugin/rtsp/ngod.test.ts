import { expect, test } from "vitest";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { ON_DEMAND_ID, setUpPlaylist } from "../../support/clients/rtsp.ts";
import { startOf, startRtspEdge, testReceiver } from "../../support/rtsp-edge.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const TITLES = {
  "ads-SPOT.ts": synthetic({ duration: 9.6, bitrate: 400_000, seed: 1 }),
  "films-FILM.ts": synthetic({ duration: 240, bitrate: 400_000, seed: 2 }),
};
const C1 = { Require: "com.comcast.ngod.c1" };

async function start(options = {}) {
  const started = await startRtspEdge(TITLES, { titleTemplate: "{provider}-{asset}.ts", ...options });
  const qam = await testReceiver({ host: "127.0.0.7" });
  const backOffice = await started.connect();
  const setUp = (items, bandwidth = 900_000) =>
    setUpPlaylist(backOffice, items, `destination=127.0.0.7;client_port=${qam.port};bandwidth=${bandwidth}`);
  return { ...started, qam, backOffice, setUp };
}

test("a back office sets up a playlist and leaves; a box steers it; the teardown tells where it stopped", async () => {
  const { edge, connect, rtsp, qam, backOffice, setUp } = await start();
  const { control, headers } = await setUp(["ads SPOT 0-0.96", "films FILM 48-"]);
  expect([control, headers.OnDemandSessionId]).toEqual([`${rtsp}/${backOffice.session}`, ON_DEMAND_ID]);
  expect(edge.sessions()).toMatchObject([{ metadata: { OnDemandSessionId: ON_DEMAND_ID } }]);
  expect(edge.stats().playout.bookedBitrate).toBe(900_000);
  backOffice.socket.end();
  await backOffice.closed();
  expect(qam.length).toBe(0);

  const box = await connect("127.0.0.3");
  box.session = backOffice.session;
  const parameters = async () =>
    (await box.ask("GET_PARAMETER", control, C1, "scale position\r\npresentation_state\r\n")).body;
  const pictures = () => framesIn(qam.bytes()).filter(({ kind }) => kind !== "A");
  await box.ask("PLAY", control, { ...C1, Range: "npt=0.000-", Scale: "1.000000" });
  await box.notice(2103);
  await qam.until(() => pictures().some(({ seed }) => seed === 2));
  expect(Math.abs(pictures().find(({ seed }) => seed === 2).frame / 25 - 48)).toBeLessThan(0.5);

  const wound = await box.ask("PLAY", control, { ...C1, Range: "npt=20-", Scale: "8.000000" });
  expect([Math.abs(startOf(wound) - 20) < 1, wound.headers.Scale]).toEqual([true, "8.000000"]);
  expect(await parameters()).toMatch(/^scale: 8\r\nposition: [\d.]+\r\npresentation_state: play\r\n$/);
  await qam.until(() => pictures().at(-1).frame / 25 > 72);

  const paused = startOf(await box.ask("PAUSE", control, { ...C1, Range: "npt=now-" }));
  expect(await parameters()).toContain(`position: ${paused.toFixed(3)}\r\npresentation_state: pause`);
  await qam.received(qam.length + 5 * 1316);
  await qam.until(() => Math.abs(paused - 0.96 + 48 - pictures().at(-1).frame / 25) < 3);

  const again = await connect();
  again.session = box.session;
  expect((await again.ask("PING", "", { Require: "com.comcast.ngod.r2" })).status).toBe(200);
  const stopped = await again.ask("TEARDOWN", "", { Reason: '200 "user pressed stop"' });
  const [item, position] = stopped.headers.StopPoint.split(" ").map(Number);
  expect(item).toBe(2);
  expect(position).toBeCloseTo(paused - 0.96 + 48, 0);
  expect((await box.notice(5402)).headers.OnDemandSessionId).toBe(ON_DEMAND_ID);
  expect(again.announcements).toEqual([]);
  expect(analyse(qam.bytes()).errors).toMatchObject({ "1.4": 0, "2.3b": 0 });
});

test("winding back to the start, and the edge's shutdown, are announced", async () => {
  const { edge, backOffice, setUp } = await start();
  const { control } = await setUp(["films FILM"]);
  await backOffice.ask("PLAY", control, { ...C1, Range: "npt=4-", Scale: "-16" });
  await backOffice.notice(2104);
  await edge.close();
  await backOffice.notice(5403);
});

test("a SETUP that cannot be served says why, and books nothing", async () => {
  const { edge, backOffice, setUp } = await start({ destinations: { network: "127.0.0.0/8", maxBitrate: "2M" } });
  expect((await setUp(["films FILM 0-"], 3_750_000)).status).toBe(453);
  expect((await setUp(["ads SPOT 0-", "films LOST 0-"])).status).toBe(404);
  expect((await setUp(["../films FILM 0-"])).status).toBe(403);
  expect((await setUp(["films FILM soon-"])).status).toBe(457);
  expect((await setUp(["films"])).status).toBe(400);
  expect((await setUp([])).status).toBe(400);
  expect([edge.stats().playout.bookedBitrate, edge.stats().rtsp.sessions, backOffice.session]).toEqual([
    0,
    0,
    undefined,
  ]);
});

test("an edge that is closed to viewers serves its back office's playlists, and nobody else's", async () => {
  const { connect, backOffice, setUp } = await start({ backOffice: "127.0.0.1", ignoreQuery: "*" });
  expect((await backOffice.ask("DESCRIBE", "films-FILM.ts")).status).toBe(403);
  expect((await setUp(["films FILM 0-"])).status).toBe(200);
  const { port } = await testReceiver({ host: "127.0.0.3" });
  expect((await setUpPlaylist(await connect("127.0.0.3"), ["films FILM 0-"], `client_port=${port}`)).status).toBe(403);
});

test("authorize is asked about every item, and a viewer's bandwidth is not believed", async () => {
  const authorize = ({ title }) => title.startsWith("ads");
  const { edge, connect, setUp } = await start({ backOffice: "127.0.0.1", authorize });
  expect((await setUp(["ads SPOT 0-", "films FILM 0-"])).status).toBe(403);
  const { port } = await testReceiver({ host: "127.0.0.3" });
  const own = await setUpPlaylist(await connect("127.0.0.3"), ["ads SPOT"], `client_port=${port};bandwidth=50000000`);
  expect(own.status).toBe(200);
  expect(edge.stats().playout.bookedBitrate).toBeLessThan(500_000);
});

test("a template that names no asset is refused at start", async () => {
  await expect(start({ titleTemplate: "{provider}/{Asset}.ts" })).rejects.toThrow(/titleTemplate: must have \{asset\}/);
});
