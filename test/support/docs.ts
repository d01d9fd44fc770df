import { readFileSync } from "node:fs";

/** The fenced examples of a page in docs/, in order, so that what the manual shows is what a test runs. */
export function docExamples(page: string): { language: string; code: string }[] {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8");
  return [...text.matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language = "", code = ""]) => ({ language, code }));
}

export function docExample(page: string, language: string, containing = ""): string {
  const found = docExamples(page).find((example) => example.language === language && example.code.includes(containing));
  if (!found) throw new Error(`docs/${page} has no ${language} example with "${containing}"`);
  return found.code;
}
