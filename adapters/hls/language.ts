import { iso6392BTo1 } from "iso-639-2/2b-to-1.js";
import { iso6392TTo1 } from "iso-639-2/2t-to-1.js";

/** Where a language has two codes, the one that MP4 uses. */
const THREE_LETTERS = new Map(Object.entries({ ...iso6392BTo1, ...iso6392TTo1 }).map(([three, two]) => [two, three]));

/** The ISO 639-2 code that a PMT needs, for a playlist's language tag such as en-GB. */
export function languageOf(tag: string | undefined): string | undefined {
  const code = /^[a-z]{2,3}(?![a-z])/.exec(tag?.trim().toLowerCase() ?? "")?.[0];
  return code?.length === 2 ? THREE_LETTERS.get(code) : code;
}
