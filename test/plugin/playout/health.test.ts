import { setMaxListeners } from "node:events";
import { expect, test } from "vitest";
import { createControl } from "../../../plugin/http/control/api.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { PATIENT, SHORT } from "../../support/stage.ts";

test("health fails while a seek can get no memory, but not because the edge is fully booked", async () => {
  const deck = await startDeck({ title: SHORT }, { memory: 4 << 20, sliceSize: 64 << 10 });
  const { cache, playout } = deck;
  const { health } = createControl({ cache, playout, token: "t", isDraining: () => false });
  const status = async () => (await health(new Request("http://edge/_slicecast/health"))).status;
  const { session } = await deck.play({ title: "title" }, { hold: true });
  const rest = cache.reserve(1);
  while (rest.resize(rest.blocks + 1));
  expect(await status()).toBe(200);

  const holder = new AbortController();
  setMaxListeners(0, holder.signal);
  const leases = Array.from({ length: 64 }, () => cache.lease(1, holder).catch(() => undefined));
  const seek = session.seek(0.5).catch((error) => error.code);
  await deck.run(11, 0.5);
  expect(await seek).toBe("no-capacity");
  expect(await status()).toBe(503);

  holder.abort();
  for (const lease of await Promise.all(leases)) lease?.release();
  await deck.run(11, 0.5);
  await expect.poll(status, PATIENT).toBe(200);
});
