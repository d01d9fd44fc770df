import { describe, expect, test } from "vitest";
import { MILLISECOND, SECOND, STAMP, stepBetween, WRAP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS, PACKET_BYTES, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { parsePmt, writePmt } from "../../../adapters/mpegts/psi.ts";
import { crc32, SectionReader, sealSection, sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { Analyser } from "../../../plugin/analysis/analyser.ts";
import { errorsIn, faultsOf, packetsIn, pcrsIn } from "../../support/media/soundness.ts";
import { sectionsOn } from "../../support/media/tracks.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const short = { bitrate: 600_000, duration: 2.4 };
const pictures = (bytes) => framesIn(bytes).filter(({ kind }) => kind !== "A");

/** The title with each PMT from some byte on changed. */
function withPmts(title, from, change) {
  const bytes = Buffer.from(title);
  for (const at of packetsIn(bytes).filter((at) => at >= from && pidOf(bytes, at) === 0x1000)) {
    const pmt = parsePmt(new SectionReader().read(bytes, at)[0]);
    sectionPackets(0x1000, writePmt(change(pmt))).copy(bytes, at + 4, 4);
  }
  return bytes;
}

/** Twenty seconds of one packet a frame, so that 30 hours are few enough bytes. */
function thinTitle() {
  const source = synthetic({
    bitrate: 300_000,
    duration: 20,
    firstPcr: 0,
    pcrInterval: 0.08,
    pcrPid: 0x55,
    bFrames: 0,
  });
  const counts = new Map();
  const packets = packetsIn(source).flatMap((at) => {
    const pid = pidOf(source, at);
    if (pid === 0x55) return [source.subarray(at, at + PACKET_BYTES)];
    if (!startsUnit(source, at)) return [];
    const count = counts.get(pid) ?? 0;
    counts.set(pid, count + 1);
    const packet = Buffer.from(source.subarray(at, at + PACKET_BYTES));
    packet[3] = (packet[3] & 0xf0) | ((count / 4) & 15);
    return count % 4 === 0 ? [packet] : [];
  });
  return Buffer.concat(packets);
}

describe("items", () => {
  test("keep the first one's PIDs, and the PMT changes version only with the codecs", async () => {
    const a = synthetic({ ...short, seed: 1 });
    const b = synthetic({ ...short, seed: 2, pmtPid: 0x100, videoPid: 0x101, audioPid: 0x1000, pcrPid: 0x44 });
    const c = synthetic({ ...short, seed: 3, codec: "mpeg2", videoPid: 0x200 });
    const deck = await startDeck({ a, b, c });
    const output = await deck.play({ items: ["a", "b", "c", "a"].map((title) => ({ title })) });
    const { bytes } = await output.toEnd();
    expect(new Set(framesIn(bytes).map(({ kind, pid }) => `${kind === "A"} ${pid}`))).toEqual(
      new Set(["false 256", "true 257"]),
    );
    expect(framesIn(bytes).length).toBe([a, b, c, a].flatMap(framesIn).length);
    const pmts = sectionsOn(0x1000, bytes).map(parsePmt);
    expect([...new Set(pmts.map(({ version, streams }) => `${version}: ${streams[0].type}`))]).toEqual([
      "0: 27",
      "1: 2",
      "2: 27",
    ]);
    expect(faultsOf(output, [a, b, c])).toEqual([]);
    expect(deck.events.map(({ type, session }) => `${type} ${session.item}`)).toEqual([
      "started 0",
      "item 1",
      "item 2",
      "item 3",
      "ended 3",
    ]);
  });

  test("keep a stream that the first one lacks, which the PMT lists from the start", async () => {
    const withSound = synthetic({ ...short, seed: 1 });
    const silent = withPmts(withSound, 0, (pmt) => ({ ...pmt, streams: pmt.streams.slice(0, 1) }));
    const slate = Buffer.concat(
      packetsIn(silent).flatMap((at) => (pidOf(silent, at) === 0x101 ? [] : silent.subarray(at, at + PACKET_BYTES))),
    );
    const film = synthetic({ ...short, seed: 2, videoPid: 0x200, audioPid: 0x100 });
    const deck = await startDeck({ slate, film });
    const output = await deck.play({ items: [{ title: "slate" }, { title: "film" }] });
    const { bytes } = await output.toEnd();
    expect(framesIn(bytes).filter(({ pid }) => pid === 0x101).length).toBe(
      framesIn(film).length - pictures(film).length,
    );
    for (const pmt of sectionsOn(0x1000, bytes))
      expect(parsePmt(pmt)).toMatchObject({ version: 0, streams: [{ pid: 0x100 }, { pid: 0x101 }] });
    expect(faultsOf(output, [slate, film])).toEqual([]);
  });

  test("play between their cue points", async () => {
    const film = synthetic({ bitrate: 600_000, duration: 30 });
    const deck = await startDeck({ film });
    const output = await deck.play({
      items: [
        { title: "film", from: 20, to: 23 },
        { title: "film", to: 0.5 },
        { title: "film", from: 5, to: 11 },
      ],
    });
    const frames = pictures((await output.toEnd()).bytes)
      .sort((x, y) => x.pts - y.pts)
      .map(({ frame }) => frame);
    const edges = frames
      .filter((frame, n) => frames[n - 1] !== frame - 1 || frames[n + 1] !== frame + 1)
      .map((frame) => frame / 25);
    for (const [n, edge] of [19.68, 23, 0, 0.5, 4.8, 11].entries())
      expect(Math.abs(edges[n] - edge)).toBeLessThan(n % 2 ? 0.25 : 0.001);
    expect(faultsOf(output, [film])).toEqual([]);
  });
});

describe("a loop", () => {
  test("of a short file passes the PCR wrap in 30 hours, with no error and no drift", {
    timeout: 200_000,
  }, async () => {
    const title = thinTitle();
    const deck = await startDeck({ title }, { readAhead: 400 });
    const analyser = new Analyser();
    let [clock, last, wraps, drift] = [0, undefined, 0, 0];
    const write = (datagrams, times) => {
      const bytes = Buffer.concat(datagrams);
      analyser.push(bytes);
      const { at, pcr } = pcrsIn(bytes.subarray(0, 100 * PACKET_BYTES))[0];
      clock += stepBetween(last ?? pcr, pcr);
      wraps += Number(pcr < last);
      last = pcr;
      drift = Math.max(drift, Math.abs(clock - times[Math.floor(at / 1316)]));
    };
    const { session } = await deck.play({ title: "title", loop: true }, { sink: { write } });
    while (clock < 30 * 3600 * SECOND) await deck.run(200, 200);
    expect(session.toJSON()).toMatchObject({ state: "playing", underruns: 0 });
    expect(wraps).toBe(1);
    // A datagram at this rate lasts up to 280 ms.
    expect(drift).toBeLessThan(300 * MILLISECOND);
    expect(Object.entries(analyser.finish().errors).filter(([, count]) => count > 0)).toEqual([]);
  });

  test("of a file that ends long after its last PCR has no PCR late, and its first pass is the file's own", async () => {
    const title = synthetic(short);
    for (const { at } of pcrsIn(title).slice(-8)) title.fill(0xff, at + 6, at + 12)[at + 5] &= 0xef;
    const deck = await startDeck({ title });
    const { bytes } = await (await deck.play({ title: "title" }, { repeat: 3 })).toEnd();
    expect(bytes.subarray(0, title.length).equals(title)).toBe(true);
    expect(errorsIn(bytes)).toEqual({});
  });

  test("of a file that starts in the middle of a GOP has all its frames each time", async () => {
    const title = synthetic({ ...short, gop: 48 }).subarray(200 * PACKET_BYTES);
    const deck = await startDeck({ title });
    const { bytes } = await (await deck.play({ title: "title" }, { repeat: 3 })).toEnd();
    expect(framesIn(bytes).length).toBe(3 * framesIn(title).length);
  });

  test("with `exact` sends the file's own bytes again", async () => {
    const title = synthetic(short);
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" }, { exact: true, repeat: 3 });
    expect((await output.toEnd()).bytes.equals(Buffer.concat([title, title, title]))).toBe(true);
    expect(output.times.at(-1)).toBeCloseTo(7.2, 1);
  });

  test("moves SCTE-35 splice times with the pictures", async () => {
    const cue = Buffer.alloc(300, 7);
    cue.set([0xfc, 0x31, 0x29, 0, 0x01, 0xff, 0xff, 0xff, 0x00]);
    const plain = withPmts(synthetic(short), 0, (pmt) => ({
      ...pmt,
      streams: [...pmt.streams, { type: 0x86, pid: 0x500, descriptors: new Uint8Array() }],
    }));
    const packets = sectionPackets(0x500, sealSection(cue));
    packets[PACKET_BYTES + 3]++;
    const title = Buffer.concat([plain.subarray(0, 500 * PACKET_BYTES), packets, plain.subarray(500 * PACKET_BYTES)]);
    const deck = await startDeck({ title });
    const { bytes } = await (await deck.play({ title: "title" }, { repeat: 2 })).toEnd();
    const [first, second] = sectionsOn(0x500, bytes);
    const starts = pictures(bytes).filter(({ frame }) => frame === 0);
    expect(first).toEqual(cue);
    expect(crc32(second)).toBe(0);
    expect((second.readUIntBE(4, 5) * STAMP + WRAP - first.readUIntBE(4, 5) * STAMP) % WRAP).toBe(
      starts[1].pts - starts[0].pts,
    );
  });
});

describe("a break in the title's clock", () => {
  const parts = [synthetic({ ...short, seed: 1 }), synthetic({ ...short, seed: 2, firstPcr: 0, lead: 0.3 })];
  const title = Buffer.concat(parts);
  /** Its packets are further apart than those of filler. */
  const slow = Buffer.concat(
    [1, 2].map((seed) => synthetic({ bitrate: 200_000, duration: 2.4, seed, pcrInterval: 0.08 })),
  );

  test("is a join, and until then the output is the file's own", async () => {
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" });
    const { bytes } = await output.toEnd();
    expect(bytes.subarray(0, parts[0].length).equals(parts[0])).toBe(true);
    expect(framesIn(bytes).length).toBe(framesIn(title).length);
    expect(faultsOf(output, parts)).toEqual([]);
  });

  test("stays as it is with `keepBreaks`, and takes no time", async () => {
    const deck = await startDeck({ title, slow });
    const output = await deck.play({ title: "title" }, { keepBreaks: true });
    expect((await output.toEnd()).bytes.equals(title)).toBe(true);
    expect(output.times.at(-1)).toBeCloseTo(4.8, 1);
    expect((await (await deck.play({ title: "slow" }, { keepBreaks: true })).toEnd()).bytes.equals(slow)).toBe(true);
  });
});

describe("padTo", () => {
  const longestGap = (places) => Math.max(...places.slice(1).map((at, n) => at - places[n])) / PACKET_BYTES;

  test.each([
    [{ vbr: true, bitrate: 1e6 }, 3_750_000],
    [{ vbr: true, bitrate: 1e6, lead: 3 }, 1_800_000],
    [{ bitrate: 500_000, pcrInterval: 0.09, lead: 0, firstPcr: 0 }, 1_234_567],
  ])("makes %o a constant %d b/s, with exact PCRs and no late frame", async (options, padTo) => {
    const title = synthetic({ duration: 10, ...options });
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title", padTo }, { repeat: 2 });
    const { bytes, endReason } = await output.toEnd();
    expect(endReason).toBe("finished");
    const ticksPerPacket = (PACKET_BITS * SECOND) / padTo;
    const pcrs = pcrsIn(bytes);
    const errors = pcrs.map(({ at, pcr }) =>
      Math.abs(pcr - pcrs[0].pcr - ((at - pcrs[0].at) / PACKET_BYTES) * ticksPerPacket),
    );
    expect((Math.max(...errors) / SECOND) * 1e9).toBeLessThan(500);
    expect(longestGap(pcrs.map(({ at }) => at)) * ticksPerPacket).toBeLessThanOrEqual(40 * MILLISECOND);
    for (const pid of [0, 0x1000]) {
      expect(
        longestGap(packetsIn(bytes).filter((at) => pidOf(bytes, at) === pid)) * ticksPerPacket,
      ).toBeLessThanOrEqual(100 * MILLISECOND);
    }
    expect(framesIn(bytes).length).toBe(2 * framesIn(title).length);
    expect(faultsOf(output, [title])).toEqual([]);
  });

  test("refuses a title whose mean does not fit, and fails one whose peak does not", async () => {
    const deck = await startDeck({ title: synthetic({ vbr: true, bitrate: 2e6, duration: 20, lead: 0.3 }) });
    await expect(deck.play({ title: "title", padTo: "1M" })).rejects.toMatchObject({ code: "rate-too-low" });
    const output = await deck.play({ title: "title", padTo: "2.1M" });
    expect(await output.toEnd()).toMatchObject({ state: "failed", error: { code: "rate-too-low" } });
  });

  test("follows a PMT that changes in the middle of the title", async () => {
    const plain = synthetic(short);
    const title = withPmts(plain, plain.length / 2, (pmt) => ({
      ...pmt,
      version: 5,
      descriptors: Uint8Array.of(0x0e, 0),
    }));
    const deck = await startDeck({ title });
    const { bytes } = await (await deck.play({ title: "title", padTo: "1M" })).toEnd();
    expect([...new Set(sectionsOn(0x1000, bytes).map((section) => parsePmt(section).version))]).toEqual([0, 5]);
    expect(errorsIn(bytes)).toEqual({});
  });
});
