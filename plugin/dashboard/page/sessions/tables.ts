// The sessions that run and those that are over, under one search.
import { create, find, gauge, type Row, setText } from "../dom.ts";
import { bitrate, clockTime, NOTHING, plural, shortName, timecode } from "../format.ts";
import { STAGE_NAMES } from "../overview/stages.ts";
import type { PastSession, Session, Stats } from "../shapes.ts";
import { pagedTable } from "./paged-table.ts";
import { type ChannelOf, causeOf, destinationOf, isOver, rangeOf, stateOf } from "./wording.ts";

/** The read-ahead gauge is full at the edge's default, and warns below a quarter of it. */
const FULL_SECONDS = 4;

/** The cells that both tables begin with, and then `more`. */
function row<Item extends Session>(
  open: (session: Item) => void,
  more: Node[],
  showMore: (session: Item) => void,
): Row<Item> {
  const [state, title, cause] = [create("span", "pill"), create("button", "name"), create("p", "cause")];
  const [destination, user] = [create("p", "hint destination"), create("p", "user")];
  const cells = [[state], [title, cause], [user, destination], ...more.map((node) => [node])];
  const element = create("tr", "", ...cells.map((children) => create("td", "", ...children)));
  return {
    element,
    show(session) {
      element.onclick = () => open(session);
      setText(state, ...stateOf(session));
      setText(title, shortName(session.title));
      setText(cause, ...causeOf(session));
      setText(destination, shortName(destinationOf(session)));
      setText(user, session.user ?? "");
      showMore(session);
    },
  };
}

function runningRow(open: (session: Session) => void, channelOf: ChannelOf): Row<Session> {
  const [position, rate, ahead] = [gauge("position"), create("span"), gauge("ahead")];
  return row(open, [position.element, rate, ahead.element], (session) => {
    const { bufferedSeconds } = session;
    // Only its player knows these of an HTTP viewing.
    const isStream = session.kind !== "http";
    const share = bufferedSeconds / FULL_SECONDS;
    const { from, to, name } = rangeOf(session, channelOf(session));
    position.show((session.position - from) / (to - from), isStream ? name(session.position) : NOTHING);
    setText(rate, isStream ? bitrate(session.bitrate) : NOTHING);
    if (isOver(session) || !isStream) ahead.show(0, NOTHING);
    else ahead.show(share, `${bufferedSeconds.toFixed(1)} s`, share < 0.25 ? "warn" : "good");
  });
}

function pastRow(open: (session: PastSession) => void): Row<PastSession> {
  const [when, played, stages] = [create("span"), create("span"), create("span", "cause")];
  return row(open, [when, played, stages], ({ startedAt, endedAt = startedAt, playedSeconds, timeline }) => {
    setText(when, `${clockTime(startedAt)} – ${clockTime(endedAt)}`);
    setText(played, timecode(playedSeconds));
    const harmedBy = timeline.troubles.map((stage) => STAGE_NAMES[stage]).join(", ");
    setText(stages, harmedBy || NOTHING, harmedBy ? "warn" : "idle");
  });
}

interface Narrowing {
  /** The value of one of the filter's options. */
  readonly choice?: string;
  readonly only?: readonly [field: "title" | "multiplex", value: string];
}

export function sessionTables(
  open: (session: Session | PastSession) => void,
  changed: () => void,
  channelOf: ChannelOf,
) {
  const search = find<HTMLInputElement>("#search");
  const [filter, pastFilter] = [
    find<HTMLSelectElement>("#sessions select"),
    find<HTMLSelectElement>("#history select"),
  ];
  const chip = find("#only");
  const running = pagedTable<Session>({
    section: find("#sessions"),
    path: "sessions",
    pageSize: 10,
    keyOf: ({ id }) => id,
    createRow: () => runningRow(open, channelOf),
    changed,
  });
  const past = pagedTable<PastSession>({
    section: find("#history"),
    path: "history",
    pageSize: 5,
    keyOf: ({ id, endedAt }) => `${id} ${endedAt}`,
    createRow: () => pastRow(open),
    changed,
  });
  let only: Narrowing["only"];
  const restart = () => {
    chip.hidden = !only;
    setText(chip, only ? `Only ${shortName(only[1])} ✕` : "");
    running.restart();
    past.restart();
  };
  search.oninput = filter.onchange = pastFilter.onchange = restart;
  chip.onclick = () => {
    only = undefined;
    search.focus();
    restart();
  };

  return {
    narrow(to: Narrowing): void {
      search.value = "";
      filter.value = to.choice ?? "";
      only = to.only;
      restart();
      find("#sessions").focus({ preventScroll: true });
      find("#sessions").scrollIntoView({ behavior: "smooth", block: "nearest" });
    },

    showReach({ sessions, seconds }: Stats["history"]): void {
      setText(
        find("#reach"),
        sessions ? `${plural(sessions, "session")}, back to ${clockTime(Date.now() - seconds * 1000)}` : "",
      );
    },

    async refresh(): Promise<void> {
      const text = search.value.trim();
      const [query, pastQuery] = [
        new URLSearchParams(`${filter.value}&sort=trouble`),
        new URLSearchParams(pastFilter.value),
      ];
      for (const one of [query, pastQuery]) one.set("search", text);
      if (only) query.set(...only);
      await running.refresh(query, text || filter.value || only ? "No session matches." : "No sessions.");
      await past.refresh(
        pastQuery,
        text || pastFilter.value ? "No ended session matches." : "No session has ended yet.",
      );
    },
  };
}
