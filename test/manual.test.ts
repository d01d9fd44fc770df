import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { playRequestSchema, sessionSchema } from "../plugin/playout/session/request.ts";

const read = (path) => readFileSync(path, "utf8");
const proseOf = (page) => read(page).replace(/^```.*?^```$/gms, "");
const MANUAL = readdirSync("docs", { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join("docs", name));

/** As GitHub names a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

const missingFrom = (page, names) => names.filter((name) => !read(page).includes(`\`${name}\``));

test("every link leads to a file and a heading that exist", () => {
  const links = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", ...MANUAL].flatMap(linksOf);
  expect(links.length).toBeGreaterThan(100);
  expect(
    links.filter(({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor))),
  ).toEqual([]);
});

test("the README lists every page", () => {
  const listed = linksOf("README.md").map(({ target }) => target);
  expect(MANUAL.filter((page) => !listed.includes(page))).toEqual([]);
});

test("the manual has every field of a request and of a session, and every error code", () => {
  expect(missingFrom("docs/sessions.md", Object.keys(playRequestSchema.shape))).toEqual([]);
  expect(missingFrom("docs/api.md", Object.keys(sessionSchema.shape))).toEqual([]);
  const codes = [...read("adapters/errors.ts").matchAll(/^ {2}\| "(.*)"/gm)].map(([, code]) => code);
  expect(codes).toContain("no-capacity");
  expect(missingFrom("docs/api.md", codes)).toEqual([]);
});
