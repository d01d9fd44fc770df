// What a request costs with 10 titles and with 100,000, through the API, the control API and HTTP. It needs nginx.
//   npx tsx test/bench/library.ts [--titles 100000]
// Each title is opened once beforehand, so the edge has to remember or forget them all. Only the edge's CPU is counted.
import { execFile } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { pino } from "pino";
import { untilFaultedIn } from "../../plugin/cli/bench/usage.ts";
import { startEdge, TOKEN } from "../support/edge.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { TITLES, titleFile } from "./sender/origin.ts";

const { values } = parseArgs({ options: { titles: { type: "string", default: "100000" } } });
const AT_ONCE = 32;
const SESSIONS = 5000;

// Short, and in small slices, so that the larger library fits in RAM too, and the two differ only in their number.
const file = titleFile({ bitrate: 200_000, duration: 0.4, vbr: false });
const nginx = await startNginx({ root: TITLES, server: "rewrite ^/([^/]+)/ /$1 break; expires 1d;", log: false });
// Holding the port keeps the streams from anyone else. They go to its neighbours on loopback, where nothing listens.
const port = createSocket("udp4").bind(0, "127.0.0.1");
await once(port, "listening");

async function inTurns(count: number, work: (n: number, lane: number) => Promise<unknown>) {
  let next = 0;
  const lane = async (_, number) => {
    while (next < count) await work(next++, number);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, lane));
  return count;
}

/** `work` gives how many requests it made. */
async function microsecondsEach(work: () => Promise<number>) {
  const before = process.cpuUsage();
  const count = await work();
  const { user, system } = process.cpuUsage(before);
  return Math.round((user + system) / count);
}

async function measure(titles: number) {
  const { edge, url, close } = await startEdge({
    origin: nginx.url,
    memory: "4GiB",
    sliceSize: "32KiB",
    logger: pino({ level: "silent" }),
  });
  await untilFaultedIn();
  const request = (n: number, lane: number) => ({
    title: `${file}/${(n * 7919) % titles}.ts`,
    destination: `udp://127.0.1.${1 + lane}:${port.address().port}`,
  });
  const play = async (n: number, lane: number) => (await edge.play(request(n, lane))).stop();
  const control = async (method: string, path: string, body?: object) => {
    const init = { method, headers: { authorization: `Bearer ${TOKEN}` }, body: body && JSON.stringify(body) };
    const response = await edge.control.fetch(new Request(`http://edge/_slicecast/${path}`, init));
    if (!response.ok) throw new Error(await response.text());
    return response.text();
  };
  const post = async (n: number, lane: number) =>
    control("DELETE", `sessions/${JSON.parse(await control("POST", "sessions", request(n, lane))).id}`);
  const get = async () => {
    const script = join(nginx.folder, "load.lua");
    writeFileSync(
      script,
      `request = function() return wrk.format("GET", "/${file}/" .. math.random(0, ${titles - 1}) .. ".ts") end`,
    );
    const { stdout } = await promisify(execFile)("wrk", ["-t1", `-c${AT_ONCE}`, "-d3", "-s", script, url]);
    if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(stdout);
    return Number(/(\d+) requests in/.exec(stdout)[1]);
  };

  await inTurns(titles, (n) => control("PUT", `cache/${file}/${n}.ts`));
  const row = {};
  for (const [name, work] of Object.entries({
    "play and stop": () => inTurns(SESSIONS, play),
    "POST and DELETE": () => inTurns(SESSIONS, post),
    "HTTP GET": get,
    metrics: () => inTurns(50, () => control("GET", "metrics")),
    "cache report": () => inTurns(50, () => control("GET", "cache?limit=16")),
  })) {
    // The compiler warms up.
    if (titles === 10) await work();
    row[name] = await microsecondsEach(work);
  }
  await close();
  return row;
}

console.log("CPU microseconds a request");
console.table({ 10: await measure(10), [values.titles]: await measure(Number(values.titles)) });
port.close();
await nginx.close();
