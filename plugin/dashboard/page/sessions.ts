import { call } from "./api.ts";
import { create, find, list, type Row, setText, type Tone } from "./dom.ts";
import { bitrate, count, NOTHING, plural, timecode } from "./format.ts";
import type { Session } from "./shapes.ts";
import { STAGE_NAMES } from "./stages.ts";

const PAGE_SIZE = 12;
/** The read-ahead gauge is full at the edge's default, and warns below a quarter of it. */
const FULL_SECONDS = 4;

const STATE_TONES: Record<Session["state"], Tone> = {
  starting: "idle",
  playing: "good",
  paused: "idle",
  stalled: "bad",
  ended: "idle",
  failed: "bad",
};

export const isOver = ({ state }: Session): boolean => state === "ended" || state === "failed";

/** What is wrong with a session, or was. */
export function causeOf({ error, trouble, underruns, endReason }: Session): [text: string, tone: Tone] {
  if (error) return [error.detail, "bad"];
  if (endReason) return [`Ended: ${endReason}`, "idle"];
  if (trouble) return [`${STAGE_NAMES[trouble.at]}: ${trouble.detail}`, "bad"];
  return [underruns ? `${plural(underruns, "underrun")} earlier` : "", "warn"];
}

function gauge(className: string) {
  const [meter, label] = [create("span", "meter"), create("span")];
  const show = (share: number, text: string, tone?: Tone) => {
    meter.style.setProperty("--share", `${Math.min(share || 0, 1) * 100}%`);
    if (tone) meter.dataset.tone = tone;
    setText(label, text);
  };
  return { element: create("div", `gauge ${className}`, meter, label), show };
}

function sessionRow(open: (session: Session) => void): Row<Session> {
  const [state, title] = [create("span", "pill"), create("button", "name")];
  const [destination, rate, cause] = [create("td", "hint"), create("td"), create("td", "cause")];
  const [position, ahead] = [gauge("position"), gauge("ahead")];
  const cell = (child: Node) => create("td", "", child);
  const cells = [cell(state), cell(title), destination, cell(position.element), rate, cell(ahead.element), cause];
  const element = create("tr", "", ...cells);
  return {
    element,
    show(session) {
      const { bufferedSeconds, duration, scale } = session;
      element.onclick = () => open(session);
      setText(
        state,
        session.state === "playing" && scale !== 1 ? `${scale}×` : session.state,
        STATE_TONES[session.state],
      );
      setText(title, session.title);
      setText(destination, session.destination);
      setText(rate, bitrate(session.bitrate));
      setText(cause, ...causeOf(session));
      for (const clipped of [title, destination, cause]) clipped.title = clipped.textContent ?? "";
      position.show(session.position / duration, `${timecode(session.position)} / ${timecode(duration)}`);
      const share = bufferedSeconds / FULL_SECONDS;
      if (isOver(session)) ahead.show(0, NOTHING);
      else ahead.show(share, `${bufferedSeconds.toFixed(1)} s`, share < 0.25 ? "warn" : "good");
    },
  };
}

/** The edge searches, sorts and pages, so a refresh costs it one page however many sessions it has. */
export function sessionTable(open: (session: Session) => void, changed: () => void) {
  const search = find<HTMLInputElement>("#search");
  const filter = find<HTMLSelectElement>("#filter");
  const [previous, next] = [find<HTMLButtonElement>("#previous"), find<HTMLButtonElement>("#next")];
  const show = list<Session>(
    find("#sessions tbody"),
    (session) => session.id,
    () => sessionRow(open),
  );
  let offset = 0;
  const goTo = (to: number) => {
    offset = Math.max(to, 0);
    changed();
  };
  search.oninput = filter.onchange = () => goTo(0);
  previous.onclick = () => goTo(offset - PAGE_SIZE);
  next.onclick = () => goTo(offset + PAGE_SIZE);

  return {
    /** `choice` is the value of one of the filter's options. */
    narrow(choice: string, text = ""): void {
      search.value = text;
      filter.value = choice;
      goTo(0);
      find("#sessions").scrollIntoView({ behavior: "smooth", block: "nearest" });
    },

    async refresh(): Promise<void> {
      const from = offset;
      const query = new URLSearchParams(`${filter.value}&sort=trouble&limit=${PAGE_SIZE}&offset=${from}`);
      query.set("search", search.value.trim());
      const response = await call("GET", `sessions?${query}`);
      const sessions: Session[] = await response.json();
      const total = Number(response.headers.get("x-total-count"));
      if (from > 0 && sessions.length === 0) return goTo(Math.floor((total - 1) / PAGE_SIZE) * PAGE_SIZE);
      show(sessions);
      previous.disabled = from === 0;
      next.disabled = from + PAGE_SIZE >= total;
      find("#sessions table").hidden = total === 0;
      setText(find("#range"), total ? `${count(from + 1)}–${count(from + sessions.length)} of ${count(total)}` : "");
      const nothing = search.value || filter.value ? "No session matches." : "No sessions. Start one with New session.";
      setText(find("#sessions .empty"), total ? "" : nothing);
    },
  };
}
