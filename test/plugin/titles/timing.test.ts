import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BYTES, pcrPacket, pidOf } from "../../../adapters/mpegts/packet.ts";
import { packetsIn, pcrsIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { SyntheticTitle, synthetic } from "../../support/synthetic.ts";

const base = { bitrate: 800_000, duration: 6 };
const clean = synthetic(base);
const packetsOf = (bytes) => packetsIn(bytes).map((at) => bytes.subarray(at, at + PACKET_BYTES));

/** Small blocks, so that many packets straddle two. */
async function relay(title, request = {}, extras = {}) {
  const deck = await startDeck({ title }, { sliceSize: 16 << 10, memory: 8 << 20 });
  const output = await deck.play({ title: "title", ...request }, extras);
  const end = await output.toEnd();
  expect(await deck.close()).toBe(0);
  return { ...end, times: output.times, datagrams: output.datagrams };
}

/** The title with only some of its PCRs. */
function withPcrs(title, keeps) {
  const bytes = Buffer.from(title);
  for (const [n, { at }] of pcrsIn(title).entries()) if (!keeps(n)) bytes.fill(0xff, at + 6, at + 12)[at + 5] &= 0xef;
  return bytes;
}

describe("every datagram leaves when the title's clock says", () => {
  test.each([
    ["strong VBR", { vbr: true }],
    ["a PCR on the audio PID", { pcrPid: 0x101 }],
    ["a PCR on its own PID", { pcrPid: 0x55, vbr: true }],
    ["a clock that wraps", { firstPcr: WRAP - 2 * SECOND }],
    ["PCRs 2.9 s apart", { pcrInterval: 2.9, duration: 12 }],
  ])("%s", async (_name, options) => {
    const title = new SyntheticTitle({ ...base, ...options });
    const { bytes, times, datagrams } = await relay(title);
    expect(bytes.equals(title.read())).toBe(true);
    expect(new Set(datagrams.slice(0, -1).map(({ length }) => length))).toEqual(new Set([1316]));
    const errors = times.map((time, n) => Math.abs(time - title.timeAt(n * 1316)));
    expect(Math.max(...errors)).toBeLessThan(options.vbr ? 0.03 : 0.005);
  });

  test("equal and nearly equal PCRs share the next interval", async () => {
    const title = Buffer.from(clean);
    const pcrs = pcrsIn(title);
    for (let n = 4; n < pcrs.length - 4; n += 4)
      pcrPacket(0, pcrs[n - 1].pcr + (n % 8) * 10).copy(title, pcrs[n].at + 6, 6, 12);
    const { bytes, times } = await relay(title);
    expect(bytes.equals(title)).toBe(true);
    expect(Math.min(...times.slice(1).map((time, n) => time - times[n]))).toBeGreaterThan(0.012);
  });

  test("equal PCRs share no more than the next interval, though a steady rate follows", async () => {
    // Every packet has a PCR, 40 ms after the last, but for a burst that lies between two equal ones.
    const steady = (from) => Array.from({ length: 14 }, (_, n) => pcrPacket(0x100, (from + n * 0.04) * SECOND));
    const burst = (count) => packetsOf(withPcrs(clean, () => false)).slice(0, count);
    // After the longer burst, the second of the pair is the first PCR of its block.
    for (const count of [21, 98]) {
      const { times } = await relay(Buffer.concat([...steady(1), ...burst(count), ...steady(1.52)]));
      // The datagrams start at the burst's last seven packets, and at the steady rate's eighth.
      expect(times[1 + count / 7]).toBeLessThan(0.56);
      expect(times[3 + count / 7]).toBeCloseTo(0.8, 3);
    }
  });

  test.each([
    ["no PCR", () => false],
    ["one PCR", (n) => n === 3],
  ])("with %s, decode times stand in", async (_name, keeps) => {
    const title = withPcrs(clean, keeps);
    const { bytes, times } = await relay(title);
    expect(bytes.equals(title)).toBe(true);
    expect(times.at(-1)).toBeCloseTo(6.24, 0);
  });

  test("without PAT or PMT, the first PID with PCRs is the clock", async () => {
    const title = Buffer.concat(packetsOf(clean).filter((packet) => pidOf(packet, 0) >> 1 === 0x80));
    const { bytes, times } = await relay(title);
    expect(bytes.equals(title)).toBe(true);
    expect(times.at(-1)).toBeCloseTo(6.24, 1);
  });

  test("with no clock at all, it takes a stated bit rate or a refusal", async () => {
    const title = Buffer.concat(packetsOf(clean).filter((packet) => pidOf(packet, 0) >> 1 !== 0x80));
    await expect(relay(title)).rejects.toThrow(/no-clock.*"bitrate"/);
    const { bytes, times } = await relay(title, { bitrate: 100_000 });
    expect(bytes.equals(title)).toBe(true);
    expect(times[10]).toBeCloseTo((10 * 1316 * 8) / 100_000, 4);
  });

  test("a capture's times overrule the clock", async () => {
    const packets = Array.from({ length: Math.ceil(clean.length / 1316) }, (_, n) => n * 7);
    const seconds = packets.map((_, n) => n * 0.004 + (n % 3) * 0.001);
    const { bytes, times } = await relay(clean, {}, { source: { schedule: { packets, seconds } } });
    expect(bytes.equals(clean)).toBe(true);
    expect(Math.max(...times.map((time, n) => Math.abs(time - seconds[n])))).toBeLessThan(1e-6);
  });

  test("`program` picks the clock, and one that is not there is named", async () => {
    await expect(relay(clean, { program: 7 })).rejects.toThrow(/no-such-program.*no programme 7; it has 1/);
    expect((await relay(clean, { program: 1 })).bytes.equals(clean)).toBe(true);
  });
});

describe("only whole 188-byte packets are sent", () => {
  const junk = (length) => Buffer.from(Array.from({ length }, (_, n) => (n * n * 31 + 7 * n) % 251));
  const splice = (at, remove, insert = []) =>
    Buffer.concat([clean.subarray(0, at), Buffer.from(insert), clean.subarray(at + remove)]);
  const without = (packet) => splice(packet * PACKET_BYTES, PACKET_BYTES);

  test.each([
    ["192-byte packets", Buffer.concat(packetsOf(clean).flatMap((packet) => [Buffer.alloc(4, 1), packet])), clean, 0],
    ["204-byte packets", Buffer.concat(packetsOf(clean).flatMap((packet) => [packet, Buffer.alloc(16, 2)])), clean, 0],
    ["junk before the first packet", splice(0, 0, junk(70_000)), clean, 70_000],
    ["junk between two packets", splice(900 * PACKET_BYTES, 0, junk(40_000)), clean, 40_000],
    ["one bad sync byte", splice(900 * PACKET_BYTES, 1, [0]), without(900), 188],
    ["a packet that is cut short", splice(900 * PACKET_BYTES + 100, 88), without(900), 100],
    ["a last packet that is cut short", clean.subarray(0, -100), clean.subarray(0, -188), 88],
  ])("%s", async (_name, title, packets, skippedBytes) => {
    const end = await relay(title);
    expect(end.bytes.equals(packets)).toBe(true);
    expect(end.skippedBytes).toBe(skippedBytes);
  });

  test.each([
    ["an HTML page", "\ufeff<!DOCTYPE html><title>Not Found</title>"],
    ["bare audio", Buffer.concat([Buffer.from("ID3"), junk(5000)])],
    ["an empty file", ""],
    ["text", "Good morning. ".repeat(20)],
  ])("%s is refused as such", async (what, title) => {
    await expect(relay(title)).rejects.toThrow(new RegExp(`not-transport-stream.*${what}`));
  });

  test("junk that starts like an MP4 file is refused as a broken one", async () => {
    const title = Buffer.concat([Buffer.from("\0\0\0\x18ftypisom"), junk(5000)]);
    await expect(relay(title)).rejects.toThrow(/invalid-media.*an MP4 with no index/);
  });

  test("a damaged title ends, as packets or with a named error, and leaves nothing pinned", async () => {
    const small = synthetic({ bitrate: 300_000, duration: 2, gop: 6 });
    const headerByte = fc
      .tuple(fc.nat(small.length / PACKET_BYTES - 1), fc.nat(24))
      .map(([packet, n]) => packet * PACKET_BYTES + n);
    const damage = fc.array(fc.tuple(headerByte, fc.nat(255)), { minLength: 1, maxLength: 300, size: "max" });
    const request = fc.record({ start: fc.constantFrom(undefined, 1), padTo: fc.constantFrom(undefined, 900_000) });
    const property = fc.asyncProperty(
      damage,
      fc.nat(small.length),
      fc.nat(400),
      request,
      async (changes, cutAt, cut, asked) => {
        const title = Buffer.concat([small.subarray(0, cutAt), small.subarray(cutAt + cut)]);
        for (const [at, value] of changes) title[at] = value;
        const end = await relay(title, asked, { repeat: 2, duration: 30 }).catch((error) => error);
        if (end instanceof Error) return void expect(end).toBeInstanceOf(SlicecastError);
        expect(end.error?.code).not.toBe("internal");
        expect(packetsIn(end.bytes).every((at) => end.bytes[at] === 0x47)).toBe(true);
      },
    );
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 1),
      numRuns: Number(process.env.RUNS ?? 60),
      endOnFailure: true,
    });
  });
});
