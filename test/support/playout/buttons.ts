import fc from "fast-check";
import type { Session } from "../../../plugin/playout/session/session.ts";
import type { Deck } from "./deck.ts";

const button = fc.oneof(
  { weight: 3, arbitrary: fc.record({ seek: fc.nat(1000).map((n) => n / 1000), item: fc.nat(3) }) },
  { weight: 2, arbitrary: fc.constant("pause" as const) },
  { weight: 3, arbitrary: fc.constant("resume" as const) },
  { weight: 2, arbitrary: fc.record({ scale: fc.constantFrom(-64, -8, -2, -0.5, 0.5, 2, 4, 16, 64) }) },
  { weight: 2, arbitrary: fc.constant({ scale: 1 }) },
);

/** Buttons of a remote control, each with the seconds until the next. */
export const presses = (most: number) =>
  fc.array(fc.tuple(button, fc.constantFrom(0, 0.02, 0.1, 0.3, 0.75, 1.5, 3)), {
    minLength: most / 2,
    maxLength: most,
  });

export async function press(
  deck: Deck,
  session: Session,
  buttons: ReturnType<typeof presses> extends fc.Arbitrary<infer T> ? T : never,
) {
  for (const [pressed, wait] of buttons) {
    if (typeof pressed === "string") await session[pressed]();
    else if ("scale" in pressed) await session.setScale(pressed.scale);
    else {
      const item = pressed.item % session.durations.length;
      await session.seek(pressed.seek * session.durations[item], item);
    }
    await deck.run(wait);
  }
}
