import fc from "fast-check";
import { expect, test } from "vitest";
import { keyOfPath, keyOfTitle, titleOfKey } from "../../../adapters/origins/keys.ts";

test.for([
  "",
  "..",
  "../a.ts",
  "a/../../b.ts",
  "./a.ts",
  "%2e%2e/a.ts",
  ".%2E/a.ts",
  "%252e%252e/a.ts",
  "..%252fa.ts",
  "..;x/a.ts",
  "..%2fa.ts",
  "a%2Fb.ts",
  "..\\a.ts",
  "..%5ca.ts",
  "/host/a.ts",
  "//host/a.ts",
  "http://host/a.ts",
  "url http://host/a.ts",
  "folder/",
  "a%00.ts",
  "a\r\nHost: b",
  "a.ts#b",
  "a".repeat(5000),
])("the path trick number %# is refused", (path) => {
  expect(() => keyOfPath(path)).toThrow(/^title-not-allowed/);
});

test("an honest path is left as the bytes it was", () => {
  for (const path of ["a..b/...ts", "%e7%94%B5.ts", "\xe7\x94\xb5.ts", "100%.ts", "a.ts?next=../b//c"]) {
    expect(keyOfPath(path)).toBe(path);
  }
});

test("a title is plain text", () => {
  expect(keyOfTitle("电影/#2 100%?.ts")).toBe("%E7%94%B5%E5%BD%B1/%232%20100%25%3F.ts");
});

test("any text is refused, or gives a key that stays under the base and reads back as that text", () => {
  const unit = fc.oneof(
    fc.constantFrom(..."./\\%2eEfF?#;: @", "..", "\ud800"),
    fc.string({ unit: "binary", maxLength: 1 }),
  );
  const holds = (title) => {
    let key;
    try {
      key = keyOfTitle(title);
    } catch (error) {
      return error.code === "title-not-allowed";
    }
    return titleOfKey(key) === title && new URL(`http://origin/vod/${key}`).pathname === `/vod/${key}`;
  };
  fc.assert(fc.property(fc.string({ unit }), holds), { seed: 7, numRuns: 3000 });
});
