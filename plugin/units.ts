// Sizes and bit rates as people write them.
import { z } from "zod";

const POWERS = ["", "k", "m", "g", "t"];
const power = (prefix: string | undefined, base: number): number => base ** POWERS.indexOf(prefix?.toLowerCase() ?? "");

function quantity(form: RegExp, scaleOf: (match: RegExpExecArray) => number, example: string) {
  const error = `must be ${example}`;
  return z
    .union([z.number(), z.string()], { error })
    .transform((value) => {
      const match = form.exec(String(value).trim());
      return match ? Math.round(Number(match[1]) * scaleOf(match)) : Number.NaN;
    })
    .pipe(z.int({ error }).positive({ error }));
}

/** `64GB` is decimal. `64GiB` is binary, and so is `64g`, as in nginx and Docker. */
export const sizeSchema = quantity(
  /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i?b|i)?|b)?$/i,
  ([, , prefix, unit]) => power(prefix, unit?.toLowerCase() === "b" ? 1000 : 1024),
  "a size such as 512MiB, 64GB or 64g",
);

export const bitrateSchema = quantity(
  /^(\d+(?:\.\d+)?) ?([kmg])?(?:bps|b\/s|bit\/s)?$/i,
  ([, , prefix]) => power(prefix, 1000),
  "a bit rate such as 3750000 or 3.75M",
);

// Flags, the environment and YAML all deliver text, so every scalar is also read from text.
export const numeric = (schema: z.ZodNumber) =>
  z.preprocess((value: number | string) => (typeof value === "string" && value.trim() ? Number(value) : value), schema);
export const seconds = (min: number, max: number) =>
  numeric(z.number("must be a number of seconds, without a unit").min(min).max(max));
export const whole = (min: number, max: number) => numeric(z.int("must be a whole number").min(min).max(max));
