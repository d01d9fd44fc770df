import { describe, expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, pcrOf, pidOf } from "../../../adapters/mpegts/packet.ts";
import { DeliveryAnalyser } from "../../../plugin/analysis/delivery.ts";
import { judge } from "../../../plugin/analysis/verdict.ts";
import { blank, cut, DATAGRAM_BYTES, datagramsOf, raised } from "../../support/media/faults.ts";
import { fixture, synthetic } from "../../support/synthetic.ts";

const clean = synthetic({ duration: 12 });
const DATAGRAM_MS = (DATAGRAM_BYTES * 8) / 3750;

function receive(datagrams) {
  const analyser = new DeliveryAnalyser();
  for (const { payload, time, dropped } of datagrams) analyser.push(payload, 1000 + time, dropped);
  return analyser.finish();
}

/** Delays of 0 to `most` seconds, scattered evenly. */
const jittered = (datagrams, most) =>
  datagrams.map((sent, n) => ({ ...sent, time: sent.time + ((n * 0.618) % 1) * most }));

describe.each(["udp", "rtp"])("over %s", (protocol) => {
  const sent = datagramsOf(clean, protocol);

  test("a perfect delivery has no jitter, and a delay factor of one datagram", () => {
    const { delivery, faults } = receive(sent);
    expect(faults).toEqual([]);
    expect(delivery).toMatchObject({ protocol, datagrams: sent.length, lostPackets: 0, mdi: { mediaLossRate: 0 } });
    expect(delivery.jitterMs).toBeLessThan(0.01);
    expect(delivery.mdi.delayFactorMs).toBeCloseTo(DATAGRAM_MS, 1);
  });

  test("a variable rate that follows its PCRs is not jitter", () => {
    const bytes = synthetic({ duration: 12, vbr: true });
    const pcrs = cut(bytes).flatMap((packet, n) => (hasPcr(packet, 0) ? { n, time: pcrOf(packet, 0) / SECOND } : []));
    const paced = datagramsOf(bytes, protocol).map(({ payload }, index) => {
      const at = Math.max(
        0,
        pcrs.slice(0, -1).findLastIndex(({ n }) => n <= index * 7),
      );
      const [from, to] = pcrs.slice(at, at + 2);
      return { payload, time: from.time + ((to.time - from.time) * (index * 7 - from.n)) / (to.n - from.n) };
    });
    expect(receive(paced).delivery.jitterMs).toBeLessThan(0.01);
  });

  test("bursts of five datagrams show as jitter and in the delay factor", () => {
    const { delivery } = receive(sent.map((one, n) => ({ ...one, time: sent[n - (n % 5)].time })));
    expect(delivery.jitterMs).toBeCloseTo(4 * DATAGRAM_MS, 1);
    expect(delivery.mdi.delayFactorMs).toBeCloseTo(5 * DATAGRAM_MS, 1);
  });

  test("one stall is in the worst jitter, and not in the 99.9%", () => {
    const { delivery } = receive(
      sent.map((one, n) => (n === 999 || n === 1000 ? { ...one, time: sent[1001].time } : one)),
    );
    expect(delivery.jitterMs).toBeCloseTo(2 * DATAGRAM_MS, 1);
    expect(delivery.jitter999Ms).toBeLessThan(0.01);
    expect(delivery.longestSilenceMs).toBeCloseTo(3 * DATAGRAM_MS, 1);
  });

  test("loss is counted exactly, is blamed on delivery, and does not pass for jitter", () => {
    const kept = jittered(sent, 0.002).filter((_, n) => n % 100 !== 50 || n > 4000);
    const { delivery, causes } = receive(kept);
    expect(delivery.lostPackets).toBe(40 * 7);
    expect(delivery.mdi.mediaLossRate).toBe(4 * 7);
    expect(delivery.jitterMs).toBeCloseTo(2, 1);
    expect(raised(causes.source)).toEqual({});
    expect(causes.delivery["1.4"]).toBeGreaterThanOrEqual(40);
  });

  test("a packet that the file lacks is blamed on the source", () => {
    const packets = cut(Buffer.from(clean));
    const isVideo = (n) => pidOf(packets[n], 0) === 0x100 && !hasPcr(packets[n], 0);
    blank(packets.find((_, n) => n > 5000 && n % 7 === 3 && [n - 1, n, n + 1].every(isVideo)));
    const { faults, delivery } = receive(datagramsOf(Buffer.concat(packets), protocol));
    expect(faults).toMatchObject([{ check: "1.4", cause: "source" }]);
    expect(delivery.lostPackets).toBe(0);
  });

  test("what the analyser dropped is not the network's loss, and leaves the verdict open", () => {
    const report = receive(sent.toSpliced(1000, 4, { ...sent[1003], dropped: 3 }));
    expect(report.delivery).toMatchObject({ analyserDrops: 3, lostPackets: 0 });
    expect(report.delivery.jitterMs).toBeLessThan(0.01);
    expect(report.causes.analyser).toEqual(report.errors);
    expect(judge({ source: "", ...report }).verdict).toBe("inconclusive");
  });

  test("a break in the stream's clock is not jitter", () => {
    const { delivery, causes } = receive(datagramsOf(Buffer.concat([clean, clean]), protocol));
    expect(causes.source["2.3b"]).toBe(1);
    expect(delivery.jitterMs).toBeLessThan(0.01);
  });
});

test("a sender's clock that is 30 ppm off does not add up to jitter", () => {
  const long = datagramsOf(synthetic({ duration: 200, bitrate: 400_000 }), "udp", 400_000 * (1 + 30e-6));
  expect(receive(long).delivery.jitterMs).toBeLessThan(0.35);
});

test("on bare UDP, a constant rate shows lost datagrams that the counters cannot", () => {
  const padded = fixture("mpeg2-cbr");
  const sent = datagramsOf(padded, "udp", receive(datagramsOf(padded, "udp")).bitrate);
  const nulls = sent.findIndex(
    ({ payload }, n) => n > 100 && cut(payload).every((packet) => pidOf(packet, 0) === 0x1fff),
  );
  const report = receive(sent.toSpliced(nulls, 1));
  expect(report).toMatchObject({ lostPackets: 0, delivery: { lostPackets: 7 } });
  expect(report.delivery.jitterMs).toBeLessThan(1);
});

test("datagrams that are not whole packets, as ffmpeg sends by default, are read as one stream", () => {
  const report = receive(cut(clean, 1472).map((payload, n) => ({ payload, time: (n * 1472 * 8) / 3.75e6 })));
  expect(report).toMatchObject({ faults: [], packets: clean.length / 188, delivery: { protocol: "udp" } });
});

describe("RTP's numbers", () => {
  const sent = datagramsOf(clean, "rtp");

  test("tell reordering from loss, and the late datagrams count for jitter", () => {
    const { delivery, causes } = receive(jittered(sent, 0.02).sort((a, b) => a.time - b.time));
    expect(delivery.rtp).toMatchObject({ lost: 0, restarts: 0 });
    expect(delivery.rtp.reordered).toBeGreaterThan(100);
    expect(Math.abs(delivery.jitterMs - 20)).toBeLessThan(0.5);
    expect(raised(causes.source)).toEqual({});
  });

  test("count a long outage across their wrap", () => {
    const { delivery, causes } = receive(sent.toSpliced(100, 2500));
    expect(delivery.rtp.lost).toBe(2500);
    expect(raised(causes.source)).toEqual({});
  });

  test("keep duplicates out of the stream", () => {
    const report = receive(sent.toSpliced(500, 0, sent[499], sent[400]));
    expect(report).toMatchObject({ faults: [], delivery: { rtp: { duplicates: 2, lost: 0 } } });
  });

  test("start afresh with a new sender", () => {
    const other = sent.map(({ payload, time }) => ({ payload: Buffer.from(payload).fill(9, 8, 12), time: time + 12 }));
    expect(receive([...sent, ...other]).delivery.rtp).toEqual({ lost: 0, reordered: 0, duplicates: 0, restarts: 1 });
  });

  test("are found past CSRCs, an extension and padding, and RTCP is passed over", () => {
    const dressed = sent.map(({ payload, time }) => {
      const extras = Buffer.from([1, 1, 1, 1, 0xbe, 0xde, 0, 1, 2, 2, 2, 2]);
      const parts = [Buffer.of(0xb1), payload.subarray(1, 12), extras, payload.subarray(12), Buffer.of(0, 0, 3)];
      return { time, payload: Buffer.concat(parts) };
    });
    const report = { time: 1, payload: Buffer.concat([Buffer.of(0x80, 200), Buffer.alloc(26)]) };
    expect(receive(dressed.toSpliced(356, 0, report))).toMatchObject({ faults: [], bytes: clean.length });
  });
});
