import { writeFile } from "node:fs/promises";
import { Command } from "commander";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { HEAT_NAMES } from "../cache/heat/policy.ts";
import { optionsSchema } from "../config.ts";
import { plot } from "../simulation/plot.ts";
import { table } from "../simulation/report.ts";
import { type Outcome, simulate } from "../simulation/simulate.ts";
import { synthesize } from "../simulation/synthetic.ts";
import { readTrace } from "../simulation/trace.ts";
import { MAX_BITRATE } from "../simulation/viewing.ts";
import { bitrateSchema, numeric, seconds, sizeSchema } from "../units.ts";
import { validate } from "../validation.ts";

const MAX_SLOTS = 4_000_000;

const flagsSchema = optionsSchema.pick({ sliceSize: true, protection: true }).extend({
  memory: z.array(sizeSchema),
  heat: z.array(z.enum(HEAT_NAMES)).default(["audience"]),
  warmUp: seconds(0, 1e9).optional(),
  json: z.boolean().optional(),
  plot: z.string().optional(),
  titles: numeric(z.int().min(1).max(1_000_000)).optional(),
  viewers: numeric(z.int().min(1).max(100_000)).optional(),
  bitrate: bitrateSchema.pipe(z.number().min(1000).max(MAX_BITRATE)).prefault("3.75M"),
  skew: numeric(z.number().min(0).max(5)).default(0.8),
  seed: numeric(z.int()).default(1),
});
type Flags = z.output<typeof flagsSchema>;

const collect = (text: string, before: string[] = []) => [...before, ...text.split(",").map((item) => item.trim())];
const wrongUsage = (detail: string) => new SlicecastError("invalid-option", detail);

export function simulateCommand(): Command {
  return new Command("simulate")
    .description("Predict a day's hit ratio and peak origin bit rate, to size memory and the uplink.")
    .argument("[trace]", "a CSV trace, or the log of slicecast serve")
    .requiredOption("--memory <size>", "the cache's size; repeat it or use commas to compare", collect)
    .option("--heat <name>", "audience, frequency or lru; repeat it or use commas (default: audience)", collect)
    .option("--slice-size <size>", "as in serve (default: 8MiB)")
    .option("--protection <seconds>", "as in serve (default: 10)")
    .option("--warm-up <seconds>", "played but not counted (default: 6 hours of a trace of over 12, else none)")
    .option("--json", "print JSON: an object, or an array for several sizes or policies")
    .option("--plot <file.svg>", "also draw the results")
    .optionsGroup("A synthetic day, in place of a trace:")
    .option("--titles <count>", "titles in the library")
    .option("--viewers <count>", "streams at the busiest hour")
    .option("--bitrate <bps>", "of each title (default: 3.75M)")
    .option("--skew <exponent>", "Zipf's exponent of popularity (default: 0.8)")
    .option("--seed <number>", "another seed gives another day (default: 1)")
    .action((path: string | undefined, given: unknown) => run(path, validate(flagsSchema, given, "invalid-option")));
}

async function run(path: string | undefined, flags: Flags): Promise<void> {
  const { sliceSize, protection, warmUp } = flags;
  if (flags.memory.some((memory) => memory < sliceSize || memory / sliceSize > MAX_SLOTS)) {
    throw wrongUsage(
      `--memory must hold from 1 to ${MAX_SLOTS} slices of ${sliceSize} bytes. Write a size such as 64GiB.`,
    );
  }
  const trace = await traceOf(path, flags);
  const outcomes = flags.memory.flatMap((memory) =>
    flags.heat.map((heat) => {
      const outcome = simulate(trace, { memory, heat, sliceSize, protection, warmUp });
      if (outcome.deliveredBytes > 0) return outcome;
      throw wrongUsage(`nothing is played after the warm-up of ${outcome.warmUp} s. Give a shorter --warm-up.`);
    }),
  ) as [Outcome, ...Outcome[]];
  console.log(flags.json ? JSON.stringify(outcomes.length > 1 ? outcomes : outcomes[0], null, 2) : table(outcomes));
  if (!flags.plot) return;
  await writeFile(flags.plot, plot(outcomes)).catch((error: Error) => {
    throw wrongUsage(`--plot cannot be written: ${error.message}`);
  });
}

async function traceOf(path: string | undefined, { titles, viewers, bitrate, skew, seed }: Flags) {
  if (path !== undefined && !titles && !viewers) return readTrace(path);
  if (path === undefined && titles && viewers) return synthesize({ titles, viewers, bitrate, skew, seed });
  throw wrongUsage("give either a trace, or both --titles and --viewers.");
}
