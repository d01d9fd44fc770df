// MP4 files as ffmpeg writes them, played by sessions, and judged by ffmpeg, tstools and the analyser.
import { execFileSync } from "node:child_process";
import { beforeAll, describe, expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { loadAddon } from "../../../addon/addon.ts";
import { openTitle, warmTitle } from "../../../plugin/titles/open.ts";
import { partsOf, remuxer, studio } from "../../support/media/mp4.ts";
import { errorsIn, faultsOf, pcrsIn, pesIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { roundTripsOf } from "../../support/round-trips.ts";

const { make, ...judge } = studio();
const frames = (bytes, options?) => judge.frames(bytes, options);
const files = {};
const FRAGMENTS = "-movflags frag_keyframe+empty_moov";
const FORMS = {
  "first.mp4": "-movflags faststart",
  "quicktime.mov": "",
  "signed.mp4": "-movflags negative_cts_offsets",
  "mfra.mp4": FRAGMENTS,
  "sidx.mp4": `${FRAGMENTS}+dash+global_sidx`,
  "unindexed.mp4": `${FRAGMENTS}+skip_trailer`,
  "separate.mp4": `${FRAGMENTS}+separate_moof+skip_trailer`,
  "partly.mp4": "-movflags frag_keyframe",
  "cmaf.mp4": "-movflags cmaf+frag_keyframe",
  "smooth.ismv": "",
};

beforeAll(() => {
  const sound = "-f lavfi -i anoisesrc=r=44100:d=18:a=0.1:seed=1 -f lavfi -i sine=r=48000:d=18";
  files["all.mp4"] = make(
    `-f lavfi -i testsrc2=s=160x90:r=30000/1001:d=18,noise=alls=20:allf=t ${sound} -map 0 -map 1 -map 2 -map 2 -map 2
     -c:v libx264 -preset ultrafast -bf 2 -level 3.1 -g 30 -b:v 2M -c:a:0 aac -aac_coder fast -ac:a:0 2 -b:a:0 192k
     -c:a:1 ac3 -b:a:1 640k -c:a:2 eac3 -c:a:3 mp2 -b:a:3 384k -metadata:s:a:0 language=deu all.mp4`,
  );
  files["last.mp4"] = make("-i all.mp4 -map 0:v -map 0:a:0 -c copy last.mp4");
  files["film.ts"] = make("-i last.mp4 -t 3 -c copy film.ts");
  for (const [name, options] of Object.entries(FORMS)) files[name] = make(`-i last.mp4 -c copy ${options} ${name}`);
});

const sumsOf = (stream) => stream.map(({ sum }) => sum);

/** A transport stream cannot mark the priming at the start of the sound, so that is heard too. */
function expectSameMedia(output, source) {
  const [got, wanted] = [frames(output), frames(source)];
  expect(got).toHaveLength(wanted.length);
  wanted.forEach((stream, n) => {
    expect(got[n].length - stream.length).toBeLessThanOrEqual(1);
    expect(sumsOf(got[n].slice(1 - stream.length))).toEqual(sumsOf(stream.slice(1)));
  });
  const shifts = wanted.map((stream, n) => got[n].at(-1).time - stream.at(-1).time);
  return Math.max(...shifts) - Math.min(...shifts);
}

async function played(title, request = {}, content = files) {
  const deck = await startDeck(content);
  return { deck, ...(await (await deck.play({ title, ...request })).toEnd()) };
}

const ALL_CHECKS = /./;

describe("a session of an MP4", () => {
  test("sends every codec as the source has it, within the decoder model", async () => {
    const { bytes } = await played("all.mp4");
    expect(expectSameMedia(bytes, files["all.mp4"])).toBeLessThan(0.002);
    expect(errorsIn(bytes, ALL_CHECKS)).toEqual({});
    const pcrs = pcrsIn(bytes);
    expect(Math.max(...pcrs.slice(1).map(({ pcr }, n) => pcr - pcrs[n].pcr))).toBeLessThan(0.04 * SECOND);
    const report = execFileSync("tsreport", ["-b", judge.pathOf(bytes)], { encoding: "utf8", stdio: "pipe" });
    expect(report).toMatch(/Bad \(>.1s\) gaps: 0/);
    expect(report).toMatch(/Language.*deu/);
    expect(report).not.toMatch(/###|!!!|Minimum difference was\s+-/);
  });

  test.each(Object.keys(FORMS))("plays %s, and seeks in it", async (title) => {
    const { bytes, deck, duration } = await played(title);
    const [pictures, sound] = frames(bytes, "-c copy").map(sumsOf);
    const plain = await (await remuxer(files["last.mp4"])).whole();
    expect([pictures, sound]).toEqual(frames(plain, "-c copy").map(sumsOf));
    expect(errorsIn(bytes, ALL_CHECKS)).toEqual({});
    expect(duration).toBeCloseTo(18, 0);
    // Nothing is known of a title under another name.
    deck.origin.set("other", files[title]);
    const late = await (await deck.play({ title: "other", start: 14.5 })).toEnd();
    expect(sumsOf(frames(late.bytes, "-c copy")[0])).toEqual(pictures.slice(14 * 30));
  });

  test.each([
    ["HEVC", "-f lavfi -i testsrc2=s=160x96:d=2 -c:v libx265 -preset ultrafast -x265-params log-level=0:level-idc=31"],
    ["sound alone", "-i all.mp4 -map 0:a:0 -c copy"],
    ["AAC that needs a programme configuration", "-f lavfi -i sine=d=1 -af aformat=channel_layouts=5.1(side)"],
    ["a still picture", "-f lavfi -i color=s=320x180:d=6,geq=X*Y*X:128:128 -preset ultrafast -level 3.1 -g 50"],
    ["sound that an edit delays", "-i last.mp4 -itsoffset 1.5 -i last.mp4 -map 0:v -map 1:a -t 4 -c copy"],
  ])("plays %s", async (_, line) => {
    const source = make(`${line} one.mp4`);
    const { bytes } = await played("one.mp4", {}, { "one.mp4": source });
    expect(expectSameMedia(bytes, source)).toBeLessThan(0.002);
    expect(errorsIn(bytes, /^[12]\.|^3\.3/)).toEqual({});
  });

  test("is as sound as a TS through seeks, a pause, winding and a list of both kinds", async () => {
    const deck = await startDeck(files);
    const stream = await deck.play({ items: [{ title: "film.ts" }, { title: "last.mp4" }], padTo: 5e6 });
    const { session } = stream;
    const during = (action) => Promise.all([action, deck.run(1.5)]);
    await deck.run(5);
    await during(session.seek(10));
    await during(session.pause());
    await during(session.resume());
    await during(session.setScale(-4));
    await during(session.setScale(1));
    expect((await stream.toEnd()).endReason).toBe("finished");
    const whole = await (await remuxer(files["last.mp4"])).whole();
    expect(faultsOf(stream, [files["film.ts"], whole])).toEqual([]);
  });

  test("opens in three round trips, and fetches no byte twice", async () => {
    const deck = await startDeck(files);
    const wait = { deadline: deck.cache.now(), signal: new AbortController().signal };
    // The head, which tells the kind, and then the index and the first stretch.
    expect(await roundTripsOf(deck, () => openTitle(deck, "last.mp4", { startsAtHead: true }, wait))).toBe(3);
    await (await deck.play({ title: "last.mp4" })).toEnd();
    expect(deck.origin.sentBytes()).toBe(files["last.mp4"].length);
  });

  test("finds a keyframe in one more round trip", async () => {
    const deck = await startDeck(files);
    const wait = { deadline: deck.cache.now(), signal: new AbortController().signal };
    const title = await openTitle(deck, "first.mp4", {}, wait);
    const seek = async () => expect((await title.keyframeAt(13.5, wait)).position).toBeCloseTo(13.013, 3);
    expect(await roundTripsOf(deck, seek)).toBe(1);
  });

  test("that starts later fetches none of the first stretch", async () => {
    const deck = await startDeck(files);
    await (await deck.play({ title: "last.mp4", start: 14.5 })).toEnd();
    expect(deck.origin.requests.filter(({ from }) => from > 0 && from < 2 << 20)).toEqual([]);
  });

  test("keeps sound and picture together after seeks", async () => {
    const deck = await startDeck(files);
    const stream = await deck.play({ title: "last.mp4" });
    for (const position of [11.3, 4.2, 15.1]) {
      await deck.run(2);
      await Promise.all([stream.session.seek(position), deck.run(0.5)]);
    }
    const { bytes } = await stream.toEnd();
    const plain = await (await remuxer(files["last.mp4"])).whole();
    const source = frames(plain, "-c copy");
    // How far each frame has moved is the same for a picture and the sound that is sent with it.
    const [pictures, sound] = frames(bytes, "-c copy").map((sent, n) =>
      sent.flatMap(({ time, sum }) => source[n].filter((one) => one.sum === sum).map((one) => time - one.time)),
    );
    const distinct = (shifts) => shifts.filter((shift, n) => n === 0 || Math.abs(shift - shifts[n - 1]) > 0.005);
    expect(distinct(pictures)).toHaveLength(4);
    expect(distinct(sound)).toHaveLength(4);
    for (const [n, shift] of distinct(sound).entries())
      expect(Math.abs(shift - distinct(pictures)[n])).toBeLessThan(0.005);
  });

  test("plays between cue points", async () => {
    const { bytes } = await played(undefined, { items: [{ title: "last.mp4", from: 6.1, to: 9 }] });
    const [sent, all] = [bytes, await (await remuxer(files["last.mp4"])).whole()].map((one) =>
      sumsOf(frames(one, "-c copy")[0]),
    );
    expect(sent).toEqual(all.slice(180, 180 + sent.length));
    expect(Math.abs(sent.length - 90)).toBeLessThanOrEqual(3);
    expect(errorsIn(bytes)).toEqual({});
  });

  test("is pre-warmed as the stream that is sent, without its source", async () => {
    const deck = await startDeck(files);
    const { bytes } = await warmTitle(deck.cache, "last.mp4", new AbortController().signal);
    expect(deck.cache.stats().usedBytes - bytes).toBeLessThan(files["last.mp4"].length / 3);
    const asked = deck.origin.requests.length;
    await (await deck.play({ title: "last.mp4" })).toEnd();
    expect(deck.origin.requests).toHaveLength(asked);
  });

  test("plays in a memory smaller than itself", async () => {
    const deck = await startDeck(files, { memory: 4 << 20, sliceSize: 1 << 20, readAhead: 2 });
    const { bytes, endReason } = await (await deck.play({ title: "all.mp4" })).toEnd();
    expect(endReason).toBe("finished");
    expect(errorsIn(bytes)).toEqual({});
    expect(await deck.close()).toBe(0);
  });

  test.each([
    ["-c:v mpeg4", /picture is MPEG-4 Part 2.*H\.264 or HEVC/],
    ["-c:v copy -c:a alac", /only sound is ALAC/],
    [
      `-c copy -encryption_scheme cenc-aes-ctr -encryption_key ${"1".repeat(32)} -encryption_kid ${"2".repeat(32)}`,
      /DRM/,
    ],
    ["-c copy -f matroska", /Matroska/],
  ])("is refused with the cause after %s", async (options, cause) => {
    const deck = await startDeck({ "no.mp4": make(`-i last.mp4 -t 1 ${options} no.mp4`) });
    await expect(deck.play({ title: "no.mp4" })).rejects.toThrow(cause);
  });

  test.each(["first.mp4", "last.mp4"])("is refused where %s is cut short", async (title) => {
    const deck = await startDeck({ [title]: files[title].subarray(0, 1 << 20) });
    await expect(deck.play({ title })).rejects.toThrow(/invalid-media: .*cut short/);
  });
});

describe("the remuxer", () => {
  test("makes the same stretch in any order, and with the addon's writer from and into small parts", async () => {
    const whole = await (await remuxer(files["unindexed.mp4"])).whole();
    const write = (plan) => {
      const bytes = Buffer.alloc(plan.length);
      loadAddon().writePackets(plan, partsOf(bytes, 1000));
      expect(() => loadAddon().writePackets(plan, [Buffer.alloc(plan.length - 1)])).toThrow(RangeError);
      return bytes;
    };
    const { index, stretch } = await remuxer(files["unindexed.mp4"], { write, partBytes: 101 });
    const stretches = [];
    for (let n = index.count - 1; n >= 0; n--) stretches.unshift(await stretch(n));
    expect(stretches.length).toBeGreaterThan(2);
    expect(Buffer.concat(stretches).equals(whole)).toBe(true);
  });

  test("says which tracks it leaves out", async () => {
    const subtitles = judge.pathOf(Buffer.from("1\n00:00:00,000 --> 00:00:01,000\nHello\n"));
    const tracks = "-map 0 -map 0:a -map 1 -t 1 -c copy -c:a:1 alac -c:s mov_text";
    const { index } = await remuxer(make(`-i last.mp4 -f srt -i ${subtitles} ${tracks} more.mp4`));
    expect(index.notes).toEqual(["Text subtitles are left out.", "An audio track is left out: it is ALAC."]);
    expect(index.muxer.tracks).toHaveLength(2);
  });

  test("keeps sound and picture together for two hours at 29.97 Hz and 44.1 kHz", async () => {
    make("-f lavfi -i color=s=16x16:r=30000/1001:d=60.06 -preset ultrafast -g 60 pictures.mp4");
    make("-f lavfi -i anullsrc=r=44100:cl=mono:d=60 -f adts silence.aac");
    const sound = `concat:${Array(120).fill("silence.aac").join("|")}`;
    const source = make(`-stream_loop 119 -i pictures.mp4 -i ${sound} -c copy long.mp4`);
    const { index, stretch } = await remuxer(source);
    const [first, last] = [pesIn(await stretch(0)), pesIn(await stretch(index.count - 2))];
    for (const [pid, step] of [
      [0x100, 1001 / 30000],
      [0x101, 1024 / 44100],
    ]) {
      const seconds = (last.findLast((pes) => pes.pid === pid).pts - first.find((pes) => pes.pid === pid).pts) / SECOND;
      expect(seconds).toBeGreaterThan(7150);
      expect(Math.abs(seconds - Math.round(seconds / step) * step)).toBeLessThan(0.0001);
    }
  });
});
