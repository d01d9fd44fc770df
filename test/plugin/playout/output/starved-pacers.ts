// Pacers in a process of their own, which a test leaves without descriptors.
import { closeSync, openSync } from "node:fs";
import { parseDestination } from "../../../../adapters/destination.ts";
import { monotonic } from "../../../../adapters/time.ts";
import { Arena, NEVER, RunFlag } from "../../../../addon/addon.ts";
import { Networks } from "../../../../plugin/playout/output/networks.ts";
import { Output } from "../../../../plugin/playout/output/output.ts";
import { Pacers } from "../../../../plugin/playout/output/pacers.ts";

const pacers = new Pacers(new Arena(1 << 20), { burstMs: 12 });
const held: number[] = [];

/** Starts a stream of null packets. */
export function play(to: string) {
  const destination = parseDestination(to);
  const output = new Output(pacers.engine, monotonic, { destination, bookedRate: 1e6, padSlack: 0, silent: false });
  try {
    pacers.connect(output.stream, 1e6, new Networks([]).target(destination, true));
  } catch (error) {
    return error.message;
  }
  output.stream.pushPackets(0, NEVER, RunFlag.filler, new Uint8Array(0));
  output.start();
  return "playing";
}

export const streams = () => pacers.stats().pacers.reduce((sum, pacer) => sum + pacer.streams, 0);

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
