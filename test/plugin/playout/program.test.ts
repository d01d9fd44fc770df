import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { pidOf } from "../../../adapters/mpegts/packet.ts";
import { parsePat, parsePmt } from "../../../adapters/mpegts/psi.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { errorsIn, faultsOf, packetsIn } from "../../support/media/soundness.ts";
import { contentsOf, programFaultsOf, sectionsOn, titleWith } from "../../support/media/tracks.ts";
import { press, presses } from "../../support/playout/buttons.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { fixture, framesIn } from "../../support/synthetic.ts";

const pidsIn = (bytes) => [...new Set(packetsIn(bytes).map((at) => pidOf(bytes, at)))].sort((a, b) => a - b);
const itemsOf = (titles) => Object.keys(titles).map((title) => ({ title }));

async function played(titles, request = {}, options = {}) {
  const deck = await startDeck(titles, options);
  const output = await deck.play({ items: itemsOf(titles), ...request });
  const { bytes, service } = await output.toEnd();
  expect(programFaultsOf(bytes)).toEqual([]);
  expect(faultsOf(output, Object.values(titles), { pcrPid: service.pcrPid })).toEqual([]);
  return { bytes, service };
}

describe("in a list", () => {
  test("each language keeps its PID, whatever its place in an item", async () => {
    const { bytes } = await played({
      a: titleWith({ seed: 1, audio: ["eng", "deu"] }),
      b: titleWith({ seed: 2, audio: ["ger", "eng"], firstPid: 0x200 }),
    });
    expect(contentsOf(bytes)).toEqual(["257: audio eng", "258: audio deu", "258: audio ger"]);
  });

  test("an advert in one language leaves the film's second track in the PMT", async () => {
    const film = titleWith({ seed: 1, audio: ["eng", "deu"] });
    const { bytes } = await played({ before: titleWith({ seed: 2 }), film, after: titleWith({ seed: 3 }) });
    expect(new Set(sectionsOn(0x1000, bytes).map((pmt) => pmt.toString("hex"))).size).toBe(1);
    expect(contentsOf(bytes)).toEqual(["257: audio eng", "258: audio deu"]);
  });

  test("the first item's sound stays first and on its PID, wherever a later item has that language", async () => {
    const { bytes, service } = await played({
      advert: titleWith({ seed: 1 }),
      film: titleWith({ seed: 2, audio: ["deu", "eng"] }),
    });
    expect(contentsOf(bytes)).toEqual(["257: audio eng", "258: audio deu"]);
    expect(service.tracks.map(({ language }) => language)).toEqual([undefined, "eng", "deu"]);
  });

  test("items with one language each keep their sound on one PID, and the PMT says which it is", async () => {
    const titles = Object.fromEntries(
      ["eng", "fra", "und"].map((code, n) => [code, titleWith({ seed: n, audio: [code] })]),
    );
    const { bytes } = await played(titles);
    expect(contentsOf(bytes)).toEqual(["257: audio eng", "257: audio fra", "257: audio und"]);
  });

  test("a film's CA descriptor and ECMs follow it, and it has a CAT", async () => {
    const { bytes } = await played({
      advert: titleWith({ seed: 1, audio: ["eng", "deu"] }),
      film: titleWith({ seed: 2, caSystem: 0x0b00 }),
      other: titleWith({ seed: 3, caSystem: 0x0500, firstPid: 0x300 }),
    });
    expect(contentsOf(bytes).filter((line) => line.includes("ecm"))).toEqual(["259: ecm 2816", "259: ecm 1280"]);
    expect(sectionsOn(1, bytes)[0][0]).toBe(1);
  });

  test("no item's own SDT goes out", async () => {
    const { bytes } = await played({
      a: titleWith({ seed: 1, serviceName: "One" }),
      b: titleWith({ seed: 2, serviceName: "Two", number: 2 }),
    });
    expect(pidsIn(bytes).filter((pid) => pid !== 0x1fff)).toEqual([0, 0x100, 0x101, 0x1000]);
  });
});

describe("a request", () => {
  const film = titleWith({ audio: ["eng", "deu", "fra"], subtitles: ["eng", "nld"], serviceName: "Studio" });

  test("for one title, with nothing asked of it, gets the title's own bytes", async () => {
    const deck = await startDeck({ film });
    const { bytes, service } = await (await deck.play({ title: "film" })).toEnd();
    expect([bytes.equals(film), service]).toEqual([true, undefined]);
  });

  test("fixes the PIDs, in the order of the languages that it keeps", async () => {
    const pids = { pmt: "0x20", video: 0x101, audio: [0x100, 0x31], subtitles: [0x40] };
    const { bytes, service } = await played({ film }, { pids, audio: ["FR", "ita", "ger"], subtitles: ["dut"] });
    expect(contentsOf(bytes).sort()).toEqual(["256: audio fra", "49: audio deu", "64: subtitles nld"]);
    expect(pidsIn(bytes)).toEqual([0, 0x20, 0x31, 0x40, 0x100, 0x101, 0x1fff]);
    expect(service).toMatchObject({ pmtPid: 0x20, pcrPid: 0x101 });
  });

  test("gets the first track of a title that has none of its languages, and no sound for []", async () => {
    const fallback = await played({ film }, { audio: ["jpn"], subtitles: ["jpn"] });
    expect(contentsOf(fallback.bytes)).toEqual(["257: audio eng"]);
    expect(contentsOf((await played({ film }, { audio: [], subtitles: [] })).bytes)).toEqual([]);
  });

  test("keeps a constant rate constant, with its PCRs in their places", async () => {
    const source = fixture("mpeg2-cbr");
    const { bytes } = await played({ source }, { pids: { video: 50 }, service: { number: 2 }, audio: [] });
    const { errors, pcr } = analyse(bytes);
    expect([errors["2.4"], pcr]).toMatchObject([0, [{ pid: 50, constantBitrate: true }]]);
    expect(pcr[0].accuracyNs).toBeLessThan(500);
    expect(bytes.length / source.length).toBeCloseTo(1, 2);
  });

  test("keeps a CA descriptor that has the null PID as it is, and does not take it for one that names ECMs", async () => {
    const { bytes } = await played({ film: titleWith({ marksClear: true }) }, { extract: true });
    expect(sectionsOn(1, bytes)).toEqual([]);
    expect(sectionsOn(0x1000, bytes)[0].toString("hex")).toContain("09040005ffff");
  });

  test("that only names its service keeps the title's number", async () => {
    const { bytes, service } = await played({ film: titleWith({ number: 12 }) }, { service: { name: "Cinema" } });
    expect([service.number, sectionsOn(0x11, bytes)[0].includes("Cinema")]).toEqual([12, true]);
  });

  test("names its service in any script", async () => {
    const service = { number: 77, name: "Кино 电影", provider: "Hotel", transportStreamId: 5, networkId: 9 };
    const { bytes } = await played({ film }, { service });
    expect(parsePat(sectionsOn(0, bytes)[0])).toMatchObject({ transportStreamId: 5, programs: [{ number: 77 }] });
    expect(parsePmt(sectionsOn(0x1000, bytes)[0]).number).toBe(77);
    const [sdt] = sectionsOn(0x11, bytes);
    expect([3, 8, 11].map((at) => sdt.readUInt16BE(at))).toEqual([5, 9, 77]);
    expect(sdt.subarray(19, -4).toString()).toBe("\x05Hotel\x10\x15Кино 电影");
  });

  test.each([
    [{ pids: { video: 0x100, audio: [0x100] } }, "pids: must not name a PID twice"],
    [{ pids: { pmt: 0x11 } }, "pids.pmt: must be a whole number from 32 to 8190"],
    [{ audio: ["German"] }, "audio[0]: must be an ISO 639 code"],
    [{ audio: "deu" }, "audio: must be a list"],
    [{ service: { number: 0 } }, "service.number: must be a whole number from 1 to 65535"],
    [{ service: { number: 1, name: "é".repeat(126) } }, "must fit in 252 bytes"],
    [{ service: { number: 1, name: "a\nb" } }, "must have no control characters"],
  ])("with %j is refused", async (request, message) => {
    const deck = await startDeck({ film });
    await expect(deck.play({ title: "film", ...request })).rejects.toThrow(message);
  });

  test("for tracks of a title without a PMT is refused, and books nothing", async () => {
    const bare = Buffer.concat(
      packetsIn(film).flatMap((at) => (pidOf(film, at) === 0x1000 ? [] : film.subarray(at, at + 188))),
    );
    const deck = await startDeck({ bare });
    await expect(deck.play({ title: "bare", audio: ["eng"] })).rejects.toThrow('"bare" has no PMT');
    expect([deck.playout.stats().bookedBitrate, await deck.close()]).toEqual([0, 0]);
  });
});

test.each([{}, { audio: ["eng"] }])(
  "the language of %j changes on the same PID, and no picture is lost",
  async (request) => {
    const film = titleWith({ audio: ["eng", "deu"], duration: 12 });
    const deck = await startDeck({ film });
    const output = await deck.play({ title: "film", ...request });
    await deck.run(3);
    await output.session.setAudio(["deu"]);
    await deck.run(0.5);
    expect(contentsOf(output.bytes()).at(-1)).toBe("257: audio deu");
    await output.session.pause();
    await output.session.setAudio(["eng"]);
    await deck.run(1);
    await output.session.resume();
    const { bytes } = await output.toEnd();
    const on257 = contentsOf(bytes).filter((line) => line.startsWith("257"));
    expect(on257).toEqual(["257: audio eng", "257: audio deu", "257: audio eng"]);
    const pictures = (of) => framesIn(of).flatMap(({ kind, frame }) => (kind === "A" ? [] : frame));
    expect(pictures(bytes)).toEqual(pictures(film));
    expect(faultsOf(output, [film])).toEqual([]);
  },
);

const languages = (least) => fc.shuffledSubarray(["eng", "deu", "fra", "und"], { minLength: least, maxLength: 3 });
const layout = (seed) =>
  fc.record({
    seed: fc.constant(seed),
    number: fc.integer({ min: 1, max: 3 }),
    codec: fc.constantFrom("mpeg2", "h264", "hevc"),
    duration: fc.constantFrom(3, 8),
    lead: fc.constantFrom(0.3, 0.7, 1.5),
    audio: languages(1),
    subtitles: languages(0).map((codes) => codes.filter((code) => code !== "und")),
    caSystem: fc.constantFrom(undefined, 0x500, 0xb00),
    serviceName: fc.constantFrom(undefined, "One", "Two"),
    pmtPid: fc.constantFrom(0x1000, 0x30),
    videoPid: fc.constantFrom(0x100, 0x31, 0x208),
    firstPid: fc.constantFrom(0x101, 0x200, 0x40),
  });
const asked = fc.record(
  {
    service: fc.constant({ number: 9, name: "Film" }),
    pids: fc.constant({ pmt: 0x101, video: 0x200, audio: [0x100] }),
    audio: fc.shuffledSubarray(["eng", "deu", "spa"]),
    subtitles: fc.shuffledSubarray(["eng", "fra"]),
    padTo: fc.constant(5_000_000),
  },
  { requiredKeys: [] },
);

test("whatever the tracks, the buttons and the restarts, the programme stays what its tables say", {
  timeout: 600_000,
}, async () => {
  const lives = fc.array(presses(8), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(layout(1), layout(2), layout(3), asked, lives, async (a, b, c, asked, lives) => {
    const titles = { a: titleWith(a), b: titleWith(b), c: titleWith(c) };
    const deck = await startDeck(titles, { memory: 16 << 20, sliceSize: 64 << 10 });
    const request = { items: itemsOf(titles), loop: true, ...asked };
    const outputs = [];
    let begin;
    for (const buttons of lives) {
      const output = await deck.play(request, { begin });
      const { session } = output;
      await deck.run(0.3);
      await press(deck, session, buttons);
      await session.resume();
      await deck.run(1);
      begin = JSON.parse(JSON.stringify({ ...session.toJSON(), program: session.programState }));
      expect((await session.stop()).underruns).toBe(0);
      expect(errorsIn(output.bytes())).toEqual({});
      outputs.push(output.bytes());
    }
    expect(programFaultsOf(Buffer.concat(outputs))).toEqual([]);
    expect(await deck.close()).toBe(0);
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 25),
    endOnFailure: true,
  });
});
