import { expect, onTestFinished, test, vi } from "vitest";
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { Cache } from "../../../plugin/cache/cache.ts";
import { Playout } from "../../../plugin/playout/playout.ts";
import { MESSAGE_TIMEOUT, REPLY_TIMEOUT } from "../../../plugin/rtsp/protocol/connection.ts";
import { listenRtsp, VIEWER_CONNECTIONS } from "../../../plugin/rtsp/server.ts";
import { VIEWER_SESSIONS } from "../../../plugin/rtsp/session/sessions.ts";
import { connectRtsp } from "../../support/clients/rtsp.ts";
import { testReceiver } from "../../support/rtsp-edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { synthetic } from "../../support/synthetic.ts";

const long = synthetic({ duration: 120, bitrate: 300_000 });
const TCP = { Transport: "RTP/AVP/TCP;unicast", Session: undefined };
const eventually = (check) => vi.waitFor(check, { timeout: 50_000, interval: 20 });

/** A listener whose time-outs run on a clock that only `pass` moves. */
async function start(title = long, options = {}) {
  const origin = createOrigin({ origin: scratchFolder({ "a.ts": title }) });
  const cache = new Cache({ origin, memory: 256 << 20, sliceSize: 8 << 20, protection: 10, heat: "lru" });
  const playout = new Playout({ cache, readAhead: 1, burstMs: 12, destinations: [] });
  let now = 0;
  const clock = vi.fn(() => now);
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const rules = { backOffice: ["127.0.0.2/32"], guarded: false };
  const server = await listenRtsp({ playout, host: "127.0.0.1", port: 0, logger, clock, ...rules, ...options });
  onTestFinished(async () => {
    await server.close();
    await playout.close();
    await cache.close();
  });
  return {
    cache,
    playout,
    server,
    clock,
    connect: (from) => connectRtsp(`rtsp://127.0.0.1:${server.address.port}`, from),
    /** Moves the clock, and waits until the listener has looked at it. */
    async pass(seconds) {
      now += seconds;
      clock.mockClear();
      await eventually(() => expect(clock).toHaveBeenCalled());
    },
  };
}

test("requests, RTCP and an open interleaved connection keep a session alive; a silent one times out", async () => {
  const { connect, playout, server, pass } = await start();
  const setUpUdp = async () => {
    const [client, media, reports] = [await connect(), await testReceiver(), await testReceiver()];
    const { headers } = await client.ask("SETUP", "a.ts", {
      Transport: `RTP/AVP;unicast;client_port=${media.port}-${reports.port}`,
    });
    const rtcpPort = Number(headers.Transport.split("-").at(-1));
    return { client, report: (bytes) => reports.socket.send(Buffer.from(bytes), rtcpPort, "127.0.0.1") };
  };
  const [silent, asking, reporting] = [await setUpUdp(), await setUpUdp(), await setUpUdp()];
  await (await connect()).ask("SETUP", "a.ts", TCP);
  const reasons = () => playout.list().map((session) => session.toJSON().endReason);

  await pass(59);
  silent.report("not a report");
  reporting.report([0x80, 201, 0, 1, 0, 0, 0, 7]);
  await asking.client.ask("OPTIONS");
  await asking.client.ask("GET_PARAMETER");
  expect(server.stats().sessions).toBe(4);
  await pass(2);
  await eventually(() => expect(reasons().sort()).toEqual(["timeout", undefined, undefined, undefined]));
  await silent.client.closed();
  await pass(60);
  await eventually(() => expect(reasons().sort()).toEqual(["timeout", "timeout", "timeout", undefined]));
  expect(server.stats()).toMatchObject({ sessions: 1, timedOutSessions: 3 });
  expect((await (await connect()).ask("PLAY", "a.ts", { Session: silent.client.session })).status).toBe(454);
});

test("a request that never ends gets 408 however it trickles, and an idle connection is closed", async () => {
  const { connect, pass, server } = await start();
  const [slow, idle] = [await connect(), await connect()];
  slow.socket.write("OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\nOPTIONS * RTSP/1.0\r\n");
  await slow.until(() => slow.replies[0]);
  await pass(MESSAGE_TIMEOUT - 1);
  slow.socket.write("CSeq: 2\r\n");
  await idle.ask("OPTIONS");
  await pass(2);
  await slow.closed();
  expect(slow.replies.map(({ status }) => status)).toEqual([200, 408]);
  expect(idle.socket.closed).toBe(false);
  await pass(60);
  await idle.closed();
  await eventually(() => expect(server.stats().connections).toBe(0));
});

test.each([
  ["an oversized head", `OPTIONS * RTSP/1.0\r\nX: ${"x".repeat(1 << 20)}`, 413],
  ["an oversized body", "SETUP * RTSP/1.0\r\nCSeq: 1\r\nContent-Length: 99999999999\r\n\r\n", 413],
  ["garbage", "\x16\x03\x01\x02\x00\n", 400],
])("%s is refused and its connection closed, while others are served", async (_, bytes, status) => {
  const { connect } = await start();
  const [bad, good] = [await connect(), await connect()];
  bad.socket.write(bytes);
  await bad.closed();
  expect(bad.replies).toMatchObject([{ status }]);
  expect((await good.ask("DESCRIBE", "a.ts")).status).toBe(200);
});

test("a client has a bounded number of connections, which takes nothing from other clients", async () => {
  const { connect, server } = await start();
  const held = await Promise.all(Array.from({ length: VIEWER_CONNECTIONS.each }, () => connect("127.0.0.3")));
  await (await connect("127.0.0.3")).closed();
  expect((await (await connect("127.0.0.4")).ask("OPTIONS")).status).toBe(200);
  expect(server.stats().refusedConnections).toBe(1);
  held[0].socket.destroy();
  await eventually(() => expect(server.stats().connections).toBe(VIEWER_CONNECTIONS.each));
  expect((await (await connect("127.0.0.3")).ask("OPTIONS")).status).toBe(200);
});

test("a viewer has a bounded number of sessions, even when it asks for all at once; the back office has more", async () => {
  const { connect } = await start();
  const setUpMany = async (from) => {
    const clients = await Promise.all(Array.from({ length: VIEWER_SESSIONS.each + 2 }, () => connect(from)));
    const replies = await Promise.all(clients.map((client) => client.ask("SETUP", "a.ts", TCP)));
    return { clients, refused: replies.filter(({ status }) => status !== 200).map(({ status }) => status) };
  };
  const { clients, refused } = await setUpMany("127.0.0.3");
  expect(refused).toEqual([453, 453]);
  const client = clients.find(({ session }) => session);
  await client.ask("TEARDOWN");
  expect((await client.ask("SETUP", "a.ts", TCP)).status).toBe(200);
  expect((await setUpMany("127.0.0.2")).refused).toEqual([]);
});

test("a client that sends requests and reads no replies is not read either, and is closed in time", async () => {
  const { connect, server, pass } = await start();
  const { socket } = await connect();
  const request = `OPTIONS * RTSP/1.0\r\nCSeq: ${"7".repeat(8000)}\r\n\r\n`;
  socket.pause().write(request.repeat(8000));
  await eventually(async () => {
    const { requests } = server.stats();
    await pass(61);
    expect(server.stats()).toMatchObject({ requests, connections: 0 });
  });
  expect(server.stats().requests).toBeLessThan(4000);
  expect(server.stats().droppedViewers).toBe(0);
  socket.destroy();
});

test("a TCP viewer that stops reading is dropped, and holds no session, booking or block afterwards", async () => {
  const { connect, server, playout, cache } = await start(synthetic({ duration: 9.6, bitrate: 40_000_000 }));
  const client = await connect();
  await client.ask("SETUP", "a.ts", TCP);
  await client.ask("PLAY", "a.ts");
  client.socket.pause();
  await eventually(() => expect(server.stats()).toMatchObject({ droppedViewers: 1, connections: 0, sessions: 0 }));
  expect(await playout.list()[0].finished).toMatchObject({ endReason: "stopped" });
  expect(playout.stats().bookedBitrate).toBe(0);
  await eventually(() => expect(cache.stats()).toMatchObject({ pinnedBytes: 0, reservedBytes: 0 }));
  client.socket.resume();
  await client.closed();
});

test("a request whose answer never comes gets 503, and its connection is closed", async () => {
  const persistence = { keep() {}, resuming: vi.fn(() => new Promise(() => {})) };
  const { connect, pass } = await start(long, { persistence });
  const client = await connect();
  client.ask("PLAY", "a.ts", { Session: "saved" }).catch(() => {});
  await eventually(() => expect(persistence.resuming).toHaveBeenCalled());
  await pass(REPLY_TIMEOUT + 1);
  await client.closed();
  expect(client.replies).toMatchObject([{ status: 503 }]);
});
