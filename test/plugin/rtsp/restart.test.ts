import { chmodSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connectRtsp, ON_DEMAND_ID, setUpPlaylist } from "../../support/clients/rtsp.ts";
import { startServe } from "../../support/edge.ts";
import { startOf, startRtspEdge, testReceiver } from "../../support/rtsp-edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, PATIENT } from "../../support/stage.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const TITLES = {
  "SPOT.ts": synthetic({ duration: 9.6, bitrate: 400_000, seed: 1 }),
  "FILM.ts": synthetic({ duration: 240, bitrate: 400_000, seed: 2 }),
};
const picturesIn = (bytes) => framesIn(bytes).filter(({ kind }) => kind !== "A");
const saved = (stateFile) => JSON.parse(readFileSync(stateFile, "utf8")).sessions;
const setUp = (backOffice, qam) =>
  setUpPlaylist(
    backOffice,
    ["ads SPOT", "films FILM"],
    `destination=127.0.0.7;client_port=${qam.port};bandwidth=900000`,
  );

/** An edge with a playlist set up, and a way to start the next one with a box that knows the session. */
async function start() {
  const options = { titleTemplate: "{asset}.ts", stateFile: join(scratchFolder(), "state.json") };
  const first = await startRtspEdge(TITLES, options);
  const qam = await testReceiver({ host: "127.0.0.7" });
  const backOffice = await first.connect();
  const { control } = await setUp(backOffice, qam);
  async function restart(before, changes = {}) {
    await before.close();
    const next = await startRtspEdge(TITLES, { ...options, ...changes });
    return {
      ...next,
      box: next.rtsp && Object.assign(await next.connect("127.0.0.3"), { session: backOffice.session }),
    };
  }
  return { ...options, first, qam, backOffice, control, restart };
}

test("after an upgrade a playlist goes on to its QAM as booked, and is steered and torn down as before", async () => {
  const { first, qam, backOffice, control, restart, stateFile } = await start();
  await backOffice.ask("PLAY", control, { Range: "npt=60-200" });
  await qam.received(10_000);
  await first.edge.drain({ timeout: 0 });
  expect((await backOffice.ask("TEARDOWN", control)).status).toBe(503);
  expect(backOffice.announcements.map(({ headers }) => headers.Notice).join()).not.toContain("5403");
  const [{ session: before }] = saved(stateFile);

  const { edge, box, logs } = await restart(first);
  const sent = qam.length;
  const { body, headers } = await box.ask("GET_PARAMETER", control, {}, "presentation_state");
  expect([body, headers.OnDemandSessionId]).toEqual(["presentation_state: play\r\n", ON_DEMAND_ID]);
  expect(edge.sessions()).toMatchObject([{ id: before.id, item: 1, startedAt: before.startedAt, bitrate: 900_000 }]);
  const { seed, frame } = picturesIn((await qam.received(sent + 30_000)).subarray(sent)).at(-1);
  expect([seed, frame / 25 > before.position - 1]).toEqual([2, true]);
  await edge.drain({ timeout: 0 });
  expect(saved(stateFile)[0].rtsp.until).toBe(200);
  expect(JSON.stringify(logs)).not.toContain(box.session);

  const third = await restart(edge);
  expect(startOf(await third.box.ask("PLAY", control, { Range: "npt=0-" }))).toBeLessThan(5);
  await qam.until(() => picturesIn(qam.bytes()).some((picture) => picture.seed === 1));
  await third.box.ask("PAUSE", control);
  expect((await third.box.ask("TEARDOWN", control)).headers.StopPoint).toMatch(/^\d [\d.]+$/);
  await third.close();
  expect([saved(stateFile), third.edge.stats().playout.bookedBitrate]).toEqual([[], 0]);
});

test("one that has not been played sends nothing until it is, and one played again after its end is kept too", async () => {
  const { first, qam, control, restart } = await start();
  const second = await restart(first);
  expect((await second.box.ask("GET_PARAMETER", control, {}, "presentation_state")).body).toContain("pause");
  expect(qam.length).toBe(0);
  await second.box.ask("PLAY", control, { Range: "npt=end-" });
  await second.box.notice(2101);
  await second.box.ask("PLAY", control, { Range: "npt=100-" });
  const paused = startOf(await second.box.ask("PAUSE", control));

  const { box } = await restart(second);
  expect(Math.abs(startOf(await box.ask("PLAY", control)) - paused)).toBeLessThan(1);
  await qam.received(qam.length + 10_000);
});

test("a box that is back before the origin waits for its session", async () => {
  const { first, control, restart } = await start();
  const origin = await closing(startOrigin(TITLES));
  origin.fault = () => origin.requests.length === 1 && { status: 401 };
  const { box } = await restart(first, { origin: origin.url });
  expect((await box.ask("PLAY", control)).status).toBe(200);
});

test.each([
  [{ destinations: "127.0.0.1" }, "destination-not-allowed"],
  [{ backOffice: "127.0.0.9" }, "destination-not-allowed"],
  [{ rtsp: undefined }, "invalid-option"],
])("with %o, the next edge ends the session and sends nothing", async (changes, code) => {
  const { first, restart, stateFile } = await start();
  const { edge, logs } = await restart(first, changes);
  await expect.poll(() => logs, PATIENT).toMatchObject([{ type: "ended", session: { error: { code } } }]);
  await expect.poll(() => saved(stateFile), PATIENT).toEqual([]);
  expect(edge.sessions()).toEqual([]);
});

test("a player's session is not saved, and only the edge's user can read those that are", async () => {
  const { first, stateFile } = await start();
  const player = await first.connect();
  const Transport = `RTP/AVP;unicast;client_port=${(await testReceiver()).port}`;
  expect((await player.ask("SETUP", "FILM.ts", { Transport })).status).toBe(200);
  await first.close();
  expect(saved(stateFile)).toHaveLength(1);
  writeFileSync(`${stateFile}.tmp`, "");
  for (const path of [stateFile, `${stateFile}.tmp`]) chmodSync(path, 0o644);
  await startRtspEdge(TITLES, { stateFile });
  expect(statSync(stateFile).mode & 0o777).toBe(0o600);
});

test("a playlist outlives SIGKILL", { timeout: 90_000 }, async () => {
  const stateFile = join(scratchFolder(), "state.json");
  const args = ["--origin", scratchFolder(TITLES), "--state-file", stateFile, "--title-template", "{asset}.ts"];
  async function serve() {
    const { stop, output } = await startServe([...args, "--back-office", "127.0.0.1", "--rtsp", "127.0.0.1:0"]);
    onTestFinished(async () => void (await stop()));
    const url = () => /rtsp:\/\/[\d.:]+/.exec(output.stderr)?.[0];
    await expect.poll(url, PATIENT).toBeDefined();
    return { stop, client: await connectRtsp(url()) };
  }
  const qam = await testReceiver({ host: "127.0.0.7" });
  const first = await serve();
  const { control } = await setUp(first.client, qam);
  await first.client.ask("PLAY", control, { Range: "npt=60-" });
  await expect.poll(() => saved(stateFile)[0]?.session, PATIENT).toMatchObject({ state: "playing", item: 1 });
  await first.stop("SIGKILL");

  const { client } = await serve();
  await qam.received(qam.length + 30_000);
  const { headers } = await client.ask("TEARDOWN", control, { Session: first.client.session });
  const [item, position] = headers.StopPoint.split(" ").map(Number);
  expect([item, position > 49]).toEqual([2, true]);
});
