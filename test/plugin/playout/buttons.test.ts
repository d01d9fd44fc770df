import { describe, expect, test } from "vitest";
import { SECOND, stepBetween } from "../../../adapters/mpegts/clock.ts";
import { NULL_PID, PACKET_BYTES, payloadAt, payloadOf, pidOf } from "../../../adapters/mpegts/packet.ts";
import { pesHeaderBytes, startsPes } from "../../../adapters/mpegts/pes.ts";
import { errorsIn, faultsOf, packetsIn, pcrsIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, SyntheticTitle, synthetic } from "../../support/synthetic.ts";

const film = synthetic({ bitrate: 800_000, duration: 60, gop: 24 });
const pictures = (bytes) => framesIn(bytes).filter(({ kind }) => kind !== "A");
const names = (frames) => frames.map(({ kind, frame }) => `${kind}${frame}`);
const pidsIn = (bytes) => new Set(packetsIn(bytes).map((at) => pidOf(bytes, at)));
const types = (deck) => deck.events.map(({ type }) => type);

/** The title as a set-top box without the key sees it. */
function scrambled(title) {
  const bytes = Buffer.from(title);
  for (const at of packetsIn(bytes)) if (pidOf(bytes, at) >> 1 === 0x80 && bytes[at + 3] & 0x10) bytes[at + 3] |= 0x80;
  return bytes;
}

/** The video's bytes in a packet. */
const videoIn = (bytes, at) =>
  pidOf(bytes, at) === 0x100
    ? payloadOf(bytes, at).subarray(startsPes(bytes, at) ? pesHeaderBytes(bytes, at) : 0)
    : Buffer.alloc(0);

/** The title with each video PES starting `spill` bytes before its picture. */
function spilling(title, spill) {
  const bytes = Buffer.from(title);
  const parts = packetsIn(bytes).map((at) => videoIn(bytes, at));
  const video = Buffer.concat([Buffer.alloc(spill), ...parts]);
  // One picture's end must not pass for another's.
  for (let n = 0; n < video.length; n++) if (video[n] === 0xff) video[n] = 0x80 + (n % 127);
  parts.reduce((from, part) => from + video.copy(part, 0, from), 0);
  return bytes;
}

/** Each H.264 picture as a decoder parts them, without the zeros that may stand between two. */
const accessUnitsIn = (bytes) =>
  Buffer.concat(packetsIn(bytes).map((at) => videoIn(bytes, at)))
    .toString("latin1")
    .split("\0\0\x01\x09")
    .map((unit) => unit.replace(/\0+$/, ""));

describe("pause", () => {
  test("keeps PAT, PMT and PCR flowing, and resuming loses and repeats nothing", async () => {
    const title = synthetic({ bitrate: 800_000, duration: 6 });
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" });
    await deck.run(2);
    await output.session.pause();
    const { position } = output.session;
    await deck.run(0.5);
    const before = output.bytes().length;
    await deck.run(10);
    expect(pidsIn(output.bytes().subarray(before))).toEqual(new Set([0, 0x1000, 0x100, NULL_PID]));
    expect(framesIn(output.bytes().subarray(before))).toEqual([]);
    expect(output.session.toJSON()).toMatchObject({ state: "paused", position });
    await output.session.resume();
    const { bytes, playedSeconds } = await output.toEnd();
    for (const isAudio of [true, false]) {
      const ofKind = (frames) => names(frames.filter(({ kind }) => (kind === "A") === isAudio));
      expect(ofKind(framesIn(bytes))).toEqual(ofKind(framesIn(title)));
    }
    expect(faultsOf(output, [title])).toEqual([]);
    expect(playedSeconds).toBeCloseTo(6.3, 0);
  });

  test("goes on after a restart, on a clock that is flagged as new once", async () => {
    const deck = await startDeck({ film });
    const resume = {
      item: 0,
      position: 20,
      state: "paused",
      startedAt: "2020-01-01T00:00:00Z",
      playedSeconds: 20,
      sentBytes: 2_000_000,
      bitrate: 1_000_000,
    };
    const output = await deck.play({ title: "film" }, { begin: resume });
    await deck.run(2);
    expect(pidsIn(output.bytes())).toEqual(new Set([0, 0x1000, 0x100, NULL_PID]));
    expect(output.session.toJSON()).toMatchObject({ state: "paused", position: 19.2 });
    await output.session.resume();
    await deck.run(1);
    expect(names(pictures(output.bytes()))[0]).toBe("I480");
    expect(pcrsIn(output.bytes()).flatMap(({ flagged }, n) => (flagged ? [n] : []))).toEqual([0]);
    expect(errorsIn(output.bytes())).toEqual({});
  });

  test("lets a picture end that spills into the next PES, and does not send those bytes twice", async () => {
    const title = synthetic({ bitrate: 800_000, duration: 4 });
    const starts = pictures(title).map(({ at }) => payloadAt(title, at) + pesHeaderBytes(title, at));
    // Each picture's access unit delimiter gives way to the end of the picture before.
    for (const at of starts.slice(1)) title.write("spill!", at);
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" });
    await deck.run(2);
    await output.session.pause();
    await deck.run(1);
    const spills = () => output.bytes().toString("latin1").split("spill!").length - 1;
    expect(spills()).toBe(pictures(output.bytes()).length);
    // The picture's own PES may have stated its length, so the spill has one of its own.
    const last = output.bytes().lastIndexOf("spill!");
    expect(startsPes(output.bytes(), last - (last % PACKET_BYTES))).toBe(true);
    await output.session.resume();
    expect(errorsIn((await output.toEnd()).bytes)).toEqual({});
    expect(spills()).toBe(starts.length - 1);
  });

  test("by scale 0 is ended by another scale", async () => {
    const deck = await startDeck({ film });
    const { session } = await deck.play({ title: "film" });
    await deck.run(1);
    await session.setScale(0);
    expect(session.toJSON()).toMatchObject({ state: "paused", scale: 0 });
    await session.setScale(1);
    expect(session.toJSON()).toMatchObject({ state: "playing", scale: 1 });
  });

  test("ends the session at its time limit", async () => {
    const deck = await startDeck({ film }, { maxPause: 5 });
    const { session } = await deck.play({ title: "film" });
    await deck.run(1);
    await session.pause();
    await deck.run(4.5);
    expect(session.state).toBe("paused");
    await deck.run(1);
    expect(session.endReason).toBe("pause-timeout");
    await expect(session.resume()).rejects.toMatchObject({ code: "session-over" });
  });

  test("of a silent session sends nothing, and resuming tells the first RTP packet after it", async () => {
    const deck = await startDeck({ film });
    const { session, datagrams } = await deck.play(
      { title: "film", destination: "rtp://127.0.0.1:9", joins: "flag" },
      { silent: true, hold: true },
    );
    for (const position of [0, 30]) {
      await deck.run(0.5);
      const count = datagrams.length;
      await session.seek(position);
      await deck.run(2);
      expect(datagrams.length).toBe(count);
      await session.resume();
      const { seq, timestamp } = session.rtp;
      await deck.run(2);
      expect([datagrams[count].readUInt16BE(2), datagrams[count].readUInt32BE(4)]).toEqual([seq, timestamp]);
      await session.pause();
    }
  });
});

describe("seek", () => {
  test("starts with the PAT and the PMT, and then the keyframe", async () => {
    const deck = await startDeck({ film });
    const output = await deck.play({ title: "film", start: 10 });
    expect(output.session.position).toBe(9.6);
    await deck.run(1);
    const bytes = output.bytes();
    expect([pidOf(bytes, 0), pidOf(bytes, PACKET_BYTES)]).toEqual([0, 0x1000]);
    expect(names(pictures(bytes))[0]).toBe("I240");
  });

  test("has the new keyframe on its way within 300 ms of the stream's time", async () => {
    const deck = await startDeck({ film });
    const output = await deck.play({ title: "film" });
    for (let n = 1; n < 12; n++) {
      await deck.run(1 + n / 25);
      const [count, asked] = [output.datagrams.length, output.times.at(-1)];
      await output.session.seek(59 - n * 4.5);
      const frame = Math.round(output.session.position * 25);
      await deck.run(0.4);
      const { at } = pictures(output.bytes().subarray(count * 1316)).find((picture) => picture.frame === frame);
      expect(output.times[count + Math.floor(at / 1316)] - asked).toBeLessThan(0.3);
    }
  });

  test("while the origin is down fails, and leaves the stream playing", async () => {
    const deck = await startDeck({ film }, { sliceSize: 256 << 10 });
    const { session } = await deck.play({ title: "film" });
    await deck.run(0.5);
    deck.origin.fault = () => ({ status: 403 });
    await expect(session.seek(40)).rejects.toMatchObject({ code: expect.stringMatching(/origin-failed|not-allowed/) });
    await deck.run(1);
    expect(session.toJSON()).toMatchObject({ state: "playing", underruns: 0, position: expect.closeTo(1.5, 0) });
  });

  test("that waits for longer than the read-ahead keeps its own blocks pinned until they are sent", async () => {
    const deck = await startDeck({ film }, { sliceSize: 16 << 10 });
    const { session } = await deck.play({ title: "film" });
    await deck.cache.read(await deck.cache.open("film", { deadline: 0 }), 0, 4_000_000, { deadline: 0 });
    let answer;
    const wait = new Promise((resolve) => {
      answer = resolve;
    });
    // The keyframe is in RAM, and the second after it is not.
    deck.origin.fault = () => ({ wait });
    const seeking = session.seek(39.4);
    await deck.run(8, 0.5);
    expect(session.position).toBeLessThan(10);
    deck.origin.fault = undefined;
    answer();
    await seeking;
    expect(deck.cache.stats().pinnedBytes).toBeGreaterThan((session.bufferedSeconds - 0.2) * 100_000);
  });

  test("past the end, or to nonsense, is refused", async () => {
    const deck = await startDeck({ film });
    const { session } = await deck.play({ title: "film" });
    await expect(session.seek(61)).rejects.toMatchObject({ code: "position-out-of-range" });
    await expect(session.seek(Number.NaN)).rejects.toMatchObject({ code: "invalid-request" });
    await expect(session.setScale(65)).rejects.toMatchObject({ code: "invalid-request" });
    await expect(deck.play({ title: "film", start: 61 })).rejects.toMatchObject({ code: "position-out-of-range" });
    expect(deck.playout.list()).toEqual([session]);
  });

  test("of several at once, the last wins", async () => {
    const deck = await startDeck({ film });
    const output = await deck.play({ title: "film" });
    await Promise.all([50, 20, 39].map((position) => output.session.seek(position)));
    expect(output.session.position).toBe(38.4);
    await deck.run(2);
    expect(faultsOf(output, [film])).toEqual([]);
    expect(await deck.close()).toBe(0);
  });

  test("and a scale that comes before it is ready winds from the new position", async () => {
    const deck = await startDeck({ film });
    const { session } = await deck.play({ title: "film" });
    await Promise.all([session.seek(39), session.setScale(2)]);
    expect(session.toJSON()).toMatchObject({ position: 38.4, scale: 2 });
  });

  test("into an item's last moments is no underrun", async () => {
    const title = synthetic({ bitrate: 800_000, duration: 3, gop: 3 });
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title", loop: true });
    await deck.run(1);
    await output.session.seek(3);
    await deck.run(2);
    expect(types(deck)).toEqual(["started", "item"]);
    expect(faultsOf(output, [title])).toEqual([]);
  });

  test("in a scrambled title keeps its clock, and flags the jump", async () => {
    const deck = await startDeck({ film: scrambled(film) });
    const output = await deck.play({ title: "film" });
    await deck.run(1);
    await output.session.seek(30);
    await deck.run(1);
    const flagged = pcrsIn(output.bytes()).filter(({ flagged }) => flagged);
    expect(flagged.map(({ pcr }) => pcr / SECOND - 10)).toEqual([expect.closeTo(29.76, 0)]);
    expect(errorsIn(output.bytes())).toEqual({});
    await expect(output.session.setScale(2)).rejects.toThrow(/cannot-wind.*scrambled/);
  });
});

describe("wind", () => {
  const long = synthetic({ bitrate: 2_000_000, duration: 240, vbr: true });

  test.each([2, 8, 32, -4, -32, 0.5])("at %d shows keyframes at that speed, within the booked rate", async (scale) => {
    const deck = await startDeck({ long }, { sliceSize: 128 << 10 });
    const output = await deck.play({ title: "long", start: scale > 0 ? 0 : 230 });
    await output.session.setScale(scale);
    const from = output.session.position;
    await deck.run(1);
    const before = output.bytes().length;
    await deck.run(5);
    const sent = output.bytes().subarray(before);
    expect(new Set(framesIn(sent).map(({ kind }) => kind))).toEqual(new Set(["I"]));
    expect((sent.length * 8) / 5).toBeLessThan(output.session.bitrate);
    expect((output.session.position - from) / (6 * scale)).toBeCloseTo(0.9, 0.4);
    expect(output.session.scale).toBe(scale);
    expect(errorsIn(output.bytes(), /^1\.|^2\.3/)).toEqual({});
  });

  test("keeps its speed where the rate misleads its guesses", async () => {
    const deck = await startDeck({ title: new SyntheticTitle({ vbr: true, duration: 3600 }) });
    const { session } = await deck.play({ title: "title", start: 1800 });
    await session.setScale(-8);
    await deck.run(20, 0.2);
    expect(session.position).toBeCloseTo(1800 - 8 * 20, -1);
  });

  test("fetches little of what it passes over", async () => {
    const deck = await startDeck({ long }, { sliceSize: 128 << 10 });
    const output = await deck.play({ title: "long" });
    await output.session.setScale(64);
    expect((await output.toEnd()).endReason).toBe("finished");
    expect(deck.cache.stats().originBytes).toBeLessThan(long.length / 5);
  });

  test("backwards returns to normal play at the title's start", async () => {
    const deck = await startDeck({ film });
    const output = await deck.play({ title: "film", start: 20 });
    await output.session.setScale(-16);
    await deck.run(4);
    expect(output.session.scale).toBe(1);
    expect(types(deck)).toEqual(["started", "rewound"]);
    expect(names(pictures(output.bytes())).join()).toContain(names(pictures(film).slice(0, 30)).join());
  });
});

// The middle two split a start code between packets.
describe.each([20, 161, 162, 300])("where %d bytes of each picture spill into the next PES", (spill) => {
  async function brokenPictures(openGop, steer) {
    const title = spilling(synthetic({ bitrate: 800_000, duration: 20, openGop, pcrPid: 0x55 }), spill);
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title", start: 5 }, { hold: true });
    await steer(output.session);
    await output.session.resume();
    await deck.run(2);
    expect(errorsIn(output.bytes(), /^1\.|^2\.3/)).toEqual({});
    const [whole, sent] = [new Set(accessUnitsIn(title)), accessUnitsIn(output.bytes()).slice(0, -1)];
    expect(sent.length).toBeGreaterThan(5);
    return sent.flatMap((unit, n) => (whole.has(unit) ? [] : n));
  }

  test.each([false, true])("winding sends whole keyframes and nothing else (open GOP: %s)", async (openGop) => {
    expect(await brokenPictures(openGop, (session) => session.setScale(4))).toEqual([]);
  });

  test.each([false, true])("a seek enters with whole pictures and nothing else (open GOP: %s)", async (openGop) => {
    expect(await brokenPictures(openGop, (session) => session.seek(10))).toEqual([]);
  });
});

describe("an underrun", () => {
  test("keeps the QAM's session alive, and resumes where it stopped", async () => {
    const title = synthetic({ bitrate: 2_000_000, duration: 20 });
    const deck = await startDeck({ title }, { memory: 4 << 20, sliceSize: 64 << 10, readAhead: 2 });
    const output = await deck.play({ title: "title" });
    await deck.run(1);
    let restore;
    const wait = new Promise((resolve) => {
      restore = resolve;
    });
    deck.origin.fault = () => ({ wait });
    while (output.session.state === "playing") await deck.run(0.2);
    await deck.run(3);
    expect(output.session.toJSON()).toMatchObject({ state: "stalled", underruns: 1, trouble: { at: "origin" } });
    deck.origin.fault = undefined;
    restore();
    const { bytes } = await output.toEnd();
    expect(names(pictures(bytes))).toEqual(names(pictures(title)));
    expect(faultsOf(output, [title])).toEqual([]);
    expect(types(deck)).toEqual(["started", "stalled", "resumed", "ended"]);
  });

  test("is not caused by a backlog of new sessions, however long they have waited", async () => {
    const title = synthetic({ bitrate: 2_000_000, duration: 20 });
    const names = Array.from({ length: 300 }, (_, n) => `new-${n}`);
    const files = Object.fromEntries(["playing", ...names].map((name) => [name, title]));
    const deck = await startDeck(files, { sliceSize: 64 << 10, memory: 128 << 20 });
    await deck.play({ title: "playing" });
    await deck.run(0.2);
    await deck.settle();
    const unanswered = [];
    deck.origin.fault = ({ name }) => ({
      status: 404,
      wait: new Promise((answer) => unanswered.push({ name, answer })),
    });
    for (const name of names) deck.play({ title: name }).catch(() => {});
    const isPoolFull = () => unanswered.length >= deck.cache.stats().connectionLimit;
    await expect.poll(isPoolFull, { timeout: 20_000 }).toBe(true);
    await deck.run(3.5);
    // One connection comes free, and the origin's refusal leaves nothing else to do on it.
    unanswered[0].answer();
    await expect.poll(() => unanswered.map(({ name }) => name), { timeout: 20_000 }).toContain("playing");
    deck.origin.fault = undefined;
    for (const { answer } of unanswered) answer();
  });

  test("from an event loop that was blocked for too long loses nothing, and makes no flood", async () => {
    const title = synthetic({ bitrate: 800_000, duration: 12 });
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title" });
    await deck.run(1);
    await deck.run(20, 20);
    expect(output.session.trouble).toMatchObject({ at: "edge" });
    const { bytes, underruns } = await output.toEnd();
    expect(underruns).toBe(1);
    expect(names(pictures(bytes))).toEqual(names(pictures(title)));
    expect(errorsIn(bytes)).toEqual({});
    const pcrs = pcrsIn(bytes);
    expect(stepBetween(pcrs[0].pcr, pcrs.at(-1).pcr) / SECOND).toBeCloseTo(output.times.at(-1), 1);
  });
});

test("winding that waits for the origin says so, and goes on when it is back", async () => {
  const deck = await startDeck({ long: new SyntheticTitle({ bitrate: 2_000_000, duration: 1200 }) });
  const { session } = await deck.play({ title: "long" });
  await session.setScale(16);
  let answer;
  const wait = new Promise((resolve) => {
    answer = resolve;
  });
  deck.origin.fault = () => ({ wait });
  await deck.run(8, 0.2);
  expect(session.trouble).toMatchObject({ at: "origin" });
  answer();
  await expect.poll(() => deck.run(0.2).then(() => [session.state, session.trouble])).toEqual(["playing", undefined]);
});
