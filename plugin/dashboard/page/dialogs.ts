import { call, json, Refusal, sessionPath } from "./api.ts";
import { attempt, facts, find, setText } from "./dom.ts";
import { bitrate, count, size, timecode } from "./format.ts";
import { closePreview, showPreview } from "./preview.ts";
import { causeOf, isOver } from "./sessions.ts";
import type { Session } from "./shapes.ts";

function dialog(selector: string): HTMLDialogElement {
  const element = find<HTMLDialogElement>(selector);
  find(".close", element).onclick = () => element.close();
  element.addEventListener("close", () => setText(find(".error", element), ""));
  return element;
}

export function startDialog(changed: () => void): void {
  const element = dialog("#start");
  const form = find<HTMLFormElement>("form", element);
  const submit = find<HTMLButtonElement>("[type=submit]", form);
  find("#new").onclick = () => element.showModal();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const { title, destination, start, loop } = Object.fromEntries(new FormData(form));
    submit.disabled = true;
    await attempt(element, async () => {
      const request = { title, destination: String(destination).trim(), loop: Boolean(loop) };
      await call("POST", "sessions", start ? { ...request, start: Number(start) } : request);
      element.close();
      changed();
    });
    submit.disabled = false;
  };
}

/** One session, with its controls. */
export function sessionDialog(changed: () => void) {
  const element = dialog("#detail");
  const slider = find<HTMLInputElement>("input", element);
  const video = find<HTMLVideoElement>("video", element);
  const showFacts = facts(find("dl", element));
  let shown: Session | undefined;
  let dragging = false;

  const showPosition = () => {
    setText(find("output", element), `${timecode(slider.valueAsNumber)} / ${timecode(Number(slider.max))}`);
  };

  function show(session: Session): void {
    shown = session;
    setText(find("h2", element), session.title);
    setText(find(".cause", element), ...causeOf(session));
    setText(find("#pause"), session.state === "paused" ? "Resume" : "Pause");
    for (const control of element.querySelectorAll<HTMLButtonElement>("input, .actions button")) {
      control.disabled = isOver(session);
    }
    slider.max = String(session.duration);
    if (!dragging) slider.value = String(session.position);
    showPosition();
    showFacts([
      ["State", session.state],
      ["Destination", session.destination],
      ["Rate", bitrate(session.bitrate)],
      ["Read-ahead", `${session.bufferedSeconds.toFixed(1)} s`],
      ["Underruns", count(session.underruns)],
      ["Lost segments", count(session.lostSegments)],
      ["Sent", size(session.sentBytes)],
      ["Started", new Date(session.startedAt).toLocaleString()],
      ["Id", session.id],
    ]);
  }

  /** An answer that comes after the dialog has closed, or moved to another session, is dropped. */
  async function ask(method: string, body?: object): Promise<void> {
    if (!shown) return;
    const session = await json<Session>(method, sessionPath(shown.id), body);
    if (session.id === shown?.id) show(session);
  }
  const change = (method: string, body?: object) => attempt(element, () => ask(method, body)).then(changed);

  slider.oninput = () => {
    dragging = true;
    showPosition();
  };
  slider.onchange = async () => {
    await change("PATCH", { position: slider.valueAsNumber });
    dragging = false;
  };
  find("#pause").onclick = () => change("PATCH", { paused: shown?.state !== "paused" });
  find("#stop").onclick = () => change("DELETE");
  find("#preview").onclick = () =>
    attempt(element, async () => {
      const id = shown?.id ?? "";
      const clip = await (await call("GET", `${sessionPath(id)}/clip`)).arrayBuffer();
      if (id === shown?.id) await showPreview(video, new Uint8Array(clip));
    });
  video.onerror = () => {
    closePreview(video);
    setText(find(".error", element), "This browser cannot decode the title at this position.");
  };
  element.addEventListener("close", () => {
    if (element.open) return;
    shown = undefined;
    closePreview(video);
  });

  return {
    open(session: Session): void {
      dragging = false;
      show(session);
      element.showModal();
    },
    refresh: (): Promise<void> =>
      ask("GET").catch((error) => {
        // The edge forgets a session a minute after its end.
        if (!(error instanceof Refusal && error.status === 404)) throw error;
        element.close();
      }),
  };
}
