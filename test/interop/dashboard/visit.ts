import { execFileSync } from "node:child_process";
import express from "express";
import { chromium } from "playwright-core";
import { afterAll, beforeAll } from "vitest";
import { listen } from "../../../plugin/http/listen.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startEdge, TOKEN } from "../../support/edge.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { PATIENT } from "../../support/stage.ts";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** The tests run several at a time, since they mostly wait. So each may take longer than one alone would. */
export const CROWDED = { timeout: 120_000 };

let browser;
beforeAll(async () => {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: QUIET });
});
afterAll(() => browser.close());

/** As the shared `closing`, for tests that run at the same time. */
export const closerOf = (context) => async (opening) => {
  const thing = await opening;
  context.onTestFinished(async () => void (await thing.close()));
  return thing;
};

/** A tab that shows the dashboard at a URL. The test fails if the page throws, or reaches for anything else. */
export async function openTab(context, url, { width = 1280, hasTouch = false } = {}) {
  const tab = await browser.newPage({ viewport: { width, height: 900 }, hasTouch });
  const complaints = [];
  context.onTestFinished(async () => {
    await tab.close();
    context.expect(complaints).toEqual([]);
  });
  tab.setDefaultTimeout(PATIENT.timeout);
  tab.on("pageerror", (error) => complaints.push(error));
  tab.on("dialog", (dialog) => complaints.push(dialog.message()));
  tab.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && complaints.push(line.text()));
  tab.on("request", (request) => request.url().includes(new URL(url).host) || complaints.push(request.url()));
  await tab.goto(url);
  const press = (name) => tab.getByRole("button", { name, exact: true }).click();
  const signIn = async (token = TOKEN) => {
    await tab.getByLabel("Token").fill(token);
    await press("Sign in");
  };
  const until = (read) => context.expect.poll(read, { ...PATIENT, interval: 100 });
  const texts = (selector) => until(() => tab.locator(selector).allTextContents());
  const focus = () =>
    until(() =>
      tab.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent.slice(0, 60)),
    );
  return { tab, press, signIn, until, texts, focus };
}

/** An edge under a prefix in Express, and a tab that shows its dashboard. */
export async function visit(context, titles, { width, hasTouch, ...options } = {}) {
  const closing = closerOf(context);
  const origin = await closing(startOrigin(titles));
  const { edge, api } = await closing(startEdge({ origin: origin.url, threads: 1, ...options }));
  const host = await closing(listen({ host: "127.0.0.1", port: 0 }, "listen", express().use("/vod", edge.middleware)));
  const receive = (where) => closing(startReceiver(where));
  const play = async (title, more = {}) => edge.play({ title, destination: (await receive()).destination, ...more });
  return {
    origin,
    edge,
    api,
    receive,
    play,
    ...(await openTab(context, `${host.url}/vod/_slicecast`, { width, hasTouch })),
  };
}
