import { expect, test } from "vitest";
import { PACKET_BYTES } from "../../../../adapters/mpegts/packet.ts";
import { faultsOf } from "../../../support/media/soundness.ts";
import { itemsOf, shortTitles, startListDeck, titlesPlayed } from "../../../support/playout/lists.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const GOP = 0.48;
const NEWS = 3;
const titles = { ...shortTitles("a", "slate", "news"), film: synthetic({ bitrate: 400_000, duration: 30, seed: 7 }) };
const sources = Object.values(titles);

function expectNewsAt(output, seconds) {
  const first = framesIn(output.bytes()).find(({ seed }) => seed === NEWS);
  const time = output.times[Math.floor(first.at / (7 * PACKET_BYTES))];
  expect(first.frame).toBe(0);
  expect(time).toBeGreaterThan(seconds - 0.1);
  expect(time).toBeLessThan(seconds + GOP);
  expect(output.session.underruns).toBe(0);
  expect(faultsOf(output, sources)).toEqual([]);
}

test.each([1.1, 6.3, 9.77])("a timed item cuts in within one GOP of its time, %d s in", async (seconds) => {
  const deck = await startListDeck(titles);
  const output = await deck.play({
    items: [...itemsOf("film", "slate"), { title: "news", at: deck.timeIn(seconds) }, { title: "a" }],
  });
  await deck.run(seconds + 1);
  await output.toEnd();
  expect(titlesPlayed(deck)).toEqual(["film", "news", "a"]);
  expectNewsAt(output, seconds);
  expect(await deck.close()).toBe(0);
});

test("an edit's time may lie within what is already queued", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ title: "film" });
  await deck.run(2);
  await output.session.edit({ items: [{ title: "news", at: deck.timeIn(0.5) }] });
  await deck.run(2);
  expectNewsAt(output, 2.5);
});

test.each([
  ["stuffing", {}, ["a", "news"]],
  ["the fallback", { fallback: "slate" }, ["a", "slate", "slate", "news", "slate"]],
  ["the loop", { loop: true }, ["a", "a", "a", "news", "a"]],
])("the gap before a timed item is filled by %s", async (_, request, played) => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: [{ title: "a" }, { title: "news", at: deck.timeIn(8) }], ...request });
  await deck.run(12);
  expect(titlesPlayed(deck)).toEqual(played);
  expect(
    framesIn(output.bytes())
      .slice(0, framesIn(titles.a).length)
      .every(({ seed }) => seed === 1),
  ).toBe(true);
  expectNewsAt(output, 8);
});

test.each([{}, { fallback: "slate" }, { padTo: "1M" }])(
  "a list waits for its first item's time, with %o",
  async (request) => {
    const deck = await startListDeck(titles);
    const output = await deck.play({ items: [{ title: "news", at: deck.timeIn(2) }], ...request });
    await deck.run(1);
    expect(output.datagrams.length).toBeGreaterThan(20);
    expect(output.session.toJSON()).toMatchObject({ title: request.fallback ?? "news", item: 0 });
    await deck.run(3);
    expectNewsAt(output, 2);
  },
);

test("a list that waits for its first item goes on waiting when only `loop` is set", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: [{ title: "news", at: deck.timeIn(2) }] });
  await deck.run(1);
  await output.session.edit({ loop: false });
  await deck.run(3);
  expectNewsAt(output, 2);
});

test("of the items whose time has passed, the last plays", async () => {
  const deck = await startListDeck(titles);
  const items = [{ title: "film", at: deck.timeIn(-60) }, { title: "news", at: deck.timeIn(-5) }, { title: "a" }];
  await (await deck.play({ items })).toEnd();
  expect(titlesPlayed(deck)).toEqual(["news", "a"]);
});

test("a timed item that is missing lets the current one play on", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({
    items: [{ title: "film", to: 9 }, { title: "news", at: deck.timeIn(7) }, { title: "a" }],
  });
  deck.origin.delete("news");
  expect(await output.toEnd()).toMatchObject({ endReason: "finished", underruns: 0, skippedItems: [{ item: 1 }] });
  expect(titlesPlayed(deck)).toEqual(["film", "a"]);
});

test("new items end the fallback at once", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: [{ title: "a", at: deck.timeIn(600) }], fallback: "film" });
  await deck.run(2);
  expect(output.session.isFallback).toBe(true);
  await output.session.edit({ items: itemsOf("news") });
  await deck.run(2);
  expectNewsAt(output, 2);
});

test("another process goes on with the edited list, and cuts nothing in twice", async () => {
  const deck = await startListDeck(titles);
  const request = { items: itemsOf("a", "slate") };
  const { session } = await deck.play(request);
  await session.edit({
    items: [
      { title: "news", at: deck.timeIn(1) },
      { title: "film", to: 2 },
      { title: "a", at: deck.timeIn(9) },
    ],
  });
  await deck.run(4.6);
  const checkpoint = JSON.parse(JSON.stringify({ ...session.toJSON(), list: session.listState }));
  await session.stop();
  deck.events.length = 0;
  const end = await (await deck.play(request, { begin: checkpoint })).toEnd();
  expect(titlesPlayed(deck)).toEqual(["film", "a"]);
  expect(end.item).toBe(3);
});
