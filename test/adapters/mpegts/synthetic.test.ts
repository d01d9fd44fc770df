import fc from "fast-check";
import { expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { counterOf, hasPayload, hasPcr, isRandomAccess, pcrOf, pidOf } from "../../../adapters/mpegts/packet.ts";
import { framesIn, SyntheticTitle, synthetic } from "../../support/synthetic.ts";

const packetsOf = (bytes) => Array.from({ length: bytes.length / 188 }, (_, n) => n * 188);

const titles = fc
  .record({
    seed: fc.nat(),
    codec: fc.constantFrom("mpeg2", "h264", "hevc", "avs", "avs2", "avs3"),
    bitrate: fc.integer({ min: 400_000, max: 2_000_000 }),
    vbr: fc.boolean(),
    pcrPid: fc.constantFrom(0x100, 0x101, 0x102),
    gop: fc.integer({ min: 1, max: 30 }),
    bFrames: fc.nat(3),
    openGop: fc.boolean(),
  })
  .map((options) => new SyntheticTitle({ ...options, duration: 3 }));
const forTitles = (check) => fc.assert(fc.property(titles, check), { seed: 1, numRuns: 40 });

test("a range is the same bytes as that part of the whole", () => {
  forTitles((title) => {
    expect(title.read(50_001, 120_003).equals(title.read().subarray(50_001, 120_003))).toBe(true);
    expect(title.read(title.length - 5, title.length + 5).length).toBe(5);
  });
});

test("counters run on, and each PCR is its packet's time", () => {
  forTitles((title) => {
    const bytes = title.read();
    const last = new Map();
    const faults = packetsOf(bytes).filter((at) => {
      const before = last.get(pidOf(bytes, at));
      last.set(pidOf(bytes, at), counterOf(bytes, at));
      const broken = before !== undefined && counterOf(bytes, at) !== (before + (hasPayload(bytes, at) ? 1 : 0)) % 16;
      return broken || (hasPcr(bytes, at) && Math.abs(pcrOf(bytes, at) - (10 + title.timeAt(at)) * SECOND) > 1);
    });
    expect(faults).toEqual([]);
  });
});

test("every picture is there once, and arrives before it is decoded, which is before it is shown", () => {
  forTitles((title) => {
    const bytes = title.read();
    const video = framesIn(bytes).filter(({ kind }) => kind !== "A");
    expect(video.map(({ frame }) => frame).sort((a, b) => a - b)).toEqual([
      ...Array(Math.round(title.duration * 25)).keys(),
    ]);
    const late = video.filter(({ dts }, n) => (10 + title.timeAt(video[n + 1]?.at ?? bytes.length)) * SECOND > dts);
    expect(late).toEqual([]);
    expect(video.filter(({ pts, dts, seed }) => pts < dts || seed !== title.options.seed)).toEqual([]);
    expect(video.filter(({ kind, at }) => isRandomAccess(bytes, at) !== (kind === "I"))).toEqual([]);
  });
});

test("an open group's B pictures follow its keyframe and are shown before it", () => {
  const video = framesIn(synthetic({ gop: 6, openGop: true, duration: 0.48 })).filter(({ kind }) => kind !== "A");
  expect(video.map(({ kind, frame }) => kind + frame).join(" ")).toBe("I0 P3 B1 B2 P5 B4 I8 B6 B7 P11 B9 B10");
});

test("the end of a four-hour title lies past 4 GiB and holds its last pictures", () => {
  const title = new SyntheticTitle({ duration: 4 * 3600, vbr: true });
  expect(title.length).toBeGreaterThan(2 ** 32);
  const frames = framesIn(title.read(title.length - 188 * 5000)).map(({ frame }) => frame);
  expect(Math.max(...frames)).toBe(4 * 3600 * 25 - 1);
});

test("a rate that cannot carry the tables and the clock is refused", () => {
  expect(() => new SyntheticTitle({ bitrate: 50_000 })).toThrow(/needs \d+ b\/s or more/);
});
