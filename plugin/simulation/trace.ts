import { once } from "node:events";
import { createReadStream } from "node:fs";
import { SlicecastError } from "../../adapters/errors.ts";
import { COLUMNS, delimiterOf, readCsv } from "./csv.ts";
import { readSessionLog } from "./session-log.ts";
import type { Viewing } from "./viewing.ts";

/** Reads a CSV trace or, where there is no such header, an edge's log. The file may be a pipe. */
export async function readTrace(path: string): Promise<Viewing[]> {
  const input = createReadStream(path);
  await once(input, "readable").catch((error: Error) => {
    throw new SlicecastError("invalid-trace", `cannot read ${path}: ${error.message}`);
  });
  const head: Buffer | null = input.read();
  if (!head) throw new SlicecastError("invalid-trace", `${path} is empty.`);
  input.unshift(head);
  const delimiter = delimiterOf(head);
  const trace = await (delimiter ? readCsv(input, delimiter) : readSessionLog(input));
  if (trace.length > 0) return trace;
  const expected = `Expected CSV with the columns ${COLUMNS.join(", ")}, or the log of slicecast serve.`;
  throw new SlicecastError(
    "invalid-trace",
    `${path} has no viewings. ${delimiter ? "Add rows under its header." : expected}`,
  );
}
