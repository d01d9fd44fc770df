import { find, setText } from "../dom.ts";
import type { Range } from "./wording.ts";

/** A seek lands on the keyframe before its goal, so a step must be longer than a GOP. */
const KEY_SECONDS: Record<string, number> = {
  ArrowRight: 10,
  ArrowUp: 10,
  ArrowLeft: -10,
  ArrowDown: -10,
  PageUp: 60,
  PageDown: -60,
};
/** Keys that are pressed within this long make one seek. */
const KEYS_TOGETHER_MS = 300;

/** It follows the viewer, except while the operator holds it or a seek is under way. */
export function seekSlider(within: Element, seek: (position: number) => Promise<unknown>) {
  const [slider, label] = [find<HTMLInputElement>("input", within), find("output", within)];
  let position = 0;
  let range: Range | undefined;
  let isHeld = false;
  let seeks = 0;
  let keys: number | undefined;
  /** The last step forward, if it led back to where it began. The next goes on from there. */
  let fruitless: number | undefined;

  const show = () => {
    if (!isHeld && seeks === 0 && keys === undefined) slider.value = String(position);
    slider.ariaValueText = range?.name(slider.valueAsNumber) ?? "";
    setText(label, slider.ariaValueText);
  };
  const send = async () => {
    const [from, goal] = [position, slider.valueAsNumber];
    keys = undefined;
    isHeld = false;
    seeks++;
    await seek(goal);
    seeks--;
    fruitless = goal > from && position <= from ? goal : undefined;
    show();
  };

  slider.onchange = send;
  slider.oninput = slider.onpointerdown = () => {
    isHeld = true;
    show();
  };
  // A drag that ends where it began makes no `change`. One that does makes it in this turn.
  for (const type of ["pointerup", "pointercancel"])
    addEventListener(type, () =>
      setTimeout(() => {
        isHeld = false;
        show();
      }),
    );
  slider.onkeydown = (event) => {
    const step = KEY_SECONDS[event.key];
    if (!step) return;
    event.preventDefault();
    slider.value = String(Math.max(slider.valueAsNumber, step > 0 ? (fruitless ?? 0) : 0) + step);
    clearTimeout(keys);
    keys = setTimeout(send, KEYS_TOGETHER_MS);
    show();
  };

  return {
    show(at: number, within: Range, isEnabled: boolean): void {
      [position, range] = [at, within];
      slider.min = within.from.toFixed(1);
      slider.max = String(within.to);
      slider.disabled = !isEnabled;
      show();
    },
    /** Drops a seek that has not been sent, so that it cannot reach another session. */
    reset(): void {
      clearTimeout(keys);
      keys = fruitless = undefined;
    },
  };
}
