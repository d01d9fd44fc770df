// HLS as ffmpeg packages it. What a session sends must decode to what ffmpeg decodes from the playlist itself.
import { execFile } from "node:child_process";
import { createCipheriv } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, test } from "vitest";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startEdge } from "../../support/edge.ts";
import { packager } from "../../support/media/hls.ts";

const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
afterAll(() => rmSync(folder, { recursive: true }));

const ffmpeg = (cwd, line) => promisify(execFile)("ffmpeg", ["-v", "error", ...line.split(/\s+/)], { cwd });
const hls = (seconds, more = "") => `-f hls -hls_time ${seconds} -hls_playlist_type vod ${more}`.trim();
const fmp4 = (name) => `-hls_segment_type fmp4 -hls_fmp4_init_filename ${name}.mp4`;
/** Every playlist is cut from one clock. */
const copy = (map, start = 10) => `-map ${map} -c copy -avoid_negative_ts disabled -output_ts_offset ${start}`;

/** Each playlist by its name, and ffmpeg's options for it. Sound is cut at other times than pictures. */
const PACKAGES = {
  ts: `${copy("0:v")} -map 0:a:0 ${hls(1)}`,
  muxed: `${copy("0:v")} -map 0:a:0 ${hls(1, fmp4("muxed"))}`,
  single: `${copy("0:v")} -map 0:a:0 ${hls(0.5, "-hls_segment_type fmp4 -hls_flags single_file")}`,
  "video-ts": `${copy("0:v")} ${hls(1)}`,
  "video-mp4": `${copy("0:v")} ${hls(1, fmp4("video"))}`,
  "aac-ts": `${copy("0:a:0")} ${hls(1.7)}`,
  "aac-mp4": `${copy("0:a:0")} ${hls(0.7, fmp4("aac"))}`,
  "ac3-ts": `${copy("0:a:1")} ${hls(0.4)}`,
  "eac3-ts": `${copy("0:a:2")} ${hls(9)}`,
  // The clock wraps at 95,443.7 s, and ffmpeg adds 1.4 s.
  "wrap-video": `${copy("0:v", 95_440.5)} ${hls(1)}`,
  "wrap-ac3": `${copy("0:a:1", 95_440.5)} ${hls(0.7)}`,
  "mp2-ts": `${copy("0:a:3")} ${hls(1)}`,
};
const files = {};

const master = (video, ...sounds) =>
  [
    "#EXTM3U",
    ...sounds.map(
      ([name, language], n) =>
        `#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="${n}",LANGUAGE="${language}"${name ? `,URI="${name}.m3u8"` : ""}`,
    ),
    `#EXT-X-STREAM-INF:BANDWIDTH=900000,AUDIO="a"\n${video}.m3u8`,
  ].join("\n");
const urisIn = (name) => String(files[`${name}.m3u8`]).match(/^[^#\n].*/gm);

/** A copy of a playlist with a new key every two segments. Every second key has an IV of its own. */
function encrypt(name) {
  const seal = (uri, key, iv) => {
    const cipher = createCipheriv("aes-128-cbc", key, iv);
    files[`aes-${uri}`] = Buffer.concat([cipher.update(files[uri]), cipher.final()]);
    return `aes-${uri}`;
  };
  let n = -1;
  files[`aes-${name}.m3u8`] = String(files[`${name}.m3u8`]).replace(/(#EXTINF.*\n)(.*)/g, (_, duration, uri) => {
    const period = ++n >> 1;
    const key = Buffer.from(`secret key no. ${period}`);
    const iv = Buffer.alloc(16);
    iv[15] = period % 2 ? 0xab : n;
    files[`${period}.key`] = key;
    const tag = `#EXT-X-KEY:METHOD=AES-128,URI="${period}.key"${period % 2 ? ",IV=0xab" : ""}\n`;
    return `${n % 2 ? "" : tag}${duration}${seal(uri, key, iv)}`;
  });
}

/** A copy of a playlist of TS with bare frames after an ID3 timestamp. */
async function pack(name) {
  for (const uri of urisIn(name)) {
    await ffmpeg(folder, `-i ${uri} -c copy -f adts ${uri}.aac`);
    const { stdout } = await ffmpeg(folder, `-copyts -i ${uri} -c copy -frames 1 -f framecrc -`);
    const frame = Buffer.from(`PRIV\0\0\0\x35\0\0com.apple.streaming.transportStreamTimestamp\0${"\0".repeat(8)}`);
    frame.writeUInt32BE(Number(/^0,\s*(\d+)/m.exec(stdout)[1]), frame.length - 4);
    files[`${uri}.aac`] = Buffer.concat([
      Buffer.from("ID3\x04\0\0\0\0\0\x3f"),
      frame,
      readFileSync(join(folder, `${uri}.aac`)),
    ]);
  }
  files["packed.m3u8"] = String(files[`${name}.m3u8`]).replaceAll(".ts", ".ts.aac");
}

beforeAll(async () => {
  const tone = (hertz, rate) => `-f lavfi -i sine=f=${hertz}:r=${rate}:d=4`;
  await ffmpeg(
    folder,
    `-f lavfi -i testsrc2=s=160x96:r=30000/1001:d=4 ${tone(440, 44100)} ${tone(880, 48000)} -map 0 -map 1 -map 2 -map 2 -map 2
     -c:v libx264 -preset ultrafast -g 15 -bf 2 -threads 1 -b:a 64k -c:a:0 aac -c:a:1 ac3 -c:a:2 eac3 -c:a:3 mp2 source.mp4`,
  );
  await ffmpeg(
    folder,
    `-copyts -i source.mp4 ${Object.entries(PACKAGES)
      .map(([name, options]) => `${options} ${name}.m3u8`)
      .join(" ")}`,
  );
  for (const name of readdirSync(folder)) files[name] = readFileSync(join(folder, name));
  await pack("aac-ts");
  for (const name of ["ts", "muxed", "video-ts", "packed"]) encrypt(name);
});

/** The checksum and the time of each picture, or of each frame of sound. */
async function decode(input, stream) {
  const { stdout, stderr } = await ffmpeg(
    folder,
    `-copyts -i ${input} -map 0:${stream} -fps_mode passthrough -enc_time_base 1/90000 -f framecrc -`,
  );
  const rows = stdout.match(/^0,.*/gm).map((row) => row.split(/,\s*/));
  return { sums: rows.map((row) => row[5]), times: rows.map((row) => row[2] / 90_000), errors: stderr };
}

/** ffmpeg misplaces the first frames of a playlist of AAC alone, but not those of its segments end to end. */
const inputOf = (name) => (name === "aac-ts" ? `concat:${urisIn(name).join("|")}` : `${name}.m3u8`);

let outputs = 0;

async function relay(served, { expect, onTestFinished }, { whilePlaying, ...request } = {}) {
  const { origin, files: current, asked } = packager({ ...files, ...served });
  const [receiver, started] = [await startReceiver(), await startEdge({ origin, authorize: true, memory: "32MiB" })];
  onTestFinished(() => Promise.all([receiver.close(), started.close()]));
  const session = await started.edge.play({ title: "a.m3u8", destination: receiver.destination, ...request });
  await whilePlaying?.(current, asked);
  const info = await session.finished;
  expect(info.error).toBeUndefined();
  const bytes = await receiver.received(info.sentBytes);
  const output = `output-${++outputs}.ts`;
  writeFileSync(join(folder, output), bytes);
  return { ...started, info, output, asked, report: analyse(bytes) };
}

/** `sources` are the playlists that hold the output's pictures, and then each of its sounds. */
async function expectSame({ output, report }, [video, ...sounds], expect) {
  expect(report.faults).toEqual([]);
  const pairs = [...(video ? [[video, "v:0", "v:0"]] : []), ...sounds.map((name, n) => [name, "a:0", `a:${n}`])];
  const offsets = [];
  for (const [name, from, to] of pairs) {
    const [source, sent] = [await decode(inputOf(name), from), await decode(output, to)];
    expect([sent.sums, sent.errors]).toEqual([source.sums, ""]);
    offsets.push(...sent.times.map((time, n) => time - source.times[n]));
  }
  expect(Math.max(...offsets) - Math.min(...offsets)).toBeLessThan(0.002);
}

describe.concurrent("HLS", () => {
  test.for([
    ["fMP4 with pictures and sound", () => files["muxed.m3u8"], ["muxed", "muxed"]],
    ["short fMP4 segments in one file", () => files["single.m3u8"], ["single", "single"]],
    ["encrypted fMP4", () => files["aes-muxed.m3u8"], ["muxed", "muxed"]],
    ["CMAF", () => master("video-mp4", ["aac-mp4", "en"]), ["video-mp4", "aac-mp4"]],
    ["packed audio alone", () => files["packed.m3u8"], [undefined, "aac-ts"]],
    [
      "encrypted TS with encrypted packed audio",
      () => master("aes-video-ts", ["aes-packed", "en"]),
      ["video-ts", "aac-ts"],
    ],
  ])("of %s plays whole and in sync", async ([, playlist, sources], context) => {
    await expectSame(await relay({ "a.m3u8": playlist() }, context), sources, context.expect);
  });

  test("with sound of its own and in three more renditions plays each, with its language", async (context) => {
    const playlist = master("ts", [undefined, "en-GB"], ["ac3-ts", "de"], ["eac3-ts", "yue"], ["mp2-ts", "zh-Hans"]);
    const played = await relay({ "a.m3u8": playlist }, context);
    await expectSame(played, ["ts", "ts", "ac3-ts", "eac3-ts", "mp2-ts"], context.expect);
    const probe = ["-v", "error", "-show_entries", "stream_tags=language", "-of", "json", join(folder, played.output)];
    const { streams } = JSON.parse((await promisify(execFile)("ffprobe", probe)).stdout);
    context.expect(streams.flatMap(({ tags }) => tags?.language ?? [])).toEqual(["eng", "deu", "yue", "zho"]);
  });

  test("with rotating keys plays, and gives neither a key to the log nor clear media to an HTTP viewer", async (context) => {
    const played = await relay({ "a.m3u8": files["aes-ts.m3u8"] }, context);
    await expectSame(played, ["ts", "ts"], context.expect);
    for (const uri of urisIn("aes-ts")) {
      context.expect(Buffer.from(await (await fetch(`${played.url}/${uri}`)).arrayBuffer())).toEqual(files[uri]);
    }
    const shown = JSON.stringify([played.logs, played.info, (await played.api("GET", "cache")).body]);
    context.expect(shown).not.toMatch(/secret|736563726574|c2VjcmV0/);
  });

  test("that is live plays whole, though its sound is listed after its pictures", async (context) => {
    const upTo = (name, count) => {
      const [head, ...segments] = String(files[`${name}.m3u8`])
        .replace(/#EXT-X-(PLAYLIST-TYPE|ENDLIST).*/g, "")
        .split(/(?=#EXTINF)/);
      return head + segments.slice(0, count).join("");
    };
    const served = { "a.m3u8": master("v", ["s", "en"]), "v.m3u8": upTo("video-mp4", 2), "s.m3u8": upTo("aac-mp4", 1) };
    const whilePlaying = async (current, asked) => {
      current["v.m3u8"] = files["video-mp4.m3u8"];
      const reloads = () => asked.filter((path) => path === "s.m3u8").length;
      const before = reloads();
      await context.expect.poll(reloads, { timeout: 30_000, interval: 5 }).toBeGreaterThan(before);
      current["s.m3u8"] = files["aac-mp4.m3u8"];
    };
    await expectSame(await relay(served, context, { whilePlaying }), ["video-mp4", "aac-mp4"], context.expect);
  });

  test("is fetched and remuxed once for many sessions, and again if it has been purged under them", async (context) => {
    const { expect, onTestFinished } = context;
    const served = { ...files, "a.m3u8": master("aes-video-ts", ["aac-mp4", "en"]) };
    const { origin, asked } = packager(served, { "cache-control": "max-age=3600" });
    const { edge, api, close } = await startEdge({ origin, memory: "128MiB" });
    const receivers = await Promise.all(Array.from({ length: 10 }, () => startReceiver()));
    onTestFinished(() => Promise.all([close(), ...receivers.map((receiver) => receiver.close())]));
    const play = async ({ destination }) => (await edge.play({ title: "a.m3u8", destination })).finished;
    const ends = await Promise.all(receivers.slice(1).map(play));
    expect(asked).toEqual([...new Set(asked)]);

    const last = await edge.play({ title: "a.m3u8", destination: receivers[0].destination });
    await api("DELETE", "cache/a.m3u8");
    expect(
      new Set([...ends, await last.finished].map(({ endReason, sentBytes }) => `${endReason} ${sentBytes}`)).size,
    ).toBe(1);
    expect(ends[0].endReason).toBe("finished");
  });

  test("keeps its sound whole where the clock wraps", async (context) => {
    const served = { "a.m3u8": master("wrap-video", ["wrap-ac3", "en"]) };
    const { output, report } = await relay(served, context);
    context.expect(report.faults).toEqual([]);
    context.expect((await decode(output, "v")).sums).toEqual((await decode("video-ts.m3u8", "v")).sums);
    context.expect((await decode(output, "a")).sums).toEqual((await decode("ac3-ts.m3u8", "a")).sums);
  });

  test("plays without its subtitles and a second sound that is missing, and says so", async (context) => {
    const subtitles =
      '#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="s",NAME="en",URI="text.m3u8"\n#EXT-X-STREAM-INF:SUBTITLES="s",';
    const playlist = master("ts", [undefined, "en"], ["gone", "de"]).replace("#EXT-X-STREAM-INF:", subtitles);
    const played = await relay({ "a.m3u8": playlist }, context);
    await expectSame(played, ["ts", "ts"], context.expect);
    context.expect(played.info.notes.join(" ")).toMatch(/subtitles are left out.*renditions is left out. gone.m3u8/);
  });

  test("starts at a position, in sync", async (context) => {
    const { output, report } = await relay({ "a.m3u8": master("video-ts", ["aac-ts", "en"]) }, context, { start: 2.1 });
    const [pictures, source] = [await decode(output, "v"), await decode("video-ts.m3u8", "v")];
    context.expect([pictures.sums, report.faults]).toEqual([source.sums.slice(60), []]);
    const [sound, tone] = [await decode(output, "a"), await decode("aac-ts.m3u8", "a")];
    context.expect(sound.times.at(-1) - pictures.times.at(-1)).toBeCloseTo(tone.times.at(-1) - source.times.at(-1), 2);
  });

  test("goes through a discontinuity, where every clock starts again, at a constant rate", async (context) => {
    const twice = (name) =>
      String(files[`${name}.m3u8`]).replace(/#EXTINF.*(?=#EXT-X-ENDLIST)/s, "$&#EXT-X-DISCONTINUITY\n$&");
    const served = { "a.m3u8": master("v", ["s", "en"]), "v.m3u8": twice("video-mp4"), "s.m3u8": twice("aac-mp4") };
    const { output, report } = await relay(served, context, { padTo: "1M" });
    const { sums } = await decode("video-mp4.m3u8", "v");
    context.expect([(await decode(output, "v")).sums, report.faults]).toEqual([[...sums, ...sums], []]);
    // A splice may cost the frames of sound that overlap it.
    context
      .expect((await decode(output, "a")).sums.length)
      .toBeGreaterThan(2 * (await decode("aac-mp4.m3u8", "a")).sums.length - 8);
  });

  test.for([
    ["sound", "ac3-ts4.ts", 120],
    ["pictures", "video-ts1.ts", 90],
  ])("goes on past a missing segment of %s", async ([, name, pictures], context) => {
    const { output, info } = await relay({ "a.m3u8": master("video-ts", ["ac3-ts", "en"]), [name]: 404 }, context);
    context.expect([(await decode(output, "v")).sums.length, info.lostSegments]).toEqual([pictures, 1]);
    context.expect((await decode(output, "a")).sums.length).toBeGreaterThan(name === "ac3-ts4.ts" ? 110 : 85);
  });

  test.for([
    ["a wrong key", { "0.key": "another 16 bytes" }, /^invalid-media: aes-ts0.ts cannot be decrypted/],
    ["a key as text", { "0.key": "00".repeat(16) }, /^invalid-playlist.*key of 32 bytes/],
    ["a key that is denied", { "0.key": 403 }, /^origin-failed: 0.key: the origin answered 403/],
    [
      "no main sound",
      { "a.m3u8": master("video-ts", ["gone", "en"], ["ac3-ts", "de"]) },
      /^title-not-found: gone.m3u8/,
    ],
  ])("with %s is refused, with the cause", async ([, served, message], context) => {
    await context.expect(relay({ "a.m3u8": files["aes-ts.m3u8"], ...served }, context)).rejects.toThrow(message);
  });
});
