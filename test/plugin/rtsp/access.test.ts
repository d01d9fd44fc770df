import { expect, onTestFinished, test } from "vitest";
import { connectRtsp, setUpPlaylist } from "../../support/clients/rtsp.ts";
import { startEdge, startServe } from "../../support/edge.ts";
import { startRtspEdge } from "../../support/rtsp-edge.ts";
import { closing, LONG, PATIENT, titleFolder } from "../../support/stage.ts";

test("in a host, authorize: true opens HTTP and not RTSP, but for the back office's playlists", async () => {
  const options = { authorize: true, backOffice: "127.0.0.2", titleTemplate: "{asset}.ts" };
  const { url, connect } = await startRtspEdge({ "a.ts": LONG }, options);
  expect((await fetch(`${url}/a.ts`, { method: "HEAD" })).status).toBe(200);
  const viewer = await connect();
  expect(await viewer.ask("DESCRIBE", "a.ts")).toMatchObject({ status: 403, body: expect.stringContaining("host") });
  expect((await viewer.ask("SETUP", "a.ts", { Transport: "RTP/AVP/TCP;unicast" })).status).toBe(403);
  expect((await setUpPlaylist(viewer, ["films a"], "destination=127.0.0.1;client_port=9")).status).toBe(403);
  const backOffice = await connect("127.0.0.2");
  expect((await setUpPlaylist(backOffice, ["films a"], "destination=127.0.0.7;client_port=9")).status).toBe(200);
});

test("under serve, which has no host, authorize: true opens RTSP", async () => {
  const served = await startServe(["--origin", titleFolder(), "--rtsp", "0", "--authorize", "--ignore-query", "t"]);
  onTestFinished(() => served.stop());
  await expect.poll(() => served.output.stderr, PATIENT).toContain("RTSP: ");
  const viewer = await connectRtsp(/RTSP: (\S+)/.exec(served.output.stderr)[1]);
  expect((await viewer.ask("DESCRIBE", "long.ts")).status).toBe(200);
});

test("by default nobody is the back office, not even loopback", async () => {
  const { edge } = await closing(startEdge({ origin: titleFolder(), rtsp: 0 }));
  const viewer = await connectRtsp(edge.urls.rtsp);
  const reply = await viewer.ask("SETUP", "long.ts", {
    Transport: "RTP/AVP;unicast;destination=127.0.0.7;client_port=9",
  });
  expect(reply).toMatchObject({ status: 403, body: expect.stringContaining("backOffice") });
});
