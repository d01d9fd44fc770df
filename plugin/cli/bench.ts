import { Command, Option } from "commander";
import { validate } from "../validation.ts";
import { FarEnd, listenAsFarEnd } from "./bench/far-end.ts";
import { type BenchOptions, benchSchema, RECEIVER_PORT } from "./bench/options.ts";
import { runBench } from "./bench/run.ts";
import { STEP_HEADER, stepLine, summary } from "./bench/text.ts";
import { addFlags } from "./flags.ts";

async function bench(options: BenchOptions): Promise<void> {
  if (options.receive) {
    const { url } = await listenAsFarEnd(options.receive);
    console.error(
      `receiving on ${new URL(url).host}. On the edge, run "slicecast bench --to THIS_HOST". Ctrl-C ends it.`,
    );
    return;
  }
  const farEnd = options.to ? new FarEnd(options.to) : await FarEnd.onLoopback();
  try {
    const progress = options.json ? console.error : console.log;
    let steps = 0;
    const result = await runBench(options, farEnd, (step) => {
      if (steps++ === 0) progress(STEP_HEADER);
      progress(stepLine(step));
    });
    console.log(options.json ? JSON.stringify(result, null, 2) : summary(result));
    if (!result.carried) process.exitCode = 1;
  } finally {
    farEnd.close();
  }
}

export function benchCommand(): Command {
  const command = new Command("bench").description(
    "Find how many streams this machine carries, and what holds it back.",
  );
  const receive = new Option("--receive [host:port]", 'be the far end of another machine\'s "--to"');
  return addFlags(command, benchSchema)
    .addOption(receive.preset(`0.0.0.0:${RECEIVER_PORT}`).conflicts("to"))
    .action((given) => bench(validate(benchSchema, given, "invalid-option")));
}
