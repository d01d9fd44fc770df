import { create, find, list, type Row, setText } from "../dom.ts";
import { count } from "../format.ts";

const FIRST_SHOWN = 8;

/** A section with a tile for each item, by name. Until all are asked for, it has the troubled and the most urgent. */
export function tiles<Item extends { name: string; trouble?: object }>(
  selector: string,
  createTile: (label: HTMLElement) => Row<Item>,
  choose: (name: string) => void,
  urgencyOf: (item: Item) => number = () => 0,
): (all: readonly Item[]) => void {
  const section = find(selector);
  const more = find(".more", section);
  const showTiles = list<Item>(
    find("ol", section),
    ({ name }) => name,
    (name) => createTile(Object.assign(create("button", "name", name), { onclick: () => choose(name) })),
  );
  let [latest, showsAll] = [[] as readonly Item[], false];
  const show = (all: readonly Item[]) => {
    latest = all;
    const urgent = all.toSorted((a, b) => Number(!a.trouble) - Number(!b.trouble) || urgencyOf(b) - urgencyOf(a));
    const shown = showsAll ? urgent : urgent.slice(0, FIRST_SHOWN);
    showTiles(shown.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })));
    section.hidden = all.length === 0;
    more.hidden = all.length <= FIRST_SHOWN;
    setText(more, showsAll ? "Show fewer" : `Show all ${count(all.length)}`);
  };
  more.onclick = () => {
    showsAll = !showsAll;
    show(latest);
  };
  return show;
}
