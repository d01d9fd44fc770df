// Our FEC, read by GStreamer's decoder.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { sendWithFec } from "../support/media/fec.ts";
import { synthetic } from "../support/synthetic.ts";

const DECODER = fileURLToPath(new URL("./network/fec-decoder.py", import.meta.url));
const title = synthetic({ duration: 1.5 });

/** Gives the datagrams to GStreamer, and gives what comes out, in the order of their sequence numbers. */
async function decoded(datagrams) {
  const decoding = promisify(execFile)("/usr/bin/python3", [DECODER], { maxBuffer: 64 << 20 });
  decoding.child.stdin.end(datagrams.map(({ flow, bytes }) => `${flow} ${bytes.toString("hex")}\n`).join(""));
  const lines = (await decoding).stdout.trim().split("\n");
  const bySequence = new Map(lines.map((line) => Buffer.from(line, "hex")).map((one) => [one.readUInt16BE(2), one]));
  return [...bySequence].sort(([a], [b]) => a - b).map(([, bytes]) => bytes);
}

test.concurrent.each([
  [10, 10, 0],
  [10, 10, 12],
  [5, 4, 12],
  [20, 5, 0],
])("%ix%i with bursts of %i ms repairs a lost row and single losses", async (columns, rows, minBurstMs) => {
  const sent = await sendWithFec(title, `${columns}x${rows}`, { minBurstMs });
  const media = sent.filter(({ flow }) => flow === 0);
  const matrix = columns * rows;
  // The second and third share a column, so only their rows can bring them back.
  const singles = [3, 2 * matrix + 1, 2 * matrix + 1 + columns, 3 * matrix + 2];
  const lost = [...media.slice(matrix + 2, matrix + 2 + columns), ...singles.map((n) => media[n])];
  const kept = sent.filter((one) => !lost.includes(one));

  const repaired = await decoded(kept);
  expect(Buffer.concat(repaired.map((bytes) => bytes.subarray(12))).equals(title)).toBe(true);
  const headersOf = (list) => list.map((bytes) => bytes.toString("hex", 0, 8));
  expect(headersOf(repaired)).toEqual(headersOf(media.map(({ bytes }) => bytes)));
  expect(await decoded(kept.filter(({ flow }) => flow === 0))).toHaveLength(media.length - lost.length);
});
