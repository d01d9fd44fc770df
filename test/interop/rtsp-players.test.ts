import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, test } from "vitest";
import { startEdge } from "../support/edge.ts";
import { decodePictures } from "../support/media/pictures.ts";
import { FIXTURES } from "../support/synthetic.ts";

const GSTREAMER = fileURLToPath(new URL("rtsp/gstreamer.py", import.meta.url));
const PROTOCOLS = ["udp", "tcp"];
const LAST_PICTURE = 199;
/** VLC refuses to run as root. */
const UNPRIVILEGED = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

let started;
let url;
beforeAll(async () => {
  started = await startEdge({ origin: FIXTURES, rtsp: "127.0.0.1:0" });
  url = `${started.edge.urls.rtsp}/mpeg2-cbr.m2t`;
});
afterAll(() => started.close());

/** The pictures that a player wrote out. It has to exit by itself, and with 0. */
async function picturesFrom([command, ...args], options = {}) {
  const limits = { encoding: "buffer", maxBuffer: 64 << 20, timeout: 50_000, killSignal: "SIGKILL" };
  const { stdout } = await promisify(execFile)(command, args, { ...limits, ...options });
  return decodePictures(stdout).numbers;
}

const run = (from, to) => Array.from({ length: to - from + 1 }, (_, n) => from + n);
const ffmpeg = (flags) =>
  picturesFrom(`ffmpeg -nostdin -v error ${flags} -i ${url} -vsync passthrough -q:v 3 -f mpegts -`.split(" "));
const gstreamer = (...args) => picturesFrom(["/usr/bin/python3", GSTREAMER, url, ...args]);

// Debian builds VLC without live555, so this is its SAT>IP client, which knows only UDP and ends on silence.
// It can lose datagrams on a busy machine, so it runs alone, on the thinnest fixture.
test("VLC plays a title", async ({ expect }) => {
  const flags = "-I dummy -A dummy -q --ignore-config --no-lua --play-and-exit --sout #std{access=file,mux=ts,dst=-}";
  const thin = `${started.edge.urls.rtsp}/h264-open-gop.m2t`;
  const env = { PATH: process.env.PATH, DBUS_SESSION_BUS_ADDRESS: "disabled:" };
  const pictures = await picturesFrom(["vlc", ...flags.split(" "), thin], { ...UNPRIVILEGED, cwd: "/", env });
  expect(pictures).toEqual(expect.arrayContaining(run(25, 175)));
});

// ffmpeg's RTP reader never hands on the last PES.
test.concurrent.for(PROTOCOLS)("ffmpeg plays a title over %s and exits at its end", async (protocol, { expect }) => {
  expect(await ffmpeg(`-rtsp_transport ${protocol}`)).toEqual(run(0, LAST_PICTURE - 1));
});

test.concurrent.for(PROTOCOLS)("GStreamer plays a title over %s and exits at its end", async (protocol, { expect }) => {
  expect(await gstreamer(protocol)).toEqual(run(0, LAST_PICTURE));
});

test.concurrent.for(PROTOCOLS)("ffmpeg seeks over %s, to the keyframe before 5 s", async (protocol, { expect }) => {
  expect(await ffmpeg(`-rtsp_transport ${protocol} -seek_timestamp 1 -ss 5`)).toEqual(run(120, LAST_PICTURE - 1));
});

test.concurrent.for(PROTOCOLS)("GStreamer seeks over %s, to the keyframe before 6 s", async (protocol, { expect }) => {
  const pictures = await gstreamer(protocol, "6");
  expect(pictures.slice(pictures.indexOf(144))).toEqual(run(144, LAST_PICTURE));
  expect(pictures).not.toContain(143);
});
