// The MP4 reader on files that ffmpeg wrote and that were then changed.
import fc from "fast-check";
import { beforeAll, expect, test, vi } from "vitest";
import { SlicecastError } from "../../../adapters/errors.ts";
import { remuxer, studio } from "../../support/media/mp4.ts";

const { make } = studio();
const files = {};

beforeAll(() => {
  const sources = "-f lavfi -i testsrc2=s=32x32:d=2 -f lavfi -i sine=d=2:r=16000";
  files.plain = make(`${sources} -preset ultrafast -bf 2 -g 12 -b:a 8k plain.mp4`);
  const fragments = "-i plain.mp4 -c copy -movflags frag_keyframe";
  files.partly = make(`${fragments} partly.mp4`);
  files.indexed = make(`${fragments}+empty_moov+dash+global_sidx indexed.mp4`);
  files.unindexed = make(`${fragments}+empty_moov+skip_trailer unindexed.mp4`);
});

/** The offsets of the bytes that are not media. */
function boxBytesOf(file) {
  const offsets = [];
  for (let at = 0; at < file.length; at += file.readUInt32BE(at)) {
    const size = file.toString("latin1", at + 4, at + 8) === "mdat" ? 16 : file.readUInt32BE(at);
    for (let n = 0; n < size && at + n + 4 <= file.length; n++) offsets.push(at + n);
  }
  return offsets;
}

const isRefusal = (error) => error instanceof SlicecastError && error.code.endsWith("-media");

test.each(["plain", "partly", "indexed", "unindexed"])("a changed %s file is remuxed or refused", async (name) => {
  const allocations = vi.spyOn(Buffer, "allocUnsafeSlow");
  const value = fc.oneof(fc.constantFrom(0, 1, 8, 0xffff, 0x7fffffff, 0xffffffff), fc.nat(0xffffffff));
  const changes = fc.array(fc.tuple(fc.constantFrom(...boxBytesOf(files[name])), value), {
    minLength: 1,
    maxLength: 3,
  });
  const outcomes = new Set();
  const property = fc.asyncProperty(changes, async (all) => {
    const file = Buffer.from(files[name]);
    for (const [at, word] of all) file.writeUInt32BE(word, at);
    try {
      const { index, stretch } = await remuxer(file);
      for (const n of new Set([0, index.count >> 1, index.count - 1])) expect((await stretch(n)).length % 188).toBe(0);
      outcomes.add("remuxed");
    } catch (error) {
      if (!isRefusal(error)) throw error;
      outcomes.add("refused");
    }
  });
  await fc.assert(property, { seed: 17, numRuns: 1500 });
  expect(outcomes.size).toBe(2);
  expect(Math.max(0, ...allocations.mock.calls.map(([size]) => size))).toBeLessThan(16 << 20);
  allocations.mockRestore();
});

test.each([
  ["plain", "stsz", 12],
  ["plain", "stts", 8],
  ["plain", "ctts", 8],
  ["plain", "stsc", 8],
  ["plain", "stco", 8],
  ["plain", "stss", 8],
  ["plain", "elst", 8],
  ["plain", "moov", -4],
  ["plain", "trak", -4],
  ["unindexed", "trun", 8],
  ["indexed", "tfra", 16],
  ["indexed", "sidx", 32],
])("a count or size that lies in a %s file's %s box is refused", async (name, type, field) => {
  const file = Buffer.from(files[name]);
  // With a "sidx" box, no other index is read.
  while (type === "tfra" && file.includes("sidx")) file.write("free", file.indexOf("sidx"));
  file.writeUInt32BE(0x7ffffff0, file.indexOf(type) + field);
  await expect(remuxer(file)).rejects.toThrow(/invalid-media: It is a damaged MP4/);
});

/** Replaces the first box of a type, and corrects the sizes of those around it. The "moov" box must come last. */
function withBox(file, type, change) {
  const at = file.indexOf(type) - 4;
  const old = file.subarray(at, at + file.readUInt32BE(at));
  const box = change(old);
  box.writeUInt32BE(box.length);
  const changed = Buffer.concat([file.subarray(0, at), box, file.subarray(at + old.length)]);
  for (const parent of ["moov", "trak", "mdia", "minf", "stbl"]) {
    const size = changed.lastIndexOf(parent, at) - 4;
    changed.writeUInt32BE(changed.readUInt32BE(size) + box.length - old.length, size);
  }
  return changed;
}

test("64-bit offsets give the same stream", async () => {
  const wide = withBox(files.plain, "stco", (stco) => {
    const co64 = Buffer.concat([stco.subarray(0, 16)], 16 + 8 * stco.readUInt32BE(12));
    co64.write("co64", 4);
    for (let n = 0; n < stco.readUInt32BE(12); n++) stco.copy(co64, 20 + 8 * n, 16 + 4 * n, 20 + 4 * n);
    return co64;
  });
  expect(await (await remuxer(wide)).whole()).toEqual(await (await remuxer(files.plain)).whole());
});

test("pictures that lie far from their sound give the same stream", async () => {
  const gap = 2 << 20;
  const head = withBox(files.plain, "stco", (stco) => {
    const moved = Buffer.from(stco);
    for (let at = 16; at < stco.length; at += 4) moved.writeUInt32BE(stco.readUInt32BE(at) + gap, at);
    return moved;
  });
  const apart = Buffer.concat([Buffer.concat([head], gap), files.plain]);
  expect(await (await remuxer(apart)).whole()).toEqual(await (await remuxer(files.plain)).whole());
});
