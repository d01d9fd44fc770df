// Where a viewer asks to be: seconds into a title or, in a live one, seconds behind its edge or a time of day.
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Title } from "./title.ts";

const error = "must be seconds, or a time with its zone such as 2030-01-31T20:15:00Z";

export const startSchema = z.union([z.number(), z.iso.datetime({ offset: true, error })], error);

export type Start = z.output<typeof startSchema>;

/** Throws where the title cannot be asked that way. The position may lie beyond either end of a live title. */
export function positionOf(title: Pick<Title, "isLive" | "duration" | "positionAt">, start: Start): Seconds {
  if (typeof start === "number" && start >= 0) return start;
  const behind = typeof start === "number" && title.isLive ? title.duration + start : undefined;
  const position = typeof start === "string" ? title.positionAt?.(Date.parse(start)) : behind;
  if (position !== undefined) return Math.max(0, position);
  const why =
    typeof start === "string"
      ? "The title has no time of day. Give the position in seconds."
      : "Only a live title takes a negative position, which counts back from its live edge.";
  throw new SlicecastError("invalid-request", why);
}
