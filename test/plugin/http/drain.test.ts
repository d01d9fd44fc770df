import { once } from "node:events";
import { get } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { scratchFolder } from "../../support/scratch.ts";
import { stage } from "../../support/stage.ts";

const FILM = Buffer.alloc(24 << 20, 1);

async function downloading() {
  const { edge, url } = await stage({ origin: scratchFolder({ "a.ts": FILM }) });
  const [response] = await once(get(`${url}/a.ts`), "response");
  return { edge, response };
}

test("a drain waits for a download, and no longer", async () => {
  const { edge, response } = await downloading();
  const closed = edge.drain({ timeout: 600 }).then(() => edge.close());
  await sleep(300);
  expect((await buffer(response)).equals(FILM)).toBe(true);
  await closed;
});

test("a download that outlasts the drain is cut", async () => {
  const { edge, response } = await downloading();
  await edge.drain({ timeout: 0.1 });
  await edge.close();
  await expect(buffer(response)).rejects.toThrow("aborted");
});
