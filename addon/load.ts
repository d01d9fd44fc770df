import { createRequire } from "node:module";
import { SlicecastError } from "../adapters/errors.ts";

/** The addon's exports, untyped. */
export function loadBinary(): unknown {
  if (process.platform !== "linux") {
    throw new SlicecastError("unsupported-platform", `slicecast runs on Linux only, and this is ${process.platform}.`);
  }
  const folder = import.meta.url.endsWith(".ts") ? "." : "../../addon";
  return createRequire(import.meta.url)(`${folder}/build/Release/slicecast.node`);
}
