import { onTestFinished, vi } from "vitest";
import { synthetic } from "../synthetic.ts";
import { type Deck, startDeck } from "./deck.ts";

/** Titles of three seconds, each with frames of its own. */
export const shortTitles = (...names: string[]) =>
  Object.fromEntries(names.map((name, n) => [name, synthetic({ bitrate: 400_000, duration: 2.88, seed: n + 1 })]));

export const itemsOf = (...titles: string[]) => titles.map((title) => ({ title }));

/** A deck whose clock is the time of day too, and whose origin is asked again at each opening. */
export async function startListDeck(...args: Parameters<typeof startDeck>) {
  const deck = await startDeck(...args);
  deck.origin.headers = { "cache-control": "max-age=0" };
  const [epoch, zero] = [Date.now(), deck.cache.now()];
  const wallClock = vi
    .spyOn(Date, "now")
    .mockImplementation(() => epoch + Math.round((deck.cache.now() - zero) * 1000));
  onTestFinished(() => wallClock.mockRestore());
  return { ...deck, timeIn: (seconds: number) => new Date(Date.now() + seconds * 1000).toISOString() };
}

export const titlesPlayed = ({ events }: Pick<Deck, "events">) =>
  events.filter(({ type }) => type === "started" || type === "item").map(({ session }) => session.title);
