import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test, vi } from "vitest";
import { setUpPlaylist } from "../support/clients/rtsp.ts";
import { decodePictures } from "../support/media/pictures.ts";
import { startOf, startRtspEdge, testReceiver } from "../support/rtsp-edge.ts";
import { fixture } from "../support/synthetic.ts";

const C1 = { Require: "com.comcast.ngod.c1" };
const PATIENT = { timeout: 30_000, interval: 200 };
const FIELDS = ["rtsp.method", "rtsp.status", "sdp.session_attr", "rtcp.pt", "_ws.malformed", "rtcp.length_check.bad"];

/** Has Wireshark dissect what passes these ports on loopback. Gives the values of a field so far. */
function dissect(rtspPort, rtcpPort) {
  const capture = ["-n", "-l", "-i", "lo", "-f", `tcp port ${rtspPort} or udp port ${rtcpPort}`];
  const decode = ["-d", `tcp.port==${rtspPort},rtsp`, "-d", `udp.port==${rtcpPort},rtcp`, "-T", "fields"];
  const tshark = spawn("tshark", [...capture, ...decode, ...FIELDS.flatMap((field) => ["-e", field])], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const closed = once(tshark, "close");
  onTestFinished(() => tshark.kill() && closed);
  const rows = [];
  createInterface(tshark.stdout).on("line", (line) => rows.push(line.split("\t")));
  return (field) => rows.flatMap((row) => row[FIELDS.indexOf(field)].split(",")).filter(Boolean);
}

test("a back office and a box drive a playlist to its end, and Wireshark finds nothing malformed", async () => {
  const titles = { "ads-SPOT.ts": fixture("mpeg2-cbr"), "films-FILM.ts": fixture("mpeg2-cbr") };
  const { connect, rtsp } = await startRtspEdge(titles, { titleTemplate: "{provider}-{asset}.ts" });
  const [qam, media, reports] = [await testReceiver({ host: "127.0.0.7" }), await testReceiver(), await testReceiver()];
  const seen = dissect(new URL(rtsp).port, reports.port);
  const player = await connect();
  await vi.waitFor(async () => {
    await player.ask("OPTIONS");
    expect(seen("rtsp.method")).toContain("OPTIONS");
  }, PATIENT);

  // An ordinary player beside them puts the other SDP and RTCP on the wire.
  await player.ask("DESCRIBE", "ads-SPOT.ts");
  await player.ask("SETUP", "ads-SPOT.ts", { Transport: `RTP/AVP;unicast;client_port=${media.port}-${reports.port}` });
  await player.ask("PLAY", "ads-SPOT.ts", { Range: "npt=7-" });

  const backOffice = await connect();
  const destination = `destination=127.0.0.7;client_port=${qam.port};bandwidth=3750000`;
  const { control } = await setUpPlaylist(backOffice, ["ads SPOT 0-1", "films FILM 0-"], destination, "1");
  backOffice.socket.end();
  await backOffice.closed();

  const box = await connect("127.0.0.3");
  box.session = backOffice.session;
  const position = async () => Number((await box.ask("GET_PARAMETER", control, C1, "position\r\n")).body.slice(9));
  await box.ask("PLAY", control, { ...C1, Range: "npt=0.000-", Scale: "1.000000" });
  await box.notice(2103);
  expect((await box.ask("PLAY", control, { ...C1, Scale: "2.000000" })).headers.Scale).toBe("2.000000");
  await vi.waitFor(async () => expect(await position()).toBeGreaterThan(3), PATIENT);
  const paused = startOf(await box.ask("PAUSE", control, { ...C1, Range: "npt=now-" }));
  expect(await position()).toBe(paused);
  await box.ask("PLAY", control, { ...C1, Range: "npt=7.5-", Scale: "1.000000" });
  await box.notice(2101);
  box.socket.write("RTSP/1.0 200 OK\r\nCSeq: 2\r\n\r\n");

  const again = await connect();
  again.session = box.session;
  await again.ask("PING");
  const { StopPoint } = (await again.ask("TEARDOWN", "", { Reason: '200 "end of title"' })).headers;
  expect(StopPoint).toMatch(/^2 (7\.9|8\.0)\d+$/);

  const replies = [player, backOffice, box, again].flatMap((client) => client.replies.map(({ status }) => status));
  expect(new Set(replies)).toEqual(new Set([200]));
  await vi.waitFor(() => {
    const after = (method) => seen("rtsp.method").slice(seen("rtsp.method").indexOf(method));
    expect(new Set(after("DESCRIBE"))).toEqual(
      new Set(["DESCRIBE", "SETUP", "PLAY", "ANNOUNCE", "GET_PARAMETER", "PAUSE", "TEARDOWN"]),
    );
    expect(seen("rtsp.status").length).toBeGreaterThan(replies.length - player.replies.length + 3);
    expect(new Set(seen("rtcp.pt"))).toEqual(new Set(["200", "202", "203"]));
  }, PATIENT);
  expect(seen("sdp.session_attr")).toContain(`control:${control}`);
  expect([seen("_ws.malformed"), seen("rtcp.length_check.bad")]).toEqual([[], []]);

  const { numbers, errors } = decodePictures(qam.bytes());
  expect([numbers[0], numbers.at(-1), errors]).toEqual([0, 199, ""]);
});
