// What a real edge pulls from its origin under a scaled-down evening, against what `simulate` predicts.
//   npx tsx test/bench/prediction.ts [--seconds 120] [--mib 128] [--heat audience] [--seed 1]
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import type { HeatName } from "../../plugin/cache/heat/policy.ts";
import { readSessionLog } from "../../plugin/simulation/session-log.ts";
import { simulate } from "../../plugin/simulation/simulate.ts";
import { synthesize } from "../../plugin/simulation/synthetic.ts";
import type { Viewing } from "../../plugin/simulation/viewing.ts";
import { startServe } from "../support/edge.ts";
import { startOrigin } from "../support/servers/origin.ts";
import { SyntheticTitle } from "../support/synthetic.ts";

/** A minute of the evening passes in a second, so titles last from 20 to 130 s. */
const SCALE = 60;
const FROM_MS = (19 * 3_600_000) / SCALE;
const BITRATE = 3_750_000;
const TARGET = 1.1;

const text = (fallback: string) => ({ type: "string", default: fallback }) as const;
const { values } = parseArgs({
  options: { seconds: text("120"), mib: text("128"), heat: text("audience"), seed: text("1") },
});
const lengthMs = Number(values.seconds) * 1000;
const scenario = { memory: Number(values.mib) << 20, sliceSize: 1 << 20, heat: values.heat as HeatName, protection: 1 };

const titles: Record<string, SyntheticTitle> = {};
const trace = synthesize({ titles: 20, viewers: 24, bitrate: BITRATE, skew: 0.8, seed: Number(values.seed) })
  .map((viewing) => ({ ...viewing, startMs: Math.round(viewing.startMs / SCALE - FROM_MS) }))
  .filter(({ startMs, watchMs }) => startMs >= 0 && startMs < lengthMs - 1000 && watchMs / SCALE > 1000)
  .map(({ startMs, watchMs, title: name, titleBytes, offset }): Viewing => {
    const title = `${name}.ts`;
    titles[title] ??= new SyntheticTitle({ bitrate: BITRATE, duration: (titleBytes * 8) / BITRATE / SCALE });
    return {
      startMs,
      watchMs: Math.min(Math.round(watchMs / SCALE), lengthMs - startMs),
      title,
      titleBytes: titles[title].length,
      bitrate: BITRATE,
      offset: Math.floor(offset / SCALE),
    };
  });

const origin = await startOrigin(titles);
const edge = await startServe([
  ...["--origin", origin.url, "--memory", `${values.mib}MiB`],
  ...["--slice-size", "1MiB", "--heat", scenario.heat, "--protection", String(scenario.protection)],
]);

// Calls come seconds apart, when a kept connection may be closing.
const api = (method: string, path: string, body?: unknown) => edge.api(method, path, body, { connection: "close" });

async function watch({ startMs, watchMs, title, offset }: Viewing): Promise<number> {
  await sleep(startMs);
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  const destination = `udp://127.0.0.1:${socket.address().port}`;
  const { status, body } = await api("POST", "sessions", { title, destination, start: (offset * 8) / BITRATE });
  if (status !== 201) throw new Error(`A session was refused: ${JSON.stringify(body)}`);
  await sleep(watchMs);
  const ended = await api("DELETE", `sessions/${body.id}`);
  socket.close();
  return ended.body.sentBytes;
}

let sent: number[];
try {
  sent = await Promise.all(trace.map(watch));
} finally {
  const { code, stderr } = await edge.stop("SIGTERM");
  if (code !== 0) console.error(`The edge exited with ${code ?? edge.child.signalCode}: ${stderr}`);
  await origin.close();
}

const mib = (bytes: number) => Math.round(bytes / 2 ** 20);
const predict = (viewings: Viewing[]) => {
  const { deliveredBytes, originBytes } = simulate(viewings, scenario);
  const ratio = Number((origin.sentBytes() / originBytes).toFixed(3));
  return { "delivered MiB": mib(deliveredBytes), "origin MiB": mib(originBytes), "edge / simulated": ratio };
};
const rows = {
  edge: { "delivered MiB": mib(sent.reduce((a, b) => a + b)), "origin MiB": mib(origin.sentBytes()) },
  "simulated from the trace": predict(trace),
  "simulated from the edge's log": predict(await readSessionLog(Readable.from(edge.output.stdout))),
};
console.log(`${trace.length} viewings of ${Object.keys(titles).length} titles in ${values.mib} MiB`);
console.table(rows);
const met = rows["simulated from the trace"]["edge / simulated"] <= TARGET;
console.log(`${met ? "met" : "MISSED"}: the edge pulls at most ${TARGET} times the prediction`);
process.exitCode = met ? 0 : 1;
