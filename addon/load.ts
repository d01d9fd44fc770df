import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { SlicecastError } from "../adapters/errors.ts";

/** The addon's exports, untyped. */
export function loadBinary(): unknown {
  if (process.platform !== "linux") {
    throw new SlicecastError("unsupported-platform", `slicecast runs on Linux only, and this is ${process.platform}.`);
  }
  // Compiled, this file is in dist/addon/, and the addon stays beside its source.
  const folder = fileURLToPath(new URL(import.meta.url.endsWith(".ts") ? "./" : "../../addon/", import.meta.url));
  try {
    return createRequire(import.meta.url)(`${folder}build/Release/slicecast.node`);
  } catch (cause) {
    throw new SlicecastError(
      "unsupported-platform",
      `The addon does not load on this machine (${(cause as Error).message.split("\n", 1)}). ` +
        `Build it with: node ${JSON.stringify(`${folder}build.mjs`)}`,
      { cause },
    );
  }
}
