import { once } from "node:events";
import { access, constants, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { SlicecastError } from "../../adapters/errors.ts";
import { noErrors } from "../analysis/checks/faults.ts";
import { analyseFile, analyseUrl, type InputOptions } from "../analysis/inputs.ts";
import { summary } from "../analysis/output/summary.ts";
import type { Analysis, Check } from "../analysis/report.ts";
import { type Criterion, type Judged, judge, parseCriteria } from "../analysis/verdict.ts";

export interface ReportOptions {
  readonly failOn?: Criterion[];
  readonly ignore?: Criterion[];
  readonly thirdPriority?: boolean;
  readonly json?: boolean;
  readonly junit?: string;
  readonly html?: string;
}

type Options = ReportOptions & InputOptions & { readonly streams?: number; readonly portSpeed?: string };

const JOB_FAILED = 1;
const STREAM_FAILED = 3;
/** In seconds. A script or a person needs a moment to stop the analyser once the sender is done. */
const SIGNAL_DELAY = 5;
const MOST_STREAMS = 4096;
/** Node's timers go no further than 24.8 days. */
const MOST_SECONDS = 2_000_000;

function seconds(text: string): number {
  if (Number(text) > 0 && Number(text) <= MOST_SECONDS) return Number(text);
  throw new InvalidArgumentError(`It must be seconds, above 0 and up to ${MOST_SECONDS}.`);
}

function streams(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MOST_STREAMS) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${MOST_STREAMS}.`);
}

const criteria = (list: string, before: Criterion[] = []) => [...before, ...parseCriteria(list)];

const unwritable = (path: string) => (cause: Error) => {
  throw new SlicecastError("invalid-option", `${path} cannot be written: ${cause.message}`);
};

/** The flags of `publish`, but for `--json`. */
export function addReportOptions(command: Command): Command {
  return command
    .option(
      "--fail-on <list>",
      "checks that fail the stream: 1, 2, 3, 1.4, 2.3a, loss, all, none (default: 1)",
      criteria,
    )
    .option("--ignore <list>", "checks that never fail it", criteria)
    .option("--third-priority", "also check the decoder's buffers, the NIT, SDT and TDT; --fail-on 3 or all implies it")
    .option("--junit <file>", "also write JUnit XML")
    .option("--html <file>", "also write one HTML page, with plots")
    .hook("preAction", async () => {
      const { junit, html, failOn, ignore } = command.opts<ReportOptions>();
      const failsOnThird = failOn?.some((check) => check.startsWith("3") && !ignore?.includes(check));
      if (failsOnThird) command.setOptionValue("thirdPriority", true);
      // A wrong path must not come to light only after hours of listening.
      for (const path of [junit, html]) if (path) await access(dirname(path), constants.W_OK).catch(unwritable(path));
    });
}

function jsonOf(all: readonly Judged[]): object | undefined {
  if (all.length === 1) return all[0];
  const errors = noErrors();
  for (const check of Object.keys(errors) as Check[]) for (const one of all) errors[check] += one.errors[check];
  return { errors, streams: all };
}

/** Judges the analyses, prints and writes the reports, and sets the exit code. */
export async function publish(analyses: readonly Analysis[], options: ReportOptions): Promise<void> {
  const all = analyses.map((analysis) => judge(analysis, options));
  console.log(options.json ? JSON.stringify(jsonOf(all)) : summary(all));
  if (options.junit) {
    const { junit } = await import("../analysis/output/junit.ts");
    await writeFile(options.junit, junit(all)).catch(unwritable(options.junit));
  }
  if (options.html) {
    const { page } = await import("../analysis/output/page.ts");
    await writeFile(options.html, page(all)).catch(unwritable(options.html));
  }
  if (all.some(({ verdict }) => verdict === "failed")) process.exitCode = STREAM_FAILED;
  else if (all.some(({ verdict }) => verdict === "inconclusive")) process.exitCode ||= JOB_FAILED;
}

async function listen(input: string, options: Options, signal: AbortSignal): Promise<Analysis[]> {
  const { formatDestination, parseDestination } = await import("../../adapters/destination.ts");
  const { bitrateSchema } = await import("../units.ts");
  const { validate } = await import("../validation.ts");
  const { steppedPorts } = await import("./ports.ts");
  const { watchStreams } = await import("../analysis/live.ts");
  const first = parseDestination(input);
  const fec = options.fec || first.fec !== undefined;
  const addresses = steppedPorts({ ...first, fec }, options.streams ?? 1).map((port) => ({ ...first, port }));
  const lastPort = addresses.at(-1)?.port ?? first.port;
  const portSpeed = validate(bitrateSchema.optional(), options.portSpeed, "invalid-option");
  const watch = watchStreams(addresses, { ...options, fec, portSpeed });
  const ports = lastPort > first.port ? ` to port ${lastPort}` : "";
  const until = options.duration ? `for ${options.duration} s` : "until Ctrl-C";
  console.error(`listening on ${formatDestination(first)}${ports} ${until}`);
  if (options.duration) await sleep(options.duration * 1000, undefined, { signal }).catch(() => {});
  else if (!signal.aborted) await once(signal, "abort");
  const reports = await watch.finish(signal.aborted ? SIGNAL_DELAY : 0);
  return reports.map((report, n) => ({ source: formatDestination(addresses[n] ?? first), ...report }));
}

async function analyze(input: string, options: Options, signal: AbortSignal): Promise<Analysis[]> {
  const scheme = /^(\w+):\/\//.exec(input)?.[1]?.toLowerCase();
  const isLive = scheme === "udp" || scheme === "rtp";
  const refuse = (detail: string) => Promise.reject(new SlicecastError("invalid-option", detail));
  if (options.streams && !isLive) return refuse("--streams is for udp:// and rtp://");
  if (options.portSpeed && !isLive) return refuse("--port-speed is for udp:// and rtp://");
  if (!scheme) return [await analyseFile(input, { ...options, signal })];
  if (options.flow) return refuse("--flow is for a capture in a file");
  if (isLive) return listen(input, options, signal);
  if (!/^https?$/.test(scheme) || !URL.canParse(input)) {
    return refuse("the input must be a file, or a valid http://, https://, udp:// or rtp:// address");
  }
  return [await analyseUrl(new URL(input), { ...options, signal })];
}

export function analyzeCommand(): Command {
  const command = new Command("analyze")
    .description("Check a transport stream against TR 101 290 and, live or captured, measure its delivery.")
    .argument("<input>", "a file, a pcap or pcapng capture, an HTTP URL, or udp://HOST:PORT or rtp://HOST:PORT")
    .option("--duration <seconds>", "listen for this long, or read this much of the stream", seconds)
    .option("--flow <flow>", "which stream of a capture: PORT, HOST, HOST:PORT or SOURCE:PORT>HOST:PORT")
    .option("--streams <count>", "listen on this many ports, in steps of one, two for RTP, or six with FEC", streams)
    .option("--fec", "also listen for SMPTE 2022-1 FEC, 2 and 4 ports up, and say what it would repair")
    .option("--port-speed <bps>", "of the switch port that burstiness is judged for (default: 1G)")
    .option("--pid-timeout <seconds>", "how long an audio or video PID may be absent (default: 5)", seconds)
    .option("--json", "print JSON in place of the summary");
  return addReportOptions(command).action(async (input: string, options: Options) => {
    // The first signal ends the input and gives the report; a second ends the process.
    const interrupted = new AbortController();
    const interrupt = () => interrupted.abort();
    process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
    try {
      await publish(await analyze(input, options, interrupted.signal), options);
    } finally {
      process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    }
  });
}
