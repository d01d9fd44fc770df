import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import { SlicecastError } from "../adapters/errors.ts";

const MAX_ISSUES = 5;
const MAX_NAME = 64;

/** The known name that `name` is probably a misspelling of. */
function suggest(name: string, known: string[]): string | undefined {
  const plain = (text: string) => text.toLowerCase().replace(/[^a-z]/g, "");
  const candidates = known.map(plain);
  const best = closest(plain(name), candidates);
  if (!best) return undefined;
  // Two edits turn any short name into any other.
  const most = Math.min(Math.max(2, best.length / 3), Math.min(best.length, plain(name).length) / 2);
  return distance(plain(name), best) <= most ? known[candidates.indexOf(best)] : undefined;
}

const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "invalid_type" && issue.input === undefined) return "is required";
  if (issue.code !== "unrecognized_keys") return undefined;
  const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
  return issue.keys
    .slice(0, MAX_ISSUES)
    .map((key) => {
      const name = key.slice(0, MAX_NAME);
      const meant = suggest(name, known);
      return `${JSON.stringify(name)} is unknown. ${meant ? `Did you mean "${meant}"?` : `Known: ${known.join(", ")}.`}`;
    })
    .join(" ");
};

/** Parses `input`, or throws one error that names each wrong field. Values may be secrets, so none is repeated. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  code: "invalid-option" | "invalid-request",
): z.output<Schema> {
  const result = schema.safeParse(input, { error: wording });
  if (result.success) return result.data;
  // A misspelt name comes first, because it explains a missing one.
  const issues = result.error.issues
    .toSorted((a, b) => Number(b.code === "unrecognized_keys") - Number(a.code === "unrecognized_keys"))
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message));
  throw new SlicecastError(code, issues.join("; "));
}
