// How long a scrape, each call of an open dashboard and a save of the state file hold the event loop. It needs nginx.
//   npx tsx test/bench/scrape.ts [--sessions 2000] [--slices 8192] [--rounds 15]
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { pino } from "pino";
import { startEdge, TOKEN } from "../support/edge.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { TITLES, titleFile } from "./sender/origin.ts";
import { target } from "./sender/report.ts";

const number = (fallback: number) => ({ type: "string", default: String(fallback) }) as const;
const { values } = parseArgs({ options: { sessions: number(2000), slices: number(8192), rounds: number(15) } });
const SLICE_BYTES = 256 << 10;
const BITRATE = 300_000;

// The cost is in the numbers of sessions and slices, so thin streams and small slices stand for those of 64 GiB.
const file = titleFile({
  bitrate: BITRATE,
  duration: Math.round((Number(values.slices) * SLICE_BYTES * 8) / 100 / BITRATE),
  vbr: false,
});
const nginx = await startNginx({ root: TITLES, server: "rewrite ^/([^/]+)/ /$1 break; expires 1d;", log: false });
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const { edge, api, url, close } = await startEdge({
  origin: nginx.url,
  memory: "3GiB",
  sliceSize: SLICE_BYTES,
  stateFile: join(folder, "state.json"),
  logger: pino({ level: "silent" }),
});
for (let n = 0; n < 100; n++) await api("PUT", `cache/${file}/${n}`);
// Holding the port keeps the streams from anyone else. They go to its neighbours on loopback, where nothing listens.
const port = createSocket("udp4").bind(0, "127.0.0.1");
await once(port, "listening");
for (let n = 0; n < Number(values.sessions); n++) {
  const destination = `udp://127.0.${1 + (n >> 7)}.${1 + (n & 127)}:${port.address().port}`;
  await edge.play({ title: `${file}/${n % 100}`, destination, start: n % 400, loop: true, metadata: { viewer: n } });
}
await sleep(2000);

/** The longest turn of the event loop, in milliseconds, while something is under way. */
async function longestTurn(work: Promise<unknown>) {
  let [isOver, longest] = [false, 0];
  void work.finally(() => (isOver = true));
  while (!isOver) {
    const from = performance.now();
    await nextTurn();
    longest = Math.max(longest, performance.now() - from);
  }
  return longest;
}

const get = async (path: string) => {
  const response = await fetch(`${url}/_slicecast/${path}`, { headers: { authorization: `Bearer ${TOKEN}` } });
  if (!response.ok) throw new Error(await response.text());
  await response.body?.pipeTo(new WritableStream());
};
const { playout, cache } = edge.stats();
console.log(`${playout.sessions.playing} sessions playing, ${cache.slices} slices cached`);
const paths = [
  "metrics",
  "stats",
  "sessions?sort=trouble&limit=12&search=",
  "sessions?search=.99:",
  "cache?limit=16",
  "cache",
  "sessions",
];
const rows: Record<string, { "median ms": number; "worst ms": number }> = {};
for (const [name, work] of [
  ["no request, with saves of the state file", () => sleep(150)] as const,
  ...paths.map((path) => [path, () => get(path)] as const),
]) {
  const turns = [];
  for (let round = 0; round < Number(values.rounds); round++)
    turns.push(Number((await longestTurn(work())).toFixed(1)));
  turns.sort((a, b) => a - b);
  rows[name] = { "median ms": turns[turns.length >> 1], "worst ms": turns[turns.length - 1] };
}
console.table(rows);
for (const path of paths) target(`longest turn for ${path}, in ms`, rows[path]["worst ms"], "at most", 20);
port.close();
await close();
await nginx.close();
rmSync(folder, { recursive: true });
