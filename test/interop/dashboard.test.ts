import { execFileSync } from "node:child_process";
import express from "express";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { listen } from "../../plugin/http/listen.ts";
import { startEdge, TOKEN } from "../support/edge.ts";
import { startOrigin } from "../support/origin.ts";
import { startReceiver } from "../support/receiver.ts";
import { closing, LONG, PATIENT } from "../support/stage.ts";
import { fixture, SyntheticTitle } from "../support/synthetic.ts";

const TITLE = '电影/<img src=x onerror="alert(1)"> #2 & 100%.ts';

let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
});
afterAll(() => browser.close());

/** An edge under a prefix in Express, and a tab that shows its dashboard. */
async function visit(titles, { width = 1280, ...options } = {}) {
  const origin = await closing(startOrigin(titles));
  const { edge } = await closing(startEdge({ origin: origin.url, ...options }));
  const host = await closing(listen({ host: "127.0.0.1", port: 0 }, "listen", express().use("/vod", edge.middleware)));
  const tab = await browser.newPage({ viewport: { width, height: 900 } });
  onTestFinished(() => tab.close());
  tab.setDefaultTimeout(PATIENT.timeout);
  const complaints = [];
  tab.on("pageerror", (error) => complaints.push(error));
  tab.on("dialog", (dialog) => complaints.push(dialog.message()));
  tab.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && complaints.push(line.text()));
  tab.on("request", (request) => request.url().includes(host.url) || complaints.push(request.url()));
  await tab.goto(`${host.url}/vod/_slicecast`);
  const press = (name) => tab.getByRole("button", { name, exact: true }).click();
  const signIn = async (token = TOKEN) => {
    await tab.getByLabel("Token").fill(token);
    await press("Sign in");
  };
  const texts = (selector) => expect.poll(() => tab.locator(selector).allTextContents(), PATIENT);
  const play = async (title, more = {}) =>
    edge.play({ title, destination: (await closing(startReceiver())).destination, ...more });
  return { origin, edge, tab, complaints, press, signIn, texts, play };
}

test("an operator signs in, and starts, finds, seeks, previews and stops a title of markup and Chinese", async () => {
  const { edge, tab, complaints, press, signIn, texts, play } = await visit({
    [TITLE]: fixture("h264-vbr"),
    "other.ts": LONG,
  });
  await signIn("wrong");
  await texts("#login .error").toEqual([expect.stringMatching(/token is not/)]);
  await signIn();
  await texts("#sessions .empty").toEqual([expect.stringMatching(/^No sessions/)]);

  const receiver = await closing(startReceiver());
  await press("New session");
  await tab.getByLabel("Title", { exact: true }).fill(TITLE);
  await tab.getByLabel("Destination").fill("somewhere");
  await tab.getByLabel("Loop").check();
  await press("Start");
  await texts("#start .error").toEqual([expect.stringMatching(/udp:\/\//)]);
  await tab.getByLabel("Destination").fill(receiver.destination);
  await press("Start");
  await receiver.received(1);
  const [session] = edge.sessions();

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
    await expect.poll(() => Math.abs(session.position - position), PATIENT).toBeLessThan(1.1);
  }
  await press("Preview");
  const decoded = () => tab.locator("video").evaluate((video) => video.getVideoPlaybackQuality().totalVideoFrames);
  await expect.poll(decoded, PATIENT).toBeGreaterThan(20);
  await press("Stop");
  expect(await session.finished).toMatchObject({ title: TITLE, endReason: "stopped" });

  await tab.reload();
  await texts("#sessions .cause").toContain("Ended: stopped");
  expect(await tab.locator("main img").count()).toBe(0);
  await press("Sign out");
  await tab.reload();
  await tab.getByLabel("Token").waitFor();
  expect(complaints).toEqual([]);
});

test("when the origin fails, a phone shows that the origin is at fault, and for which session", async () => {
  const titles = { "film.ts": new SyntheticTitle({ duration: 3600 }), "mpeg2.ts": fixture("mpeg2-cbr") };
  const { origin, tab, complaints, press, signIn, texts, play } = await visit(titles, { width: 380, readAhead: 2 });
  await play("mpeg2.ts", { loop: true });
  await signIn();
  await tab.locator("#sessions .name").click();
  await press("Preview");
  await texts("#detail .error").toEqual([expect.stringMatching(/H\.264 only/)]);
  await press("Close");

  origin.fault = ({ name, from }) => name === "film.ts" && from >= 1 << 20 && from < 1 << 27 && { status: 503 };
  await play("film.ts");
  await texts("#origin .pill").toEqual(["At fault · 1 session"]);
  await texts("#network .pill").toEqual(["Healthy"]);
  await tab.locator("#origin .pill").click();
  await texts("#sessions .name").toEqual(["film.ts"]);
  await texts("#sessions .cause").toEqual([expect.stringMatching(/^Origin: /)]);
  expect(await tab.evaluate(() => document.documentElement.scrollWidth)).toBe(380);

  await tab.context().setOffline(true);
  await texts("#banner").toEqual(["The edge does not answer. These figures are old."]);
  await tab.context().setOffline(false);
  await texts("#banner").toEqual([""]);
  expect(complaints).toEqual([]);
});
