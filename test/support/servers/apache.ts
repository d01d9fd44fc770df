import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { eventually } from "../cache.ts";
import { scratchFolder } from "../scratch.ts";
import { freePort } from "./nginx.ts";

/** Real Apache as one process, serving a new folder until the test ends. */
export async function startApache() {
  const [root, port] = [scratchFolder(), await freePort()];
  chmodSync(root, 0o755);
  const modules = ["mpm_event", "authz_core"].map(
    (name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`,
  );
  const settings = [
    "ServerName localhost",
    `Listen 127.0.0.1:${port}`,
    `DocumentRoot ${root}`,
    "PidFile pid",
    "ErrorLog log",
  ];
  const folder = scratchFolder({ conf: [...modules, ...settings, "User nobody", "Group nogroup"].join("\n") });
  const child = spawn("/usr/sbin/apache2", ["-X", "-d", folder, "-f", join(folder, "conf")], { stdio: "inherit" });
  await once(child, "spawn");
  const exited = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const url = `http://127.0.0.1:${port}/`;
  await eventually(() => fetch(url, { method: "HEAD" }));
  return { url, root };
}
