import { expect, test } from "vitest";
import { SECOND, WRAP } from "../../../adapters/mpegts/clock.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, SyntheticTitle, synthetic } from "../../support/synthetic.ts";

/** Seeks a held session, and plays just enough to see where it landed. */
async function land(deck, title, position) {
  const output = await deck.play({ title }, { hold: true });
  await deck.run(0.1);
  const rounds = await countRounds(deck, () => output.session.seek(position));
  const reported = output.session.position;
  await output.session.resume();
  await deck.run(0.5);
  await output.session.stop();
  return { reported, rounds, first: framesIn(output.bytes()).find(({ kind }) => kind !== "A") };
}

/** The origin answers only when it has been asked all that can be asked without an answer. */
async function countRounds(deck, action) {
  let [rounds, isDone, open] = [0, false, undefined];
  deck.origin.fault = () => {
    if (!open) rounds++;
    open ??= { waiters: [] };
    return { wait: new Promise((resolve) => open.waiters.push(resolve)) };
  };
  const done = action().finally(() => {
    isDone = true;
  });
  while (!isDone) {
    await new Promise((resolve) => setTimeout(resolve, 2));
    const { fillsActive, fillsWaiting } = deck.cache.stats();
    if (!open || fillsWaiting > 0 || open.waiters.length < fillsActive) continue;
    for (const resolve of open.waiters) resolve();
    open = undefined;
  }
  deck.origin.fault = undefined;
  for (const resolve of open?.waiters ?? []) resolve();
  await done;
  return rounds;
}

test.each(
  ["mpeg2", "h264", "hevc", "avs", "avs2", "avs3"].flatMap((codec) => [
    { codec, openGop: false, randomAccessFlag: true },
    { codec, openGop: true, randomAccessFlag: false },
  ]),
)("a seek lands on the keyframe at or before the position, and says where: %o", async (options) => {
  const title = synthetic({ bitrate: 500_000, duration: 20, gop: 24, vbr: true, ...options });
  const keyframes = framesIn(title)
    .filter(({ kind }) => kind === "I")
    .map(({ frame }) => frame);
  const deck = await startDeck({ title });
  for (const position of [0, 0.5, keyframes[7] / 25 - 0.01, keyframes[7] / 25, 13.3, 20]) {
    const frame = keyframes.findLast((number) => number / 25 <= position);
    expect(await land(deck, "title", position)).toMatchObject({ reported: frame / 25, first: { kind: "I", frame } });
  }
});

test.each([
  { name: "CBR", options: {}, most: 3 },
  { name: "CBR with 10 s between keyframes", options: { gop: 252, bitrate: 2_500_000 }, most: 3 },
  { name: "strongly VBR", options: { vbr: true }, most: 6 },
])(
  "a seek in 4 hours of $name, over 4 GiB and across the wrap, takes at most $most rounds",
  async ({ options, most }) => {
    const title = new SyntheticTitle({ duration: 4 * 3600, firstPcr: WRAP - 3600 * SECOND, ...options });
    expect(title.length).toBeGreaterThan(2 ** 32);
    const deck = await startDeck({ title }, { memory: 128 << 20 });
    for (const position of options.gop ? [5009, 14_380] : [1234.5, 3599.9, 5003, 9876.5, 12_000.1, 14_380]) {
      const frame = Math.floor((position * 25) / title.options.gop) * title.options.gop;
      const landing = await land(deck, "title", position);
      expect(landing).toMatchObject({ reported: frame / 25, first: { frame } });
      expect(landing.rounds).toBeGreaterThan(0);
      expect(landing.rounds).toBeLessThanOrEqual(most);
    }
  },
);

test.each([
  { name: "starts again", second: { firstPcr: 10 * SECOND } },
  { name: "goes back", second: { firstPcr: 0 }, first: { firstPcr: 500 * SECOND } },
  { name: "jumps ahead", second: { firstPcr: 900 * SECOND } },
])("a constant-rate title whose clock $name in the middle is sought by its bytes", async ({ first, second }) => {
  const part = { bitrate: 1e6, duration: 24 };
  const deck = await startDeck({
    title: Buffer.concat([synthetic({ ...part, seed: 1, ...first }), synthetic({ ...part, seed: 2, ...second })]),
  });
  expect((await deck.playout.describe("title")).duration).toBeCloseTo(48, 0);
  expect(await land(deck, "title", 10)).toMatchObject({
    reported: expect.closeTo(9.6, 1),
    first: { seed: 1, frame: 240 },
  });
  expect(await land(deck, "title", 34)).toMatchObject({
    reported: expect.closeTo(33.6, 1),
    first: { seed: 2, frame: 240 },
  });
});

test("a variable-rate title whose clock starts again can be sought in both its halves", async () => {
  const parts = [1, 2].map((seed) => synthetic({ bitrate: 1e6, duration: 60, vbr: true, seed }));
  const deck = await startDeck({ title: Buffer.concat(parts) });
  const { duration } = await deck.playout.describe("title");
  expect(duration / 120).toBeCloseTo(1, 0);
  expect((await land(deck, "title", duration * 0.25)).first).toMatchObject({ kind: "I", seed: 1 });
  expect((await land(deck, "title", duration * 0.75)).first).toMatchObject({ kind: "I", seed: 2 });
});

test("a cold title starts after at most three rounds of requests", async () => {
  const deck = await startDeck({
    cbr: new SyntheticTitle({ duration: 600 }),
    vbr: new SyntheticTitle({ duration: 600, vbr: true }),
  });
  for (const title of ["cbr", "vbr"]) {
    const start = async () => (await deck.play({ title }, { hold: true })).session.resume();
    expect(await countRounds(deck, start)).toBeLessThanOrEqual(3);
  }
});
