// What recordings off air, cut files and half-written files really hold.
import { describe, expect, test } from "vitest";
import { MILLISECOND, SECOND, STAMP, stepBetween } from "../../../adapters/mpegts/clock.ts";
import { NULL_PID, PACKET_BYTES, payloadPacket, pcrPacket, pidOf } from "../../../adapters/mpegts/packet.ts";
import { parsePmt, writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { SectionReader, sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { openTitle } from "../../../plugin/titles/open.ts";
import { mediaPlaylist } from "../../support/media/hls.ts";
import { errorsIn, packetsIn, pcrsIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const base = { bitrate: 800_000, duration: 6 };
const clean = synthetic(base);
const LASTS = 6.24;
const nulls = (bytes) =>
  Buffer.alloc(bytes - (bytes % PACKET_BYTES), payloadPacket(NULL_PID, Buffer.alloc(184), false));
const noise = (length) => Buffer.alloc(length, Buffer.from(Array.from({ length: 251 }, (_, n) => (n * n * 31) % 251)));
const packetsOf = (bytes) => packetsIn(bytes).map((at) => bytes.subarray(at, at + PACKET_BYTES));

async function relay(files, request = {}, extras = {}, memory = 32 << 20) {
  const deck = await startDeck(files, { memory });
  const output = await deck.play({ title: "title", ...request }, extras);
  const { duration } = output.session;
  const end = await output.toEnd();
  expect(await deck.close()).toBe(0);
  return { ...end, stated: duration, lasted: output.times.at(-1), times: output.times };
}

async function land(deck, start) {
  const output = await deck.play({ title: "title", start });
  const { position, duration } = output.session;
  await deck.run(0.5);
  await output.session.stop();
  return { position, duration, first: framesIn(output.bytes()).find(({ kind }) => kind !== "A") };
}

describe.each([false, true])("one wrong PCR changes neither pace nor duration (VBR: %s)", (vbr) => {
  const title = synthetic({ ...base, vbr });
  const pcrs = pcrsIn(title);
  const places = { first: 0, second: 1, middle: 90, "last but one": pcrs.length - 2, last: pcrs.length - 1 };
  const errors = [2 ** 19, 2 ** 15, -(2 ** 19), 2 ** 28];
  test.each(Object.entries(places))("the %s", async (_name, n) => {
    const sound = await relay({ title });
    for (const error of errors) {
      const damaged = Buffer.from(title);
      pcrPacket(0, pcrs[n].pcr + error * STAMP).copy(damaged, pcrs[n].at + 6, 6, 12);
      const { bytes, times, stated } = await relay({ title: damaged });
      expect(stated, `off by ${error}`).toBeCloseTo(sound.stated, 1);
      expect(bytes.equals(damaged), `off by ${error}`).toBe(true);
      expect(Math.max(...times.map((time, k) => Math.abs(time - sound.times[k]))), `off by ${error}`).toBeLessThan(
        0.05,
      );
    }
  });
});

describe.each([
  ["null packets", nulls],
  ["zeros", (length) => Buffer.alloc(length)],
  ["noise", noise],
])("%s take no time", (_name, make) => {
  test.each([
    [100_000, 0],
    [3_000_000, 0],
    [0, 100_000],
    [0, 5_000_000],
    [500_000, 20_000_000],
  ])("%d bytes at the head and %d at the tail", async (head, tail) => {
    const title = Buffer.concat([make(head), clean, make(tail)]);
    const { bytes, stated, lasted, underruns } = await relay({ title });
    expect(framesIn(bytes)).toHaveLength(framesIn(clean).length);
    expect({ stated, underruns }).toEqual({ stated: expect.closeTo(LASTS, 1), underruns: 0 });
    expect(Math.abs(lasted - LASTS)).toBeLessThan(0.21);
    const deck = await startDeck({ title });
    expect(await land(deck, 3)).toMatchObject({ position: expect.closeTo(2.88), first: { frame: 72 } });
    expect(await land(deck, 6.2)).toMatchObject({ position: expect.closeTo(5.76) });
  });
});

test("an exact copy keeps its padding", async () => {
  const title = Buffer.concat([clean, nulls(100_000)]);
  expect((await relay({ title }, {}, { exact: true })).bytes.equals(title)).toBe(true);
});

test.each([
  ["null packets", nulls(1_000_000)],
  ["zeros", Buffer.alloc(1_000_000)],
  ["half a packet", clean.subarray(0, 90)],
  ["two seconds with no PCR", undefined],
])("a loop of a file that ends with %s keeps its PCRs within 100 ms", async (_name, tail) => {
  const title = Buffer.concat([clean, tail ?? Buffer.alloc(0)]);
  if (!tail) for (const { at } of pcrsIn(title).slice(-66)) title.fill(0xff, at + 6, at + 12)[at + 5] &= 0xef;
  const { bytes } = await relay({ title }, {}, { repeat: 3 });
  const pcrs = pcrsIn(bytes);
  expect(stepBetween(pcrs[0].pcr, pcrs.at(-1).pcr) / SECOND).toBeCloseTo(3 * LASTS, 0);
  const steps = pcrs.slice(1).map(({ pcr }, n) => stepBetween(pcrs[n].pcr, pcr) / MILLISECOND);
  expect(steps.filter((step) => step < 0 || step > 100)).toEqual([]);
  expect(errorsIn(bytes)).toEqual({});
});

describe("junk far larger than the memory, in the middle of a file", () => {
  const whole = synthetic({ ...base, duration: 24, vbr: true });
  const cut = framesIn(whole).find(({ kind, frame }) => kind === "I" && frame === 288).at;
  const title = Buffer.concat([whole.subarray(0, cut), Buffer.alloc(40 << 20), whole.subarray(cut)]);

  test("is passed over in play", async () => {
    const { bytes, skippedBytes, endReason } = await relay({ title }, {}, {}, 16 << 20);
    expect({ skippedBytes, endReason }).toEqual({ skippedBytes: 40 << 20, endReason: "finished" });
    expect(framesIn(bytes)).toHaveLength(framesIn(whole).length);
  });

  test("is passed over by seeks", async () => {
    const deck = await startDeck({ title }, { memory: 16 << 20 });
    for (const frame of [276, 288, 480]) expect((await land(deck, frame / 25 + 0.1)).first).toMatchObject({ frame });
    expect(await deck.close()).toBe(0);
  });
});

test("many seeks at once get through the least memory, though PCRs are blocks apart", async () => {
  const title = synthetic({ bitrate: 1e6, duration: 60, pcrInterval: 2.9 });
  const files = Object.fromEntries(Array.from({ length: 12 }, (_, n) => [`${n}`, title]));
  const { cache } = await startDeck(files, { memory: 4 << 20, sliceSize: 64 << 10 });
  while (cache.reserve(1));
  const wait = { deadline: 0, signal: new AbortController().signal };
  const seek = async (key, n) => (await (await openTitle({ cache }, key, {}, wait)).keyframeAt(4.8 * n, wait)).position;
  const keys = Object.keys(files);
  expect(await Promise.all(keys.map(seek))).toEqual(keys.map((_, n) => expect.closeTo(4.8 * n)));
  expect(cache.stats().pinnedBytes).toBe(0);
});

describe.each([
  ["other PIDs", { videoPid: 0x200, audioPid: 0x201 }],
  ["another PMT PID too", { pmtPid: 0x30, videoPid: 0x200, audioPid: 0x201 }],
  ["another codec", { codec: "mpeg2" }],
  ["other PIDs and three times the rate", { videoPid: 0x200, audioPid: 0x201, bitrate: 2_400_000 }],
  ["other PIDs and a clock that runs on", { videoPid: 0x200, audioPid: 0x201, firstPcr: 34 * SECOND, vbr: true }],
])("a second recording with %s", (_name, second) => {
  const part = { ...base, duration: 24 };
  const title = Buffer.concat([synthetic(part), synthetic({ ...part, seed: 2, ...second })]);

  test("is paced by its own clock", async () => {
    const { bytes, times, stated } = await relay({ title });
    expect(stated).toBeCloseTo(48, 0);
    const keyframes = framesIn(bytes).filter(({ seed, kind }) => seed === 2 && kind === "I");
    const delays = keyframes.map(({ at, frame }) => times[Math.floor(at / 1316)] - frame / 25);
    expect(delays).toHaveLength(50);
    expect(Math.max(...delays) - Math.min(...delays)).toBeLessThan(0.1);
  });

  test("can be sought", async () => {
    expect(await land(await startDeck({ title }), 40.1)).toMatchObject({
      position: expect.closeTo(39.84, 1),
      first: { seed: 2, kind: "I", frame: 396 },
    });
  });
});

test("stream type 0x80 is MPEG-2 video", async () => {
  const title = synthetic({ ...base, codec: "mpeg2", randomAccessFlag: false });
  for (const packet of packetsOf(title).filter((one) => pidOf(one, 0) === 0x1000)) {
    const pmt = parsePmt(new SectionReader().read(packet, 0)[0]);
    const streams = pmt.streams.map((stream) => (stream.type === 2 ? { ...stream, type: 0x80 } : stream));
    sectionPackets(0x1000, writePmt({ ...pmt, streams })).copy(packet, 4, 4);
  }
  expect((await land(await startDeck({ title }), 3.1)).first).toMatchObject({ kind: "I", frame: 72 });
});

test("a first PAT that lists no programme does not hide the tracks", async () => {
  const empty = sectionPackets(0, writePat({ transportStreamId: 1, version: 0, programs: [] }));
  const { cache } = await startDeck({ title: Buffer.concat([empty, clean]) });
  const { tracks } = await openTitle({ cache }, "title", {}, { deadline: 0, signal: new AbortController().signal });
  expect(tracks.map(({ kind }) => kind)).toEqual(["video", "audio"]);
});

test("a title's peak rate rises to that of the loudest second that anyone has played", async () => {
  const parts = [0, 1, 2].map((n) => ({ bitrate: n === 1 ? 4e6 : 5e5, duration: n === 1 ? 2.4 : 24 }));
  const title = Buffer.concat(parts.map((part, n) => synthetic({ ...part, firstPcr: [10, 34, 36.4][n] * SECOND })));
  const deck = await startDeck({ title });
  const open = () => openTitle(deck, "title", {}, { deadline: 0, signal: new AbortController().signal });
  expect((await open()).peakBitrate).toBeLessThan(3e6);
  await (await deck.play({ title: "title" })).toEnd();
  expect((await open()).peakBitrate / 4e6).toBeCloseTo(1, 1);
});

describe.each([
  [
    "only tables",
    Buffer.concat(
      packetsOf(clean)
        .filter((packet) => pidOf(packet, 0) % 0x1000 === 0)
        .slice(0, 2),
    ),
  ],
  ["only null packets", nulls(100_000)],
  ["junk", noise(5000)],
])("a segment with %s does not bend a playlist's pace", (_name, empty) => {
  test.each([
    ["head", ["empty.ts", "a.ts"]],
    ["tail", ["a.ts", "#EXT-X-DISCONTINUITY", "empty.ts"]],
  ])("at its %s", async (_place, lines) => {
    const files = { "a.m3u8": mediaPlaylist(lines), "a.ts": clean, "empty.ts": empty };
    const { bytes, lasted, endReason } = await relay(files, { title: "a.m3u8" });
    expect(endReason).toBe("finished");
    expect(framesIn(bytes)).toHaveLength(framesIn(clean).length);
    expect(Math.abs(lasted - LASTS)).toBeLessThan(0.2);
  });
});

test("a place is not refused because the clock steps back where the first samples do not show it", async () => {
  const parts = [24, 240].map((duration, seed) => synthetic({ bitrate: 300_000, duration, seed, vbr: true }));
  const title = Buffer.concat(parts);
  const deck = await startDeck({ title, cued: title, sought: title });
  const { session } = await deck.play({ title: "sought" });
  expect(session.duration).toBeLessThan(245);
  await session.seek(255);
  const cued = await deck.play({ items: [{ title: "cued", from: 255 }] });
  for (const { position } of [session, cued.session, await land(deck, 255)]) expect(position).toBeCloseTo(255, -0.4);
  await expect(session.seek(270)).rejects.toMatchObject({ code: "position-out-of-range" });
});
