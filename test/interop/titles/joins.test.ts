import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stepBetween } from "../../../adapters/mpegts/clock.ts";
import { decodePictures } from "../../support/media/pictures.ts";
import { faultsOf, pesIn } from "../../support/media/soundness.ts";
import { press, presses } from "../../support/playout/buttons.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { fixture } from "../../support/synthetic.ts";

const FIXTURES = ["mpeg2-cbr", "h264-vbr", "hevc", "h264-open-gop"] as const;

/** A decoder that enters H.264 at a recovery point misses the pictures before it, says so, and may order them wrongly. */
const complaintsOf = (name, errors) =>
  errors
    .split("\n")
    .filter((line) => line && !(name === "h264-open-gop" && /^\[h264|repeated|non monotonically/.test(line.trim())));

/** A capture that stops in the middle of a frame would be the only error. */
async function captureOf(deck, output) {
  await output.session.pause();
  await deck.run(1);
  return output.bytes();
}

test.each(FIXTURES)("ffmpeg decodes %s with no error, and in step, whatever is pressed", async (name) => {
  const title = fixture(name);
  const own = new Map(pesIn(title).map((pes) => [`${pes.length} ${pes.sum}`, pes.pts]));
  const property = fc.asyncProperty(presses(16), async (buttons) => {
    const deck = await startDeck({ title });
    const output = await deck.play({ title: "title", loop: true });
    await deck.run(1.5);
    await press(deck, output.session, buttons);
    await output.session.setScale(1);
    await output.session.resume();
    await deck.run(3);
    const bytes = await captureOf(deck, output);
    expect(faultsOf(output, [title])).toEqual([]);
    const { numbers, errors } = decodePictures(bytes);
    expect(complaintsOf(name, errors)).toEqual([]);
    const frames = pesIn(bytes).map((pes) => ({
      ...pes,
      offset: stepBetween(own.get(`${pes.length} ${pes.sum}`), pes.pts),
    }));
    const pictures = frames.filter(({ pid }) => pid === 0x100);
    if (name !== "h264-open-gop") expect(numbers.length).toBe(pictures.length);
    const lastSecond = numbers.slice(-25);
    expect(lastSecond).toEqual(lastSecond.map((_, n) => (lastSecond[0] + n) % 200));
    const offsets = new Set(pictures.map(({ offset }) => offset));
    expect(frames.filter(({ offset }) => !offsets.has(offset))).toEqual([]);
    await deck.close();
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 4),
    endOnFailure: true,
  });
});

test.each(FIXTURES)("a seek in %s shows the picture at the position that it reports", async (name) => {
  const deck = await startDeck({ title: fixture(name) });
  for (const start of [1.3, 4, 6.9]) {
    const output = await deck.play({ title: "title", start });
    const { position } = output.session;
    await deck.run(0.8);
    const { numbers } = decodePictures(await captureOf(deck, output));
    expect(start - position).toBeGreaterThanOrEqual(0);
    expect(start - position).toBeLessThanOrEqual(1);
    expect(numbers.slice(0, 5)).toEqual([0, 1, 2, 3, 4].map((n) => Math.round(position * 25) + n));
  }
});

test.each(FIXTURES)("every picture of %s is shown again in a loop, and through a pause", async (name) => {
  const title = fixture(name);
  const deck = await startDeck({ title });
  const output = await deck.play({ title: "title" }, { repeat: 2 });
  await deck.run(3);
  await captureOf(deck, output);
  await output.session.resume();
  const { numbers, errors } = decodePictures((await output.toEnd()).bytes);
  const once = decodePictures(title).numbers;
  expect({ numbers, errors }).toEqual({ numbers: [...once, ...once], errors: "" });
});

test("H.264 with intra refresh is entered where a refresh starts, and refuses to wind from there", async () => {
  const encode = "-v error -f lavfi -i testsrc2=d=5:s=320x180 -c:v libx264 -g 25 -bf 0 -intra-refresh 1 -f mpegts -";
  const deck = await startDeck({ title: execFileSync("ffmpeg", encode.split(" "), { maxBuffer: 1 << 24 }) });
  const { session } = await deck.play({ title: "title", start: 3.5 });
  expect(session.position).toBe(3);
  await expect(session.setScale(4)).rejects.toThrow(/cannot-wind.*intra refresh/);
});

test("tsreport agrees on the rate of a padded stream", async () => {
  const deck = await startDeck({ title: fixture("h264-vbr") });
  const { bytes } = await (await deck.play({ title: "title", padTo: "3.75M" }, { repeat: 2 })).toEnd();
  const file = join(scratchFolder({ "padded.ts": bytes }), "padded.ts");
  const rates = [
    ...execFileSync("tsreport", ["-timing", file], { encoding: "utf8" }).matchAll(/Mean byterate +(\d+)/g),
  ];
  expect(rates.length).toBeGreaterThan(400);
  expect(Math.max(...rates.map(([, rate]) => Math.abs(rate - 3_750_000 / 8)))).toBeLessThanOrEqual(1);
  // It counts in whole bytes a second.
  const summary = execFileSync("tsreport", ["-buffering", file], { encoding: "utf8" });
  expect(summary).toMatch(/Overall stream rate=37(49992|50000) bits/);
  expect(summary).toContain("Linear PCR prediction errors: min=0t, max=0t");
});
