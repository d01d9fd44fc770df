// Kills a playing edge with SIGKILL, starts it again, and watches the wire. It needs nginx and `npm run build`.
//   npx tsx test/bench/restart.ts [--sessions 500] [--titles 100] [--bitrate 3750000]
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { monotonic } from "../../adapters/time.ts";
import type { SessionInfo } from "../../plugin/index.ts";
import { BUILT_CLI, startServe } from "../support/edge.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { framesIn } from "../support/synthetic.ts";
import { TITLES, titleFile } from "./sender/origin.ts";
import { target } from "./sender/report.ts";

const number = (fallback: number) => ({ type: "string", default: String(fallback) }) as const;
const { values } = parseArgs({ options: { sessions: number(500), titles: number(100), bitrate: number(3_750_000) } });
const FRAMES_PER_SECOND = 25;

const file = titleFile({ bitrate: Number(values.bitrate), duration: 120, vbr: false });
const nginx = await startNginx({ root: TITLES, server: "rewrite ^/([^/]+)/ /$1 break;", log: false });
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const args = ["--origin", nginx.url, "--memory", "4GiB", "--state-file", join(folder, "state.json")];

// Every stream goes to this port, at a loopback address of its own. Holding it keeps other programs off it.
const held = createSocket("udp4").bind(0, "127.0.0.1");
await once(held, "listening");
const { port } = held.address();
const hosts = Array.from({ length: Number(values.sessions) }, (_, n) => `127.0.${1 + (n >> 7)}.${1 + (n & 127)}`);

/** JavaScript could not take in all the streams, so a port is closed as soon as it has shown a picture. */
async function probe(host: string) {
  const socket = createSocket("udp4").bind(port, host);
  await once(socket, "listening");
  const picture = new Promise<{ at: number; position: number }>((resolve) =>
    socket.on("message", (datagram) => {
      const frame = framesIn(datagram).find(({ kind }) => kind !== "A");
      if (!frame) return;
      socket.removeAllListeners("message").close();
      resolve({ at: monotonic(), position: frame.frame / FRAMES_PER_SECOND });
    }),
  );
  return { picture };
}

const first = await startServe(args, { cli: BUILT_CLI });
await Promise.all(
  hosts.map(async (host, n) => {
    const title = `${file}/${n % Number(values.titles)}`;
    const request = { id: `s${n}`, title, destination: `udp://${host}:${port}`, start: (n * 7) % 83 };
    const { status, body } = await first.api("POST", "sessions", request);
    if (status !== 201) throw new Error(body.detail);
  }),
);
await sleep(3700);
const before: SessionInfo[] = (await first.api("GET", "sessions")).body;
await first.stop("SIGKILL");

const probes = await Promise.all(hosts.map(probe));
const startedAt = monotonic();
const second = await startServe(args, { cli: BUILT_CLI });
const listening = monotonic() - startedAt;
const giveUp = sleep(20_000, undefined, { ref: false });
const pictures = await Promise.all(probes.map(({ picture }) => Promise.race([picture, giveUp])));
await sleep(1000);
const { body: after } = await second.api("GET", "sessions?state=playing");
await second.stop();
await nginx.close();
rmSync(folder, { recursive: true });

const delays = pictures.map((picture) => (picture?.at ?? Infinity) - startedAt).sort((a, b) => a - b);
const moves = before.map(({ id, position }) =>
  Math.abs((pictures[Number(id.slice(1))]?.position ?? Infinity) - position),
);
console.log(`Listening after ${listening.toFixed(2)} s; the first picture after ${delays[0].toFixed(2)} s.`);
console.log(`Underruns since the restart: ${after.reduce((sum, { underruns }) => sum + underruns, 0)}.`);
target("sessions playing under their ids", after.filter(({ id }) => /^s\d+$/.test(id)).length, "exactly", hosts.length);
target("seconds from the process's start to the last session's first picture", delays.at(-1) ?? null, "at most", 3);
target("seconds between where a session was and its first picture, at worst", Math.max(...moves), "at most", 5);
process.exit();
