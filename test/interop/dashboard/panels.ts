import { describe, test } from "vitest";
import { LONG } from "../../support/stage.ts";
import { SyntheticTitle } from "../../support/synthetic.ts";
import { CROWDED, visit } from "./visit.ts";

const EPISODE = "series/the-long-and-winding-story-of-a-harbour-town/season-01/1080p/the-harbour-town-s01e07.ts";

describe.concurrent("the page", CROWDED, () => {
  test("lists a chosen title alone, and at 1,024 px cuts off no title or destination", async (context) => {
    const { expect } = context;
    const page = await visit(context, { "sd.ts": LONG, "hd/sd.ts": LONG, [EPISODE]: LONG }, { width: 1024 });
    const { tab, texts } = page;
    const sessions = [];
    for (const title of ["sd.ts", "hd/sd.ts", EPISODE]) sessions.push(await page.play(title));
    await page.signIn();
    await texts("#sessions .name").toEqual(["sd.ts", "hd/sd.ts", EPISODE]);
    await texts("#sessions .destination").toEqual(sessions.map(({ destination }) => destination));
    await texts("#heat .name").toHaveLength(3);
    const overflowing = (all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent);
    expect(await tab.locator("td, .name, .destination, html").evaluateAll(overflowing)).toEqual([]);
    await tab.locator("#heat").getByRole("button", { name: "sd.ts", exact: true }).click();
    await texts("#sessions .name").toEqual(["sd.ts"]);
    await tab.locator("#only").click();
    await texts("#sessions .name").toHaveLength(3);
  });

  test("paints only what is cached, and gives figures to the keyboard and to a finger", async (context) => {
    const { expect } = context;
    const film = new SyntheticTitle({ duration: 600, bitrate: 400_000 });
    const page = await visit(
      context,
      { "film.ts": film },
      { hasTouch: true, sliceSize: "16MiB", memory: "256MiB", readAhead: 2 },
    );
    const { tab, texts, until, api } = page;
    await (await page.play("film.ts", { start: 250 })).pause();
    await page.signIn();
    const strip = tab.locator("#heat canvas");
    /** Whether each of a hundred places has another colour than the empty track. */
    const painted = () =>
      strip.evaluate((canvas) =>
        Array.from({ length: 100 }, (_, n) => {
          const [red, green, blue] = canvas
            .getContext("2d")
            .getImageData(((n + 0.5) * canvas.width) / 100, 14, 1, 1).data;
          return red + green + blue > 27 + 33 + 45;
        }),
      );
    await until(async () => {
      const [{ slices, duration }] = (await api("GET", "cache")).body.titles;
      const isNear = (at) => slices.some(({ cached }) => cached.some(([from, to]) => at > from - 1 && at < to + 1));
      const places = await painted();
      return [
        places[42],
        places[25],
        places.filter((isPainted, n) => isPainted && !isNear(((n + 0.5) * duration) / 100)),
      ];
    }).toEqual([true, false, []]);

    await strip.focus();
    await texts("#heat .caption").toEqual([expect.stringMatching(/^0:00–.* · heat /)]);
    await tab.keyboard.press("End");
    await texts("#heat .caption").toEqual([expect.stringMatching(/–(9:59|10:00) · heat /)]);
    await strip.tap({ position: { x: (await strip.boundingBox()).width / 4, y: 12 } });
    await texts("#heat .caption").toEqual([expect.stringMatching(/^2:\d\d · not in RAM$/)]);

    const time = "#throughput .u-series:first-child .u-value";
    await texts(time).toEqual(["now"]);
    // The page itself watches, since a busy machine may miss the few seconds for which a tap lasts.
    const seen = await tab.locator(time).evaluateHandle((cell) => {
      const texts = [];
      new MutationObserver(() => texts.push(cell.textContent)).observe(cell, {
        childList: true,
        characterData: true,
        subtree: true,
      });
      return texts;
    });
    await tab.locator("#throughput .u-over").tap();
    await until(() => seen.jsonValue()).toContainEqual(expect.stringMatching(/^\d\d:\d\d:\d\d$/));
    await texts(time).toEqual(["now"]);
  });

  test("shows a multiplex's fill, and starts a playlist in it as a named programme", async (context) => {
    const { expect } = context;
    const page = await visit(context, { "a.ts": LONG, "b.ts": LONG });
    const { tab, texts, press, edge, api } = page;
    await api("PUT", "multiplexes/qam-1", { destination: (await page.receive()).destination, bitrate: "2M" });
    await page.play("b.ts");
    await page.signIn();
    await press("New session");
    await tab.getByLabel("Or a multiplex").selectOption("qam-1");
    for (const part of await tab.locator("#start summary").all()) await part.click();
    await press("Add a title");
    const fields = {
      Title: "a.ts",
      "Next title": "b.ts",
      User: "ann",
      "Cuts in at": "2099-01-02T18:00",
      "Fallback title": "a.ts",
      Audio: "deu, eng",
      Subtitles: "none",
      "Service number": "7",
      "Service name": "电影",
      "Audio PIDs": "0x201, 514",
    };
    for (const [label, text] of Object.entries(fields)) await tab.getByLabel(label, { exact: true }).fill(text);
    await press("Start");
    await texts("#notice").toEqual(["Started a.ts on qam-1, programme 7."]);
    const { id, ...request } = edge.sessions()[1].request;
    expect(request).toEqual({
      items: [{ title: "a.ts" }, { title: "b.ts", at: new Date("2099-01-02T18:00").toISOString() }],
      fallback: "a.ts",
      multiplex: "qam-1",
      user: "ann",
      audio: ["deu", "eng"],
      subtitles: [],
      service: { number: 7, name: "电影" },
      pids: { audio: [513, 514] },
    });
    const { bookedBitrate } = (await api("GET", "multiplexes/qam-1")).body;
    await texts("#multiplexes .gauge").toEqual([`${Math.round(bookedBitrate / 20_000)}% of 2 Mb/s`]);
    await press("qam-1");
    await texts("#sessions .name").toEqual(["a.ts"]);
  });
});
