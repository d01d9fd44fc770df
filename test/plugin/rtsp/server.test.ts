import { parse } from "sdp-transform";
import { expect, test, vi } from "vitest";
import { connectRtsp } from "../../support/clients/rtsp.ts";
import { startOf, startRtspEdge, testReceiver } from "../../support/rtsp-edge.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const short = synthetic({ duration: 0.96, bitrate: 500_000 });
const long = synthetic({ duration: 120, bitrate: 300_000 });
const TITLES = { "short.ts": short, "long.ts": long, "电影 #2.ts": short, "page.ts": Buffer.alloc(9000, "<html>") };
const TCP = { Transport: "RTP/AVP/TCP;unicast;interleaved=0-1" };
const PATIENT = { timeout: 40_000 };

const rtcpTypes = (packet) =>
  packet.length === 0 ? [] : [packet[1], ...rtcpTypes(packet.subarray(4 + 4 * packet.readUInt16BE(2)))];
const isBye = (packet) => rtcpTypes(packet).includes(203);
const rtpInfo = ({ headers }) => {
  const [, url, seq, timestamp] = /^url=(.*);seq=(\d+);rtptime=(\d+)$/.exec(headers["RTP-Info"]);
  return { url, seq: Number(seq), timestamp: Number(timestamp) };
};

test("a player gets the title's own bytes as RTP from server_port, then a BYE from the next port", async () => {
  const { connect, rtsp } = await startRtspEdge(TITLES);
  const [client, media, reports] = [await connect(), await testReceiver({ protocol: "rtp" }), await testReceiver()];

  expect((await client.ask("OPTIONS")).headers.Public).toContain("GET_PARAMETER");
  const described = await client.ask("DESCRIBE", "short.ts");
  expect(described.headers["Content-Base"]).toBe(`${rtsp}/short.ts/`);
  expect(described.body).toMatch(/^a=range:npt=0\.000-(0\.9|1\.0)\d+\r$/m);
  expect(parse(described.body).media).toMatchObject([{ protocol: "RTP/AVP", payloads: 33, control: "track1" }]);

  const Transport = `RTP/AVP;unicast;client_port=${media.port}-${reports.port}`;
  const { headers } = await client.ask("SETUP", "short.ts/track1", { Transport });
  const port = Number(/server_port=(\d+)/.exec(headers.Transport)[1]);
  expect(port % 2).toBe(0);
  expect(headers.Transport).toBe(`${Transport};server_port=${port}-${port + 1}`);
  expect(headers.Session).toMatch(/^[\da-f]{32};timeout=60$/);

  const { url, ...first } = rtpInfo(await client.ask("PLAY", "short.ts/", { Range: "npt=0.000-" }));
  expect((await media.received(short.length)).equals(short)).toBe(true);
  expect(url).toBe(`${rtsp}/short.ts/track1`);
  expect(media.datagrams[0]).toMatchObject({ fromPort: port, rtp: { ...first, payloadType: 33 } });

  await reports.until(() => reports.datagrams.some(({ payload }) => isBye(payload)));
  const { payload: bye, fromPort } = reports.datagrams.at(-1);
  expect([fromPort, rtcpTypes(bye)]).toEqual([port + 1, [200, 202, 203]]);
  const [ssrc, packets, octets] = [4, 20, 24].map((at) => bye.readUInt32BE(at));
  expect([ssrc, packets, octets]).toEqual([media.datagrams[0].rtp.ssrc, media.datagrams.length, short.length]);
  expect((await client.ask("TEARDOWN", "short.ts/")).status).toBe(200);
  expect(client.announcements).toEqual([]);
});

test("over TCP the same bytes follow the reply to PLAY, and the BYE comes last", async () => {
  const client = await (await startRtspEdge(TITLES)).connect();
  await client.ask("SETUP", "short.ts/track1", { Transport: "RTP/AVP/TCP;unicast;interleaved=4-5" });
  const { seq } = rtpInfo(await client.ask("PLAY", "short.ts"));
  await client.until(() => client.frames.find(({ channel, packet }) => channel === 5 && isBye(packet)));
  const media = client.frames.filter(({ channel }) => channel === 4);
  expect([media[0].afterReplies, media[0].packet.readUInt16BE(2)]).toEqual([2, seq]);
  expect(Buffer.concat(media.map(({ packet }) => packet.subarray(12))).equals(short)).toBe(true);
});

test.each([
  ["after a pause", true],
  ["while playing", false],
])("a seek %s states the keyframe's time and first packet, and keeps the title's timestamps", async (_, pause) => {
  const client = await (await startRtspEdge(TITLES)).connect();
  await client.ask("SETUP", "long.ts", TCP);
  await client.ask("PLAY", "long.ts");
  await client.until(() => client.frames.length > 5);
  if (pause) await client.ask("PAUSE", "long.ts");
  const played = await client.ask("PLAY", "long.ts", { Range: "npt=0:01:30.2-" });
  expect(Math.abs(startOf(played) - 90.2)).toBeLessThan(1);

  const since = () => client.frames.filter((f) => f.channel === 0 && f.afterReplies === client.replies.length);
  await client.until(() => since().length > 15);
  const { seq, timestamp } = rtpInfo(played);
  expect([since()[0].packet.readUInt16BE(2), since()[0].packet.readUInt32BE(4)]).toEqual([seq, timestamp]);
  const picture = framesIn(Buffer.concat(since().map((f) => f.packet.subarray(12)))).find(({ kind }) => kind !== "A");
  expect(picture.kind).toBe("I");
  expect(Math.abs(picture.frame / 25 - startOf(played))).toBeLessThan(0.2);
  expect(picture.pts).toBe(framesIn(long).find(({ kind, frame }) => kind === "I" && frame === picture.frame).pts);
});

test("a second PLAY, an empty SET_PARAMETER and a range past the end leave the stream playing", async () => {
  const { connect, edge } = await startRtspEdge(TITLES);
  const client = await connect();
  await client.ask("SETUP", "long.ts", TCP);
  const statuses = [];
  for (const [method, headers] of [["PLAY"], ["PLAY"], ["SET_PARAMETER"], ["PLAY", { Range: "npt=500-" }]])
    statuses.push((await client.ask(method, "long.ts", headers)).status);
  expect(statuses).toEqual([200, 200, 200, 457]);
  const before = client.frames.length;
  await client.until(() => client.frames.length > before + 3);
  expect(edge.sessions()[0].state).toBe("playing");
});

test("a range with an end pauses there", async () => {
  const { connect, edge } = await startRtspEdge(TITLES);
  const client = await connect();
  await client.ask("SETUP", "long.ts", TCP);
  expect((await client.ask("PLAY", "long.ts", { Range: "npt=0-0.5" })).headers.Range).toMatch(/-0\.500$/);
  await vi.waitFor(() => expect(edge.sessions()[0].state).toBe("paused"), PATIENT);
  expect(edge.sessions()[0].position).toBeGreaterThanOrEqual(0.5);
});

test("an IPTV box gets the first transport known, bare TS, its words for ranges, and a notice at the end", async () => {
  const client = await (await startRtspEdge(TITLES)).connect();
  const Transport = "X/NEW;unicast,MP2T/RTP/UDP;multicast,MP2T/TCP;unicast;client_address=192.0.2.9,MP2T/UDP";
  const { headers } = await client.ask("SETUP", "long.ts", { Transport });
  expect(headers.Transport).toBe("MP2T/TCP;unicast;client_address=192.0.2.9;interleaved=0-1");
  const play = (Range, Scale) => client.ask("PLAY", "long.ts", { Range, Scale });

  const now = await play("npt=now-");
  expect([startOf(now), now.headers["RTP-Info"]]).toEqual([0, undefined]);
  expect((await client.until(() => client.frames[0])).packet.equals(long.subarray(0, 1316))).toBe(true);
  const back = await play("npt=end-", "-32");
  expect([startOf(back) > 118, Number(back.headers.Scale)]).toEqual([true, -32]);
  expect(startOf(await play("npt=beginning-"))).toBeLessThan(0.5);
  expect((await play("clock=20270102T100000Z-")).status).toBe(457);
  await play("npt=end-");
  await client.notice(2101);
});

test("after the end, a PLAY with a range plays again, and one without is refused", async () => {
  const client = await (await startRtspEdge(TITLES)).connect();
  await client.ask("SETUP", "short.ts", { Transport: "MP2T/TCP" });
  await client.ask("PLAY", "short.ts");
  await client.notice(2101);
  expect((await client.ask("PLAY", "short.ts")).status).toBe(455);
  expect((await client.ask("PLAY", "short.ts", { Range: "npt=0-" })).status).toBe(200);
  await client.until(() => client.announcements.length === 2);
  expect(Buffer.concat(client.frames.map(({ packet }) => packet)).equals(Buffer.concat([short, short]))).toBe(true);
});

test("two sessions on one connection get channels of their own, and end with it", async () => {
  const { connect, edge } = await startRtspEdge(TITLES);
  const client = await connect();
  await client.ask("SETUP", "long.ts", TCP);
  const second = await client.ask("SETUP", "long.ts", { ...TCP, Session: undefined });
  expect(second.headers.Transport).toBe("RTP/AVP/TCP;unicast;interleaved=2-3");
  client.socket.destroy();
  await vi.waitFor(() => expect(edge.sessions().map(({ state }) => state)).toEqual(["ended", "ended"]), PATIENT);
});

test("a listener on IPv6 sends bare UDP to its client", async () => {
  const { rtsp } = await startRtspEdge(TITLES, { rtsp: "[::1]:0" });
  const [client, media] = [await connectRtsp(rtsp), await testReceiver({ host: "::1" })];
  await client.ask("SETUP", "short.ts", { Transport: `RAW/RAW/UDP;unicast;client_port=${media.port}` });
  await client.ask("PLAY", "short.ts");
  expect((await media.received(1316)).subarray(0, 1316).equals(short.subarray(0, 1316))).toBe(true);
});

test("requests work when pipelined, sent a byte at a time, and followed by the end of input", async () => {
  const { connect, rtsp } = await startRtspEdge(TITLES);
  const client = await connect();
  for (const byte of `describe ${rtsp}/short.ts RTSP/1.0\ncseq: 0\n\n`)
    await new Promise((resolve) => client.socket.write(byte, () => setImmediate(resolve)));
  const numbers = [...Array(3000).keys()];
  const rest = numbers.slice(1).map((n) => `OPTIONS * RTSP/1.0\r\nCSEQ:${n}\r\n\r\n`);
  client.socket.end(rest.join(""));
  await client.closed();
  expect(client.replies.map(({ status, headers }) => `${status} ${headers.CSeq}`)).toEqual(
    numbers.map((n) => `200 ${n}`),
  );
});

test("each mistake gets its status and its cause, and the connection goes on", async () => {
  const client = await (await startRtspEdge(TITLES)).connect();
  for (const [status, cause, ...request] of [
    [404, "missing.ts", "DESCRIBE", "missing.ts"],
    [403, "title-not-allowed", "DESCRIBE", "%2e%2e/short.ts"],
    [415, "not-transport-stream", "SETUP", "page.ts", TCP],
    [461, "client_port", "SETUP", "short.ts", { Transport: "RTP/AVP;unicast" }],
    [461, "client_port", "SETUP", "short.ts", { Transport: "RTP/AVP;client_port=70000" }],
    [461, "unicast", "SETUP", "short.ts", { Transport: "RTP/AVP/TCP;mode=record" }],
    [462, "IP address", "SETUP", "short.ts", { Transport: "MP2T/UDP;destination=127.0.0.9:9?ttl=1;client_port=9" }],
    [454, "Session header", "PLAY", "short.ts"],
    [454, "no such session", "PLAY", "short.ts", { Session: "1234" }],
    [551, "Require", "OPTIONS", "", { Require: "org.example.new" }],
    [501, "DESCRIBE", "RECORD"],
    [451, "can be set", "SET_PARAMETER", "", {}, "volume: 11"],
    [200, "", "SETUP", "short.ts", TCP],
    [455, "one track", "SETUP", "short.ts", TCP],
    [400, "Scale", "PLAY", "short.ts", { Scale: "fast" }],
    [451, "position", "GET_PARAMETER", "", {}, "volume"],
  ])
    expect(await client.ask(...request), request.join()).toMatchObject({
      status,
      body: expect.stringContaining(cause),
    });
});

test("a client outside backOffice may send only to itself, and the back office only to destinations", async () => {
  const { connect } = await startRtspEdge(TITLES, { backOffice: "127.0.0.2", destinations: "127.0.0.8/30" });
  const setUp = async (from, to) => {
    const { port } = await testReceiver({ host: to });
    const Transport = `MP2T/UDP;unicast;destination=${to};client_port=${port}`;
    return (await (await connect(from)).ask("SETUP", "long.ts", { Transport })).status;
  };
  expect(await setUp("127.0.0.3", "127.0.0.3")).toBe(200);
  expect(await setUp("127.0.0.3", "127.0.0.9")).toBe(403);
  expect(await setUp("127.0.0.2", "127.0.0.9")).toBe(200);
  expect(await setUp("127.0.0.2", "127.0.0.4")).toBe(403);
});

test("authorize sees the plain title, the query, the client and its headers, for DESCRIBE and SETUP", async () => {
  const authorize = vi.fn(({ query }) => query === "pass=1");
  const { connect, logs, edge } = await startRtspEdge(TITLES, { authorize, ignoreQuery: "pass" });
  const client = await connect("127.0.0.3");
  expect((await client.ask("DESCRIBE", "short.ts")).status).toBe(403);
  expect((await client.ask("SETUP", "short.ts", TCP)).status).toBe(403);
  for (const url of ["电影 %232.ts?pass=1/track1", "%E7%94%B5%E5%BD%B1%20%232.ts/track1?pass=1"]) {
    expect((await client.ask("SETUP", url, { ...TCP, Session: undefined, "X-Card": "7" })).status).toBe(200);
    expect(authorize.mock.lastCall[0]).toMatchObject({
      kind: "rtsp",
      title: "电影 #2.ts",
      clientAddress: "127.0.0.3",
      headers: { "x-card": "7" },
    });
  }
  expect(JSON.stringify([logs, edge.sessions()])).not.toContain(client.session);

  authorize.mockRejectedValue(new Error("the database's password is wrong"));
  expect(await client.ask("DESCRIBE", "short.ts")).toMatchObject({
    status: 500,
    body: expect.not.stringContaining("password"),
  });
});

test("a growing title is described and played with no end", async () => {
  const client = await (await startRtspEdge(TITLES, { growing: "long.ts" })).connect();
  expect((await client.ask("DESCRIBE", "long.ts")).body).toContain("a=range:npt=0.000-\r\n");
  await client.ask("SETUP", "long.ts", { Transport: "MP2T/TCP" });
  expect((await client.ask("PLAY", "long.ts")).headers.Range).toMatch(/^npt=[\d.]+-$/);
});
