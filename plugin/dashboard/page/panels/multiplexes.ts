import { create, gauge, type Row, setText } from "../dom.ts";
import { bitrate, percent, plural } from "../format.ts";
import type { Multiplex } from "../shapes.ts";
import { tiles } from "./tiles.ts";

const NEARLY_FULL = 0.9;

const fillOf = (multiplex: Multiplex): number => multiplex.bookedBitrate / multiplex.bitrate;

function tile(label: HTMLElement): Row<Multiplex> {
  const [programs, fill, note, cause] = [create("span", "hint"), gauge(), create("p", "hint"), create("p", "cause")];
  return {
    element: create("li", "", create("div", "bar", label, programs), fill.element, note, cause),
    show(multiplex) {
      const share = fillOf(multiplex);
      setText(programs, plural(multiplex.programs, "programme"));
      fill.show(share, `${percent(share)} of ${bitrate(multiplex.bitrate)}`, share > NEARLY_FULL ? "warn" : "good");
      setText(note, multiplex.destination);
      setText(cause, multiplex.trouble?.detail ?? "", "bad");
    },
  };
}

/** How much of each carrier is booked. */
export const multiplexes = (choose: (name: string) => void) => tiles("#multiplexes", tile, choose, fillOf);
