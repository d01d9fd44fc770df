import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { docExamples } from "../support/docs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { freePort } from "../support/servers/nginx.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
/** The commands that a guide runs in a terminal of their own. */
const RUNS_ON = /^(slicecast serve|node server|ffmpeg .*-re )/m;

/** What each guide's commands must print, besides succeeding. */
const PRINTS = {
  "vod.md": [/"pmtPid":480/, /"state":"paused"/, /"state":"(playing|starting)"[^}]*"scale":4/, /"endReason":"stopped"/],
  "hotel.md": [/Hotel Info/, /Room 101/, /"pmtPid":1010/],
  "pause-live-tv.md": [/"state":"paused"/, /"heldSeconds":[1-9]/],
  "inside-your-server.md": [/cache-status: slicecast; hit/i, /started film\.mp4/],
  "qa-gate.md": [/exit code 3/],
  "sizing.md": [/2000 such viewers/, /32 ?GiB/],
};

/** Saves the guide's files and runs its commands in order, on free ports. */
async function follow(guide) {
  const ports = { 8080: await freePort(), 5000: await freePort(), 6000: await freePort() };
  const examples = docExamples(`guides/${guide}`).map(({ language, code }) => ({
    language,
    code: code.replace(/(?<=127\.0\.0\.1:|listen\()\d+/g, (port) => ports[port]),
  }));
  const files = examples.filter(({ language }) => language !== "sh").map(({ code }) => [code.split(/\s/)[1], code]);
  const listening = `until curl -o /dev/null http://127.0.0.1:${ports[8080]}/_slicecast/health 2>/dev/null; do sleep 0.1; done`;
  const commands = examples
    .filter(({ language }) => language === "sh")
    .map(({ code }) => (RUNS_ON.test(code) ? `(${code}) &\n${listening}` : code));
  const folder = scratchFolder({
    ...Object.fromEntries(files),
    "guide.sh": ['curl() { command curl -sS --fail-with-body "$@"; }', ...commands].join("\n"),
    slicecast: `#!/bin/sh\nexec "${process.execPath}" "${ROOT}dist/plugin/cli/main.js" "$@"`,
  });
  chmodSync(join(folder, "slicecast"), 0o755);
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/slicecast"));
  symlinkSync(join(ROOT, "node_modules/express"), join(folder, "node_modules/express"));

  const env = { ...process.env, PATH: `${folder}:${process.env.PATH}` };
  const shell = spawn("bash", ["-c", "bash -e guide.sh >>output 2>&1; echo $?; read"], {
    cwd: folder,
    env,
    detached: true,
  });
  onTestFinished(() => void process.kill(-shell.pid, "SIGKILL"));
  const [status] = await once(shell.stdout, "data");
  return { status: Number(status), output: readFileSync(join(folder, "output"), "utf8") };
}

test.for(readdirSync(join(ROOT, "docs/guides")))("the commands of %s work as they are written", async (guide) => {
  const { status, output } = await follow(guide);
  expect(status, output).toBe(0);
  for (const line of PRINTS[guide]) expect(output).toMatch(line);
});
