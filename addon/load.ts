import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { SlicecastError } from "../adapters/errors.ts";

let loaded: unknown;

/** The addon's exports, untyped. Where the packed build does not load, it builds one, since installs may run no script. */
export function loadBinary(): unknown {
  if (loaded) return loaded;
  if (process.platform !== "linux") {
    throw new SlicecastError("unsupported-platform", `slicecast runs on Linux only, and this is ${process.platform}.`);
  }
  // Compiled, this file is in dist/addon/, and the addon stays beside its source.
  const folder = fileURLToPath(new URL(import.meta.url.endsWith(".ts") ? "./" : "../../addon/", import.meta.url));
  const load = (): unknown => createRequire(import.meta.url)(`${folder}build/Release/slicecast.node`);
  try {
    loaded = load();
  } catch (cause) {
    const build = spawnSync("Deno" in globalThis ? "node" : process.execPath, [`${folder}build.mjs`], {
      encoding: "utf8",
    });
    if (build.status !== 0) {
      throw new SlicecastError(
        "unsupported-platform",
        `The addon does not load on this machine (${(cause as Error).message.split("\n", 1)}), and building it failed. ` +
          `${build.error?.message ?? build.stderr.trim().slice(-2000)}\nBuild it with: node ${JSON.stringify(`${folder}build.mjs`)}`,
        { cause },
      );
    }
    loaded = load();
  }
  return loaded;
}
