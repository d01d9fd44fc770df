// The dashboard's page. overview/ says where the trouble is, sessions/ finds and steers a viewer, and panels/ shows the
// multiplexes, the channels and the cache. This file signs in, and keeps them all up to date.
import { call, json, NoAnswer, Refusal, token } from "./api.ts";
import { find, setText } from "./dom.ts";
import { plural, timecode } from "./format.ts";
import { charts } from "./overview/charts.ts";
import { figuresOf } from "./overview/figures.ts";
import { stages } from "./overview/stages.ts";
import { channels } from "./panels/channels.ts";
import { heatMap } from "./panels/heat-map.ts";
import { multiplexes } from "./panels/multiplexes.ts";
import { sessionDialog } from "./sessions/detail.ts";
import { startDialog } from "./sessions/start.ts";
import { sessionTables } from "./sessions/tables.ts";
import type { ChannelOf } from "./sessions/wording.ts";
import type { CacheMap, Stats } from "./shapes.ts";

const FIGURES_EVERY_MS = 1000;
const LISTS_EVERY_MS = 2000;
/** With no answer for this long, the page stops vouching for what it shows. */
const STALE_AFTER_MS = 2500;
const RECENT_SECONDS = 8;
const MAPPED_TITLES = 16;
/** Typing in the search box refreshes no more often than this. */
const LEAST_PAUSE_MS = 150;

let isChanged = false;
const changed = () => {
  isChanged = true;
};
let mayWrite = false;
let recent: Stats[] = [];
const channelOf: ChannelOf = ({ title }) => recent.at(-1)?.channels.find(({ name }) => title === `live/${name}`);

const login = find<HTMLFormElement>("#login");
const detail = sessionDialog({
  changed,
  mayWrite: () => mayWrite,
  channelOf,
});
const tables = sessionTables(detail.open, changed, channelOf);
const start = startDialog(changed);
const showStages = stages((stage) => tables.narrow({ choice: `trouble=${stage}` }));
const showCharts = charts();
const showMultiplexes = multiplexes((name) => tables.narrow({ only: ["multiplex", name] }));
const showChannels = channels((name) => tables.narrow({ only: ["title", `live/${name}`] }));
const showHeat = heatMap((title) => tables.narrow({ only: ["title", title] }));

function showApp(banner: string, isStale: boolean): void {
  login.hidden = true;
  find("#app").hidden = false;
  find("main").classList.toggle("stale", isStale);
  setText(find("#banner"), banner);
}

function showStale(error: Error): void {
  if (!token.get()) return;
  showApp(`${error.message} ${recent.length > 0 ? "These figures are old." : "Trying again."}`, true);
  showStages();
  detail.showStale();
}

function signOut(reason: string): void {
  token.forget();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  find("#app").hidden = true;
  login.hidden = false;
  login.reset();
  setText(find(".error", login), reason);
  find("input", login).focus();
}

async function refreshFigures(): Promise<void> {
  const silence = setTimeout(() => showStale(new NoAnswer()), STALE_AFTER_MS);
  const response = await call("GET", "stats").finally(() => clearTimeout(silence));
  const stats: Stats = await response.json();
  if (!token.get()) return;
  // Counters start again with the edge, and a balancer may answer from another one.
  const same = recent.filter(({ name, uptimeSeconds }) => name === stats.name && uptimeSeconds < stats.uptimeSeconds);
  recent = same.filter(({ uptimeSeconds }) => uptimeSeconds > stats.uptimeSeconds - RECENT_SECONDS);
  const figures = figuresOf(recent[0] ?? stats, recent.at(-1) ?? stats, stats);
  recent.push(stats);
  mayWrite = response.headers.get("slicecast-access") === "write";
  find("#new").hidden = !mayWrite;
  showApp(stats.draining ? "This edge is draining, and takes no new sessions." : "", false);
  document.title = `${stats.name} · slicecast`;
  const identity = [stats.name, `up ${timecode(stats.uptimeSeconds)}`, plural(figures.sessions, "session")];
  setText(find("#identity"), [...identity, ...(mayWrite ? [] : ["read only"])].join(" · "));
  showStages(figures);
  showCharts(figures);
  showMultiplexes(stats.multiplexes);
  showChannels(stats.channels);
  start.offer(stats.multiplexes);
  tables.showReach(stats.history);
}

async function refreshLists(isDue: boolean): Promise<void> {
  isChanged = false;
  await detail.refresh();
  await tables.refresh();
  if (isDue) showHeat(await json<CacheMap>("GET", `cache?limit=${MAPPED_TITLES}`));
}

/** One refresh at a time, so a slow edge is never asked for more. */
async function keepUp(
  everyMs: number,
  refresh: (isDue: boolean) => Promise<void>,
  isWanted = () => false,
): Promise<never> {
  for (let dueAt = 0; ; await new Promise((resolve) => setTimeout(resolve, LEAST_PAUSE_MS))) {
    const used = token.get();
    if (!used) dueAt = 0;
    const isDue = performance.now() >= dueAt;
    if (!used || document.hidden || !(isDue || isWanted())) continue;
    if (isDue) dueAt = performance.now() + everyMs;
    await refresh(isDue).catch((error: Error) => {
      if (token.get() !== used) return;
      if (error instanceof Refusal && error.status === 401) signOut(error.message);
      else showStale(error);
    });
  }
}

login.onsubmit = (event) => {
  event.preventDefault();
  token.set(find<HTMLInputElement>("input", login).value.trim());
};
find("#logout").onclick = () => signOut("");
if (!token.get()) signOut("");

void keepUp(FIGURES_EVERY_MS, refreshFigures);
void keepUp(LISTS_EVERY_MS, refreshLists, () => isChanged);
