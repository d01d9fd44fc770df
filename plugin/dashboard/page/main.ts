import { json, Refusal, token } from "./api.ts";
import { charts } from "./charts.ts";
import { sessionDialog, startDialog } from "./dialogs.ts";
import { find, setText } from "./dom.ts";
import { figuresOf } from "./figures.ts";
import { plural, timecode } from "./format.ts";
import { heatMap } from "./heat-map.ts";
import { sessionTable } from "./sessions.ts";
import type { CacheMap, Stats } from "./shapes.ts";
import { stages } from "./stages.ts";

const REFRESH_MS = 2000;
const RECENT_SECONDS = 11;
const MAPPED_TITLES = 16;
/** Typing in the search box refreshes no more often than this. */
const LEAST_PAUSE_MS = 150;

let wanted = false;
const changed = () => {
  wanted = true;
};

const login = find<HTMLFormElement>("#login");
const detail = sessionDialog(changed);
const table = sessionTable(detail.open, changed);
const showStages = stages((stage) => table.narrow(`trouble=${stage}`));
const showCharts = charts();
const showHeat = heatMap((title) => table.narrow("", title));
startDialog(changed);

let recent: Stats[] = [];

async function refreshFigures(): Promise<void> {
  const stats = await json<Stats>("GET", "stats");
  // Counters start again with the edge, and a balancer may answer from another one.
  const isRecent = ({ name, uptimeSeconds }: Stats) =>
    name === stats.name && uptimeSeconds < stats.uptimeSeconds && uptimeSeconds > stats.uptimeSeconds - RECENT_SECONDS;
  recent = recent.filter(isRecent);
  const figures = figuresOf(recent[0] ?? stats, recent.at(-1) ?? stats, stats);
  recent.push(stats);
  login.hidden = true;
  find("#app").hidden = false;
  document.title = `${stats.name} · slicecast`;
  setText(
    find("#identity"),
    `${stats.name} · up ${timecode(stats.uptimeSeconds)} · ${plural(figures.sessions, "session")}`,
  );
  setText(find("#banner"), stats.draining ? "This edge is draining, and takes no new sessions." : "");
  showStages(figures);
  showCharts(figures);
  showHeat(await json<CacheMap>("GET", `cache?limit=${MAPPED_TITLES}`));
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

let dueAt = 0;

/** One request at a time, so a slow edge is never asked for more. */
async function refresh(): Promise<void> {
  const due = performance.now() >= dueAt;
  if (!token.get() || document.hidden || !(due || wanted)) return;
  wanted = false;
  try {
    if (due) {
      dueAt = performance.now() + REFRESH_MS;
      await refreshFigures();
    }
    await table.refresh();
    await detail.refresh();
    find("main").classList.remove("stale");
  } catch (error) {
    const message = error instanceof Refusal ? error.message : "The edge does not answer.";
    if (!token.get()) signOut("");
    else if (find("#app").hidden || (error instanceof Refusal && error.status === 401)) signOut(message);
    setText(find("#banner"), `${message} These figures are old.`);
    find("main").classList.add("stale");
  }
}

login.onsubmit = (event) => {
  event.preventDefault();
  token.set(find<HTMLInputElement>("input", login).value.trim());
  dueAt = 0;
};
find("#logout").onclick = () => signOut("");
if (!token.get()) signOut("");

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, LEAST_PAUSE_MS));
}
