#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError } from "commander";
import { SlicecastError } from "../../adapters/errors.ts";

const FAILED = 1;
const WRONG_USAGE = 2;

const commands = new Map<string, () => Promise<Command>>([
  ["serve", async () => (await import("./serve.ts")).serveCommand()],
  ["replay", async () => (await import("./replay.ts")).replayCommand()],
  ["analyze", async () => (await import("./analyze.ts")).analyzeCommand()],
  ["simulate", async () => (await import("./simulate.ts")).simulateCommand()],
  ["bench", async () => (await import("./bench.ts")).benchCommand()],
]);

const manifest = new URL("../../package.json", import.meta.resolve("slicecast"));
const program = new Command("slicecast")
  .description("A diskless video-on-demand edge: pulls titles into RAM and sends paced MPEG-TS over UDP or RTP.")
  .version(JSON.parse(readFileSync(manifest, "utf8")).version)
  .enablePositionalOptions()
  .exitOverride();

// Only the command that was named is loaded, so that it starts quickly.
const named = commands.get(process.argv[2] ?? "");
for (const load of named ? [named] : commands.values()) program.addCommand((await load()).exitOverride());

// A reader such as `head` may leave early. The job still ends with its own exit code.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : WRONG_USAGE;
  else if (error instanceof SlicecastError) {
    console.error(`slicecast: ${error.message}`);
    process.exitCode = ["invalid-option", "invalid-request"].includes(error.code) ? WRONG_USAGE : FAILED;
  } else throw error;
}
