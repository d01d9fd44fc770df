import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { refusingEndless } from "../../../plugin/cli/replay/endless.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { runCli, spawnCli } from "../../support/edge.ts";
import { captureOf, cut, datagramsOf, overIp } from "../../support/media/faults.ts";
import { mediaPlaylist } from "../../support/media/hls.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, LONG } from "../../support/stage.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const clip = (seed, options) => synthetic({ duration: 0.4, bitrate: 400_000, seed, ...options });
const CLIP = clip(1);
const fileOf = (bytes, name = "电影 #1.ts") => join(scratchFolder({ [name]: bytes }), name);
const pictures = (bytes) => framesIn(bytes).filter(({ kind }) => kind !== "A");
const firstPriority = (bytes) => Object.entries(analyse(bytes).errors).filter(([check, count]) => check < "2" && count);

async function replay(input, ...flags) {
  const receiver = await closing(startReceiver());
  const { code, stdout, stderr } = await runCli(["replay", input, receiver.destination, "--json", ...flags]);
  expect(stderr).toBe("");
  const summary = JSON.parse(stdout);
  return { code, summary, bytes: await receiver.received(summary.sentBytes) };
}

test("--exact repeats a file byte for byte, through a link too, and a plain repeat is one valid stream", async () => {
  const link = join(scratchFolder(), "link.ts");
  symlinkSync(fileOf(CLIP), link);
  const [exact, plain] = await Promise.all([replay(link, "--repeat", "2", "--exact"), replay(link, "--repeat", "2")]);
  expect(exact.bytes.equals(Buffer.concat([CLIP, CLIP]))).toBe(true);
  expect(pictures(plain.bytes)).toHaveLength(2 * pictures(CLIP).length);
  expect(firstPriority(plain.bytes)).toEqual([]);
});

test("--start, --duration and --pad-to cut a stretch at a constant rate", async () => {
  const { bytes } = await replay(fileOf(LONG), "--start", "48.1", "--duration", "0.5", "--pad-to", "1M");
  expect(pictures(bytes)[0]).toMatchObject({ kind: "I", frame: 1200 });
  expect(bytes.length / (0.5e6 / 8)).toBeCloseTo(1, 1);
});

test("a folder plays in natural order, and bytes that were dropped to regain sync are reported", async () => {
  const torn = Buffer.concat([CLIP.subarray(0, 188 * 50), Buffer.alloc(77), CLIP.subarray(188 * 50)]);
  const folder = scratchFolder({
    "10.TS": clip(10),
    "2.mp4": clip(2),
    "1.ts": torn,
    "._1.ts": "junk",
    "notes.txt": "",
  });
  const { bytes, summary } = await replay(folder);
  expect([...new Set(pictures(bytes).map(({ seed }) => seed))]).toEqual([1, 2, 10]);
  expect(summary.skippedBytes).toBe(77);
});

test("a URL's file or playlist is played, with its query and credentials, which are not printed", async () => {
  const origin = await closing(
    startOrigin({ "a b.ts": CLIP, "x/list.m3u8": mediaPlaylist(["../a%20b.ts"], { seconds: 0.48 }) }),
  );
  const base = origin.url.replace("//", "//user:hunter2@");
  const [file, list] = await Promise.all([replay(`${base}a%20b.ts?key=hunter2`), replay(`${base}x/list.m3u8`)]);
  expect(file.bytes.equals(CLIP)).toBe(true);
  expect(pictures(list.bytes)).toHaveLength(pictures(CLIP).length);
  expect(origin.requests.map(({ url }) => url)).toContain("/a%20b.ts?key=hunter2");
  expect(origin.requests.every(({ headers }) => headers.authorization)).toBe(true);
  expect(JSON.stringify([file.summary, list.summary])).not.toContain("hunter2");
});

test("a capture's chosen flow is sent, and without a choice its flows are listed", async () => {
  const flows = [overIp(datagramsOf(clip(2), "udp", 800_000), 5000), overIp(datagramsOf(CLIP, "rtp", 800_000), 6000)];
  const capture = fileOf(captureOf(flows.flat().sort((a, b) => a.time - b.time)), "field.pcap");
  const [chosen, unchosen] = await Promise.all([
    replay(capture, "--flow", "6000"),
    runCli(["replay", capture, "--verify"]),
  ]);
  expect(chosen.bytes.equals(CLIP)).toBe(true);
  expect(unchosen).toMatchObject({ code: 2, stderr: expect.stringMatching(/5000.*6000|6000.*5000/s) });
});

test("--streams steps RTP ports by two, --loop goes on until a signal, and a fast title gets its memory", async () => {
  let receivers = [];
  while (receivers.length < 2) {
    const first = await closing(startReceiver({ protocol: "rtp" }));
    receivers = await closing(startReceiver({ protocol: "rtp", port: first.port + 2 })).then(
      (second) => [first, second],
      () => [],
    );
  }
  const fast = clip(1, { bitrate: 24e6 });
  const { child, exited } = spawnCli(["replay", fileOf(fast), receivers[0].destination, "--streams", "2", "--loop"]);
  onTestFinished(() => child.kill("SIGKILL"));
  for (const receiver of receivers) expect(pictures(await receiver.received(fast.length + 1))[0].frame).toBe(0);
  child.kill("SIGINT");
  expect((await exited).stdout).toMatch(/^Sent \d+ bytes to 2 ports/);
});

test("--verify gives the analyser's verdict as the exit code", async () => {
  const video = framesIn(CLIP).filter(({ kind }) => kind !== "A")[3].at;
  const holed = Buffer.concat([CLIP.subarray(0, video), CLIP.subarray(video + 188)]);
  const runs = await Promise.all([CLIP, holed].map((bytes) => runCli(["replay", fileOf(bytes), "--verify", "--json"])));
  expect(runs.map(({ code, stdout }) => [code, JSON.parse(stdout).errors["1.4"]])).toEqual([
    [0, 0],
    [3, 1],
  ]);
});

test("--verify fails junk that the relay would drop, but not before the first packet, and judges all of a folder", async () => {
  const junk = Buffer.alloc(5000);
  const folder = scratchFolder({
    "1.ts": Buffer.concat([CLIP.subarray(0, 188 * 50), junk, CLIP.subarray(188 * 50)]),
    "2.ts": "",
    "3.ts": Buffer.concat([junk, CLIP]),
    "4.ts": Buffer.concat([CLIP, Buffer.alloc(3e6)]),
  });
  const junit = join(scratchFolder(), "report.xml");
  const { code, stdout } = await runCli(["replay", folder, "--verify", "--json", "--fail-on", "1.1", "--junit", junit]);
  expect(JSON.parse(stdout).streams).toMatchObject([
    { failures: ["1.1"], skippedBytes: 5000 },
    { verdict: "failed", unplayable: expect.stringContaining("empty") },
    { verdict: "passed" },
    { failures: ["1.1"], skippedBytes: 3e6 },
  ]);
  expect([code, readFileSync(junit, "utf8")]).toEqual([3, expect.stringContaining("it cannot be played")]);
});

test("a playlist is spliced at its discontinuities", async () => {
  const entries = ["0.ts", "1.ts"].map((name) => `#EXTINF:0.48,\n${name}\n`).join("#EXT-X-DISCONTINUITY\n");
  const list = `#EXTM3U\n#EXT-X-TARGETDURATION:1\n${entries}#EXT-X-ENDLIST\n`;
  const folder = scratchFolder({ "a.m3u8": list, "0.ts": CLIP, "1.ts": clip(2, { firstPcr: 1e11 }) });
  const { bytes } = await replay(join(folder, "a.m3u8"));
  expect(pictures(bytes)).toHaveLength(2 * pictures(CLIP).length);
  expect(analyse(bytes).errors).toMatchObject({ "1.4": 0, "2.3b": 0 });
});

test.each([
  ["at the pace of play, it is refused as live", undefined, 1, "so it is a live stream"],
  ["faster, it is a file", undefined, 0.3, "whole"],
  ["slowly but with a length, it is a file", 1e6, 1, "whole"],
])("when an answer comes %s", async (_, length, secondsEach, outcome) => {
  let now = 0;
  async function get(_request, sink) {
    sink.head({ status: 200, length });
    for (const second of cut(synthetic({ duration: 20, bitrate: 400_000 }), 50_000)) {
      sink.write(second);
      now += secondsEach;
    }
  }
  const result = refusingEndless({ get }, () => now).get({ key: "a.ts" }, { head() {}, write() {} });
  expect(await result.then(() => "whole", String)).toContain(outcome);
  if (outcome !== "whole") expect(now).toBe(5);
});

test("an input that comes too slowly exits with 3", async () => {
  const origin = await closing(startOrigin({ "a.m3u8": mediaPlaylist(["0.ts", "1.ts"]) }));
  const whole = synthetic({ duration: 2.4, bitrate: 400_000 });
  const middle = 188 * Math.floor((whole.length * 0.8) / 188);
  origin.set("0.ts", whole.subarray(0, middle));
  origin.set("1.ts", whole.subarray(middle));
  const receiver = await closing(startReceiver());
  // The second segment comes a second after the first must have run out.
  const wait = receiver.received(middle * 0.7).then(() => sleep(1600));
  origin.fault = ({ name }) => name === "1.ts" && { wait };
  const run = await runCli(["replay", `${origin.url}a.m3u8`, receiver.destination]);
  expect(run).toMatchObject({ code: 3, stdout: expect.stringContaining("Underruns") });
});

test("wrong usage exits with 2, and an input that cannot be played with 1", async () => {
  const { destination } = await closing(startReceiver());
  const crowded = scratchFolder(Object.fromEntries(Array.from({ length: 1001 }, (_, n) => [`${n}.ts`, ""])));
  const cases = [
    [[crowded, destination], 2, "has 1001 streams"],
    [[fileOf(CLIP)], 2, "Give a destination"],
    [[fileOf(CLIP), "tcp://127.0.0.1:1"], 2, "is not udp://HOST:PORT"],
    [[fileOf(CLIP), destination, "--start", "soon"], 2, "start: must be a number"],
    [["missing.ts", destination], 1, "missing.ts does not exist"],
    [[fileOf("<html>"), destination], 1, "an HTML page"],
  ];
  expect(await Promise.all(cases.map(([args]) => runCli(["replay", ...args])))).toMatchObject(
    cases.map(([, code, text]) => ({ code, stderr: expect.stringContaining(text) })),
  );
});

test("--fallback plays until --at, and --loop reports a file that it skips", async () => {
  const folder = scratchFolder({ "1.ts": clip(1), "2.ts": "junk", "slate.bin": clip(7) });
  const at = new Date(Date.now() + 3_600_000).toISOString();
  const [early, looped] = await Promise.all([
    replay(join(folder, "1.ts"), "--at", at, "--fallback", "slate.bin", "--duration", "1"),
    replay(folder, "--loop", "--duration", "1"),
  ]);
  expect(new Set(pictures(early.bytes).map(({ seed }) => seed))).toEqual(new Set([7]));
  expect(looped.summary.sessions[0].skippedItems).toMatchObject([{ title: "2.ts" }]);
});
