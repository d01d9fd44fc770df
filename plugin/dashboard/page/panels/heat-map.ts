import { create, find, list, type Row, setText } from "../dom.ts";
import { count, percent, plural, shortName, size, timecode } from "../format.ts";
import type { CacheMap, Slice, Title } from "../shapes.ts";

/** From the top of a title's strip, in CSS pixels. */
const BAND = { top: 7, height: 13 };
const [COLDEST, HOTTEST] = [0.01, 10];

/** Heat spans orders of magnitude. That of a slice which has just been prefetched is 1. */
function colourOf(heat: number): string {
  const warmth = Math.min(Math.max(Math.log(heat / COLDEST) / Math.log(HOTTEST / COLDEST), 0), 1) || 0;
  return `oklch(${38 + 48 * warmth}% ${0.11 + 0.06 * warmth} ${275 + 170 * warmth})`;
}

function draw(canvas: HTMLCanvasElement, { slices, playheads, duration }: Title, chosen?: Slice): void {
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
  for (const slice of slices.toSorted((a, b) => a.heat - b.heat))
    for (const [start, end] of slice.cached) {
      bar(colourOf(slice.heat), start, end, BAND.top, BAND.height);
      if (slice.pinned) bar(blue, start, end, BAND.top + BAND.height + 1, 2);
      if (slice.protected) bar(green, start, end, BAND.top + BAND.height + 4, 2);
    }
  if (chosen) bar(white, chosen.start, chosen.end, BAND.top + BAND.height - 3, 3);
  for (const position of playheads) bar(white, position, position, 2, BAND.top + 2);
}

function describe(slice: Slice, { isTimed, duration }: Title): string {
  const marks = [slice.protected && "protected", slice.pinned && "pinned"].filter(Boolean);
  const place = [slice.start, slice.end].map((at) => (isTimed ? timecode(at) : percent(at / duration))).join("–");
  return [place, `heat ${slice.heat.toPrecision(2)}`, size(slice.bytes), ...marks].join(" · ");
}

const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };
const keyOf = ({ object, index }: Slice): string => `${index} ${object}`;

/** A title's strip. A mouse, a finger or the arrow keys choose the slice whose figures it shows. */
function titleRow(name: string, choose: (title: string) => void): Row<Title> {
  const [label, canvas, note] = [create("button", "name", shortName(name)), create("canvas"), create("span", "hint")];
  const caption = create("output", "caption");
  let title: Title | undefined;
  let chosen: string | undefined;
  let otherwise = "";
  const show = () => {
    if (!title) return;
    const slice = title.slices.find((one) => keyOf(one) === chosen);
    draw(canvas, title, slice);
    setText(caption, slice ? describe(slice, title) : otherwise);
  };
  const point = (slice: Slice | undefined, text = "") => {
    [chosen, otherwise] = [slice && keyOf(slice), text];
    show();
  };
  label.onclick = () => choose(name);
  canvas.tabIndex = 0;
  canvas.role = "group";
  canvas.ariaLabel = `Slices of ${name}. The arrow keys go through them.`;
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX }) => {
    const pixel = (title?.duration ?? 0) / canvas.clientWidth;
    const isUnder = ([start, end]: Slice["cached"][number]) =>
      start <= (offsetX + 2) * pixel && end >= (offsetX - 2) * pixel;
    point(
      title?.slices.find(({ cached }) => cached.some(isUnder)),
      title?.isTimed ? `${timecode(offsetX * pixel)} · not in RAM` : "Not in RAM",
    );
  };
  canvas.onpointerleave = ({ pointerType }) => pointerType === "mouse" && point(undefined);
  canvas.onfocus = () => caption.textContent || point(title?.slices[0]);
  canvas.onblur = () => point(undefined);
  canvas.onkeydown = (event) => {
    const [step, slices = []] = [KEY_STEPS[event.key], title?.slices];
    if (!step) return;
    event.preventDefault();
    const at = slices.findIndex((one) => keyOf(one) === chosen) + step;
    point(slices[Math.min(Math.max(at, 0), slices.length - 1)]);
  };
  return {
    element: create("li", "", label, create("div", "strip", canvas, caption), note),
    show(latest) {
      title = latest;
      const figures = [plural(latest.playheads.length, "viewer"), size(latest.bytes)];
      setText(note, [...figures, ...(latest.isTimed ? [timecode(Math.round(latest.duration))] : [])].join(" · "));
      show();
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
