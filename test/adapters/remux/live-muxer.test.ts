import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FlvReader } from "../../../adapters/flv/tag.ts";
import { LiveMuxer, MOST_WAITING_BYTES } from "../../../adapters/remux/live-muxer.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { decodePictures } from "../../support/media/pictures.ts";
import { pesIn } from "../../support/media/soundness.ts";
import { FIXTURES, fixture } from "../../support/synthetic.ts";

function tagsOf(flags: string) {
  const input = ["-v", "error", "-i", join(FIXTURES, "h264-vbr.m2t")];
  const flv = execFileSync("ffmpeg", [...input, ...flags.split(" "), "-f", "flv", "-"], { maxBuffer: 64 << 20 });
  const tags = [];
  for (let at = 13; at < flv.length; at += tags.at(-1).length)
    tags.push(flv.subarray(at, at + 15 + flv.readUIntBE(at + 1, 3)));
  return tags;
}

/** The transport stream of each recording. */
function remux(tags) {
  const recordings = [[]];
  const muxer = new LiveMuxer({
    write: (packets) => recordings.at(-1).push(Buffer.from(packets)),
    interrupt: () => recordings.push([]),
  });
  const reader = new FlvReader();
  for (const sample of tags.map((tag) => reader.read(tag))) if (sample) muxer.add(sample);
  muxer.finish();
  return recordings.slice(0, -1).map((parts) => Buffer.concat(parts));
}

const pictures = decodePictures(fixture("h264-vbr")).numbers;
const both = tagsOf("-c:v copy -c:a aac");

test.each([
  ["AAC", () => both, pictures, 2],
  ["MP3", () => tagsOf("-c:v copy -c:a mp3 -ar 44100"), pictures, 2],
  ["no sound", () => tagsOf("-c:v copy -an"), pictures, 1],
])("H.264 with %s becomes one sound stream with every picture", (_, tags, numbers, tracks) => {
  const [bytes, ...more] = remux(tags());
  expect(more).toEqual([]);
  expect(decodePictures(bytes)).toEqual({ numbers, errors: "" });
  expect(analyse(bytes).faults).toEqual([]);
  expect(new Set(pesIn(bytes).map(({ pid }) => pid)).size).toBe(tracks);
  expect(pesIn(bytes).filter(({ lateBy }) => lateBy > 0)).toEqual([]);
});

test("sound alone loses no frame", () => {
  const tags = both.filter(([type]) => type === 8);
  const [bytes] = remux(tags);
  expect(analyse(bytes).faults).toEqual([]);
  // Each frame trades its tag's 17 bytes for an ADTS header.
  const expected = tags.slice(1).reduce((sum, { length }) => sum + length - 17 + 7, 0);
  expect(pesIn(bytes).reduce((sum, { length }) => sum + length, 0)).toBe(expected);
});

test("timestamps that start again begin another recording", () => {
  expect(remux([...both, ...both]).map((bytes) => decodePictures(bytes))).toEqual(
    Array(2).fill({ numbers: pictures, errors: "" }),
  );
});

test("HEVC is read from an Enhanced RTMP tag", () => {
  const tag = (...body) => Buffer.from([9, 0, 0, body.length, 0, 0, 100, 0, 0, 0, 0, ...body]);
  const [reader, fourCC] = [new FlvReader(), Buffer.from("hvc1")];
  reader.read(tag(0x90, ...fourCC, ...Array(21).fill(0), 3, 0));
  expect(reader.read(tag(0x91, ...fourCC, 0, 0, 40, 1, 2))).toMatchObject({
    track: { codec: "hevc" },
    isKey: true,
    size: 2,
    dts: 2.7e6,
    pts: 3.78e6,
  });
  expect(reader.read(tag(0xa3, ...fourCC, 1, 2))).toMatchObject({ isKey: false, size: 2, pts: 2.7e6 });
  expect(() => reader.read(tag(0x91, ...Buffer.from("av01"), 0))).toThrow(/av01.*H\.264 or HEVC/);
});

test("a source whose time stands still is not kept without bound", () => {
  const muxer = new LiveMuxer({ write() {}, interrupt() {} });
  const bytes = new Uint8Array(1 << 20);
  const sample = {
    bytes,
    at: 0,
    size: bytes.length,
    dts: 0,
    pts: 0,
    isKey: true,
    track: { kind: "video", codec: "h264" },
  };
  expect(() => {
    for (let n = 0; n <= MOST_WAITING_BYTES / bytes.length; n++) muxer.add(sample);
  }).toThrow(/timestamps/);
});
