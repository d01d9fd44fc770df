// An edge in the sender's namespace.
import { createEdge, type Edge, type PlayRequest } from "../../../plugin/index.ts";
import { NETWORKS } from "../../support/network.ts";

let edge: Edge;

export async function open(folder: string, options = {}) {
  const destinations = [...NETWORKS, "239.0.0.0/8", "ff15::/16"];
  // One pacer, so that the streams in trouble share it with the others.
  edge = await createEdge({ origin: folder, memory: "256MiB", threads: 1, destinations, ...options });
}

export const play = async (request: PlayRequest) => (await edge.play(request)).id;
export const finished = (id: string) => edge.session(id)?.finished;
export const stop = (id: string) => edge.session(id)?.stop();
export const stats = () => edge.stats().playout;
export const info = (id: string) => edge.session(id)?.toJSON();

/** Blocks the event loop, and gives how many bytes left meanwhile. */
export function block(seconds: number) {
  const before = edge.stats().playout.sentBytes;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);
  return edge.stats().playout.sentBytes - before;
}
