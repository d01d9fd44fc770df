import { expect, test } from "vitest";
import { faultsOf } from "../../../support/media/soundness.ts";
import { itemsOf, shortTitles, startListDeck, titlesPlayed } from "../../../support/playout/lists.ts";
import { synthetic } from "../../../support/synthetic.ts";

const titles = shortTitles("a", "advert", "b", "slate");
const sources = Object.values(titles);
const skips = ({ events }) => events.filter(({ type }) => type === "skipped");

test("a loop passes over an item that is missing at the start, reports it once, and plays it when it is there", async () => {
  const deck = await startListDeck({ a: titles.a, b: titles.b });
  const output = await deck.play({ items: itemsOf("advert", "a", "b"), loop: true });
  await deck.run(10, 0.1);
  expect(titlesPlayed(deck)).toEqual(["a", "b", "a", "b"]);
  expect(skips(deck).map(({ session }) => session.skippedItems)).toMatchObject([
    [{ item: 0, title: "advert", error: { code: "title-not-found" } }],
  ]);
  deck.origin.set("advert", titles.advert);
  await deck.run(20, 0.1);
  expect(titlesPlayed(deck)).toContain("advert");
  expect(output.session.underruns).toBe(0);
  expect(faultsOf(output, sources)).toEqual([]);
});

test("an item that is deleted while it plays ends on a whole frame", async () => {
  const film = synthetic({ bitrate: 4e6, duration: 40, seed: 9 });
  const deck = await startListDeck({ film, a: titles.a }, { memory: 8 << 20, sliceSize: 1 << 20 });
  const output = await deck.play({ items: itemsOf("film", "a"), loop: true });
  await deck.run(1);
  deck.origin.delete("film");
  while (titlesPlayed(deck).length < 3) await deck.run(1, 0.1);
  expect(titlesPlayed(deck)).toEqual(["film", "a", "a"]);
  expect(output.session.toJSON()).toMatchObject({ underruns: 0, skippedItems: [{ title: "film" }] });
  expect(output.times.at(-1)).toBeLessThan(30);
  expect(faultsOf(output, [film, titles.a])).toEqual([]);
  expect(await deck.close()).toBe(0);
});

test.each([undefined, "slate"])(
  "with every item gone and the fallback %s, a channel stays up and seldom asks",
  async (fallback) => {
    const deck = await startListDeck(titles);
    const output = await deck.play({ items: itemsOf("a", "b"), loop: true, fallback });
    for (const name of ["a", "b"]) deck.origin.delete(name);
    await deck.run(60, 0.2);
    expect(output.session.toJSON()).toMatchObject(
      fallback ? { title: "slate", isFallback: true } : { state: "playing", trouble: { at: "origin" } },
    );
    expect(deck.origin.requests.filter(({ status }) => status === 404).length).toBeLessThan(15);
    deck.origin.set("b", titles.b);
    await deck.run(40, 0.2);
    expect(output.session.toJSON()).toMatchObject({ title: "b", underruns: 0 });
    expect(faultsOf(output, sources)).toEqual([]);
  },
);

test("a missing title is refused where nothing can stand in for it", async () => {
  const deck = await startListDeck(titles);
  for (const request of [
    { items: itemsOf("a", "gone") },
    { items: itemsOf("gone"), loop: true },
    { title: "a", loop: true, fallback: "gone" },
  ])
    await expect(deck.play(request)).rejects.toMatchObject({ code: "title-not-found" });
});

test("a channel is resumed although its fallback has gone", async () => {
  const deck = await startListDeck(titles);
  const request = { items: itemsOf("a", "b"), loop: true, fallback: "slate" };
  const begin = { ...(await (await deck.play(request)).session.stop()), state: "playing" } as const;
  deck.origin.delete("slate");
  const { session } = await deck.play(request, { begin });
  expect(session.toJSON()).toMatchObject({ title: "a", skippedItems: [{ title: "slate" }] });
});
