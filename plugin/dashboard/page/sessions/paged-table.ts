import { call } from "../api.ts";
import { find, list, type Row, setText } from "../dom.ts";
import { count } from "../format.ts";

interface Options<Item> {
  readonly section: HTMLElement;
  readonly path: string;
  readonly pageSize: number;
  readonly keyOf: (item: Item) => string;
  readonly createRow: () => Row<Item>;
  /** Called when another page is wanted. */
  readonly changed: () => void;
}

/** The edge searches, sorts and pages, so a refresh costs it one page however many sessions it has. */
export function pagedTable<Item>({ section, path, pageSize, keyOf, createRow, changed }: Options<Item>) {
  const [previous, next] = [find(".previous", section), find(".next", section)];
  const show = list<Item>(find("tbody", section), keyOf, createRow);
  let offset = 0;
  const goTo = (to: number) => {
    offset = Math.max(to, 0);
    changed();
  };
  // A button that is really disabled would lose the focus.
  previous.onclick = () => previous.ariaDisabled === "true" || goTo(offset - pageSize);
  next.onclick = () => next.ariaDisabled === "true" || goTo(offset + pageSize);

  return {
    restart: () => goTo(0),

    async refresh(query: URLSearchParams, ifNone: string): Promise<void> {
      const from = offset;
      const response = await call("GET", `${path}?${query}&limit=${pageSize}&offset=${from}`);
      const items: Item[] = await response.json();
      const total = Number(response.headers.get("x-total-count"));
      if (from > 0 && items.length === 0) return goTo(Math.floor((total - 1) / pageSize) * pageSize);
      show(items);
      previous.ariaDisabled = String(from === 0);
      next.ariaDisabled = String(from + pageSize >= total);
      find("table", section).hidden = total === 0;
      setText(
        find(".range", section),
        total ? `${count(from + 1)}–${count(from + items.length)} of ${count(total)}` : "",
      );
      setText(find(".empty", section), total ? "" : ifNone);
    },
  };
}
