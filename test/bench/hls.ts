// How quickly a playlist of 40,000 segments opens, and a long run behind a live ffmpeg. It needs ffmpeg and nginx.
//   npx tsx test/bench/hls.ts open
//   npx tsx test/bench/hls.ts live growing [--seconds 600]
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { parseArgs } from "node:util";
import { startReceiver } from "../support/clients/receiver.ts";
import { startEdge } from "../support/edge.ts";
import { liveWindow } from "../support/media/hls.ts";
import { followFfmpeg } from "../support/media/live.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { synthetic } from "../support/synthetic.ts";
import { target } from "./sender/report.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "600" } },
});

async function open() {
  const root = mkdtempSync(join(tmpdir(), "slicecast-"));
  chmodSync(root, 0o755);
  writeFileSync(join(root, "long.m3u8"), liveWindow(0, 40_000, { prefix: "segment-", seconds: 2, ended: true }));
  writeFileSync(join(root, "segment.ts"), synthetic({ duration: 1.9 }));
  writeFileSync(join(root, "other.ts"), synthetic({ duration: 30 }));
  const nginx = await startNginx({ root, server: "rewrite ^/segment- /segment.ts break;" });
  const [bystander, viewer] = [await startReceiver(), await startReceiver()];
  const { edge, close } = await startEdge({ origin: nginx.url });
  const other = await edge.play({ title: "other.ts", destination: bystander.destination });
  await bystander.received(500_000);

  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  const since = performance.now();
  await edge.play({ title: "long.m3u8", destination: viewer.destination, start: 70_000 });
  await viewer.received(1);
  target("ms from the request to the first datagram", performance.now() - since, "at most", 1000);
  target("longest turn of the event loop, in ms", delays.max / 1e6, "at most", 50);
  target("underruns of another session", other.underruns, "at most", 0);
  delays.disable();
  await Promise.all([close(), bystander.close(), viewer.close()]);
  await nginx.close();
  rmSync(root, { recursive: true });
}

async function follow(kind: "live" | "growing") {
  const { info, report } = await followFfmpeg(kind, Number(values.seconds));
  console.log(`${kind}: ${report.packets} packets, ${info.endReason}`, ...report.faults.slice(0, 5), info.error ?? "");
  target("seconds received", report.duration ?? 0, "at least", Number(values.seconds) - 1);
  target(
    "TR 101 290 errors",
    Object.values(report.errors).reduce((sum, count) => sum + count),
    "at most",
    0,
  );
  target("underruns", info.underruns, "at most", 0);
  target("lost segments", info.lostSegments, "at most", 0);
}

const RUNS = { open, live: () => follow("live"), growing: () => follow("growing") };
if (positionals.length === 0 || !positionals.every((name) => name in RUNS)) {
  throw new Error(`Name one or more of: ${Object.keys(RUNS).join(", ")}`);
}
await Promise.all(positionals.map((name) => RUNS[name]()));
