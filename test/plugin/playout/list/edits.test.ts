import { expect, test } from "vitest";
import { errorsIn, faultsOf } from "../../../support/media/soundness.ts";
import { itemsOf, shortTitles, startListDeck, titlesPlayed } from "../../../support/playout/lists.ts";
import { startMultiplex } from "../../../support/playout/multiplex.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const titles = shortTitles("a", "b", "c", "d");
const { a, b, c, d } = titles;
const seedsIn = (bytes) => framesIn(bytes).map(({ seed }) => seed);

test.each([0.2, 2, 2.8])("an edit %d s in gives what a list that was asked for so gives", async (when) => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: itemsOf("a", "b") });
  await deck.run(when);
  await output.session.edit({ items: itemsOf("c", "d") });
  const edited = await output.toEnd();
  expect(edited).toMatchObject({ endReason: "finished", underruns: 0, item: 2 });
  const plain = await (await deck.play({ items: itemsOf("a", "c", "d") })).toEnd();
  expect(edited.bytes.equals(plain.bytes)).toBe(true);
  expect(await deck.close()).toBe(0);
});

test("one title whose end is queued becomes a list, on its own PIDs, also in a pause", async () => {
  const other = synthetic({ bitrate: 400_000, duration: 2, seed: 9, videoPid: 0x200, audioPid: 0x300 });
  const deck = await startListDeck({ a, b, other });
  const output = await deck.play({ title: "a" });
  await deck.run(1);
  await output.session.edit({ items: itemsOf("b") });
  await output.session.pause();
  await deck.run(1);
  await output.session.edit({ items: itemsOf("other") });
  await deck.run(1);
  await output.session.resume();
  const { bytes } = await output.toEnd();
  expect(seedsIn(bytes)).toEqual([a, other].flatMap(seedsIn));
  expect(new Set(framesIn(bytes).map(({ pid }) => pid))).toEqual(new Set([0x100, 0x101]));
  expect(faultsOf(output, [a, other])).toEqual([]);
});

test("a loop repeats the new items, and can be switched on and off", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: itemsOf("a", "b") });
  await output.session.edit({ items: itemsOf("c", "d"), loop: true });
  while (titlesPlayed(deck).length < 5) await deck.run(0.2);
  await output.session.edit({ loop: false });
  await output.toEnd();
  expect(titlesPlayed(deck)).toEqual(["a", "c", "d", "c", "d"]);
  expect(faultsOf(output, [a, c, d])).toEqual([]);
});

test("no items end a list after the current one", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: itemsOf("a", "b") });
  await deck.run(1);
  await output.session.edit({ items: [] });
  expect(seedsIn((await output.toEnd()).bytes)).toEqual(seedsIn(a));
});

test("a looping channel is edited 100 times and loses an item at the origin, with no error on the wire", async () => {
  const deck = await startListDeck(titles);
  const output = await deck.play({ items: itemsOf("a", "b"), loop: true });
  const names = Object.keys(titles);
  for (let n = 0; n < 100; n++) {
    await deck.run(0.13 + ((n * 37) % 100) / 100, 0.1);
    if (n === 50) deck.origin.delete("b");
    await output.session.edit({ items: itemsOf(names[n % 4], names[(n + 1 + (n % 3)) % 4]) });
    expect(output.session.listState.items).toHaveLength(3);
  }
  const end = await output.session.stop();
  expect(end).toMatchObject({ endReason: "stopped", underruns: 0 });
  expect(new Set(end.skippedItems.map(({ title, error }) => `${title} ${error.code}`))).toEqual(
    new Set(["b title-not-found"]),
  );
  expect(faultsOf(output, [a, b, c, d])).toEqual([]);
  const whole = titlesPlayed(deck).flatMap((name) => seedsIn(titles[name]));
  const sent = seedsIn(output.bytes());
  expect(sent.length).toBeGreaterThan(15 * framesIn(a).length);
  expect(sent).toEqual(whole.slice(0, sent.length));
  expect(deck.playout.stats().bookedBitrate).toBe(0);
  expect(await deck.close()).toBe(0);
});

test("an edit that is refused leaves the list playing as it was", async () => {
  const big = synthetic({ bitrate: 4e6, duration: 1 });
  const deck = await startListDeck({ ...titles, big }, { destinations: [{ network: "127.0.0.0/8", maxBitrate: 2e6 }] });
  const output = await deck.play({ items: itemsOf("a", "b") });
  await deck.run(1);
  const refusalOf = (items) => output.session.edit({ items }).catch(({ code }) => code);
  expect(await refusalOf(itemsOf("c", "big"))).toBe("no-capacity");
  expect(await refusalOf(itemsOf("c", "gone"))).toBe("title-not-found");
  expect(await refusalOf([{ title: "c", at: "18:00" }])).toBe("invalid-request");
  expect(await refusalOf([5, 4].map((n) => ({ title: "c", at: deck.timeIn(n) })))).toBe("invalid-request");
  expect(seedsIn((await output.toEnd()).bytes)).toEqual([a, b].flatMap(seedsIn));
  expect(faultsOf(output, [a, b])).toEqual([]);
});

test("an edit books what its items need, and gives back what they do not", async () => {
  const big = synthetic({ bitrate: 1.6e6, duration: 1 });
  const deck = await startListDeck({ a, big }, { destinations: [{ network: "127.0.0.0/8", maxBitrate: 2e6 }] });
  const { session } = await deck.play({ title: "a", loop: true });
  const before = session.bitrate;
  await session.edit({ items: itemsOf("big") });
  expect(session.bitrate).toBeGreaterThan(1.5e6);
  expect(deck.playout.stats().bookedBitrate).toBe(session.bitrate);
  await expect(deck.play({ title: "a" })).rejects.toMatchObject({ code: "no-capacity" });
  await session.edit({ items: [] });
  expect(session.bitrate).toBeLessThan(1.1 * before);
  await deck.play({ title: "a" });
});

test("an item is refused that memory or padTo cannot carry", async () => {
  const deck = await startListDeck(
    { a, big: synthetic({ bitrate: 40e6, duration: 0.4 }) },
    { memory: 8 << 20, sliceSize: 1 << 20 },
  );
  const plain = await deck.play({ title: "a" });
  await expect(plain.session.edit({ items: itemsOf("big") })).rejects.toThrow(/no-capacity.*memory/);
  const padded = await deck.play({ title: "a", padTo: "1M" });
  await expect(padded.session.edit({ items: itemsOf("big") })).rejects.toMatchObject({ code: "rate-too-low" });
});

test("in a multiplex, an edit must fit beside the other programmes", async () => {
  const [medium, big] = [900_000, 3e6].map((bitrate) => synthetic({ bitrate, duration: 2, seed: 8 }));
  const deck = await startListDeck({ ...titles, medium, big });
  const multiplex = await startMultiplex(deck, { bitrate: 2e6 });
  const session = await multiplex.play({ items: itemsOf("a", "b") });
  await multiplex.play({ title: "c", loop: true });
  await deck.run(1);
  const before = multiplex.info().bookedBitrate;
  await expect(session.edit({ items: itemsOf("big") })).rejects.toMatchObject({ code: "no-capacity" });
  expect(multiplex.info().bookedBitrate).toBe(before);
  await session.edit({ items: itemsOf("medium") });
  expect(multiplex.info().bookedBitrate).toBeGreaterThan(before + 400_000);
  await deck.run(3);
  expect(session.toJSON()).toMatchObject({ title: "medium", underruns: 0 });
  expect(new Set(seedsIn(multiplex.bytes()))).toEqual(new Set([1, 3, 8]));
  expect(errorsIn(multiplex.bytes())).toEqual({});
});
