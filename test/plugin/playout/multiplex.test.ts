import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { pidOf } from "../../../adapters/mpegts/packet.ts";
import { parsePat } from "../../../adapters/mpegts/psi.ts";
import { neededFor } from "../../../plugin/playout/multiplex/capacity.ts";
import { cut, recount } from "../../support/media/faults.ts";
import { masterPlaylist, mediaPlaylist } from "../../support/media/hls.ts";
import { errorsIn, packetsIn } from "../../support/media/soundness.ts";
import { sectionsOn, titleWith } from "../../support/media/tracks.ts";
import { press, presses } from "../../support/playout/buttons.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { lateFramesOf, pcrErrorOf, startMultiplex } from "../../support/playout/multiplex.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const tagsOf = (bytes, pids) =>
  framesIn(bytes).flatMap(({ pid, kind, seed, frame }) =>
    !pids || pids.includes(pid) ? `${kind} ${seed} ${frame}` : [],
  );
const pidsOf = ({ service }) => service.tracks.map(({ pid }) => pid);

test("an empty multiplex sends its tables at its constant rate", async () => {
  const deck = await startDeck({});
  const mux = await startMultiplex(deck, { bitrate: "2M", transportStreamId: 7 });
  await deck.run(25);
  const bytes = mux.bytes();
  expect((bytes.length * 8) / 25).toBeCloseTo(2e6, -4);
  expect(new Set(packetsIn(bytes).map((at) => pidOf(bytes, at)))).toEqual(new Set([0, 0x10, 0x11, 0x14, 0x1fff]));
  expect(parsePat(sectionsOn(0, bytes)[0])).toMatchObject({ transportStreamId: 7, programs: [{ number: 0 }] });
  expect(sectionsOn(0x14, bytes).length).toBe(3);
  expect(errorsIn(bytes)).toEqual({});
});

test("programmes join and leave, each whole, with exact PCRs and one new version of the PAT each time", async () => {
  const titles = [1, 2, 3].map((seed) => synthetic({ seed, bitrate: 900_000, duration: 2 * seed, vbr: seed === 2 }));
  const deck = await startDeck({ ...titles });
  const mux = await startMultiplex(deck, { bitrate: "6M" });
  const sessions = [];
  for (const title of ["2", "1", "0"]) {
    await deck.run(0.5);
    sessions.unshift(await mux.play({ title }));
  }
  expect(mux.info().programs).toMatchObject(sessions.toReversed().map(({ id }, n) => ({ session: id, number: n + 1 })));
  await deck.run(6);
  const bytes = mux.bytes();
  for (const [n, session] of sessions.entries()) {
    expect(session.toJSON()).toMatchObject({ endReason: "finished", multiplex: "test", underruns: 0 });
    expect(tagsOf(bytes, pidsOf(session))).toEqual(tagsOf(titles[n]));
    expect(pcrErrorOf(bytes, session.service.pcrPid, 6e6)).toBeLessThan(100e-9);
    expect(lateFramesOf(bytes, session.service)).toBe(0);
  }
  const pats = sectionsOn(0, bytes).map(parsePat);
  expect([
    ...new Set(pats.map(({ version, programs }) => `${version}: ${programs.map(({ number }) => number)}`)),
  ]).toEqual(["0: 0", "1: 0,1", "2: 0,1,2", "3: 0,1,2,3", "4: 0,1,2", "5: 0,1", "6: 0"]);
  expect(errorsIn(bytes, /^[12]\./)).toEqual({});
  expect(await deck.close()).toBe(0);
});

test("a programme on the PIDs of one that has left goes on with its counters and its PMT's version", async () => {
  const deck = await startDeck({ a: titleWith({ seed: 1 }), b: titleWith({ seed: 2, audio: ["deu"] }) });
  const mux = await startMultiplex(deck, { bitrate: "2M" });
  for (const title of ["a", "b", "b"]) {
    const session = await mux.play({ title, service: { number: 5 }, pids: { pmt: 50, video: 51, audio: [52] } });
    await deck.run(1.1);
    await session.stop();
  }
  const bytes = mux.bytes();
  expect([...new Set(sectionsOn(50, bytes).map((pmt) => (pmt[5] >> 1) & 31))]).toEqual([0, 1]);
  expect(errorsIn(bytes)).toEqual({});
});

test("a programme is billed for the time that it has played, and not for the carrier's or a pause", async () => {
  const deck = await startDeck({ film: synthetic({ bitrate: 600_000, duration: 20 }) });
  const mux = await startMultiplex(deck, { bitrate: "2M" });
  await deck.run(3);
  const session = await mux.play({ title: "film" });
  await deck.run(4);
  await session.pause();
  await deck.run(3);
  expect((await session.stop()).playedSeconds).toBeCloseTo(4, 0);
});

test("a programme that has only a name gets the lowest free number", async () => {
  const deck = await startDeck({ film: synthetic({ bitrate: 600_000 }) });
  const mux = await startMultiplex(deck, { bitrate: "2M" });
  for (const name of ["One", "Two"]) await mux.play({ title: "film", service: { name } });
  expect(mux.info().programs.map(({ number, name }) => `${number} ${name}`)).toEqual(["1 One", "2 Two"]);
  await expect(deck.playout.multiplexes.put("a/b", mux.options)).rejects.toThrow("name: must be");
});

describe("admission", () => {
  const film = synthetic({ duration: 2 });

  test("takes ten titles of 3.75 Mb/s into 38.8, and another only when one has left", async () => {
    const deck = await startDeck({ film });
    const mux = await startMultiplex(deck, { bitrate: "38.8M" });
    const sessions = await Promise.all(Array.from({ length: 10 }, () => mux.play({ title: "film", loop: true })));
    await expect(mux.play({ title: "film" })).rejects.toThrow(/^no-capacity: The multiplex "test" has 38.2/);
    await sessions[3].stop();
    sessions[3] = await mux.play({ title: "film", loop: true });
    await deck.run(5);
    expect(new Set(sessions.flatMap(pidsOf)).size).toBe(20);
    expect(sessions.map(({ service }) => lateFramesOf(mux.bytes(), service))).toEqual(Array(10).fill(0));
    expect(sessions.map(({ trouble }) => trouble)).toEqual(Array(10).fill(undefined));
  });

  describe("of a playlist that opens quietly", () => {
    const rates = [400_000, 2e6, 2e6, 2e6];
    const segments = Object.fromEntries(
      rates.map((bitrate, n) => [
        `${n}.ts`,
        synthetic({ firstPcr: (10 + 1.92 * n) * SECOND, bitrate, duration: 1.92 }),
      ]),
    );
    const files = {
      ...segments,
      "media.m3u8": mediaPlaylist(Object.keys(segments), { seconds: 1.92 }),
      "low.m3u8": masterPlaylist({ "media.m3u8": 900_000 }),
    };

    test.each(["media.m3u8", "low.m3u8"])("goes by its segments, whatever %s states", async (title) => {
      const deck = await startDeck(files);
      const mux = await startMultiplex(deck, { bitrate: "4.4M" });
      const sessions = [await mux.play({ title }), await mux.play({ title })];
      await expect(mux.play({ title })).rejects.toThrow("no-capacity");
      await deck.run(7);
      expect(sessions.map(({ service }) => lateFramesOf(mux.bytes(), service))).toEqual([0, 0]);
    });

    test("takes it though a sampled segment is missing", async () => {
      const deck = await startDeck({ "media.m3u8": files["media.m3u8"], "0.ts": segments["0.ts"] });
      const mux = await startMultiplex(deck, { bitrate: "4.4M" });
      expect((await mux.play({ title: "media.m3u8" })).bitrate).toBeLessThan(500_000);
    });

    test("outside a multiplex, books the peak that an earlier viewer has met", async () => {
      const deck = await startDeck(files);
      const first = await deck.play({ title: "low.m3u8" });
      expect(first.session.bitrate).toBe(900_000);
      await first.toEnd();
      expect((await deck.play({ title: "low.m3u8" })).session.bitrate).toBeGreaterThan(1_900_000);
    });
  });

  test("lets variable programmes share the room for their peaks", () => {
    expect([1, 4].map((count) => neededFor(Array(count).fill({ mean: 3, peak: 6 })))).toEqual([6, 18]);
  });

  test.each([
    [{ service: { number: 1 } }, 'multiplex-conflict: The multiplex "test" has programme 1 already'],
    [{ pids: { audio: [0x100] } }, 'multiplex-conflict: The multiplex "test" has PID 256 already'],
    [{ padTo: "5M" }, "A multiplex pads itself"],
    [{ destination: "udp://127.0.0.1:9" }, 'Give either "destination" or "multiplex"'],
    [{ multiplex: "other" }, "multiplex-not-found"],
    [{ title: "missing" }, "title-not-found"],
  ])("refuses %j, and books nothing for it", async (request, message) => {
    const deck = await startDeck({ film });
    const mux = await startMultiplex(deck, { bitrate: "38.8M" });
    await mux.play({ title: "film" });
    const before = mux.info().bookedBitrate;
    await expect(mux.play({ title: "film", ...request })).rejects.toThrow(message);
    expect(mux.info().bookedBitrate).toBe(before);
  });
});

test("a peak that cannot fit harms only its own programme, which says so and then plays on in time", async () => {
  const quiet = (firstPcr, bitrate, duration) => synthetic({ seed: 9, firstPcr: firstPcr * SECOND, bitrate, duration });
  // The samples that size a title up are at its thirds, and miss the loud passage.
  const parts = [quiet(10, 600_000, 4.8), quiet(14.8, 6e6, 0.96), quiet(15.76, 600_000, 96)];
  const loud = Buffer.concat(parts);
  recount(cut(loud, 188));
  const steady = synthetic({ seed: 1, bitrate: 1_500_000, duration: 20, lead: 0.25 });
  const deck = await startDeck({ loud, steady });
  const mux = await startMultiplex(deck, { bitrate: "4.3M" });
  const [greedy, ...others] = [
    await mux.play({ title: "loud", bitrate: 600_000 }, { bandwidth: 700_000 }),
    await mux.play({ title: "steady" }),
    await mux.play({ title: "steady" }),
  ];
  const troubles = new Set();
  for (let step = 0; step < 24; step++) {
    await deck.run(0.5);
    for (const session of [greedy, ...others])
      if (session.trouble) troubles.add(`${session.title}: ${session.trouble.detail}`);
  }
  const mark = mux.bytes().length;
  await deck.run(6);
  expect([...troubles]).toEqual([expect.stringMatching(/^loud: .*multiplex/)]);
  expect(others.map(({ service }) => lateFramesOf(mux.bytes(), service))).toEqual([0, 0]);
  expect(lateFramesOf(mux.bytes().subarray(0, mark), greedy.service)).toBeGreaterThan(0);
  expect([greedy.state, lateFramesOf(mux.bytes().subarray(mark), greedy.service)]).toEqual(["playing", 0]);
});

test("a change keeps the stream running, is refused where sessions would lose their carrier, and a delete stops them", async () => {
  const deck = await startDeck({ film: synthetic({ bitrate: 600_000 }) });
  const mux = await startMultiplex(deck, { bitrate: "2M" });
  const { multiplexes } = deck.playout;
  const session = await mux.play({ title: "film" });
  await deck.run(1);
  expect(await multiplexes.put("test", { ...mux.options, transportStreamId: 9 })).toBe(false);
  await expect(multiplexes.put("test", { ...mux.options, bitrate: "3M" })).rejects.toThrow("multiplex-conflict");
  await expect(multiplexes.put("second", mux.options)).rejects.toThrow("destination-in-use");
  await deck.run(1);
  expect(parsePat(sectionsOn(0, mux.bytes()).at(-1)).transportStreamId).toBe(9);
  expect(errorsIn(mux.bytes())).toEqual({});
  await multiplexes.delete("test");
  expect([session.endReason, multiplexes.list(), await deck.close()]).toEqual(["stopped", [], 0]);
});

test("whatever one viewer presses, the multiplex is valid and the other programmes are untouched", {
  timeout: 300_000,
}, async () => {
  const [a, b] = [
    synthetic({ seed: 1, bitrate: 700_000, vbr: true }),
    synthetic({ seed: 2, bitrate: 900_000, codec: "mpeg2" }),
  ];
  const other = synthetic({ seed: 3, bitrate: 800_000, duration: 60, vbr: true });
  const property = fc.asyncProperty(presses(12), async (buttons) => {
    const deck = await startDeck({ a, b, other });
    const mux = await startMultiplex(deck, { bitrate: "6M" });
    const still = await mux.play({ title: "other" });
    const session = await mux.play({ items: [{ title: "a" }, { title: "b" }], loop: true });
    await deck.run(0.3);
    await press(deck, session, buttons);
    await session.resume();
    await deck.run(2);
    const bytes = mux.bytes();
    const sent = tagsOf(bytes, pidsOf(still));
    expect(sent).toEqual(tagsOf(other).slice(0, sent.length));
    expect(errorsIn(bytes, /^[12]\.[1-4]|^1\.5/)).toEqual({});
    for (const { service } of [still, session]) {
      expect(lateFramesOf(bytes, service)).toBe(0);
      expect(pcrErrorOf(bytes, service.pcrPid, 6e6)).toBeLessThan(100e-9);
    }
    expect(await deck.close()).toBe(0);
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 8),
    endOnFailure: true,
  });
});
