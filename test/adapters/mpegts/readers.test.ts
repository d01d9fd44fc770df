import fc from "fast-check";
import { expect, test } from "vitest";
import { SlicecastError } from "../../../adapters/errors.ts";
import { codecOf } from "../../../adapters/mpegts/codecs.ts";
import { PictureReader } from "../../../adapters/mpegts/keyframes.ts";
import { PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { parsePat, parsePmt, writePmt } from "../../../adapters/mpegts/psi.ts";
import { SectionReader, sealSection, sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { planOf, scanPackets } from "../../../adapters/mpegts/timing/scan.ts";
import { survey } from "../../../adapters/mpegts/timing/survey.ts";
import { packetsIn } from "../../support/media/soundness.ts";
import { fixture } from "../../support/synthetic.ts";

const seeded = { seed: 1, numRuns: 300 };
const descriptors = fc.uint8Array({ maxLength: 40 });
const pid = fc.nat(0x1fff);
const pmt = fc.record({
  number: fc.nat(0xffff),
  version: fc.nat(31),
  pcrPid: pid,
  descriptors,
  streams: fc.array(fc.record({ type: fc.nat(255), pid, descriptors }), { maxLength: 20, size: "max" }),
});
const damage = (length) =>
  fc.array(fc.tuple(fc.nat(length - 1), fc.nat(255)), { minLength: 1, maxLength: 200, size: "max" });

test("a PMT of any length survives its packets", () => {
  const property = fc.property(pmt, (table) => {
    const packets = sectionPackets(0x20, writePmt(table));
    const reader = new SectionReader();
    const [section, ...others] = packetsIn(packets).flatMap((at) => reader.read(packets, at));
    expect(others).toEqual([]);
    expect(parsePmt(new Uint8Array(section))).toEqual(table);
  });
  fc.assert(property, seeded);
});

test("a damaged section is refused by its CRC, and one with a good CRC is read within its bytes", () => {
  const property = fc.property(pmt, damage(64), (table, changes) => {
    const sound = writePmt(table);
    const section = Buffer.from(sound);
    for (const [at, value] of changes.slice(0, 4)) section[at] = value;
    if (!section.equals(sound)) expect(parsePmt(section)).toBeUndefined();
    const parsed = parsePmt(sealSection(section));
    const bytes = parsed?.streams.reduce((sum, stream) => sum + 5 + stream.descriptors.length, 0) ?? 0;
    expect(bytes).toBeLessThan(section.length);
    for (const stream of parsed?.streams ?? []) expect(codecOf(stream, parsed).name).not.toBe("");
    expect(parsePat(section)?.programs.length ?? 0).toBeLessThan(section.length / 4);
  });
  fc.assert(property, seeded);
});

test("a damaged stream is refused by name, or scanned into whole packets that account for its bytes", () => {
  const head = fixture("h264-vbr").subarray(0, 200 * PACKET_BYTES);
  const header = fc.tuple(fc.nat(199), fc.nat(20)).map(([packet, n]) => packet * PACKET_BYTES + n);
  const changes = fc.array(fc.tuple(header, fc.nat(255)), { maxLength: 100, size: "max" });
  const property = fc.property(changes, fc.nat(head.length), fc.nat(1000), (changed, cutAt, cut) => {
    const bytes = Buffer.concat([head.subarray(0, cutAt), head.subarray(cutAt + cut)]);
    for (const [at, value] of changed) bytes[at] = value;
    let format;
    try {
      ({ format } = survey(bytes, {}));
    } catch (error) {
      return void expect(error).toBeInstanceOf(SlicecastError);
    }
    const { stretches, skipped } = scanPackets(
      { bytes, from: 0, to: bytes.length, synced: false, final: true },
      planOf(format),
    );
    const starts = stretches.flatMap((at, n) =>
      n % 2 ? [] : Array.from({ length: stretches[n + 1] }, (_, k) => at + k * PACKET_BYTES),
    );
    expect(starts.every((at, n) => bytes[at] === 0x47 && at + PACKET_BYTES <= (starts[n + 1] ?? bytes.length))).toBe(
      true,
    );
    expect(starts.length * PACKET_BYTES + skipped).toBe(bytes.length);
  });
  fc.assert(property, seeded);
});

test.each([
  ["mpeg2-cbr", "mpeg2", "open"],
  ["h264-vbr", "h264", "closed"],
  ["h264-open-gop", "h264", "open"],
  ["hevc", "hevc", "open"],
])("the keyframes of %s are those that its encoder flagged, without reading the flag", (name, codec, later) => {
  const bytes = fixture(name);
  const { lead } = survey(bytes, {}).format;
  expect(lead).toMatchObject({ codec, isVideo: true, beat: 1_080_000 });
  const video = packetsIn(bytes).filter((at) => pidOf(bytes, at) === lead.pid);
  const flagged = video.filter((at) => bytes[at + 3] & 0x20 && bytes[at + 4] > 0 && bytes[at + 5] & 0x40);
  for (const at of flagged) bytes[at + 5] &= ~0x40;
  const reader = new PictureReader(lead);
  const pictures = video.flatMap((at) => reader.read(bytes, at) ?? []);
  expect(pictures.length).toBe(200);
  expect(pictures.filter((picture) => picture !== "dependent")).toEqual(
    flagged.map((_, n) => (n === 0 ? "closed" : later)),
  );
});
