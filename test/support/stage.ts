import { onTestFinished } from "vitest";
import type { EdgeOptions } from "../../plugin/index.ts";
import { startReceiver } from "./clients/receiver.ts";
import { startEdge } from "./edge.ts";
import { scratchFolder } from "./scratch.ts";
import { synthetic } from "./synthetic.ts";

/** Outlasts any test. */
export const LONG = synthetic({ duration: 120, bitrate: 300_000 });
export const SHORT = synthetic({ duration: 0.9, bitrate: 300_000, seed: 2 });

/** For `expect.poll`: a busy machine may take this long. */
export const PATIENT = { timeout: 45_000, interval: 20 };

export const titleFolder = () =>
  scratchFolder({ "long.ts": LONG, "short.ts": SHORT, "page.ts": "<html>Not found</html>" });

/** Closes something when the test ends. */
export async function closing<Thing extends { close(): unknown }>(opening: Thing | Promise<Thing>): Promise<Thing> {
  const thing = await opening;
  onTestFinished(async () => void (await thing.close()));
  return thing;
}

/** An edge over `titleFolder`, and a receiver. */
export async function stage(options: Partial<EdgeOptions> = {}) {
  const receiver = await closing(startReceiver());
  const started = await closing(startEdge({ origin: options.origin ?? titleFolder(), ...options }));
  return { ...started, receiver, destination: receiver.destination };
}
