// ffmpeg publishes RTMP to a real node-media-server, and the stream is a channel.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { slicecast } from "../../../plugin/hosts/node-media-server.ts";
import { createEdge } from "../../../plugin/index.ts";
import { connectRtsp } from "../../support/clients/rtsp.ts";
import { decodePictures } from "../../support/media/pictures.ts";
import { errorsIn } from "../../support/media/soundness.ts";
import { testReceiver } from "../../support/rtsp-edge.ts";
import { scratchFolder } from "../../support/scratch.ts";

const SECRET = "play-secret";
const FPS = 25;
const WAIT = { timeout: 90_000, interval: 200 };
const sign = (path, expiry = Math.floor(Date.now() / 1000) + 600) =>
  `?sign=${expiry}-${createHash("md5").update(`${path}-${expiry}-${SECRET}`).digest("hex")}`;
const words = (text) => text.trim().split(/\s+/);

/** Each picture shows its number in 16 bars. */
function encode(folder) {
  const bars = `color=s=16x2:r=${FPS},format=gray,geq=255*mod(floor(N/pow(2\\,15-X))\\,2),scale=128:32:flags=neighbor`;
  const codecs = "-t 150 -pix_fmt yuv420p -c:v libx264 -preset ultrafast -bf 2 -g 50 -c:a aac -aac_coder fast -b:a 16k";
  execFileSync("ffmpeg", words(`-v error -f lavfi -i ${bars} -f lavfi -i sine=r=8000 ${codecs} source.flv`), {
    cwd: folder,
  });
}

async function startServer(folder) {
  const edge = await createEdge({
    origin: folder,
    memory: "64MiB",
    rtsp: "127.0.0.1:0",
    authorize: () => true,
    destinations: ["127.0.0.0/8"],
  });
  const NodeMediaServer = createRequire(import.meta.url)("node-media-server");
  const server = new NodeMediaServer({
    bind: "127.0.0.1",
    http: { port: "0" },
    rtmp: { port: "0" },
    store: { path: join(folder, "store") },
    auth: { play: true, secret: SECRET },
  });
  slicecast(server, { edge, prefix: "/vod", channels: { window: 40, max: 1 } });
  await server.run();
  onTestFinished(() => server.stop().then(() => edge.close()));
  const listeners = [server.httpServer.httpServer, server.rtmpServer.tcpServer];
  await Promise.all(listeners.map((listener) => listener.listening || once(listener, "listening")));
  const [http, rtmp] = listeners.map((listener) => `127.0.0.1:${listener.address().port}`);
  function publish(path) {
    const ffmpeg = spawn("ffmpeg", words(`-v error -re -i source.flv -c copy -f flv rtmp://${rtmp}${path}`), {
      cwd: folder,
      stdio: "ignore",
    });
    onTestFinished(() => void ffmpeg.kill("SIGKILL"));
    return ffmpeg;
  }
  return { edge, http, publish };
}

test("a published stream decodes live and from 20 s back, behind the server's signature", {
  timeout: 180_000,
}, async () => {
  const folder = scratchFolder();
  encode(folder);
  const { edge, http, publish } = await startServer(folder);
  const publisher = publish("/live/news");
  const held = () => edge.channels.list()[0]?.toJSON().heldSeconds ?? 0;
  await expect.poll(held, WAIT).toBeGreaterThan(3);
  publish("/live/one-too-many");

  for (const [query, status] of [
    ["", 403],
    [sign("/vod/live/other"), 403],
    [sign("/vod/live/news"), 200],
  ]) {
    const response = await fetch(`http://${http}/vod/live/news.ts${query}`);
    await response.body.cancel();
    expect(response.status).toBe(status);
  }
  const rtsp = await connectRtsp(edge.urls.rtsp);
  for (const [query, status] of [
    ["", 403],
    [sign("/live/news", 1), 403],
    [sign("/live/news"), 200],
  ])
    expect((await rtsp.ask("DESCRIBE", `live/news${query}`)).status).toBe(status);

  await expect.poll(held, WAIT).toBeGreaterThan(23);
  expect(edge.channels.list().map((channel) => channel.toJSON())).toMatchObject([
    { name: "news", sourceFaults: { continuityErrors: 0 } },
  ]);
  async function watch(start) {
    const receiver = await testReceiver();
    const edgeAt = held();
    const session = await edge.play({ title: "live/news", destination: receiver.destination, start });
    await expect.poll(() => session.playedSeconds, WAIT).toBeGreaterThan(4);
    await session.pause();
    await expect
      .poll(() => receiver.datagrams.slice(-20).every(({ payload }) => payload.includes("471fff", 0, "hex")), WAIT)
      .toBe(true);
    return { edgeAt, bytes: await receiver.received((await session.stop()).sentBytes) };
  }
  const seen = await Promise.all([watch(undefined), watch(-20)]);
  for (const [n, behind] of [1.5, 20].entries()) {
    const { numbers, errors } = decodePictures(seen[n].bytes);
    expect(errors).toBe("");
    expect(errorsIn(seen[n].bytes)).toEqual({});
    expect(numbers.length).toBeGreaterThan(3 * FPS);
    expect(numbers).toEqual(numbers.map((_, k) => numbers[0] + k));
    // It starts at the keyframe before, and those are 2 s apart.
    expect(Math.abs(seen[n].edgeAt - behind - 1 - numbers[0] / FPS)).toBeLessThan(1.8);
  }

  publisher.kill("SIGKILL");
  await expect.poll(() => edge.channels.get("news").trouble?.at, WAIT).toBe("source");
  const { receivedBytes } = edge.channels.get("news").toJSON();
  publish("/live/news");
  await expect
    .poll(() => edge.channels.get("news").toJSON().receivedBytes, WAIT)
    .toBeGreaterThan(receivedBytes + 30_000);
  expect(held()).toBeGreaterThan(25);
});
