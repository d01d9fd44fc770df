import fc from "fast-check";
import { expect, test } from "vitest";
import { SECOND, stepBetween, WRAP } from "../../../adapters/mpegts/clock.ts";
import { faultsOf } from "../../support/media/soundness.ts";
import { press, presses } from "../../support/playout/buttons.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const title = (seed) =>
  fc.record({
    seed: fc.constant(seed),
    codec: fc.constantFrom("mpeg2", "h264", "hevc", "avs", "avs2", "avs3"),
    bitrate: fc.constantFrom(500_000, 900_000),
    duration: fc.constantFrom(3, 12),
    vbr: fc.boolean(),
    lead: fc.constantFrom(0.02, 0.3, 0.7, 1.5, 3),
    gop: fc.constantFrom(12, 48),
    openGop: fc.boolean(),
    randomAccessFlag: fc.boolean(),
    firstPcr: fc.constantFrom(0, 5000 * SECOND, WRAP - 2 * SECOND),
    videoPid: fc.constant(seed === 1 ? 0x100 : 0x101),
    audioPid: fc.constant(seed === 1 ? 0x101 : 0x300),
    pcrPid: seed === 1 ? fc.constant(0x100) : fc.constantFrom(0x101, 0x300, 0x100),
  });

/** Audio whose time does not follow from its number by the same offset as some nearby picture's. */
function outOfStep(bytes, sources) {
  const own = new Map(
    sources.flatMap(framesIn).map((frame) => [`${frame.seed} ${frame.kind} ${frame.frame}`, frame.pts]),
  );
  const offsetOf = (frame) =>
    `${frame.seed} ${stepBetween(own.get(`${frame.seed} ${frame.kind} ${frame.frame}`), frame.pts)}`;
  const frames = framesIn(bytes);
  const ofPictures = new Set(frames.filter(({ kind }) => kind !== "A").map(offsetOf));
  return frames.slice(0, -20).filter((frame) => frame.kind === "A" && !ofPictures.has(offsetOf(frame)));
}

test("whatever the viewer presses, the output is one valid stream", { timeout: 600_000 }, async () => {
  const padTo = fc.constantFrom(undefined, undefined, 5_000_000);
  const property = fc.asyncProperty(title(1), title(2), padTo, presses(16), async (a, b, padTo, buttons) => {
    const sources = [synthetic(a), synthetic(b)];
    const deck = await startDeck({ a: sources[0], b: sources[1] }, { memory: 16 << 20, sliceSize: 64 << 10 });
    const output = await deck.play({
      items: [{ title: "a" }, { title: "b" }, { title: "a", from: 1, to: 2.5 }],
      loop: true,
      padTo,
    });
    await deck.run(0.3);
    await press(deck, output.session, buttons);
    await output.session.resume();
    await deck.run(2);
    expect(output.session.toJSON()).toMatchObject({ state: "playing", underruns: 0 });
    expect(faultsOf(output, sources)).toEqual([]);
    expect(outOfStep(output.bytes(), sources)).toEqual([]);
    expect(await deck.close()).toBe(0);
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 30),
    endOnFailure: true,
  });
});
