import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, NULL_PID, payloadAt, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sealSection, sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { Analyser, analyse } from "../../../plugin/analysis/analyser.ts";
import { blank, cut, raised, recount, setPcr, shiftPcr } from "../../support/media/faults.ts";
import { fixture, synthetic } from "../../support/synthetic.ts";

const [PAT, CAT, PMT, VIDEO, AUDIO] = [0, 1, 0x1000, 0x100, 0x101];
const BITRATE = 1_504_000;
/** At this rate a packet lasts a millisecond. */
const clean = synthetic({ duration: 9.6, bitrate: BITRATE });

/** A copy of the clean stream, with ways to pick its packets by time. */
function spoil(source = clean) {
  const packets = cut(Buffer.from(source));
  const during = (from, to, pid) =>
    packets.slice(from * 1000, to * 1000).filter((packet) => pid === undefined || pidOf(packet, 0) === pid);
  const first = (pid, fits = (packet) => !hasPcr(packet, 0)) => during(2, 9, pid).find(fits);
  return { packets, during, first, analyse: (options) => analyse(Buffer.concat(packets), options) };
}

const section = (table) => sealSection(Buffer.from([table, 0xb0, 9, 0, 1, 0xc1, 0, 0, 0, 0, 0, 0]));
const put = (packet, pid, bytes) => sectionPackets(pid, bytes).copy(packet);
const removePcr = (packet) => hasPcr(packet, 0) && packet.fill(0xff, 6, 12).writeUInt8(packet[5] & ~0x10, 5);
const carriesPcr = (packet) => hasPcr(packet, 0);
const isPlain = (packet) => !startsUnit(packet, 0) && packet[3] >> 4 === 1;

describe("a clean stream raises nothing", () => {
  test.each([
    ["constant rate", {}],
    ["variable rate", { vbr: true }],
    ["a low variable rate", { vbr: true, bitrate: 400_000 }],
    ["a clock that wraps", { firstPcr: WRAP - 2 * SECOND }],
    ["the PCR on its own PID", { pcrPid: 0x200 }],
    ["the PCR on the audio PID", { pcrPid: AUDIO }],
    ["timestamps 3 s ahead", { lead: 3 }],
  ])("%s", (_, options) => {
    expect(analyse(synthetic({ bitrate: BITRATE, duration: 20, ...options })).faults).toEqual([]);
  });

  test.each(["mpeg2-cbr", "h264-vbr", "h264-open-gop", "hevc"])("ffmpeg's %s", (name) => {
    const report = analyse(fixture(name));
    expect(report.faults).toEqual([]);
    expect(report.duration).toBeCloseTo(8, 0);
    expect(report.pcr[0].constantBitrate).toBe(name === "mpeg2-cbr");
  });

  test("a packet sent twice, and flagged jumps of the clock and the counter", () => {
    const stream = spoil(synthetic({ duration: 9.6, bitrate: BITRATE, vbr: true }));
    const twice = stream.first(VIDEO, isPlain);
    const [flagged, ...later] = stream.during(4, 10, VIDEO).slice(stream.during(4, 10, VIDEO).findIndex(carriesPcr));
    flagged[5] |= 0x80;
    for (const packet of [flagged, ...later]) {
      shiftPcr(packet, -3600);
      packet[3] = (packet[3] & 0xf0) | ((packet[3] + 5) & 15);
    }
    stream.packets.splice(stream.packets.indexOf(twice), 0, twice);
    const report = stream.analyse();
    expect(report.faults).toEqual([]);
    expect(report.pcr[0].flaggedDiscontinuities).toBe(1);
    expect(report.duration).toBeCloseTo(9.6, 0);
  });

  test("scrambled packets with a CAT", () => {
    const stream = spoil();
    for (const packet of stream.during(1, 10, VIDEO)) packet[3] |= 0x80;
    put(stream.first(PAT), CAT, section(1));
    recount(stream.packets);
    expect(stream.analyse().faults).toEqual([]);
  });

  test("a PID and a programme that the tables have dropped", () => {
    const stream = spoil();
    const streams = [{ type: 0x1b, pid: VIDEO, descriptors: Buffer.alloc(0) }];
    const pmt = writePmt({ number: 7, version: 1, pcrPid: VIDEO, descriptors: Buffer.alloc(0), streams });
    const pat = writePat({ transportStreamId: 1, version: 1, programs: [{ number: 7, pmtPid: 0x1001 }] });
    for (const packet of stream.during(2, 10, PAT)) put(packet, PAT, pat);
    for (const packet of stream.during(2, 10, PMT)) put(packet, 0x1001, pmt);
    stream.during(2, 10, AUDIO).forEach(blank);
    recount(stream.packets);
    const report = stream.analyse();
    expect(report.faults).toEqual([]);
    expect(report.programs).toMatchObject([{ number: 7, pmtPid: 0x1001, streams: [{ codec: "h264" }] }]);
  });
});

describe("one fault raises its error, and only those that it implies", () => {
  const absent = (pid, from, to) => (s) => {
    s.during(from, to, pid).forEach(blank);
    recount(s.packets);
  };
  const remove = (s, packet) => s.packets.splice(s.packets.indexOf(packet), 1);
  const otherTable = (pid, into) => (s) => {
    put(s.first(pid), into, section(0x42));
    recount(s.packets);
  };
  const scramble = (pid) => (s) => {
    put(s.during(0.5, 1, PAT)[0], CAT, section(1));
    recount(s.packets);
    s.first(pid)[3] |= 0x80;
  };
  const shift = (seconds) => (s) => s.during(2, 10).map((packet) => shiftPcr(packet, seconds));
  const stripPts = (packet) => startsUnit(packet, 0) && packet.writeUInt8(0, payloadAt(packet, 0) + 7);

  test.each([
    ["junk between packets", { 1.1: 1, 1.2: 2 }, null, (s) => s.packets.splice(2000, 0, Buffer.alloc(500))],
    ["one bad sync byte", { 1.2: 1 }, null, (s) => s.first(VIDEO).writeUInt8(0x46)],
    ["no PAT for 0.7 s", { 1.3: 1 }, PAT, absent(PAT, 2, 2.7)],
    ["another table on PID 0", { 1.3: 1 }, PAT, otherTable(PAT, PAT)],
    ["a scrambled PAT", { 1.3: 1 }, PAT, scramble(PAT)],
    ["a lost packet", { 1.4: 1 }, VIDEO, (s) => remove(s, s.first(VIDEO, isPlain))],
    ["a lost packet of a table", { 1.4: 1 }, PMT, (s) => blank(s.first(PMT))],
    ["no PMT for 0.7 s", { 1.5: 1 }, PMT, absent(PMT, 2, 2.7)],
    ["another table on the PMT's PID", { 1.5: 1 }, PMT, otherTable(PMT, PMT)],
    ["a scrambled PMT", { 1.5: 1 }, PMT, scramble(PMT)],
    ["a listed PID that stops", { 1.6: 1 }, AUDIO, absent(AUDIO, 2, 10)],
    ["a listed PID that never comes", { 1.6: 1 }, AUDIO, absent(AUDIO, 0, 10)],
    ["a listed PID that is away for 6 s", { 1.6: 1, 2.5: 1 }, AUDIO, absent(AUDIO, 2, 8)],
    ["the error bit", { 2.1: 1 }, VIDEO, (s) => (s.first(VIDEO)[1] |= 0x80)],
    ["a flipped bit in the PAT", { 2.2: 1 }, PAT, (s) => (s.first(PAT)[14] ^= 1)],
    ["a flipped bit in the PMT", { 2.2: 1 }, PMT, (s) => (s.first(PMT)[14] ^= 1)],
    ["no PCR for 0.2 s", { "2.3a": 1, "2.3b": 1 }, VIDEO, (s) => s.during(2, 2.2).forEach(removePcr)],
    ["no PCR at all", { "2.3a": 1 }, VIDEO, (s) => s.packets.forEach(removePcr)],
    ["PCRs that stop", { "2.3a": 1 }, VIDEO, (s) => s.during(5, 10).forEach(removePcr)],
    ["a clock that jumps 3 s on", { "2.3b": 1 }, VIDEO, shift(3)],
    ["a clock that jumps an hour on", { "2.3b": 1 }, VIDEO, shift(3600)],
    ["a clock that jumps back", { "2.3b": 1 }, VIDEO, shift(-1)],
    ["one PCR 700 ns late", { 2.4: 1 }, VIDEO, (s) => shiftPcr(s.first(VIDEO, carriesPcr), 700e-9)],
    ["one PCR 3 ms early", { 2.4: 1 }, VIDEO, (s) => shiftPcr(s.first(VIDEO, carriesPcr), -0.003)],
    ["no PTS for 0.9 s", { 2.5: 1 }, AUDIO, (s) => s.during(2, 2.9, AUDIO).forEach(stripPts)],
    ["scrambling with no CAT", { 2.6: 1 }, VIDEO, (s) => s.during(2, 10, VIDEO).map((packet) => (packet[3] |= 0x80))],
    ["another table on PID 1", { 2.6: 1 }, CAT, otherTable(PAT, CAT)],
  ])("%s", (_, errors, pid, harm) => {
    const stream = spoil();
    harm(stream);
    const report = stream.analyse();
    expect(raised(report.errors)).toEqual(errors);
    expect(report.faults[0]).toMatchObject({ pid, cause: "source" });
    expect(report.duration).toBeCloseTo(9.6, 0);
  });

  test("a packet sent three times", () => {
    const stream = spoil(synthetic({ duration: 9.6, bitrate: BITRATE, vbr: true }));
    const packet = stream.first(VIDEO, isPlain);
    stream.packets.splice(stream.packets.indexOf(packet), 0, packet, packet);
    expect(raised(stream.analyse().errors)).toEqual({ 1.4: 1 });
  });

  test("fifteen lost packets, which repeat the counter", () => {
    const stream = spoil();
    const video = stream.packets.filter((packet) => pidOf(packet, 0) === VIDEO);
    const at = video.findIndex((_, n) => n > 100 && video.slice(n, n + 15).every(isPlain));
    video.slice(at, at + 15).forEach(blank);
    video[at + 15][187] = ~video[at - 1][187];
    expect(stream.analyse()).toMatchObject({
      faults: [{ check: "1.4", detail: expect.stringContaining("another payload") }],
    });
  });

  test("a packet without payload that advances the counter", () => {
    const stream = spoil(synthetic({ duration: 9.6, bitrate: BITRATE, pcrPid: 0x200 }));
    for (const packet of stream.during(2, 10, 0x200)) packet[3] ^= 1;
    expect(raised(stream.analyse().errors)).toEqual({ 1.4: 1 });
  });
});

test("gaps and errors within the limits pass", () => {
  const stream = spoil();
  stream.during(2, 2.3, PAT).forEach(blank);
  stream.during(3, 3.05).forEach(removePcr);
  stream.during(4, 4.5, AUDIO).forEach(blank);
  shiftPcr(stream.first(VIDEO, carriesPcr), 400e-9);
  recount(stream.packets);
  const report = stream.analyse();
  expect(report.faults).toEqual([]);
  expect(Math.abs(report.pcr[0].accuracyNs - 400)).toBeLessThan(40);
});

test("PCRs that are all inaccurate are not mistaken for a variable rate", () => {
  const stream = spoil();
  stream.packets.forEach((packet, n) => void setPcr(packet, (pcr) => pcr + Math.round(270 * Math.sin(n * n))));
  const { errors, pcr } = stream.analyse();
  expect(Object.keys(raised(errors))).toEqual(["2.4"]);
  expect(errors["2.4"]).toBeGreaterThan(pcr[0].count / 2);
});

test("the null packets of a splice do not make a low variable rate a constant one", () => {
  const pcrs = cut(Buffer.from(clean)).filter((packet) => hasPcr(packet, 0));
  const audio = cut(clean).find((packet) => pidOf(packet, 0) === AUDIO && !startsUnit(packet, 0));
  const stuffing = Buffer.from(audio);
  blank(stuffing);
  const packets = pcrs.flatMap((packet, n) => {
    setPcr(packet, () => (n * SECOND) / 25);
    return [packet, ...Array(2 + (n % 3)).fill(n % 100 === 40 ? stuffing : audio)];
  });
  const { errors, pcr } = analyse(Buffer.concat(packets));
  expect([errors["2.4"], pcr[0].constantBitrate]).toEqual([0, false]);
});

test("a packet lost between the first two of sparse PCRs does not take the time from the tables there", () => {
  const stream = spoil(synthetic({ duration: 4, bitrate: BITRATE }));
  let kept = Number.NEGATIVE_INFINITY;
  stream.packets.forEach((packet, n) => {
    if (!hasPcr(packet, 0)) return;
    if (n - kept >= 1000) kept = n;
    else packet[5] &= ~0x10;
  });
  blank(stream.during(0.5, 1, AUDIO)[0]);
  expect(stream.analyse().errors).toMatchObject({ 1.3: 0, 1.4: 1, 1.5: 0, 2.5: 0 });
});

test("an error has its PID, time and byte offset", () => {
  const stream = spoil();
  const packet = stream.first(AUDIO);
  packet[1] |= 0x80;
  const index = stream.packets.indexOf(packet);
  const [fault] = stream.analyse().faults;
  expect(fault).toMatchObject({ check: "2.1", pid: AUDIO, offset: index * 188 });
  expect(fault.time).toBeCloseTo(index / 1000, 4);
});

test("the time that a PID may be absent can be set", () => {
  const stream = spoil();
  stream.during(8, 10, AUDIO).forEach(blank);
  expect([stream.analyse().errors["1.6"], stream.analyse({ pidTimeout: 1 }).errors["1.6"]]).toEqual([0, 1]);
});

test("programmes, codecs and the bit rate over time are listed", () => {
  const report = analyse(fixture("mpeg2-cbr"));
  expect(report.programs).toMatchObject([{ pcrPid: VIDEO, streams: [{ codec: "mpeg2" }, { kind: "audio" }] }]);
  expect(report.pids.find(({ pid }) => pid === NULL_PID).kind).toBe("null");
  expect(report.pids.reduce((sum, { packets }) => sum + packets, 0) * 188).toBe(report.bytes);
  expect(analyse(clean).plots.bitrate.values.map((rate) => Math.round(rate / 1000))).toEqual(Array(38).fill(1504));
});

test.each([192, 204])("%i-byte packets after junk, with a cut end, are read", (size) => {
  const framed = cut(clean).flatMap((packet) => [packet, Buffer.alloc(size - 188)]);
  const report = analyse(Buffer.concat([Buffer.alloc(5001, 1), ...framed, clean.subarray(0, 70)]));
  expect(report).toMatchObject({ packetSize: size, packets: 9600, skippedBytes: 5071, faults: [] });
  expect(report.bitrate / BITRATE).toBeCloseTo(1, 2);
});

test("a flood of errors is counted in full, but listed and plotted within bounds", () => {
  const stream = spoil(synthetic({ duration: 600, bitrate: 250_000 }));
  const damaged = stream.packets.filter((packet) => pidOf(packet, 0) === VIDEO && isPlain(packet));
  for (const packet of damaged) packet[1] |= 0x80;
  const report = stream.analyse();
  expect(report.errors["2.1"]).toBe(damaged.length);
  expect(report.faults).toHaveLength(1000);
  expect(report.plots.bitrate.values.length).toBeLessThanOrEqual(1000);
});

test("however a stream is damaged, the report does not depend on how its bytes were cut", () => {
  const short = clean.subarray(0, 188 * 700);
  const damage = fc.array(fc.tuple(fc.nat(short.length), fc.nat(400), fc.uint8Array({ maxLength: 400 })));
  fc.assert(
    fc.property(damage, fc.integer({ min: 50, max: 9000 }), (edits, size) => {
      const bytes = edits.reduce(
        (all, [at, removed, added]) =>
          Buffer.concat([all.subarray(0, at + 5000), added, all.subarray(at + 5000 + removed)]),
        short,
      );
      const analyser = new Analyser();
      for (const piece of cut(bytes, size)) analyser.push(piece);
      expect(analyser.finish()).toEqual(analyse(bytes));
    }),
  );
});

test("packets of random fields give a report of finite numbers", () => {
  const header = fc.tuple(fc.constantFrom(PAT, CAT, PMT, VIDEO, AUDIO), fc.nat(3), fc.uint8Array({ maxLength: 30 }));
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(399), header), { size: "large" }), (edits) => {
      const packets = cut(Buffer.from(clean.subarray(0, 188 * 400)));
      for (const [n, [pid, flags, rest]] of edits) {
        packets[n].writeUInt16BE(pid | (flags << 13), 1);
        packets[n].set(rest, 3);
      }
      const report = analyse(Buffer.concat(packets));
      expect(JSON.parse(JSON.stringify(report))).toEqual(report);
    }),
  );
});
