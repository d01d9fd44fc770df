import { call, isMissing, json, NoAnswer, sessionPath } from "../api.ts";
import { attempt, create, dialog, find, list, setText } from "../dom.ts";
import { shortName } from "../format.ts";
import type { Multiplex, Session } from "../shapes.ts";
import { requestOf } from "./request-form.ts";
import { destinationOf } from "./wording.ts";

/** Together they outlast the edge's own wait for a title. */
const MOST_TRIES = 4;
const NOTICE_MS = 10_000;

/** `randomUUID` needs a secure context, which an edge on a plain LAN is not. */
const newId = (): string =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** A request whose outcome is not known yet. Sent again under its id, it cannot start a second session. */
interface Start {
  readonly id: string;
  readonly request: object;
  isCancelled: boolean;
}

export function startDialog(changed: () => void) {
  const element = dialog("#start");
  const form = find<HTMLFormElement>("form", element);
  const [submit, progress, notice] = [find("[type=submit]", form), find(".progress", form), find("#notice")];
  const [multiplex, destination] = [
    find<HTMLSelectElement>("[name=multiplex]"),
    find<HTMLInputElement>("[name=destination]"),
  ];
  let unsettled: Start | undefined;
  let noticeTimer: number | undefined;

  function tell(text: string, tone: "good" | "warn" | "idle"): void {
    setText(notice, text, tone);
    clearTimeout(noticeTimer);
    if (tone !== "warn") noticeTimer = setTimeout(() => setText(notice, ""), NOTICE_MS);
  }

  function setBusy(text: string): void {
    setText(progress, text);
    submit.ariaDisabled = String(text !== "");
  }

  function showChoice(): void {
    destination.disabled = multiplex.value !== "";
  }

  async function stop({ id }: Start): Promise<void> {
    await call("DELETE", sessionPath(id)).then(
      () => tell("The start was cancelled.", "idle"),
      (error: Error) =>
        isMissing(error) || tell(`Session ${id} may have started, and could not be stopped. ${error.message}`, "warn"),
    );
    changed();
  }

  async function post(start: Start): Promise<Session> {
    for (let tries = 1; ; tries++) {
      try {
        return await json<Session>("POST", "sessions", { ...start.request, id: start.id });
      } catch (error) {
        if (!(error instanceof NoAnswer && error.isTimeout) || tries === MOST_TRIES || start.isCancelled) throw error;
        setBusy("The answer is slow. Still opening the title…");
      }
    }
  }

  async function run(start: Start): Promise<void> {
    const outcome = await post(start).catch((error: Error) => error);
    // The cancellation may have reached the edge before the request did.
    if (start.isCancelled) return outcome instanceof Error ? undefined : stop(start);
    setBusy("");
    if (outcome instanceof NoAnswer)
      throw new Error(`${outcome.message} The session may have started. Start asks again, and cannot start it twice.`);
    unsettled = undefined;
    if (outcome instanceof Error) throw outcome;
    form.reset();
    find("#items").replaceChildren();
    showChoice();
    element.close();
    tell(`Started ${shortName(outcome.title)} on ${destinationOf(outcome)}.`, "good");
    changed();
  }

  function cancel(): void {
    const start = unsettled;
    unsettled = undefined;
    setBusy("");
    if (!start) return;
    start.isCancelled = true;
    void stop(start);
  }

  find("#new").onclick = () => element.showModal();
  multiplex.onchange = showChoice;
  find("#add").onclick = () => {
    find("#items").append(find<HTMLTemplateElement>("template", form).content.cloneNode(true));
    find("#items > :last-child input").focus();
  };
  element.addEventListener("close", cancel);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    const request = requestOf(form);
    if (JSON.stringify(request) !== JSON.stringify(unsettled?.request)) cancel();
    unsettled ??= { id: newId(), request, isCancelled: false };
    const start = unsettled;
    setBusy("Opening the title…");
    void attempt(element, () => run(start));
  };

  const showOptions = list<string>(
    multiplex,
    (name) => name,
    (name) => ({ element: Object.assign(create("option", "", name || "None"), { value: name }), show() {} }),
  );
  return {
    offer(multiplexes: readonly Multiplex[]): void {
      showOptions(["", ...multiplexes.map(({ name }) => name)]);
      find("#multiplex").hidden = multiplexes.length === 0;
      showChoice();
    },
  };
}
