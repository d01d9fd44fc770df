// Creates and closes edges, two at a time, and prints what the process holds after a few rounds and after all.
//   node --expose-gc --import tsx test/support/rounds.ts ORIGIN DESTINATION DESTINATION
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { startEdge } from "./edge.ts";

const [origin, ...destinations] = process.argv.slice(2);

const edges: WeakRef<object>[] = [];

async function use(destination: string) {
  const { edge, url, close } = await startEdge({ origin, memory: "32MiB", rtsp: "127.0.0.1:0" });
  edges.push(new WeakRef(edge));
  const session = await edge.play({ title: "a.ts", destination });
  // Not `fetch`, which keeps a pool for every port that it has met.
  const [answer] = await once(get(`${url}/a.ts`, { agent: false }), "response");
  const status = answer.statusCode;
  await once(answer.resume(), "end");
  // Left unread, for close to find.
  await edge.fetch(new Request("http://edge/a.ts"));
  await close();
  const { endReason } = await session.finished;
  if (status !== 200 || endReason !== "shutdown") throw new Error(`The edge gave ${status} and ${endReason}`);
}

async function holdingsAfter(rounds: number) {
  for (let round = 0; round < rounds; round++) await Promise.all(destinations.map(use));
  // Finalizers run between collections.
  for (let pass = 0; pass < 4; pass++) await sleep(25, globalThis.gc());
  const mapped = /VmSize:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1];
  return {
    edges: edges.filter((edge) => edge.deref()).length,
    descriptors: readdirSync("/proc/self/fd").length,
    threads: readdirSync("/proc/self/task").length,
    listeners: process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0),
    heapMiB: process.memoryUsage().heapUsed / 2 ** 20,
    residentMiB: process.memoryUsage().rss / 2 ** 20,
    mappedMiB: Number(mapped) / 1024,
  };
}

console.log(JSON.stringify([await holdingsAfter(10), await holdingsAfter(100)]));
