import { expect, test } from "vitest";
import { MILLISECOND } from "../../../adapters/mpegts/clock.ts";
import { NULL_PID, payloadPacket, pcrPacket } from "../../../adapters/mpegts/packet.ts";
import { writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sectionPackets, writeSection } from "../../../adapters/mpegts/sections.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { raised, recount } from "../../support/media/faults.ts";

const text = (name) => [1 + Buffer.byteLength(name), 0x15, ...Buffer.from(name)];
const service = [1, 0, ...text("Первый")];
const SDT = writeSection(0x42, 1, 0, [
  0,
  1,
  0xff,
  0,
  2,
  0xfc,
  0x80,
  service.length + 2,
  0x48,
  service.length,
  ...service,
]);
const NIT = writeSection(0x40, 1, 0, [0xf0, 6, 0x40, ...text("Hub"), 0xf0, 0]);
const TDT = Buffer.of(0x70, 0x70, 5, 0xef, 0, 0x12, 0, 0);
const always = () => true;

/** 40 s of packets of a millisecond each. Every programme has a clock of its own; the options are functions of the time. */
function multiplex({ numbers = () => [1, 2, 3], pmtPid = (n) => 0x20 + n, sends = always, clock = () => 0 } = {}) {
  const packets = [];
  for (let ms = 0; ms < 40_000; ms += 40) {
    const listed = numbers(ms / 1000);
    const programs = listed.map((number) => ({ number, pmtPid: pmtPid(number) }));
    const pmt = (number) => writePmt({ number, version: 0, pcrPid: 0x100 + number, descriptors: [], streams: [] });
    const tables = [
      ["PAT", 0, writePat({ transportStreamId: 1, version: listed.length, programs })],
      ...listed.map((number) => [`PMT ${number}`, pmtPid(number), pmt(number)]),
      ...(ms % 1000
        ? []
        : [
            ["NIT", 0x10, NIT],
            ["SDT", 0x11, SDT],
            ["TDT", 0x14, TDT],
          ]),
    ];
    for (const [name, pid, section] of tables) if (sends(name, ms / 1000)) packets.push(sectionPackets(pid, section));
    for (const n of listed)
      packets.push(pcrPacket(0x100 + n, n * 1e11 + packets.length * MILLISECOND + clock(n, ms / 1000)));
    while (packets.length < ms + 40) packets.push(payloadPacket(NULL_PID, Buffer.alloc(184), false));
  }
  recount(packets);
  return analyse(Buffer.concat(packets), { thirdPriority: true });
}

test("a sound multiplex passes, with its names and each programme's PCR accuracy", () => {
  const report = multiplex();
  expect(report).toMatchObject({ faults: [], networkName: "Hub", programs: [{}, { number: 2, name: "Первый" }, {}] });
  expect(report.pcr.map(({ accuracyNs }) => accuracyNs)).toEqual([0, 0, 0]);
  expect(["3.1", "3.5", "3.8"].filter((check) => report.unchecked[check])).toEqual([]);
});

test("programmes may leave, and join on the same PIDs with another clock", () => {
  const numbers = (time) => (time > 10 && time < 20 ? [2, 3] : [1, 2, 3]);
  const report = multiplex({ numbers, clock: (n, time) => (n === 1 && time > 15 ? 5e10 : 0) });
  expect(report.faults).toEqual([]);
  expect(report.duration).toBeCloseTo(40, 0);
});

test("one programme's inaccurate PCR is put down to it alone", () => {
  const { faults } = multiplex({ clock: (n, time) => (n === 3 && time === 8 ? 27 : 0) });
  expect(faults).toMatchObject([{ check: "2.4", pid: 0x103 }]);
});

test.each([
  ["NIT", "3.1"],
  ["SDT", "3.5"],
  ["TDT", "3.8"],
  ["PMT 2", "1.5"],
])("a %s that stops is found, though the PMTs share a PID", (table, check) => {
  const { errors } = multiplex({ pmtPid: () => 0x20, sends: (name, time) => name !== table || time < 5 });
  expect(raised(errors)).toEqual({ [check]: 1 });
});
