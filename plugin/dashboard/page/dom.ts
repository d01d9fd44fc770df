export type Tone = "good" | "warn" | "bad" | "idle";

export function find<T extends Element = HTMLElement>(selector: string, within: ParentNode = document): T {
  const found = within.querySelector<T>(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return found;
}

/** Strings become text nodes, so a title is never read as markup. */
export function create<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** Text that has not changed is left alone, so that it stays selected. */
export function setText(element: HTMLElement, text: string, tone?: Tone): void {
  if (element.textContent !== text) element.textContent = text;
  if (tone) element.dataset.tone = tone;
}

export interface Row<Item> {
  readonly element: HTMLElement;
  show(item: Item): void;
}

/** Shows items as children of `parent`. An item keeps its element, and so its focus, from one refresh to the next. */
export function list<Item>(
  parent: Element,
  keyOf: (item: Item) => string,
  createRow: (key: string) => Row<Item>,
): (items: readonly Item[]) => void {
  let rows = new Map<string, Row<Item>>();
  return (items) => {
    const before = rows;
    const focused = document.activeElement;
    const focusedRow = [...parent.children].findIndex((child) => child.contains(focused));
    rows = new Map(items.map(keyOf).map((key) => [key, before.get(key) ?? createRow(key)]));
    for (const [key, row] of before) if (!rows.has(key)) row.element.remove();
    for (const [at, { element }] of [...rows.values()].entries()) {
      if (parent.children[at] !== element) parent.insertBefore(element, parent.children[at] ?? null);
    }
    for (const item of items) rows.get(keyOf(item))?.show(item);
    if (focusedRow < 0 || document.activeElement === focused) return;
    // An element that is moved loses the focus. If its row has gone, the row in its place takes it.
    const heir = (parent.children[focusedRow] ?? parent.lastElementChild)?.querySelector("button");
    const next = focused?.isConnected ? focused : (heir ?? parent.closest("section"));
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  };
}

export type Fact = readonly [name: string, value: string];

export function facts(parent: HTMLDListElement): (items: readonly Fact[]) => void {
  return list<Fact>(
    parent,
    ([name]) => name,
    (name) => {
      const value = create("dd");
      return { element: create("div", "", create("dt", "", name), value), show: ([, text]) => setText(value, text) };
    },
  );
}

export function gauge(className = "") {
  const [meter, label] = [create("span", "meter"), create("span")];
  const show = (share: number, text: string, tone?: Tone) => {
    meter.style.setProperty("--share", `${Math.min(share || 0, 1) * 100}%`);
    if (tone) meter.dataset.tone = tone;
    setText(label, text);
  };
  return { element: create("div", `gauge ${className}`, meter, label), show };
}

export function dialog(selector: string): HTMLDialogElement {
  const element = find<HTMLDialogElement>(selector);
  find(".close", element).onclick = () => element.close();
  element.addEventListener("close", () => {
    setText(find(".error", element), "");
    // The browser gives the focus back to what opened the dialog, but that row may have gone.
    const { activeElement } = document;
    if (!element.open && (activeElement === document.body || element.contains(activeElement))) find("#search").focus();
  });
  return element;
}

/** Runs what the operator asked for, and says in `within` why it failed, if it did. */
export async function attempt(within: Element, action: () => Promise<unknown>): Promise<void> {
  const message = find(".error", within);
  setText(message, "");
  await action().catch((error: Error) => error.name === "AbortError" || setText(message, error.message));
}
