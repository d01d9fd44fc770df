import { create, find, list, type Row, setText } from "./dom.ts";
import { count, plural, size, timecode } from "./format.ts";
import type { CacheMap, Slice, Title } from "./shapes.ts";

/** From the top of a title's strip, in CSS pixels. */
const BAND = { top: 7, height: 13 };
const [COLDEST, HOTTEST] = [0.01, 10];

/** Heat spans orders of magnitude. That of a slice which has just been prefetched is 1. */
function colourOf(heat: number): string {
  const warmth = Math.min(Math.max(Math.log(heat / COLDEST) / Math.log(HOTTEST / COLDEST), 0), 1) || 0;
  return `oklch(${38 + 48 * warmth}% ${0.11 + 0.06 * warmth} ${275 + 170 * warmth})`;
}

function draw(canvas: HTMLCanvasElement, { slices, playheads, duration }: Title): void {
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const [track, green, blue, white] = ["--raised", "--good", "--accent", "--text"].map((name) =>
    style.getPropertyValue(name),
  );
  const bar = (colour: string | undefined, start: number, end: number, top: number, height: number) => {
    const [left, right] = [Math.round((start / duration) * width), Math.round((end / duration) * width)];
    pen.fillStyle = colour ?? "";
    pen.fillRect(left, top, right - left > 6 ? right - left - 1 : Math.max(right - left, 1), height);
  };
  bar(track, 0, duration, BAND.top, BAND.height);
  // Where slices share a pixel, the hottest shows.
  for (const { start, end, ...slice } of slices.toSorted((a, b) => a.heat - b.heat)) {
    bar(colourOf(slice.heat), start, end, BAND.top, BAND.height);
    if (slice.pinned) bar(blue, start, end, BAND.top + BAND.height + 1, 2);
    if (slice.protected) bar(green, start, end, BAND.top + BAND.height + 4, 2);
  }
  for (const position of playheads) bar(white, position, position, 2, BAND.top + 2);
}

function describe(slice: Slice): string {
  const marks = [slice.protected && "protected", slice.pinned && "pinned"].filter(Boolean);
  const place = `${timecode(slice.start)}–${timecode(slice.end)}`;
  return [place, `heat ${slice.heat.toPrecision(2)}`, size(slice.bytes), ...marks].join(" · ");
}

function titleRow(name: string, choose: (title: string) => void): Row<Title> {
  const [label, canvas, note] = [create("button", "name", name), create("canvas"), create("span", "hint")];
  label.title = name;
  label.onclick = () => choose(name);
  return {
    element: create("li", "", label, canvas, note),
    show(title) {
      setText(note, `${plural(title.playheads.length, "viewer")} · ${size(title.bytes)} · ${timecode(title.duration)}`);
      draw(canvas, title);
      canvas.onpointermove = ({ offsetX }) => {
        const pixel = title.duration / canvas.clientWidth;
        const slice = title.slices.find(
          ({ start, end }) => start <= (offsetX + 2) * pixel && end >= (offsetX - 2) * pixel,
        );
        canvas.title = slice ? describe(slice) : `${timecode(offsetX * pixel)} · not in RAM`;
      };
    },
  };
}

export function heatMap(choose: (title: string) => void): (cache: CacheMap) => void {
  const show = list<Title>(
    find("#heat ol"),
    ({ title }) => title,
    (name) => titleRow(name, choose),
  );
  return ({ titles, titleCount }) => {
    show(titles);
    const some = titles.length < titleCount;
    setText(find("#titles"), some ? `the ${titles.length} most watched of ${count(titleCount)}` : "");
    setText(find("#heat .empty"), titles.length > 0 ? "" : "Nothing is cached yet.");
  };
}
