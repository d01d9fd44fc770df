import { create, find, list, type Row, setText } from "../dom.ts";
import { clockTime, count, shortName, speed, timecode } from "../format.ts";
import { STAGE_NAMES } from "../overview/stages.ts";
import type { Timeline, TimelineEntry } from "../shapes.ts";

function wordsOf({ type, position, to = 0, detail = "", stage }: TimelineEntry): string {
  const words: Record<string, string> = {
    started: `Started ${shortName(detail)}`,
    item: `Went on to ${shortName(detail)}`,
    seek: detail ? `A seek to ${timecode(to)} failed. ${detail}` : `Seek to ${timecode(to)}`,
    pause: "Paused",
    resume: "Played",
    scale: to === 1 ? "Normal speed" : `Speed ${speed(to)}`,
    audio: `Audio: ${detail || "none"}`,
    skipped: `Skipped ${detail}`,
    "source-fault": to - position < 1 ? detail : `${detail}, up to ${timecode(to)}`,
    rewound: "Rewound to the start",
    stalled: `Stalled. ${detail}`,
    resumed: "Playing again",
    recovered: "The trouble is over",
    ended: `Ended: ${detail}`,
  };
  return `${stage ? `${STAGE_NAMES[stage]}: ` : ""}${words[type] ?? (detail || type)}`;
}

function entryRow(): Row<TimelineEntry> {
  const [time, position, words] = [create("time", "hint"), create("span", "hint"), create("span")];
  const element = create("li", "", time, position, words);
  return {
    element,
    show(entry) {
      element.dataset.tone = entry.stage ? "bad" : "idle";
      setText(time, clockTime(entry.at));
      setText(position, timecode(entry.position));
      setText(words, wordsOf(entry));
    },
  };
}

/** What has happened in a session, the latest first. */
export function timelineList(section: HTMLElement): (timeline?: Timeline) => void {
  const show = list<[number, TimelineEntry]>(
    find("ol", section),
    ([n]) => String(n),
    () => {
      const { element, show } = entryRow();
      return { element, show: ([, entry]) => show(entry) };
    },
  );
  return ({ entries, omitted } = { entries: [], omitted: 0, troubles: [] }) => {
    section.hidden = entries.length === 0;
    show([...entries.entries()].reverse());
    setText(find(".omitted", section), omitted ? `Left out: ${count(omitted)} older` : "");
  };
}
