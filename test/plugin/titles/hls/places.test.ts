// Places in a live playlist that outlast a session: media sequence numbers, and times of day.
import { expect, test } from "vitest";
import { parsePlaylist } from "../../../../adapters/hls/playlist.ts";
import { DATED_EPOCH, DATED_SECONDS, datedSegments, datedWindow, mediaPlaylist } from "../../../support/media/hls.ts";
import { startDeck } from "../../../support/playout/deck.ts";
import { framesIn } from "../../../support/synthetic.ts";

const segments = datedSegments(40);
const firstPictureAt = ({ bytes }) => framesIn(bytes()).find(({ kind }) => kind !== "A").frame / 25;
const timeAt = (seconds) => new Date(DATED_EPOCH + seconds * 1000).toISOString();

async function firstShown(playlist, request, asked = {}) {
  const deck = await startDeck({ ...segments, "live.m3u8": playlist });
  const output = await deck.play({ title: "live.m3u8", ...request }, asked);
  while (framesIn(output.bytes()).length < 20) await deck.run(0.2);
  return { shown: firstPictureAt(output), saved: JSON.parse(JSON.stringify(output.session)) };
}

test.each([
  ["has moved on", datedWindow(10, 32, false), 15.36],
  ["has moved on and ended", `${datedWindow(10, 32, false)}#EXT-X-ENDLIST\n`, 15.36],
  ["has lost that place", datedWindow(20, 40, false), 20 * DATED_SECONDS],
  ["counts anew", datedWindow(0, 8, false), 5 * DATED_SECONDS],
])("a viewer who was behind is resumed in a playlist that %s", async (_, later, expected) => {
  const { saved } = await firstShown(datedWindow(2, 24, false), { start: 13.5 });
  expect(saved.segment.sequence).toBe(16);
  expect((await firstShown(later, {}, { begin: saved })).shown).toBeCloseTo(expected, 1);
});

test("a viewer who was saved without a place is resumed near the live edge", async () => {
  const { saved } = await firstShown(datedWindow(2, 24, false), { start: 13.5 });
  const begin = { ...saved, segment: undefined, position: 500 };
  expect((await firstShown(datedWindow(10, 32, false), {}, { begin })).shown).toBeCloseTo(29 * DATED_SECONDS, 1);
});

test.each([
  [12.1, 12],
  [-3600, 5 * DATED_SECONDS],
  [3600, 22 * DATED_SECONDS],
])("a start at the time of day of %d s shows the keyframe at %d s", async (seconds, expected) => {
  const { shown, saved } = await firstShown(datedWindow(5, 25), { start: timeAt(seconds) });
  expect(shown).toBeCloseTo(expected, 1);
  expect(Math.abs((Date.parse(saved.time) - DATED_EPOCH) / 1000 - expected)).toBeLessThan(1);
});

test("a playlist without dates refuses a time of day", async () => {
  await expect(firstShown(datedWindow(5, 25, false), { start: timeAt(12) })).rejects.toThrow(/time of day/);
});

test("dates are read as packagers write them, and run on through undated segments", async () => {
  const dates = ["2030-01-01T01:00:00+01:00", "2030-01-01t00:01:00.500+0000", "2030-01-01T00:02:00", "soon"];
  const lines = ["first.ts", ...dates.flatMap((date, n) => [`#EXT-X-PROGRAM-DATE-TIME:${date}`, `${n}.ts`])];
  const playlist = await parsePlaylist(Buffer.from(mediaPlaylist(lines)));
  expect(playlist.segments.map(({ time }) => time && time - DATED_EPOCH)).toEqual([
    undefined,
    0,
    60_500,
    120_000,
    122_000,
  ]);
});
