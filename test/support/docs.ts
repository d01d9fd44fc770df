import { readFileSync } from "node:fs";

/** A fenced example of a page in docs/, so that what the manual shows is what a test runs. */
export function docExample(page: string, language: string, containing = ""): string {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8");
  const found = [...text.matchAll(/^```(\w*)\n(.*?)^```$/gms)].find(
    ([, fence, code]) => fence === language && code?.includes(containing),
  );
  if (!found?.[2]) throw new Error(`docs/${page} has no ${language} example with "${containing}"`);
  return found[2];
}
