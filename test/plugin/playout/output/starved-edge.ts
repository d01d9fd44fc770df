// An edge in a process of its own, which a test leaves without descriptors.
import { closeSync, openSync } from "node:fs";
import { createEdge } from "../../../../plugin/index.ts";
import { startOrigin } from "../../../support/origin.ts";
import { synthetic } from "../../../support/synthetic.ts";

const origin = await startOrigin(
  { "a.ts": synthetic({ duration: 2 }) },
  { headers: { "cache-control": "max-age=3600" } },
);
const edge = await createEdge({ origin: origin.url, memory: "64MiB" });
const held: number[] = [];

export const play = (destination: string) =>
  edge.play({ title: "a.ts", destination, loop: true }).then(
    () => "playing",
    (error) => error.message,
  );

export const streams = () => edge.stats().playout.pacers.reduce((sum, pacer) => sum + pacer.streams, 0);

export function useUpDescriptors() {
  try {
    for (;;) held.push(openSync("/dev/null", "r"));
  } catch (error) {
    if (error.code !== "EMFILE") throw error;
  }
}

export function freeDescriptors() {
  for (const descriptor of held.splice(0)) closeSync(descriptor);
}
