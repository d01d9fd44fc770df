import { expect, test } from "vitest";
import { PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { packetsIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { SyntheticTitle } from "../../support/synthetic.ts";

const source = new SyntheticTitle({ bitrate: 800_000, duration: 24 });
const clean = source.read();
const videoFrom = (test) => packetsIn(clean).find((at) => pidOf(clean, at) === 0x100 && test(at));
const [lost, flagged, junk] = [5, 12, 18].map((time) => videoFrom((at) => source.timeAt(at) >= time));
const marked = Buffer.from(clean.subarray(flagged, flagged + PACKET_BYTES));
marked[1] |= 0x80;
const title = Buffer.concat([
  clean.subarray(0, lost),
  clean.subarray(lost + PACKET_BYTES, flagged),
  marked,
  clean.subarray(flagged, junk),
  Buffer.alloc(100_000),
  clean.subarray(junk),
]);
const none = { continuityErrors: 0, transportErrors: 0, syncLosses: 0 };
const place = (position, kind) => ({ item: 0, position: expect.closeTo(position, 1), ...none, [kind]: 1 });
const start = (files) => startDeck(files, { sliceSize: 16 << 10 });

test("each viewer is told the title's faults with their positions, and none of a clean title", async () => {
  const deck = await start({ title, clean });
  for (let viewer = 0; viewer < 2; viewer++) {
    expect((await (await deck.play({ title: "title" })).toEnd()).sourceFaults).toEqual({
      continuityErrors: 1,
      transportErrors: 1,
      syncLosses: 1,
      latest: [place(5, "continuityErrors"), place(12, "transportErrors"), place(18, "syncLosses")],
    });
  }
  expect((await (await deck.play({ title: "clean", start: 3 }, { repeat: 2 })).toEnd()).sourceFaults).toBeUndefined();
});

test("a packet that is lost at the edge of a block is counted", async () => {
  const at = videoFrom((offset) => offset >= 5 * (16 << 10));
  const deck = await start({ title: Buffer.concat([clean.subarray(0, at), clean.subarray(at + PACKET_BYTES)]) });
  expect((await (await deck.play({ title: "title" })).toEnd()).sourceFaults).toMatchObject({ continuityErrors: 1 });
});

test("a fault counts once it has been played, through a pause, and not if a seek passes over it", async () => {
  const deck = await start({ title });
  const { session, toEnd } = await deck.play({ title: "title" });
  await deck.run(4);
  await session.pause();
  await deck.run(3);
  expect(session.toJSON().sourceFaults).toBeUndefined();
  await session.resume();
  await deck.run(6);
  expect(session.toJSON().sourceFaults.latest).toEqual([place(5, "continuityErrors")]);
  await session.seek(20);
  expect((await toEnd()).sourceFaults).toMatchObject({ ...none, continuityErrors: 1 });
});
