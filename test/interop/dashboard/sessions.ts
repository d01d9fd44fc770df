import { once } from "node:events";
import { describe, test } from "vitest";
import { LONG } from "../../support/stage.ts";
import { fixture, synthetic } from "../../support/synthetic.ts";
import { CROWDED, visit } from "./visit.ts";

const TITLE = '电影/<img src=x onerror="alert(1)"> #2 & 100%.ts';

/** Keeps the origin from answering, until the result is called. */
function hold(origin) {
  const held = new AbortController();
  origin.fault = () => !held.signal.aborted && { wait: once(held.signal, "abort") };
  return () => held.abort();
}

async function fillIn({ tab, press }, fields) {
  await press("New session");
  for (const [label, text] of Object.entries(fields)) await tab.getByLabel(label, { exact: true }).fill(text);
}

describe.concurrent("an operator", CROWDED, () => {
  test("sees that a list plays its fallback, and what it has skipped", async (context) => {
    const { edge, signIn, texts, receive } = await visit(context, { "slate.ts": LONG });
    const { destination } = await receive();
    await edge.play({ items: [{ title: "gone.ts" }], loop: true, fallback: "slate.ts", destination });
    await signIn();
    await texts("#sessions .cause").toEqual(["Playing the fallback · Skipped gone.ts"]);
  });

  test("signs in, and starts, finds, seeks, previews and stops a title of markup and Chinese", async (context) => {
    const { expect } = context;
    const page = await visit(context, { [TITLE]: fixture("h264-vbr"), "other.ts": LONG });
    const { edge, tab, press, signIn, texts, until, play } = page;
    await signIn("wrong");
    await texts("#login .error").toEqual(["Wrong token."]);
    await signIn();
    await texts("#sessions .empty").toEqual(["No sessions."]);

    const receiver = await page.receive();
    await fillIn(page, { Title: TITLE, Destination: "somewhere", "Start at": "0:02" });
    await tab.getByLabel("Loop").check();
    await press("Start");
    await texts("#start .error").toEqual([expect.stringMatching(/udp:\/\//)]);
    await tab.getByLabel("Destination").fill(receiver.destination);
    await press("Start");
    await texts("#notice").toEqual([`Started ${TITLE} on ${receiver.destination}.`]);
    await receiver.received(1);
    const [session] = edge.sessions();
    expect(session.request).toMatchObject({ start: 2, loop: true });
    expect(await tab.getByLabel("Start at").inputValue()).toBe("");

    await play("other.ts");
    await texts("#sessions .name").toHaveLength(2);
    await tab.getByLabel("Search sessions").fill("电影/<IMG");
    await texts("#sessions .name").toEqual([TITLE]);
    await texts("#heat .name").toContain(TITLE);
    await texts("#throughput .u-value").toContainEqual(expect.stringMatching(/[kM]b\/s$/));

    await tab.locator("#sessions .name").click();
    await texts("#detail h2").toEqual([TITLE]);
    await press("Pause");
    await texts("#pause").toEqual(["Resume"]);
    for (const position of [5, 2]) {
      await tab.getByLabel("Position").fill(String(position));
      await until(() => Math.abs(session.position - position)).toBeLessThan(1.1);
    }
    await press("Preview");
    await until(() =>
      tab.locator("video").evaluate((video) => video.getVideoPlaybackQuality().totalVideoFrames),
    ).toBeGreaterThan(20);
    await press("Stop");
    await press("Stop the session");
    expect(await session.finished).toMatchObject({ title: TITLE, endReason: "stopped" });

    await tab.reload();
    await texts("#history .name").toEqual([TITLE]);
    expect(await tab.locator("main img").count()).toBe(0);
    await press("Sign out");
    await tab.reload();
    await tab.getByLabel("Token").waitFor();
  });

  test("who cancels a slow start gets no stream, and whose answer is lost gets only one", async (context) => {
    const { expect } = context;
    const page = await visit(context, { "a.ts": LONG });
    const { origin, edge, api, tab, press, texts, until } = page;
    const receiver = await page.receive();
    await page.signIn();
    const release = hold(origin);
    await fillIn(page, { Title: "a.ts", Destination: receiver.destination });
    await press("Start");
    await until(() => origin.requests.length).toBeGreaterThan(0);
    await press("Cancel");
    await texts("#notice").toEqual(["The start was cancelled."]);
    release();
    await api("GET", "titles/a.ts");
    expect([edge.sessions(), receiver.length]).toEqual([[], 0]);

    const ids = [];
    await tab.route(/\/sessions$/, async (route) => {
      ids.push(route.request().postDataJSON().id);
      const response = await route.fetch();
      await route.fulfill(ids.length === 1 ? { status: 504, body: "Gateway Time-out" } : { response });
    });
    await press("New session");
    await press("Start");
    await texts("#notice").toEqual([expect.stringMatching(/^Started a.ts/)]);
    expect(edge.sessions()).toHaveLength(1);
    expect(ids).toEqual(Array(2).fill(edge.sessions()[0].id));
  });

  test("steers and stops a session by keyboard alone, and never loses the focus", async (context) => {
    const { expect } = context;
    const page = await visit(context, {
      "a.ts": synthetic({ duration: 600, bitrate: 300_000, gop: 50 }),
      "b.ts": LONG,
    });
    const { tab, texts, until, focus, play } = page;
    const other = await play("b.ts");
    const session = await play("a.ts");
    await session.pause();
    const keys = async (...names) => {
      for (const name of names) await tab.keyboard.press(name);
    };
    await tab.locator("#login input:focus").waitFor();
    await tab.keyboard.type("test-token\n");
    await texts("#sessions .name").toEqual(["b.ts", "a.ts"]);
    for (let tabs = 0; tabs < 20 && (await tab.evaluate(() => document.activeElement.textContent)) !== "a.ts"; tabs++)
      await keys("Tab");
    await other.stop();
    await texts("#sessions .name").toEqual(["a.ts", "b.ts"]);
    await focus().toBe("a.ts");

    await keys("Enter", "Tab");
    await focus().toBe("Position");
    for (const least of [7, 15]) {
      await keys("ArrowRight");
      await until(() => session.position).toBeGreaterThan(least);
    }
    await keys("Tab", "Enter", "Tab", "ArrowDown");
    await texts("#detail .pill").toEqual(["forward 2×"]);
    await keys("ArrowUp");
    await texts("#detail .pill").toEqual(["playing"]);
    expect(session.scale).toBe(1);

    await keys("Tab", "Tab", "Tab", "Tab", "Enter");
    await focus().toBe("Keep playing");
    expect(session.endReason).toBeUndefined();
    await keys("Tab", "Enter");
    await texts("#detail .pill").toEqual(["stopped"]);
    await focus().toBe("Close");
    await keys("Escape");
    await focus().toBe("a.ts");
  });

  test("who drags the slider away and back sees the position go on", async (context) => {
    const { tab, signIn, play, until } = await visit(context, { "a.ts": LONG });
    const session = await play("a.ts", { start: 60 });
    await session.pause();
    await signIn();
    await tab.locator("#sessions .name").click();
    const slider = tab.getByLabel("Position");
    const { x, y, width, height } = await slider.boundingBox();
    const [left, middle] = [x + width / 2, y + height / 2];
    await tab.mouse.move(left, middle);
    await tab.mouse.down();
    await tab.mouse.move(left + 100, middle);
    await tab.mouse.move(left, middle);
    // Back on the very value that it left, a slider makes no `change`. A pixel is too coarse to hit that.
    await slider.evaluate((input) =>
      input.addEventListener("change", (event) => event.stopImmediatePropagation(), true),
    );
    await tab.mouse.up();
    await session.seek(100);
    await until(async () => Number(await slider.inputValue())).toBeCloseTo(session.position, 0);
  });

  test("is told the true reason why there is no preview", async (context) => {
    const titles = {
      "mpeg2.ts": fixture("mpeg2-cbr"),
      "hevc.ts": fixture("hevc"),
      "open.ts": fixture("h264-open-gop"),
    };
    const { tab, signIn, press, play, texts } = await visit(context, titles);
    await signIn();
    for (const [title, start, reason] of [
      ["mpeg2.ts", 0, /is MPEG-2/],
      ["hevc.ts", 0, /is HEVC/],
      ["open.ts", 2, /open GOPs/],
    ]) {
      await (await play(title, { start })).pause();
      await tab.locator("#sessions .name", { hasText: title }).click();
      await press("Preview");
      await texts("#detail .error").toEqual([context.expect.stringMatching(reason)]);
      await press("Close");
    }
  });

  test("with the read-only token is offered no control, and stays signed in through a 502", async (context) => {
    const { tab, signIn, play, texts } = await visit(context, { "a.ts": LONG }, { readToken: "reader" });
    await play("a.ts");
    await signIn("reader");
    await texts("#identity").toEqual([context.expect.stringMatching(/read only$/)]);
    await tab.route(/\/(stats|sessions\?.*)$/, (route) => route.fulfill({ status: 502, body: "Bad Gateway" }));
    await tab.reload();
    await texts("#banner").toEqual([context.expect.stringMatching(/HTTP 502/)]);
    await tab.unrouteAll();
    await tab.locator("#sessions .name").click();
    await texts("#timeline li").toHaveLength(1);
    context
      .expect(await tab.locator("#detail :is(button, input, select):visible:enabled").allTextContents())
      .toEqual(["✕"]);
    context.expect(await tab.locator("#new").isVisible()).toBe(false);
  });
});
