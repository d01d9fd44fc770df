import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { freePort } from "./nginx.ts";

/** Runs an HTTP server that cannot pick its own port, until the test ends. It is up when `readyPath` answers 200. */
export async function startDaemon(command: (address: string) => string[], readyPath: string) {
  const url = `http://127.0.0.1:${await freePort()}`;
  const [program = "", ...args] = command(new URL(url).host);
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  let stderr = "";
  child.stderr.on("data", (text) => (stderr += text));
  await once(child, "spawn");
  const closed = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await closed;
  });
  while (!(await fetch(url + readyPath).catch(() => undefined))?.ok) {
    if (child.exitCode !== null || child.signalCode) throw new Error(`${program} ended: ${stderr}`);
    await sleep(50);
  }
  return { url };
}
