import { call, isMissing, json, sessionPath } from "../api.ts";
import { attempt, dialog, type Fact, facts, find, setText } from "../dom.ts";
import { bitrate, count, size, timecode } from "../format.ts";
import { faultsIn } from "../overview/figures.ts";
import type { PastSession, Session, Timeline } from "../shapes.ts";
import { closePreview, showPreview } from "./preview.ts";
import { seekSlider } from "./seek-slider.ts";
import { timelineList } from "./timeline.ts";
import { type ChannelOf, causeOf, destinationOf, isOver, rangeOf, stateOf } from "./wording.ts";

function factsOf(session: Session): Fact[] {
  const isStream = session.kind !== "http";
  const all: (Fact | false)[] = [
    ["Destination", destinationOf(session)],
    session.user !== undefined && ["User", session.user],
    ["Started", new Date(session.startedAt).toLocaleString("en-GB")],
    session.time !== undefined && ["Broadcast at", new Date(session.time).toLocaleString("en-GB")],
    ["Played", timecode(session.playedSeconds)],
    ["Sent", size(session.sentBytes)],
    isStream && ["Rate", bitrate(session.bitrate)],
    isStream && !isOver(session) && ["Read-ahead", `${session.bufferedSeconds.toFixed(1)} s`],
    isStream && ["Stalls", count(session.underruns)],
    isStream && ["Faults of the source", count(session.sourceFaults ? faultsIn(session.sourceFaults) : 0)],
    session.lostSegments > 0 && ["Lost segments", count(session.lostSegments)],
    session.notes !== undefined && ["Notes", session.notes.join(" ")],
    ["Id", session.id],
  ];
  return all.filter((fact) => fact !== false);
}

interface Options {
  readonly changed: () => void;
  readonly mayWrite: () => boolean;
  readonly channelOf: ChannelOf;
}

/** One session, with its timeline and its controls. */
export function sessionDialog({ changed, mayWrite, channelOf }: Options) {
  const element = dialog("#detail");
  const [controls, confirm] = [find("#controls"), find("#confirm")];
  const [scale, audio] = [find<HTMLSelectElement>("#scale"), find<HTMLFormElement>("#audio")];
  const video = find<HTMLVideoElement>("video", element);
  const showFacts = facts(find("dl", element));
  const showTimeline = timelineList(find("#timeline"));
  const slider = seekSlider(find(".seek", element), (position) => change("PATCH", { position }));
  let shown: Session | undefined;
  /** Nothing more will happen in it, and its last timeline is shown. */
  let isFinal = false;
  /** Counts the changes that are sent and answered. A reading that one has overtaken is out of date. */
  let changes = 0;
  let unanswered = 0;

  function show(session: Session): void {
    shown = session;
    const canControl = mayWrite() && !isOver(session) && session.kind !== "http";
    const hadFocus = element.contains(document.activeElement);
    setText(find("h2", element), session.title);
    setText(find(".pill", element), ...stateOf(session));
    setText(find(".cause", element), ...causeOf(session));
    setText(find("#pause"), session.state === "paused" ? "Resume" : "Pause");
    if (!canControl) confirm.hidden = true;
    controls.hidden = !canControl || !confirm.hidden;
    find(".seek", element).hidden = session.kind === "http";
    if (unanswered === 0) scale.value = String(session.scale || 1);
    slider.show(session.position, rangeOf(session, isOver(session) ? undefined : channelOf(session)), canControl);
    showFacts(factsOf(session));
    if (hadFocus && !canControl && document.activeElement?.closest("#controls, #confirm, .seek"))
      find(".close", element).focus();
  }

  function showUnknown(why: string): void {
    setText(find(".pill", element), "unknown", "idle");
    setText(find(".cause", element), why, "warn");
  }

  /** An answer that comes after the dialog has closed, or moved to another session, is dropped. */
  async function change(method: string, body?: object): Promise<void> {
    if (!shown) return;
    const { id } = shown;
    const turn = ++changes;
    unanswered++;
    await attempt(element, async () => {
      const session = await json<Session>(method, sessionPath(id), body).finally(() => unanswered--);
      if (id === shown?.id && turn === changes++) show(session);
    });
    changed();
  }

  function askToStop(isAsking: boolean): void {
    confirm.hidden = !isAsking;
    controls.hidden = isAsking;
    find(isAsking ? "#keep" : "#stop").focus();
  }

  find("#pause").onclick = () => change("PATCH", { paused: shown?.state !== "paused" });
  scale.onchange = () => change("PATCH", { scale: Number(scale.value) });
  audio.onsubmit = (event) => {
    event.preventDefault();
    void change("PATCH", { audio: find<HTMLInputElement>("input", audio).value.match(/[^\s,]+/g) });
  };
  find("#stop").onclick = () => askToStop(true);
  find("#keep").onclick = () => askToStop(false);
  find("#end").onclick = () => change("DELETE");
  find("#preview").onclick = () =>
    attempt(element, async () => {
      const id = shown?.id ?? "";
      const clip = await call("GET", `${sessionPath(id)}/clip`);
      if (id === shown?.id) await showPreview(video, clip, (message) => setText(find(".error", element), message));
    });
  element.addEventListener("close", () => {
    if (element.open) return;
    shown = undefined;
    slider.reset();
    closePreview(video);
  });

  return {
    open(session: Session | PastSession): void {
      isFinal = "timeline" in session;
      confirm.hidden = true;
      audio.reset();
      show(session);
      showTimeline("timeline" in session ? session.timeline : undefined);
      element.showModal();
      changed();
    },

    /** The edge does not answer, so what is shown may no longer be so. */
    showStale(): void {
      if (shown && !isFinal) showUnknown("The edge does not answer. These figures are old.");
    },

    async refresh(): Promise<void> {
      if (!shown || isFinal) return;
      const [{ id, kind }, turn] = [shown, changes];
      const isCurrent = () => id === shown?.id && !isFinal;
      try {
        const session = await json<Session>("GET", sessionPath(id));
        const timeline = kind === "http" ? undefined : await json<Timeline>("GET", `${sessionPath(id)}/timeline`);
        if (!isCurrent() || turn !== changes) return;
        show(session);
        showTimeline(timeline);
        isFinal = isOver(session);
      } catch (error) {
        if (!isMissing(error)) throw error;
        if (isCurrent()) showUnknown("The edge no longer has this session.");
      }
    },
  };
}
