import { describe, expect, test } from "vitest";
import { MILLISECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { NULL_PID, payloadPacket, pcrPacket } from "../../../adapters/mpegts/packet.ts";
import { writeStamp } from "../../../adapters/mpegts/pes.ts";
import { writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { judge, parseCriteria } from "../../../plugin/analysis/verdict.ts";
import { cut, recount } from "../../support/media/faults.ts";
import { fixture } from "../../support/synthetic.ts";

const [VIDEO, AUDIO, PCR] = [0x100, 0x101, 0x102];
/** Packets a millisecond: 15 Mb/s. */
const SLOTS = 10;
const none = Buffer.alloc(0);

/** Two seconds of 24 ms MPEG audio frames and 40 ms pictures. Leads are in ms, and spacings in packets. */
function multiplex({ audioLead = 50, audioSpacing = 10, framesInPes = 1, videoLead = 50, level = 30, first = 0 }) {
  const packets = new Array(2000 * SLOTS);
  const clock = (ms) => first + ms * MILLISECOND;
  const put = (slot, packet) => {
    let free = slot;
    while (packets[free]) free++;
    packets[free] = Buffer.from(packet);
  };
  const pes = (pid, ms, lead, spacing, data) => {
    const header = Buffer.from([0, 0, 1, 0xe0, 0, 0, 0x80, 0x80, 5, 0, 0, 0, 0, 0]);
    writeStamp(header, 9, 2, clock(ms + lead));
    for (const [n, part] of cut(Buffer.concat([header, data]), 184).entries())
      put(ms * SLOTS + n * spacing, payloadPacket(pid, part, n === 0));
  };
  const streams = [
    { type: 0x1b, pid: VIDEO, descriptors: none },
    { type: 3, pid: AUDIO, descriptors: none },
  ];
  for (let ms = 0; ms < 2000; ms += 20) {
    put(ms * SLOTS, pcrPacket(PCR, clock(ms)));
    put(
      ms * SLOTS,
      sectionPackets(0, writePat({ transportStreamId: 1, version: 0, programs: [{ number: 1, pmtPid: 32 }] })),
    );
    put(ms * SLOTS, sectionPackets(32, writePmt({ number: 1, version: 0, pcrPid: PCR, descriptors: none, streams })));
  }
  // Layer II at 192 kb/s and 48 kHz.
  const frame = Buffer.concat([Buffer.from("fffda400", "hex")], 576);
  for (let ms = 25; ms < 1800; ms += 24 * framesInPes)
    pes(AUDIO, ms, audioLead, audioSpacing, Buffer.concat(Array(framesInPes).fill(frame)));
  const picture = Buffer.concat([Buffer.of(0, 0, 1, 0x67, 77, 0, level)], 50 * 184 - 14);
  for (let ms = 25; ms < 1800; ms += 40) pes(VIDEO, ms, videoLead, 4, picture);
  const all = Array.from(packets, (packet) => packet ?? payloadPacket(NULL_PID, Buffer.alloc(184), false));
  recount(all);
  return Buffer.concat(all);
}

const check = (options) => analyse(multiplex(options), { thirdPriority: true });
const found = ({ faults }) => [
  ...new Set(faults.map(({ check, pid, detail }) => `${check} ${pid} ${detail.slice(0, 16)}`)),
];

describe("the buffer check", () => {
  test.each([
    ["a stream within the model", {}],
    ["a clock that wraps", { first: WRAP - 1000 * MILLISECOND }],
    ["six audio frames in the buffer", { audioLead: 140 }],
    [
      "a long PES whose later frames come after the first one's time",
      { framesInPes: 5, audioSpacing: 70, audioLead: 30 },
    ],
  ])("passes %s", (_, options) => {
    const report = check(options);
    expect(found(report)).toEqual([]);
    expect(report.unchecked["3.3"]).toBeUndefined();
  });

  test.each([
    ["seven audio frames in the buffer", { audioLead: 160 }, `3.3 ${AUDIO} the audio buffer`],
    ["audio packets back to back", { audioSpacing: 1 }, `3.3 ${AUDIO} the transport bu`],
    ["video faster than its level allows", { level: 20 }, `3.3 ${VIDEO} the transport bu`],
    ["a picture that starts in time and ends late", { videoLead: 15 }, `3.3 ${VIDEO} a frame is still`],
    ["a late frame within a PES", { framesInPes: 5, audioSpacing: 74, audioLead: 10 }, `3.3 ${AUDIO} a frame is still`],
  ])("finds %s", (_, options, fault) => {
    expect(found(check(options))).toEqual([fault]);
  });

  test("measures the fill, the lead and the margin", () => {
    const [, , video, audio] = check({}).buffers;
    expect(audio).toMatchObject({ pid: AUDIO, audioBytes: 2 * (576 + 14) + 2 * 184, audioLimitBytes: 3584 });
    expect(video.leastLeadMs).toBeCloseTo(50, 0);
    expect(video.leastMarginMs).toBeCloseTo(50 - 19.7, 0);
  });

  test("starts afresh at a break in the clock", () => {
    const { errors } = analyse(Buffer.concat([multiplex({ first: 1e12 }), multiplex({})]), { thirdPriority: true });
    expect(errors["3.3"]).toBe(0);
  });

  test("runs only when asked for, so ffmpeg's early audio passes a default gate with no error", () => {
    const plain = analyse(fixture("mpeg2-cbr"));
    expect(plain).toMatchObject({ faults: [], unchecked: { 3.3: expect.stringContaining("--third-priority") } });
    const report = { source: "", ...analyse(fixture("mpeg2-cbr"), { thirdPriority: true }) };
    expect(judge(report).verdict).toBe("passed");
    expect(judge(report, { failOn: parseCriteria("all") }).failures).toEqual(["3.3"]);
  });
});
