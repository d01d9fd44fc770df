import fc from "fast-check";
import { expect, test } from "vitest";
import { SlicecastError } from "../../../adapters/errors.ts";
import { audioSamples } from "../../../adapters/hls/audio-frames.ts";
import { demux } from "../../../adapters/hls/demux.ts";
import { languageOf } from "../../../adapters/hls/language.ts";
import { SECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const frame = (header, size) => Buffer.concat([Buffer.from(header, "hex")], size);
const ADTS = frame("fff150800c9ffc", 100);

test.for([
  ["aac", [ADTS], 1024 / 44100],
  ["ac3", [frame("0b7700004940", 280)], 1536 / 44100],
  ["eac3", [frame("0b7700313480", 100), frame("0b7740133480", 40)], 1536 / 48000],
  ["eac3", [frame("0b7700000840", 256), frame("0b7740133480", 40)], 1536 / 48000],
  ["mpeg1-audio", [frame("fffb9200", 418)], 1152 / 44100],
  ["mpeg2-audio", [frame("fff38400", 192)], 576 / 24000],
])("frames of %s are found, with their substreams and their times (%#)", ([codec, frames, seconds]) => {
  const one = Buffer.concat(frames);
  const { track, samples } = audioSamples(Buffer.concat([one, one, one]), [{ at: 0, time: SECOND }]);
  expect(track.codec).toBe(codec);
  expect(samples).toMatchObject(
    [0, 1, 2].map((n) => ({ at: n * one.length, size: one.length, dts: expect.closeTo(SECOND * (1 + n * seconds)) })),
  );
});

test("junk and a cut frame are passed over, and a timestamp belongs to the next frame that starts", () => {
  const bytes = Buffer.concat([ADTS.subarray(0, 30), ADTS, ADTS, ADTS, ADTS.subarray(0, 50)]);
  const { samples } = audioSamples(bytes, [
    { at: 0, time: 0 },
    { at: 180, time: SECOND },
  ]);
  expect(samples.map(({ at, dts }) => [at, Math.round(dts)])).toEqual([
    [30, 0],
    [130, 626_939],
    [230, SECOND],
  ]);
});

test("a transport stream's pictures keep their keyframes, and their times run on through the clock's wrap", () => {
  const bytes = synthetic({ duration: 2, bitrate: 400_000, firstPcr: WRAP - 1.5 * SECOND });
  const [{ samples }] = demux(bytes);
  const pictures = framesIn(bytes).filter(({ kind }) => kind !== "A");
  expect(samples.map(({ isKey }) => isKey)).toEqual(pictures.map(({ kind }) => kind === "I"));
  expect(new Set(samples.slice(1).map(({ dts }, n) => dts - samples[n].dts))).toEqual(new Set([SECOND / 25]));
  expect(samples.at(-1).dts).toBeGreaterThan(WRAP);
});

test("a damaged segment gives samples that lie inside their bytes, or is refused", () => {
  const id3 = "ID3\x04\0\0\0\0\0\x3fPRIV\0\0\0\x35\0\0com.apple.streaming.transportStreamTimestamp\0\0\0\0\0\0\0\0\0";
  const segments = [
    synthetic({ duration: 0.3, bitrate: 400_000 }),
    Buffer.concat([Buffer.from(id3), ADTS, ADTS, ADTS]),
  ];
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 200, size: "max" });
  const outcomes = { read: 0, refused: 0 };
  const property = fc.property(fc.constantFrom(...segments), edits, fc.nat(200), (segment, changes, cut) => {
    const bytes = Buffer.from(segment.subarray(0, segment.length - cut));
    for (const [at, value] of changes) bytes[at % bytes.length] = value;
    let samples = [];
    try {
      samples = demux(bytes).flatMap((stream) => stream.samples);
      outcomes.read++;
    } catch (error) {
      if (!(error instanceof SlicecastError)) throw error;
      outcomes.refused++;
    }
    return samples.every(({ bytes, at, size, dts }) => size >= 0 && at + size <= bytes.length && Number.isFinite(dts));
  });
  fc.assert(property, { seed: 13818, numRuns: 500 });
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(50);
});

test("a language tag gives its three letters", () => {
  const tags = ["en", "DE-ch", "zh-Hans", "yue", "English", "x-private", "", undefined];
  expect(tags.map(languageOf)).toEqual(["eng", "deu", "zho", "yue", undefined, undefined, undefined, undefined]);
});
