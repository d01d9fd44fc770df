// Runs before every test file.
import { chai } from "vitest";

const holdsPattern = (value: unknown): boolean =>
  value instanceof RegExp ||
  ((Array.isArray(value) || value?.constructor === Object) && Object.values(value as object).some(holdsPattern));

// toMatchObject takes a bare regular expression for an object with no fields, which anything matches.
chai.Assertion.overwriteMethod(
  "toMatchObject",
  (original) =>
    function (this: unknown, expected: unknown) {
      if (holdsPattern(expected)) throw new TypeError("This pattern would be ignored: use expect.stringMatching.");
      return original.call(this, expected);
    },
);
