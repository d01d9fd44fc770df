import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { connectRtsp, setUpPlaylist } from "../../support/clients/rtsp.ts";
import { frameOrderOf } from "../../support/media/frame-order.ts";
import { apiOf, hearFrom, sendersOf, startPair, TITLES, wireFaultsOf } from "../../support/playout/handover.ts";
import { pcrErrorOf } from "../../support/playout/multiplex.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { closing, PATIENT } from "../../support/stage.ts";
import { framesIn } from "../../support/synthetic.ts";

const FILM = TITLES["film.ts"];
const follow = frameOrderOf(Object.values(TITLES));
const frameBreaksOf = (bytes) => follow()(bytes);

test("every kind of stream goes on from the next datagram, there and back, as one viewing", async () => {
  const { old, next, events, watch } = await startPair();
  const plain = await watch({ title: "film.ts", user: "ann" }, "udp");
  const others = {
    sought: await watch({ id: "sought", title: "film.ts", start: 100 }),
    padded: await watch({ id: "padded", title: "film.ts", padTo: 900_000 }),
    renumbered: await watch({
      id: "renumbered",
      title: "film.ts",
      service: { number: 7, name: "Seven" },
      pids: { video: 0x321 },
    }),
    looping: await watch({ id: "looping", items: [{ title: "spot.ts" }], loop: true }),
    paused: await watch({ title: "film.ts", start: 20, id: "paused" }),
  };
  const winding = await watch({ title: "film.ts", id: "winding" });
  const all = { plain, winding, ...others };
  await others.paused.session.pause();
  await winding.session.setScale(4);
  const before = plain.session.toJSON();

  const { status, body } = await old.api("POST", "handover", { to: apiOf(next) });
  expect([status, body]).toMatchObject([200, { edge: "next", sessions: 7 }]);
  expect(old.edge.sessions()).toEqual([]);
  expect((await old.api("GET", "health")).status).toBe(503);
  expect(next.edge.session(others.paused.id).state).toBe("paused");
  expect(next.edge.session(winding.id).scale).toBe(4);
  await Promise.all(Object.values(all).map(({ receiver }) => hearFrom(receiver, 2, 10)));

  await next.edge.handover(old.url);
  await old.edge.session(others.paused.id).resume();
  await Promise.all(Object.values(all).map(({ receiver }) => hearFrom(receiver, 3, 60)));
  for (const [name, { receiver }] of Object.entries(all))
    expect([sendersOf(receiver), ...wireFaultsOf(receiver)], name).toEqual([3]);
  for (const [name, { receiver }] of Object.entries(others)) expect(frameBreaksOf(receiver.bytes()), name).toEqual([]);
  expect(plain.receiver.bytes().equals(FILM.subarray(0, plain.receiver.length))).toBe(true);
  const wound = framesIn(winding.receiver.bytes())
    .filter(({ kind }) => kind === "I")
    .map(({ frame }) => frame);
  expect(wound).toEqual(wound.toSorted((a, b) => a - b));
  expect(wound.at(-1)).toBeGreaterThan(200);

  const last = await old.edge.session(plain.id).stop();
  await plain.receiver.received(last.sentBytes - 20 * 1316);
  expect(last).toMatchObject({ startedAt: before.startedAt, user: "ann", underruns: 0 });
  expect(Math.abs(last.sentBytes - plain.receiver.length)).toBeLessThan(20 * 1316);
  expect(last.playedSeconds).toBeCloseTo(last.position, 0);
  await sleep(0);
  expect(events.filter(({ session }) => session.id === plain.id).map(({ type }) => type)).toEqual(["started", "ended"]);
});

test("a multiplex moves with its programmes, and its option does not make it twice", async () => {
  const receiver = await closing(startReceiver({ protocol: "rtp" }));
  const multiplexes = { qam: { destination: receiver.destination, bitrate: 2_000_000 } };
  const stateFile = join(scratchFolder(), "state.json");
  const { old, next, start } = await startPair({ multiplexes, stateFile }, { standby: true, stateFile: undefined });
  const requests = [
    { title: "film.ts" },
    { title: "film.ts", start: 60 },
    { items: [{ title: "spot.ts" }], loop: true },
  ];
  const sessions = [];
  for (const request of requests) sessions.push(await old.edge.play({ ...request, multiplex: "qam" }));
  await expect.poll(() => sessions.every(({ sentBytes }) => sentBytes > 20_000), PATIENT).toBe(true);
  await sessions[1].pause();
  const { programs } = old.edge.multiplexes.get("qam").toJSON();
  const { tables } = old.edge.multiplexes.get("qam").state;
  await expect(next.edge.play({ title: "film.ts", multiplex: "qam" })).rejects.toThrow("Another edge sends");

  expect(await old.edge.handover(apiOf(next))).toMatchObject({ sessions: 3, multiplexes: 1 });
  await next.edge.session(sessions[1].id).resume();
  await old.edge.configure({ multiplexes: { qam: { ...multiplexes.qam, networkName: "reloaded" } } });
  await old.close();
  const again = await start({ name: "again" });
  await hearFrom(receiver, 2, 400);
  expect(again.edge.multiplexes.list()).toEqual([]);
  expect([sendersOf(receiver), ...wireFaultsOf(receiver), ...frameBreaksOf(receiver.bytes())]).toEqual([2]);
  expect(next.edge.multiplexes.get("qam").toJSON().programs).toEqual(programs);
  expect(next.edge.multiplexes.get("qam").state.tables).toBe(tables);
  for (const { pcrPid } of programs) expect(pcrErrorOf(receiver.bytes(), pcrPid, 2_000_000)).toBeLessThan(500e-9);
});

test("an RTSP session to a QAM keeps its id, also before its first PLAY, and a player stays", async () => {
  const { old, next } = await startPair({
    rtsp: "127.0.0.1:0",
    backOffice: "127.0.0.0/8",
    titleTemplate: "{asset}.ts",
  });
  async function setUp() {
    const qam = await closing(startReceiver({ host: "127.0.0.7" }));
    const backOffice = await connectRtsp(old.edge.urls.rtsp);
    const transport = `destination=127.0.0.7;client_port=${qam.port};bandwidth=900000`;
    const { control } = await setUpPlaylist(backOffice, ["ads spot", "films film"], transport);
    const box = Object.assign(await connectRtsp(next.edge.urls.rtsp), { session: backOffice.session });
    return { qam, backOffice, control, box };
  }
  const [playing, held] = [await setUp(), await setUp()];
  await playing.backOffice.ask("PLAY", playing.control);
  const player = await connectRtsp(old.edge.urls.rtsp);
  await player.ask("SETUP", `${old.edge.urls.rtsp}/film.ts`, { Transport: "RTP/AVP/TCP;unicast;interleaved=0-1" });

  await expect(old.edge.handover(apiOf(next))).rejects.toThrow(/moved: 2\. .* stay here: 1\. .*RTSP player/);
  expect(old.edge.sessions()).toHaveLength(1);
  expect((await playing.backOffice.ask("PAUSE", playing.control)).status).toBe(503);
  expect((await held.box.ask("PLAY", held.control)).status).toBe(200);
  await Promise.all([hearFrom(playing.qam, 2, 80), hearFrom(held.qam, 1)]);
  for (const { qam } of [playing, held]) expect([...wireFaultsOf(qam), ...frameBreaksOf(qam.bytes())]).toEqual([]);
  expect(playing.backOffice.announcements.map(({ headers }) => headers.Notice).join()).not.toMatch(/5\d\d\d /);
  expect((await playing.box.ask("TEARDOWN", playing.control)).status).toBe(200);
});

test("a live viewer moves to an edge that has the channel, though that one joined it later", async () => {
  const { old, next, watch } = await startPair();
  const feeds = [old.edge.channels.publish("news", { window: 60 })];
  const startedAt = performance.now();
  let at = 0;
  const timer = setInterval(() => {
    const to = Math.floor(((performance.now() - startedAt) * 50) / 188) * 188;
    for (const feed of feeds) feed.write(FILM.subarray(at, to));
    at = to;
  }, 20);
  await closing(Promise.resolve({ close: () => clearInterval(timer) }));
  await sleep(1000);
  feeds.push(next.edge.channels.publish("news", { window: 60 }));
  const { receiver, id } = await watch({ title: "live/news" });
  await old.edge.handover(apiOf(next));
  await hearFrom(receiver, 2, 80);
  expect([sendersOf(receiver), ...wireFaultsOf(receiver), ...frameBreaksOf(receiver.bytes())]).toEqual([2]);
  const { position, duration } = next.edge.session(id).toJSON();
  expect(duration - position).toBeGreaterThan(0);
});

test("a playlist of segments moves, and so does a stream that is paused after a seek", async () => {
  const segments = Array.from({ length: 30 }, (_, n) => [`${n}.ts`, FILM.subarray(n * 188 * 532, (n + 1) * 188 * 532)]);
  const playlist = `#EXTM3U\n#EXT-X-TARGETDURATION:2\n${segments.map(([name]) => `#EXTINF:2,\n${name}\n`).join("")}#EXT-X-ENDLIST\n`;
  const { old, next, watch } = await startPair(
    {},
    {},
    { ...TITLES, ...Object.fromEntries(segments), "a.m3u8": playlist },
  );
  const [hls, sought] = [await watch({ title: "a.m3u8" }), await watch({ title: "film.ts" })];
  await sought.session.pause();
  await sought.session.seek(100);
  await old.edge.handover(apiOf(next));
  await next.edge.session(sought.id).resume();
  await Promise.all([hls, sought].map(({ receiver }) => hearFrom(receiver, 2, 100)));
  expect([...wireFaultsOf(hls.receiver), ...frameBreaksOf(hls.receiver.bytes())]).toEqual([]);
  expect(wireFaultsOf(sought.receiver)).toEqual([]);
  // One for the picture and one for the sound, where the seek is.
  expect(frameBreaksOf(sought.receiver.bytes())).toHaveLength(2);
});
