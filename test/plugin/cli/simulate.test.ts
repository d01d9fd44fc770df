import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { simulateCommand } from "../../../plugin/cli/simulate.ts";
import { docExample } from "../../support/docs.ts";
import { runCli, spawnCli } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";

const SMALL_DAY = ["--titles", "40", "--viewers", "10"];
const simulate = (...args) => runCli(["simulate", ...args]);
const manualTrace = () => join(scratchFolder({ "t.csv": docExample("cache.md", "csv") }), "t.csv");

test("one size and one policy give one JSON object", async () => {
  const { code, stdout } = await simulate(manualTrace(), "--memory", "1GiB", "--json");
  expect(code).toBe(0);
  // 1,260 s are played. The film's first 600 s and its prefetch are 34 slices, and the news is 4.
  expect(JSON.parse(stdout)).toMatchObject({ heat: "audience", deliveredBytes: 590_625_000, originBytes: 38 << 23 });
});

test("several give a table, and a plot with a line for each policy and measure", async () => {
  const plot = join(scratchFolder(), "plot.svg");
  const { stdout } = await simulate(
    ...SMALL_DAY,
    "--memory",
    "16MiB,1GiB",
    "--heat",
    "lru",
    "--heat",
    "audience",
    "--plot",
    plot,
  );
  const rows = [...stdout.matchAll(/^ *(\d+ [MG]iB\*?) +(\w+) +-?[\d.]+% .* Mb\/s$/gm)].map((row) =>
    row.slice(1).join(" "),
  );
  expect(rows).toEqual(["16 MiB* lru", "16 MiB* audience", "1 GiB lru", "1 GiB audience"]);
  expect(readFileSync(plot, "utf8").match(/<polyline points="\d+,\d+ \d+,\d+"/g)).toHaveLength(4);
});

test.each([
  [["--memory", "1GiB"], /^invalid-option: give either a trace, or both --titles and --viewers/],
  [[...SMALL_DAY, "--memory", "64"], /^invalid-option: --memory must hold/],
  [[...SMALL_DAY, "--memory", "1GiB", "--heat", "hot"], /^invalid-option: heat.*audience/],
  [[...SMALL_DAY, "--memory", "1GiB", "--warm-up", "90000"], /^invalid-option: .*shorter --warm-up/],
  [["no-such-trace.csv", "--memory", "1GiB"], /^invalid-trace: cannot read no-such-trace.csv/],
])("%j is refused with its cause", async (args, cause) => {
  await expect(simulateCommand().parseAsync(args, { from: "user" })).rejects.toThrow(cause);
});

test("a reader that has gone, as `head` goes, is no failure", async () => {
  const { child, exited } = spawnCli(["simulate", manualTrace(), "--memory", "1GiB"]);
  child.stdout.destroy();
  expect(await exited).toMatchObject({ code: 0, stderr: "" });
});
