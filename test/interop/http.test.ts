import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { bind } from "../../plugin/http/listen.ts";
import { noise, originOf } from "../support/cache.ts";
import { ask, stalledClient } from "../support/clients/http.ts";
import { startReceiver } from "../support/clients/receiver.ts";
import { startServe } from "../support/edge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { makeCertificates } from "../support/servers/certificate.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { closing, PATIENT, stage } from "../support/stage.ts";
import { synthetic } from "../support/synthetic.ts";

const ffmpeg = async (line) => (await promisify(execFile)("ffmpeg", `-v error -xerror ${line}`.split(" "))).stdout;

test.for(["-hls_segment_type mpegts", "-hls_segment_type fmp4", "-hls_flags single_file"])(
  "ffmpeg plays HLS (%s) through the edge as it does from the folder, the second time from RAM",
  async (flags) => {
    const root = scratchFolder();
    const playlist = join(root, "index.m3u8");
    const source = "-f lavfi -i testsrc=d=6:s=320x180 -f lavfi -i sine=d=6 -preset ultrafast -g 25";
    await ffmpeg(`${source} -hls_time 1 -hls_playlist_type vod ${flags} ${playlist}`);
    const origin = await closing(startNginx({ root, server: "expires 1h;" }));
    const { url, edge } = await stage({ origin: origin.url });
    const frames = (input) => ffmpeg(`-i ${input} -f framemd5 -`);

    const expected = await frames(playlist);
    expect(expected.match(/^0,/gm)).toHaveLength(150);
    expect(await frames(`${url}/index.m3u8`)).toBe(expected);
    const { originRequests } = edge.stats().cache;
    expect(await frames(`${url}/index.m3u8`)).toBe(expected);
    expect(edge.stats().cache.originRequests).toBe(originRequests);
  },
);

test("curl gets a hot title whole from a host that serves HTTPS", async () => {
  const film = noise(3 << 20);
  const folder = scratchFolder();
  const { ca } = makeCertificates(folder);
  const { edge } = await stage({ origin: (await originOf({ "a.ts": film })).url });
  const [cert, key] = ["pem", "key"].map((kind) => readFileSync(join(folder, `origin.${kind}`)));
  const server = createServer({ cert, key }, edge.middleware);
  const { port } = await bind(server, { host: "127.0.0.1", port: 0 }, "listen");
  onTestFinished(() => void server.close());
  const urls = Array(8).fill(`https://127.0.0.1:${port}/a.ts`);
  const options = { encoding: "buffer", maxBuffer: 64 << 20 } as const;
  const { stdout } = await promisify(execFile)("curl", ["-sS", "--noproxy", "*", "--cacert", ca, ...urls], options);
  expect(stdout.equals(Buffer.concat(urls.map(() => film)))).toBe(true);
});

test("500 clients that stop reading cause no underrun, shut nobody out, and take bounded memory", async () => {
  const piece = noise(1 << 20);
  const endless = { length: 2 ** 40, read: (from, to) => piece.subarray(0, to - from) };
  const film = synthetic({ duration: 600, bitrate: 400_000 });
  const origin = await originOf({ "big.ts": endless, "a.ts": film, "b.ts": film, "c.ts": film });
  const serve = await startServe(["--origin", origin.url, "--memory", "64MiB"]);
  onTestFinished(() => serve.stop());
  const stats = async () => (await serve.api("GET", "stats")).body;
  const residentMiB = () => /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${serve.child.pid}/status`, "utf8"))[1] / 1024;
  async function play(title) {
    const receiver = await closing(startReceiver());
    expect((await serve.api("POST", "sessions", { title, destination: receiver.destination })).status).toBe(201);
    return receiver;
  }

  const early = await play("a.ts");
  const before = residentMiB();
  // Each wants bytes of its own, so that between them they could pin the arena many times over.
  for (let n = 0; n < 500; n++) stalledClient(serve.url, "/big.ts", n * 2 ** 30);
  await expect.poll(async () => (await stats()).http.active, PATIENT).toBe(500);
  const sent = [];
  const haveStalled = async () => sent.push((await stats()).http.sentBytes) > 1 && sent.at(-1) === sent.at(-2);
  await expect.poll(haveStalled, { timeout: 200_000, interval: 500 }).toBe(true);

  const late = await play("b.ts");
  expect((await ask(serve.url, "/c.ts")).body.equals(film)).toBe(true);
  // Past what the first session had read ahead when the clients stalled.
  await early.received(early.length + 5 * 50_000);
  for (const receiver of [early, late]) expect(receiver.bytes().equals(film.subarray(0, receiver.length))).toBe(true);
  expect(late.length).toBeGreaterThan(0);
  expect((await stats()).playout.underruns).toBe(0);
  // The arena, 64 KiB a client, and garbage that has yet to be collected. They have been sent about 1,500 MiB.
  expect(residentMiB() - before).toBeLessThan(64 + 32 + 256);
}, 300_000);
