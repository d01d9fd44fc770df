import { setTimeout as sleep } from "node:timers/promises";
import { describe, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startServe } from "../../support/edge.ts";
import { cut, DATAGRAM_BYTES } from "../../support/media/faults.ts";
import { pacer } from "../../support/playout/channel.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { LONG } from "../../support/stage.ts";
import { damaged, SyntheticTitle } from "../../support/synthetic.ts";
import { CROWDED, closerOf, openTab, visit } from "./visit.ts";

const FILM = new SyntheticTitle({ duration: 3600, bitrate: 2_000_000 });
/** With small slices, little of the film is fetched before it is needed. */
const SMALL_SLICES = { sliceSize: "256KiB" };

/**
 * Harms something and cures it. Time is counted in the page's refreshes, which come once a second, so that a busy
 * machine slows the limit as it slows the page.
 */
async function expectBlame({ expect, annotate }, { tab, texts }, stage, harm, cure) {
  const blamed = () => tab.locator('.stage[data-tone="bad"]').evaluateAll((cards) => cards.map(({ id }) => id));
  const others = new Set();
  async function refreshesUntil(isBlamed) {
    const since = performance.now();
    for (let refreshes = 0; refreshes < 30; refreshes++) {
      await tab.waitForResponse(/\/stats$/);
      await sleep(100);
      const cards = await blamed();
      for (const id of cards) if (id !== stage) others.add(id);
      if (cards.includes(stage) !== isBlamed) continue;
      await annotate(`${isBlamed ? "Blamed" : "Cleared"} after ${Math.round(performance.now() - since)} ms`);
      return refreshes + 1;
    }
    return Number.POSITIVE_INFINITY;
  }
  await texts(`#${stage} .pill`).toEqual(["Healthy"]);
  await harm();
  expect(await refreshesUntil(true)).toBeLessThanOrEqual(5);
  await cure();
  expect(await refreshesUntil(false)).toBeLessThanOrEqual(15);
  await texts(`#${stage} .pill`).toEqual(["Healthy"]);
  expect([...others]).toEqual([]);
}

describe.concurrent("only the right stage is blamed, within 5 s, and cleared within 15 s of the cure", CROWDED, () => {
  test("a dead origin", async (context) => {
    const page = await visit(context, { "film.ts": FILM }, { ...SMALL_SLICES, width: 380 });
    const { origin, tab, texts, edge } = page;
    await page.play("film.ts");
    await page.signIn();
    await expectBlame(context, page, "origin", origin.close, async () => {
      await texts("#origin .pill").toEqual(["At fault · 1 session"]);
      await tab.locator("#origin .pill").click();
      await texts("#sessions .cause").toEqual([context.expect.stringMatching(/^Origin: /)]);
      context.expect(await tab.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
      await origin.reopen();
    });
    // The card is healthy though streams still read further ahead.
    context.expect(edge.stats().cache.advisedReadAhead).toBeGreaterThan(0);
  });

  test("an origin that refuses, and so ends every session, but not one that lacks a title", async (context) => {
    const page = await visit(context, { "film.ts": FILM }, SMALL_SLICES);
    const { origin, tab, texts, play } = page;
    const session = await play("film.ts");
    await page.signIn();
    await texts("#origin .pill").toEqual(["Healthy"]);
    await context.expect(play("flim.ts")).rejects.toMatchObject({ code: "title-not-found" });
    for (let n = 0; n < 3; n++) await tab.waitForResponse(/\/stats$/);
    context.expect(await tab.locator("#origin .pill").textContent()).toBe("Healthy");
    const refuse = () => {
      origin.fault = () => ({ status: 403 });
    };
    await expectBlame(context, page, "origin", refuse, async () => {
      await session.finished;
      await texts("#origin .pill").toEqual(["At fault"]);
      await texts("#origin p").toEqual([context.expect.stringMatching(/403/)]);
      origin.fault = undefined;
    });
  });

  test("a damaged title, which the history then shows with its position", async (context) => {
    const title = damaged(new SyntheticTitle({ duration: 120, bitrate: 300_000 }), [60.5]);
    const page = await visit(context, { "hole.ts": title, "long.ts": LONG });
    const { tab, texts, play } = page;
    const session = await play("hole.ts", { user: "<b>Zoë</b>" });
    await (await play("long.ts")).stop();
    await page.signIn();
    await expectBlame(
      context,
      page,
      "source",
      () => session.seek(60.1),
      () => session.stop(),
    );
    await texts("#history .name").toEqual(["hole.ts", "long.ts"]);
    await tab.getByLabel("Search sessions").fill("zoë");
    await texts("#history .user").toEqual(["<b>Zoë</b>"]);
    await tab.locator("#history .name").click();
    const entries = [
      /Ended: stopped$/,
      /1:00Source: 1 continuity error$/,
      /Seek to (0:59|1:00)$/,
      /0:00Started hole.ts$/,
    ];
    await texts("#timeline li").toEqual(entries.map((entry) => context.expect.stringMatching(entry)));
  });

  test("a silent channel, which the page shows with its window and source", async (context) => {
    const page = await visit(context, {});
    const { tab, texts, api } = page;
    const free = await startReceiver();
    await free.close();
    await api("PUT", "channels/news", { source: free.destination, window: 90 });
    const [socket, due, since] = [await page.receive(), pacer(LONG), performance.now()];
    let isOn = true;
    const sender = setInterval(() => {
      for (const datagram of cut(due((performance.now() - since) / 1000), DATAGRAM_BYTES))
        if (isOn) socket.socket.send(datagram, free.port, "127.0.0.1");
    }, 20);
    context.onTestFinished(() => clearInterval(sender));
    await page.play("live/news");
    await page.signIn();
    await texts("#channels li").toEqual([context.expect.stringMatching(`^news.*0:\\d\\d of 1:30${free.destination}`)]);
    await texts("#sessions .position").toEqual([context.expect.stringMatching(/^live − 0:\d\d$/)]);
    const silence = () => {
      isOn = false;
    };
    await expectBlame(context, page, "source", silence, async () => {
      await texts("#sessions .pill").toEqual(["stalled"]);
      await texts("#source p").toEqual([context.expect.stringMatching(/^Channel news: /)]);
      isOn = true;
    });
    await tab.locator("#sessions .name").click();
    await texts("#timeline li").toContainEqual(context.expect.stringMatching(/Source: Stalled/));
    context.expect(await tab.locator("#timeline").textContent()).not.toContain("Origin");
  });

  test("a closed port", async (context) => {
    const page = await visit(context, { "long.ts": LONG });
    const receiver = await startReceiver();
    await page.edge.play({ title: "long.ts", destination: receiver.destination });
    await page.signIn();
    await expectBlame(context, page, "network", receiver.close, () => page.receive({ port: receiver.port }));
  });

  test("a pacer that gets no CPU; and while the edge is stopped, the page vouches for nothing", async (context) => {
    const closing = closerOf(context);
    const origin = await closing(startOrigin({ "long.ts": LONG }));
    const { url, child, api, stop } = await startServe(["--origin", origin.url, "--threads", "1"]);
    context.onTestFinished(() => stop());
    await api("PUT", "cache/long.ts");
    await api("POST", "sessions", { title: "long.ts", destination: (await closing(startReceiver())).destination });
    const page = await openTab(context, `${url}/_slicecast/`);
    const { tab, texts } = page;
    await page.signIn();
    await tab.locator("#sessions .name").click();
    await texts("#detail .pill").toEqual(["playing"]);
    const starve = async () => {
      child.kill("SIGSTOP");
      // Long before a request times out.
      await tab.locator("#banner", { hasText: "The edge does not answer" }).waitFor({ timeout: 12_000 });
      await texts(".stage .pill").toEqual(Array(4).fill("Unknown"));
      await texts("#detail .pill").toEqual(["unknown"]);
      child.kill("SIGCONT");
    };
    await expectBlame(context, page, "edge", starve, () => {});
    await texts("#detail .pill, #banner").toEqual(["", "playing"]);
  });
});
