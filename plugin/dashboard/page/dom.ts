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
    rows = new Map(items.map(keyOf).map((key) => [key, before.get(key) ?? createRow(key)]));
    for (const [key, row] of before) if (!rows.has(key)) row.element.remove();
    for (const [at, { element }] of [...rows.values()].entries()) {
      if (parent.children[at] !== element) parent.insertBefore(element, parent.children[at] ?? null);
    }
    for (const item of items) rows.get(keyOf(item))?.show(item);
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

/** Runs what the operator asked for, and says in `within` why it failed, if it did. */
export async function attempt(within: Element, action: () => Promise<unknown>): Promise<void> {
  const message = find(".error", within);
  setText(message, "");
  await action().catch((error: Error) => error.name === "AbortError" || setText(message, error.message));
}
