// The edge under test, in its own process in the sender's namespace. It is the built package, not the source.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { listen } from "../../../plugin/http/listen.ts";
import type { Edge, EdgeOptions, PlayRequest, Session } from "../../../plugin/index.ts";

let edge: Edge;
let load: typeof import("../../../plugin/cli/bench/load.ts");
let sessions: Session[] = [];

/** `checkout` is the folder whose dist/ is measured. */
export async function open(checkout: string, options: EdgeOptions, justStarted = false) {
  const built = (path: string) => import(join(checkout, `dist/plugin/${path}.js`));
  load = await built("cli/bench/load");
  edge = await (await built("index")).createEdge(options);
  if (!justStarted) await (await built("cli/bench/usage")).untilFaultedIn();
}

export const warm = (titles: string[]) => load.warm(edge, titles);
export const measure = (seconds: number) => load.measure(edge, seconds);
export const ceiling = (...args: Parameters<typeof load.ceilingGbpsPerCore>) => load.ceilingGbpsPerCore(...args);
export const leastBuffered = () => Math.min(...sessions.map((session) => session.bufferedSeconds));
export const configure = (options: Partial<EdgeOptions>) => edge.configure(options);
export const serve = async (host: string) => (await listen({ host, port: 0 }, "listen", edge.middleware)).url;
export const stats = () => edge.stats();
export const memory = () => process.memoryUsage();

/** Makes a multiplex for each destination, named by its number. */
export async function multiplex(destinations: string[]) {
  for (const [n, destination] of destinations.entries())
    await edge.multiplexes.put(`${n}`, { destination, bitrate: "38.8M" });
}

/** Asks for all at once, or one by one at scattered times over so many seconds. */
export async function start(requests: PlayRequest[], over = 0) {
  const groups = over > 0 ? requests.map((request) => [request]) : [requests];
  const outcomes = await Promise.all(
    groups.map((group, n) => sleep(load.scattered(n) * over * 1000).then(() => load.startStreams(edge, group))),
  );
  const started = outcomes.flatMap((outcome) => outcome.sessions);
  sessions = sessions.concat(started);
  return {
    streams: started.length,
    refusal: outcomes.find(({ refusal }) => refusal)?.refusal,
    seconds: Math.max(...outcomes.map(({ seconds }) => seconds)),
    slowestCallMs: null,
  };
}

/** Keeps so many calls under way, as a back office does. The time runs until every stream has sent something. */
export async function startInTurn(requests: PlayRequest[], callsAtOnce: number) {
  const begun = performance.now();
  const left = requests.values();
  const started: Session[] = [];
  let refusal: string | undefined;
  let slowestCallMs = 0;
  const caller = async () => {
    for (const request of left) {
      const asked = performance.now();
      try {
        started.push(await edge.play(request));
      } catch (error) {
        if (error.code !== "no-capacity") throw error;
        refusal ??= error.detail;
      }
      slowestCallMs = Math.max(slowestCallMs, performance.now() - asked);
    }
  };
  await Promise.all(Array.from({ length: callsAtOnce }, caller));
  await load.untilSending(started);
  sessions = sessions.concat(started);
  return { streams: started.length, refusal, seconds: (performance.now() - begun) / 1000, slowestCallMs };
}

/** Takes on the sessions that clients have started, once each has sent something. Gives their number. */
export async function adopt() {
  sessions = edge.sessions().filter((session) => !session.endedAt);
  await load.untilSending(sessions);
  return sessions.length;
}

/** Seeks the sessions in turn, one to each position. Gives how many seeks failed. */
export async function seek(positions: number[], perSecond: number) {
  const begun = performance.now();
  let failed = 0;
  const seeks = [];
  for (const [n, position] of positions.entries()) {
    const wait = begun + (n * 1000) / perSecond - performance.now();
    if (wait > 0) await sleep(wait);
    seeks.push(sessions[n % sessions.length]?.seek(position).catch(() => failed++));
  }
  await Promise.all(seeks);
  return failed;
}

export function block(seconds: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);
}

/** Stops every stream. Gives the errors of those that had ended by themselves. */
export async function stop() {
  const early = sessions.filter((session) => session.endedAt).map((session) => session.toJSON());
  await Promise.all(sessions.splice(0).map((session) => session.stop()));
  for (const { name } of edge.multiplexes?.list() ?? []) await edge.multiplexes.delete(name);
  // The counters settle once the pacers have let go of every stream.
  await sleep(200);
  return early.map(({ error, endReason }) => error?.detail ?? endReason);
}

/** Changes the origin's credentials, the token, the webhook and the networks, so many times. */
export async function reload(times: number, everyMs: number, networks: string[]) {
  for (let n = 0; n < times; n++) {
    const key = `${performance.now()}`;
    await edge.configure({
      originHeaders: { "x-key": key },
      readToken: key,
      webhook: n % 2 === 0 ? "http://127.0.0.1:9/" : undefined,
      destinations: [...networks, `10.78.${n % 250}.0/24`],
    });
    await sleep(everyMs);
  }
}

export function held() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return { heapBytes: process.memoryUsage().heapUsed, descriptors: readdirSync("/proc/self/fd").length };
}
