import { describe, expect, test } from "vitest";
import { hasPcr, pcrOf, pidOf } from "../../../adapters/mpegts/packet.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { DeliveryAnalyser } from "../../../plugin/analysis/delivery.ts";
import { junit } from "../../../plugin/analysis/output/junit.ts";
import { summary } from "../../../plugin/analysis/output/summary.ts";
import { judge } from "../../../plugin/analysis/verdict.ts";
import { blank, cut, datagramsOf, raised, recount, setPcr } from "../../support/media/faults.ts";
import { fixture, synthetic } from "../../support/synthetic.ts";

/** At this rate a packet lasts a millisecond. */
const BITRATE = 1_504_000;
const clean = synthetic({ duration: 9.6, bitrate: BITRATE });
const packets = () => cut(Buffer.from(clean));
const nulls = (count) => cut(Buffer.alloc(188 * count, Buffer.concat([Buffer.of(0x47, 0x1f, 0xff, 0x10)], 188)));
const firstPriority = ({ errors }) =>
  raised(Object.fromEntries(Object.entries(errors).filter(([check]) => check < "2")));
const judged = (report) => judge({ source: "a", ...report });

function receive(datagrams, end, excused) {
  const analyser = new DeliveryAnalyser();
  for (const { payload, time, sender } of datagrams) analyser.push(payload, time, 0, sender);
  return analyser.finish({ end, excused });
}

describe("in a file, time with no programme counts", () => {
  test.each([0, 4000, 9600])("8 s of null packets at packet %i", (at) => {
    const report = analyse(Buffer.concat(packets().toSpliced(at, 0, ...nulls(8000))));
    expect(firstPriority(report)).toEqual(at === 0 ? { 1.3: 1 } : { 1.3: 1, 1.5: 1, 1.6: 2 });
    expect(report.duration).toBeCloseTo(17.6, 0);
  });

  test("and a little padding does not", () => {
    expect(analyse(Buffer.concat([...nulls(200), clean, ...nulls(200)])).faults).toEqual([]);
  });

  test("a clock that stands still, with nothing else", () => {
    const all = packets();
    const last = pcrOf(
      all.slice(0, 2000).findLast((packet) => hasPcr(packet, 0)),
      0,
    );
    for (const packet of all.slice(2000)) hasPcr(packet, 0) ? setPcr(packet, () => last) : blank(packet);
    recount(all);
    const report = analyse(Buffer.concat(all));
    expect(raised(report.errors)).toEqual({ 1.3: 1, 1.5: 1, 1.6: 1, "2.3a": 1 });
    expect(report.duration).toBeCloseTo(9.6, 0);
  });

  test("a clock that never moves", () => {
    const all = packets();
    for (const packet of all) setPcr(packet, () => 1000);
    const report = analyse(Buffer.concat(all));
    expect(raised(report.errors)).toEqual({ "2.3a": 1 });
    expect(report.duration).toBeCloseTo(9.6, 0);
  });

  test("null packets alone, or with tables alone", () => {
    expect(raised(analyse(Buffer.concat(nulls(100))).errors)).toEqual({ 1.3: 1 });
    const tooShortToTell = packets()
      .slice(0, 20)
      .filter((packet) => pidOf(packet, 0) !== 0);
    expect(analyse(Buffer.concat(tooShortToTell)).faults).toEqual([]);
    const tables = packets().filter((packet) => [0, 0x1000].includes(pidOf(packet, 0)));
    expect(raised(analyse(Buffer.concat(tables)).errors)).toEqual({ 1.6: 1 });
  });
});

test.each([3001, 3017, 3030, 3044, 3058, 3075])(
  "a hole of 2 s at packet %i is one PAT and one PMT error, in it",
  (at) => {
    const kept = packets().toSpliced(at, 2003);
    const bytes = Buffer.concat(kept);
    const sent = datagramsOf(clean, "rtp", BITRATE).toSpliced(Math.floor(at / 7), 286);
    for (const report of [analyse(bytes), receive(sent)]) {
      expect(report.errors).toMatchObject({ 1.3: 1, 1.5: 1 });
      for (const { offset } of report.faults) expect(offset / 188).toBeGreaterThan(at - 8);
    }
  },
);

describe.each(["udp", "rtp"])("over %s", (protocol) => {
  const sent = datagramsOf(clean, protocol, BITRATE);

  test("a sender that stops before the listening does fails, and the report says why", () => {
    const report = receive(sent, 17.6);
    expect(firstPriority(report)).toEqual({ 1.3: 1, 1.5: 1, 1.6: 2 });
    expect(raised(report.causes.source)).toEqual({});
    expect(report.delivery.longestSilenceMs).toBeCloseTo(8000, -2);
    expect(summary([judged(report)])).toContain("Nothing came for 8.0 s");
    expect(receive(sent, 9.8).faults).toEqual([]);
    expect([14, 15].map((end) => receive(sent, end, 5).errors["1.3"])).toEqual([0, 1]);
  });

  test("a sender that pauses its clock too fails, and the pause is still jitter", () => {
    const report = receive(sent.map((one, n) => ({ ...one, time: one.time + (n > 500 ? 2 : 0) })));
    expect(firstPriority(report)).toEqual({ 1.3: 1, 1.5: 1 });
    expect(report.delivery.jitterMs).toBeCloseTo(2000, 0);
  });

  test("a sender that starts late passes", () => {
    expect(
      receive(
        sent.map((one) => ({ ...one, time: one.time + 30 })),
        39.6,
      ).faults,
    ).toEqual([]);
  });

  const second = (delay) =>
    datagramsOf(synthetic({ duration: 2, bitrate: BITRATE, seed: 2 }), protocol, BITRATE).map(({ payload, time }) => ({
      payload: protocol === "rtp" ? Buffer.from(payload).fill(9, 8, 12) : payload,
      time: time + delay,
      sender: "192.0.2.9:4000",
    }));

  test("a second sender is named, and is not loss", () => {
    const report = judged(receive([...sent, ...second(3)].sort((a, b) => a.time - b.time)));
    const names = [protocol === "rtp" ? "SSRC 0x9090909" : "192.0.2.9:4000"];
    const delivery = { lostPackets: 0, otherSenders: { names, datagrams: second(3).length } };
    expect(report).toMatchObject({ faults: [], verdict: "failed", failures: ["senders"], delivery });
    expect(junit([report])).toContain('name="One sender"><failure');
  });

  test("a sender that takes over is one stream", () => {
    const { delivery } = receive([...sent, ...second(9.6)]);
    expect(delivery).toMatchObject({ datagrams: sent.length + second(0).length, otherSenders: { datagrams: 0 } });
  });
});

describe("in datagrams that are not whole packets", () => {
  const unaligned = (bytes) => cut(bytes, 1472).map((payload, n) => ({ payload, time: (n * 1472 * 8) / BITRATE }));

  test("loss is counted, and put down to delivery", () => {
    const { delivery, causes } = receive(unaligned(clean).filter((_, n) => ![50, 300, 301, 777].includes(n)));
    expect(delivery.lostPackets).toBe(4 * 8);
    expect(causes.delivery["1.1"]).toBe(3);
    expect(raised(causes.source)).toEqual({});
  });

  test("junk in the file is the source's", () => {
    const { delivery, causes } = receive(unaligned(Buffer.concat(packets().toSpliced(2000, 0, Buffer.alloc(500)))));
    expect([delivery.lostPackets, causes.source["1.1"]]).toEqual([0, 1]);
  });
});

test("a check that could not run says so, and why", () => {
  const report = judged(analyse(fixture("h264-vbr")));
  expect(Object.keys(report.unchecked).sort()).toEqual(["2.4", "3.1", "3.3", "3.5", "3.8"]);
  expect(summary([report])).toMatch(/2\.4 PCR accuracy +not run +0 +the bit rate is not constant/);
  expect(junit([report])).toContain('name="2.4 PCR accuracy"><skipped');
  expect(analyse(clean.subarray(0, 188 * 12)).unchecked).toMatchObject({ 1.3: "the stream has no usable clock" });
});
