// Other senders on the same network, one process a stream, reading the title from the page cache.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cpuOf } from "../../../plugin/cli/bench/usage.ts";
import { TITLES } from "./origin.ts";
import { type Load, type Rig, titleOf } from "./rig.ts";

/** What the pacers ask for. */
const PRIORITY = "10";

/** multicat takes its send times from a file beside the title. */
export function ingested(path: string) {
  if (!existsSync(path.replace(/\.ts$/, ".aux"))) execFileSync("ingests", ["-p", "256", path], { stdio: "ignore" });
  return path;
}

const TEN = Array.from({ length: 10 }, (_, n) => n);

const PEERS = {
  multicat: (path, host, port) => ["multicat", "-U", ingested(path), `${host}:${port}`],
  "multicat, real-time": (path, host, port) => ["chrt", "--fifo", PRIORITY, ...PEERS.multicat(path, host, port)],
  ffmpeg: (path, host, port) => [
    ..."ffmpeg -nostdin -v quiet -re -i".split(" "),
    ...[path, "-map", "0", "-c", "copy", "-f", "mpegts", `udp://${host}:${port}?pkt_size=1316`],
  ],
  "ffmpeg, multiplexing": (path, host, port) => [
    ..."ffmpeg -nostdin -v quiet".split(" "),
    ...TEN.flatMap(() => ["-re", "-i", path]),
    ...TEN.flatMap((n) => ["-map", `${n}`, "-program", `program_num=${n + 1}:st=${2 * n}:st=${2 * n + 1}`]),
    ...`-c copy -muxrate 38800000 -f mpegts udp://${host}:${port}?pkt_size=1316&bitrate=38800000`.split(" "),
  ],
  GStreamer: (path, host, port) => [
    ...["gst-launch-1.0", "-q", "filesrc", `location=${path}`],
    ...`! tsparse set-timestamps=true alignment=7 ! udpsink host=${host} port=${port}`.split(" "),
  ],
} satisfies Record<string, (path: string, host: string, port: number) => string[]>;

export type Peer = keyof typeof PEERS;

const proportionalBytes = (pid = 0) =>
  Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))?.[1]) * 1024;

export async function runPeer(rig: Rig, peer: Peer, streams: number, wanted: Partial<Load>) {
  const load = rig.loadOf(wanted);
  const path = join(TITLES, titleOf(load));
  const children = rig
    .destinations(streams, load.hosts)
    .map(({ host, port }) => rig.network.sender.spawn(PEERS[peer](path, host, port)));
  const exits = children.map((child) => once(child, "exit"));
  const reading = () => ({
    cpu: children.map(({ pid }) => cpuOf(`/proc/${pid}`)).reduce((sum, { user, kernel }) => sum + user + kernel, 0),
    bytes: rig.network.counted().payloadBytes,
    at: performance.now() / 1000,
  });
  try {
    // Start-up is not charged: each has its socket before the measurement begins.
    while (Number(rig.network.sender.sh("ss -Huan | wc -l")) < streams) {
      if (children.some(({ exitCode }) => exitCode !== null))
        throw new Error(`${peer} did not start. Is it installed?`);
      await sleep(100);
    }
    return await rig.observe(async () => {
      const before = reading();
      await sleep(load.seconds * 1000);
      const after = reading();
      const gbps = ((after.bytes - before.bytes) * 8) / 1e9 / (after.at - before.at);
      const total = (after.cpu - before.cpu) / (after.at - before.at);
      const bytesPerStream = children.reduce((sum, { pid }) => sum + proportionalBytes(pid), 0) / streams;
      return { streams, gbps, cores: { total }, gbpsPerCore: gbps / total, bytesPerStream };
    });
  } finally {
    for (const child of children) child.kill("SIGKILL");
    await Promise.all(exits);
  }
}
