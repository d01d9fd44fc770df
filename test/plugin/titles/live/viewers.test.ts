import { expect, test } from "vitest";
import { SECOND } from "../../../../adapters/mpegts/clock.ts";
import { ChannelTitle } from "../../../../plugin/titles/live/channel-title.ts";
import { errorsIn, faultsOf } from "../../../support/media/soundness.ts";
import { broadcast } from "../../../support/playout/channel.ts";
import { startDeck } from "../../../support/playout/deck.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const BITRATE = 500_000;
const SOURCE = synthetic({ duration: 130, bitrate: BITRATE, openGop: true });
const GOP = 0.48;
const title = "live/one";

/** Each picture's place in the source, in seconds. */
const picturesIn = (bytes: Buffer) =>
  framesIn(bytes).flatMap(({ kind, frame }) => (kind === "A" ? [] : { kind, at: frame / 25 }));
const latestIn = (bytes: Buffer) => picturesIn(bytes.subarray(-200 * 188)).at(-1).at;

async function onAir({ window = 30, seconds = 20, source = SOURCE, ...options } = {}) {
  const deck = await startDeck(
    { "live/film.ts": synthetic({ duration: 1, seed: 9 }) },
    { sliceSize: 32 << 10, ...options },
  );
  const air = broadcast(deck, "one", source, { window });
  await deck.run(seconds, 0.1);
  return { deck, air };
}

test("a viewer starts at once on the latest keyframe, and stays that far behind", async () => {
  const { deck, air } = await onAir();
  const viewer = await deck.play({ title });
  expect(viewer.session.state).toBe("playing");
  await deck.run(15);
  const [first] = picturesIn(viewer.bytes());
  expect(first.kind).toBe("I");
  expect(20 - first.at).toBeGreaterThan(1.3);
  expect(20 - first.at).toBeLessThan(1.6 + GOP);
  expect(air.seconds() - latestIn(viewer.bytes())).toBeLessThan(1.8 + GOP);
  expect(faultsOf(viewer, [SOURCE])).toEqual([]);
  expect(viewer.session.toJSON()).toMatchObject({ underruns: 0, trouble: undefined });
});

test("start takes seconds behind live and a time of day, and keeps within the window", async () => {
  const { deck } = await onAir({ seconds: 45 });
  const ago = (seconds: number) => new Date(Date.now() - seconds * 1000).toISOString();
  for (const [start, expected] of [
    [-12, 33],
    [ago(20), 25],
    [-3600, 15],
    [ago(-60), 43.5],
  ] as const) {
    const { session } = await deck.play({ title, start });
    expect(Math.abs(session.position + GOP / 2 - expected), String(start)).toBeLessThan(GOP);
  }
  await expect(deck.play({ title: "live/film.ts", start: -5 })).rejects.toThrow(/Only a live title/);
  await expect(deck.play({ title: "live/film.ts", start: ago(1) })).rejects.toThrow(/time of day/);
});

test("a seek gets what it asks of the window, even where that ends exactly on a PCR", async () => {
  const { air } = await onAir();
  const wait = { signal: new AbortController().signal, deadline: 0 };
  const channel = await ChannelTitle.open(air.channel, {}, wait);
  const keyframe = await channel.keyframeAt(5, wait);
  const whole = channel.read(keyframe);
  whole.advance(14, 0);
  expect(whole.spans.length).toBeGreaterThan(20);
  let wanted = 0;
  for (const { start, end } of whole.spans) {
    wanted += (end - start) / SECOND;
    const reading = channel.read(keyframe);
    reading.advance(wanted, 0);
    expect(reading.has(wanted), `${wanted} s`).toBe(true);
    reading.close();
  }
  whole.close();
});

test("a title in a folder named live still comes from the origin", async () => {
  const { deck } = await onAir({ seconds: 0 });
  const { bytes } = await (await deck.play({ title: "live/film.ts" })).toEnd();
  expect(framesIn(bytes)[0].seed).toBe(9);
});

test.each([1, 2, 3])(
  "viewers who press buttons at random get unbroken streams with the right pictures (%i)",
  async (seed) => {
    const source = seed === 2 ? synthetic({ duration: 130, bitrate: BITRATE, vbr: true }) : SOURCE;
    const { deck, air } = await onAir({ window: 20, source });
    let state = seed * 7919;
    const random = () => {
      state = (state * 48271) % 2147483647;
      return state / 2147483647;
    };
    const viewers = [await deck.play({ title }), await deck.play({ title, start: -19 })];
    while (air.seconds() < 100) {
      const viewer = viewers[Math.floor(random() * 2)];
      const { session } = viewer;
      const button = Math.floor(random() * 6);
      if (button === 0) await session.pause();
      else if (button === 1) await session.resume();
      else if (button === 2) await session.setScale([-16, -4, 0.5, 4, 16][Math.floor(random() * 5)]);
      else if (button === 3) await session.setScale(1);
      else {
        const behind = 2 + random() * 16;
        await session.setScale(1);
        await session.seek(-behind);
        const { position } = session;
        expect(Math.abs(air.seconds() - behind - GOP / 2 - position)).toBeLessThan(GOP);
        await session.resume();
        await deck.run(2);
        expect(Math.abs(latestIn(viewer.bytes()) - session.position)).toBeLessThan(0.4);
      }
      await deck.run(random() * 3);
    }
    for (const viewer of viewers) {
      expect(viewer.session.toJSON()).toMatchObject({ underruns: 0 });
      expect(viewer.session.error).toBeUndefined();
      expect(faultsOf(viewer, [source])).toEqual([]);
    }
    expect(await deck.close()).toBe(0);
  },
);

test("a pause goes on where it stopped, and one that outlasts the window moves on with it", async () => {
  const { deck, air } = await onAir({ window: 15 });
  const viewer = await deck.play({ title });
  await deck.run(2);
  await viewer.session.pause();
  await deck.run(8);
  await viewer.session.resume();
  await deck.run(3);
  const seen = picturesIn(viewer.bytes())
    .map(({ at }) => Math.round(at * 25))
    .sort((a, b) => a - b);
  expect(seen[seen.length - 5] - seen[0]).toBe(seen.length - 5);

  const { memoryBytes } = air.channel.toJSON();
  await viewer.session.pause();
  await deck.run(60, 0.1);
  expect(air.channel.toJSON().memoryBytes).toBeLessThan(1.2 * memoryBytes);
  await viewer.session.resume();
  await deck.run(10);
  expect(air.seconds() - latestIn(viewer.bytes())).toBeGreaterThan(14.5);
  expect(air.seconds() - latestIn(viewer.bytes())).toBeLessThan(20);
  expect(faultsOf(viewer, [SOURCE])).toEqual([]);
});

test("winding ends in normal play at either end of the window, and a seek past the end returns to live", async () => {
  const { deck, air } = await onAir({ seconds: 50 });
  const { session } = await deck.play({ title });
  const behind = () => air.seconds() - session.position;
  await session.setScale(-16);
  await deck.run(6);
  expect(session.scale).toBe(1);
  expect(behind()).toBeGreaterThan(29);
  expect(deck.events.map(({ type }) => type)).toContain("rewound");
  await session.setScale(16);
  await deck.run(8);
  expect(session.scale).toBe(1);
  expect(behind()).toBeLessThan(5);
  await session.seek(1e9);
  await deck.run(2);
  expect(behind()).toBeLessThan(3);
  expect(session.underruns).toBe(0);
});

test.each([2, 7, 45])(
  "a source that is away for %i s is trouble, and its viewers get stuffing and then a keyframe",
  async (away) => {
    const { deck, air } = await onAir();
    const [live, late] = [await deck.play({ title }), await deck.play({ title, start: -15 })];
    await deck.run(3);
    air.isOn = false;
    await deck.run(away);
    expect(air.channel.trouble).toMatchObject({ at: "source", detail: expect.stringMatching(/silent/) });
    expect(live.session.trouble.at).toBe("source");
    air.isOn = true;
    await deck.run(20);
    expect(air.channel.trouble).toBeUndefined();
    for (const viewer of [live, late]) {
      const pictures = picturesIn(viewer.bytes());
      expect(pictures.find(({ at }) => at > 23 + away / 2).kind).toBe("I");
      expect(errorsIn(viewer.bytes())).toEqual({});
      expect(Math.max(...viewer.times.slice(1).map((time, n) => time - viewer.times[n]))).toBeLessThan(0.1);
    }
    expect(air.seconds() - latestIn(live.bytes())).toBeLessThan(2.5);
    expect(Math.abs(live.session.position - latestIn(live.bytes()))).toBeLessThan(0.4);
  },
);

test("viewers book no memory, and a window that does not fit is shorter and says so", async () => {
  const { deck, air } = await onAir({ window: 600, memory: 3 << 20, seconds: 70 });
  expect(air.channel.trouble).toMatchObject({ at: "edge", detail: expect.stringMatching(/only \d+ s of its 600 s/) });
  const { reservedBytes } = deck.cache.stats();
  const viewers = await Promise.all([-600, -30, -20, -2].map((start) => deck.play({ title, start })));
  await viewers[1].session.pause();
  await deck.run(30, 0.1);
  expect(deck.cache.stats().reservedBytes).toBe(reservedBytes);
  expect(air.channel.toJSON().trouble.detail).toMatch(/only/);
  for (const viewer of viewers) expect(faultsOf(viewer, [SOURCE])).toEqual([]);
  expect(() => deck.channels.publish("two", { bitrate: "4M" })).toThrow(/no-capacity/);
});

test("deleting a channel fails its sessions, paused ones too, and gives all memory back", async () => {
  const { deck, air } = await onAir();
  const viewers = [await deck.play({ title }), await deck.play({ title, start: -10 })];
  await viewers[1].session.pause();
  air.feed.close();
  await deck.run(4);
  for (const { session } of viewers) expect(session.error?.code).toBe("channel-not-found");
  expect(deck.cache.stats()).toMatchObject({ reservedBytes: 0, pinnedBytes: 0, usedBytes: 0 });
});
