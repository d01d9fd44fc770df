// Hands a full edge over to another process, and watches every stream on the wire. It needs nginx and `npm run build`.
//   npx tsx test/bench/handover.ts [--sessions 2000] [--titles 20] [--bitrate 400000]
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { MILLISECOND, stepBetween } from "../../adapters/mpegts/clock.ts";
import {
  hasPayload,
  hasPcr,
  isDiscontinuity,
  NULL_PID,
  PACKET_BYTES,
  pcrOf,
  pidOf,
} from "../../adapters/mpegts/packet.ts";
import { RTP_HEADER_BYTES } from "../../adapters/rtp.ts";
import { monotonic } from "../../adapters/time.ts";
import { Listener } from "../../plugin/analysis/listener.ts";
import { BUILT_CLI, startServe } from "../support/edge.ts";
import { frameOrderOf } from "../support/media/frame-order.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { TITLES, titleFile } from "./sender/origin.ts";
import { target } from "./sender/report.ts";

const number = (fallback: number) => ({ type: "string", default: String(fallback) }) as const;
const { values } = parseArgs({ options: { sessions: number(2000), titles: number(20), bitrate: number(400_000) } });
const [count, titles, bitrate] = [values.sessions, values.titles, values.bitrate].map(Number);
const PROGRAMS_A_MULTIPLEX = 10;
/** Each ten sessions have one of each of these. */
const KINDS = ["plain", "plain", "plain", "rtp", "rtp", "sought", "paused", "winding", "list", "multiplexed"];

const [film, spot] = [240, 4].map((duration) => titleFile({ bitrate, duration, vbr: false }));
const follow = frameOrderOf([readFileSync(join(TITLES, film))]);
const nginx = await startNginx({ root: TITLES, server: "rewrite ^/([^/]+)/ /$1 break; expires 1h;", log: false });
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const serve = (name) =>
  startServe(
    [
      "--origin",
      nginx.url,
      "--memory",
      "4GiB",
      "--log-level",
      "warn",
      "--name",
      name,
      "--state-file",
      join(folder, name),
    ],
    { cli: BUILT_CLI },
  );
const [old, next] = await Promise.all([serve("old"), serve("next")]);
process.on("exit", () => {
  for (const { child } of [old, next]) child.kill("SIGKILL");
});
async function call({ api }, ...request) {
  const { status, body } = await api(...request);
  if (status >= 300) throw new Error(body.detail);
  return body;
}

const sessions = Array.from({ length: count }, (_, n) => ({ id: `s${n}`, n, kind: KINDS[n % KINDS.length] }));
const multiplexOf = ({ n }) => Math.floor(n / KINDS.length / PROGRAMS_A_MULTIPLEX);
const outputs = sessions
  .filter(({ kind, n }) => kind !== "multiplexed" || Math.floor(n / KINDS.length) % PROGRAMS_A_MULTIPLEX === 0)
  .map((session) => ({
    ...session,
    host: `127.0.1.${1 + (session.n % 37)}`,
    isRtp: session.kind !== "plain" && session.kind !== "sought",
    counters: new Map(),
    pcrs: new Map(),
    counterErrors: 0,
    pcrErrors: 0,
    breaksIn: follow(),
    last: undefined,
    senders: 0,
    rtpErrors: 0,
    frameErrors: 0,
    gapAtCut: 0,
    gap: 0,
  }));

/** The analyser would take more CPU for so many streams than the two edges do. */
function checkPackets(output, bytes) {
  for (let at = 0; at < bytes.length; at += PACKET_BYTES) {
    const [pid, counter] = [pidOf(bytes, at), bytes[at + 3] & 15];
    if (pid === NULL_PID) continue;
    if (hasPayload(bytes, at)) {
      if (((output.counters.get(pid) ?? counter - 1) + 1) % 16 !== counter) output.counterErrors++;
      output.counters.set(pid, counter);
    }
    if (!hasPcr(bytes, at)) continue;
    const [pcr, earlier] = [pcrOf(bytes, at), output.pcrs.get(pid)];
    const step = stepBetween(earlier ?? pcr, pcr);
    if (earlier !== undefined && (step < 0 || step > 100 * MILLISECOND || isDiscontinuity(bytes, at)))
      output.pcrErrors++;
    output.pcrs.set(pid, pcr);
  }
}

let isWatching = false;
const listener = new Listener(
  outputs.map(({ host }) => ({ host, port: 0 })),
  (socket, datagram, time, _dropped, sender) => {
    const output = outputs[socket];
    const { last } = output;
    const [sequence, ssrc] = output.isRtp ? [datagram.readUInt16BE(2), datagram.readUInt32BE(8)] : [];
    const packets = datagram.subarray(output.isRtp ? RTP_HEADER_BYTES : 0);
    checkPackets(output, packets);
    if (output.kind !== "winding") output.frameErrors += output.breaksIn(packets).length;
    if (last && output.isRtp && (sequence !== (last.sequence + 1) % 65536 || ssrc !== last.ssrc)) output.rtpErrors++;
    if (sender !== last?.sender && output.senders++ > 0) output.gapAtCut = time - last.time;
    if (last && isWatching) output.gap = Math.max(output.gap, time - last.time);
    output.last = { time, sender, sequence, ssrc };
  },
  256 << 20,
);
const destinationOf = (socket) =>
  `${outputs[socket].isRtp ? "rtp" : "udp"}://${outputs[socket].host}:${listener.ports[socket]}`;

const names = Array.from({ length: titles }, (_, n) => `${film}/${n}.ts`);
const readAll = async ({ url }) => {
  for (const name of names) await (await fetch(`${url}/${name}`)).arrayBuffer();
};
const step = (what) => console.log(`${(performance.now() / 1000).toFixed(1)} s: ${what}`);
await readAll(old);
step("the titles are cached");
for (const [socket, output] of outputs.entries()) {
  const carrier = { destination: destinationOf(socket), bitrate: Math.round(1.3 * PROGRAMS_A_MULTIPLEX * bitrate) };
  if (output.kind === "multiplexed") await call(old, "PUT", `multiplexes/m${multiplexOf(output)}`, carrier);
}
const inHundreds = async (list, act) => {
  for (let n = 0; n < list.length; n += 100) await Promise.all(list.slice(n, n + 100).map(act));
};
await inHundreds(sessions, ({ id, n, kind }) => {
  const title = names[Math.floor(n / KINDS.length + n) % titles];
  const content =
    kind === "list" ? { items: [{ title: `${spot}/a.ts` }, { title: `${spot}/b.ts` }], loop: true } : { title };
  const output =
    kind === "multiplexed"
      ? { multiplex: `m${multiplexOf({ n })}` }
      : { destination: destinationOf(outputs.findIndex((one) => one.id === id)) };
  return call(old, "POST", "sessions", {
    id,
    ...content,
    ...output,
    start: kind === "sought" ? 1 + (n % 83) : undefined,
  });
});
step("the sessions have started");
await sleep(2000);
const change = (edge, kind, body) =>
  inHundreds(
    sessions.filter((one) => one.kind === kind),
    ({ id }) => call(edge, "PATCH", `sessions/${id}`, body),
  );
await change(old, "paused", { paused: true });
await change(old, "winding", { scale: 4 });
await sleep(2000);
const { cache: before } = await call(old, "GET", "stats");

const watchFor = async (act) => {
  for (const output of outputs) output.gap = 0;
  isWatching = true;
  const result = await act();
  isWatching = false;
  return [Math.max(...outputs.map(({ gap }) => gap)) * 1000, result];
};
const [quietGap] = await watchFor(() => sleep(3000));
step("handing over");
const startedAt = monotonic();
const [gap, { status, body }] = await watchFor(() => old.api("POST", "handover", { to: `${next.url}/_slicecast/` }));
const seconds = monotonic() - startedAt;
step("handed over");
await old.stop("SIGTERM");
await change(next, "paused", { paused: false });
await sleep(4000);
const playing = await call(next, "GET", "sessions?state=playing&limit=10000");
const dropped = await listener.close();
await readAll(next);
const { cache: after } = await call(next, "GET", "stats");
await next.stop();
await nginx.close();
rmSync(folder, { recursive: true });

const sum = (list) => list.reduce((total, one) => total + one, 0);
const faulty = outputs.filter(
  (one) => one.senders !== 2 || one.counterErrors + one.pcrErrors + one.rtpErrors + one.frameErrors > 0,
);
for (const { id, kind, senders, counterErrors, pcrErrors, rtpErrors, frameErrors } of faulty.slice(0, 8))
  console.log(JSON.stringify({ id, kind, senders, counterErrors, pcrErrors, rtpErrors, frameErrors }));
const gapsAtCut = outputs.map(({ gapAtCut }) => gapAtCut * 1000).sort((a, b) => a - b);
console.log(status, body, old.output.stdout.slice(0, 500), next.output.stdout.slice(0, 500));
console.log(
  `The receiver dropped ${sum(dropped)} datagrams. Before the handover its longest gap was ${quietGap.toFixed(1)} ms.`,
);
console.log(
  `Gaps at the cuts: median ${gapsAtCut[gapsAtCut.length >> 1].toFixed(1)} ms, longest ${gapsAtCut.at(-1).toFixed(1)} ms.`,
);
console.log(`The old cache had ${before.usedBytes} bytes, and the new edge asked the origin for ${after.originBytes}.`);
target("sessions playing on the new edge", playing.length, "exactly", count);
target("seconds for the handover, with the cache", seconds, "at most", 15);
target("outputs with an error of counters, PCRs, RTP or frames, or a third sender", faulty.length, "exactly", 0);
target("underruns on the new edge", sum(playing.map(({ underruns }) => underruns)), "exactly", 0);
target("milliseconds of the longest gap during the handover", gap, "at most", 50);
target(
  "share of the old cache that the origin had to send again",
  after.originBytes / before.usedBytes,
  "at most",
  0.1,
);
process.exit();
