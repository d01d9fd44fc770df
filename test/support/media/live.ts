// ffmpeg as a live packager or a recorder, nginx as its origin, and a session that follows it.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { startReceiver } from "../clients/receiver.ts";
import { startEdge } from "../edge.ts";
import { startNginx } from "../servers/nginx.ts";

const words = (text: string) => text.trim().split(/\s+/);
const HEAD_START = 3;
const segmentsIn = (path: string) => readFileSync(path, "utf8").split("#EXTINF").length - 1;

/** `isReady` once there are about `HEAD_START` seconds to play. */
const OUTPUTS = {
  live: {
    title: "live.m3u8",
    flags: "-f hls -hls_time 1 -hls_list_size 10 -hls_flags delete_segments",
    isReady: (path: string) => segmentsIn(path) >= HEAD_START,
  },
  growing: {
    title: "recording.ts",
    flags: "-f mpegts -flush_packets 1 -muxrate 600k",
    isReady: (path: string) => statSync(path).size >= (HEAD_START * 600_000) / 8,
  },
};

/** Follows ffmpeg until the session has played `seconds`. Most of that did not exist when it began. */
export async function followFfmpeg(kind: keyof typeof OUTPUTS, seconds: number) {
  const { title, flags, isReady } = OUTPUTS[kind];
  const cwd = mkdtempSync(join(tmpdir(), "slicecast-"));
  chmodSync(cwd, 0o755);
  // Encoding first leaves only a copy to be done in real time.
  const encode = `-v error -f lavfi -i testsrc2=s=160x90:r=25 -f lavfi -i sine=r=16000 -t ${seconds + 60}
    -c:v libx264 -preset ultrafast -bf 2 -g 25 -maxrate 300k -bufsize 150k -c:a aac -aac_coder fast source.mkv`;
  await promisify(execFile)("ffmpeg", words(encode), { cwd });
  const nginx = await startNginx({ root: cwd });
  const receiver = await startReceiver();
  const { edge, close } = await startEdge({ origin: nginx.url, growing: ["recording.ts"] });
  const ffmpeg = spawn("ffmpeg", words(`-v error -re -i source.mkv -c copy ${flags} ${title}`), {
    cwd,
    stdio: "ignore",
  });
  const exited = once(ffmpeg, "exit");
  try {
    while (!existsSync(join(cwd, title)) || !isReady(join(cwd, title))) {
      if (ffmpeg.exitCode !== null) throw new Error(`ffmpeg exited with ${ffmpeg.exitCode}`);
      await sleep(50);
    }
    const session = await edge.play({ title, destination: receiver.destination });
    const { duration: firstDuration, position: firstPosition } = session;
    while (!session.endedAt && session.position < firstPosition + seconds) await sleep(100);
    const info = await session.stop();
    return { info, firstDuration, report: analyse(await receiver.received(info.sentBytes)) };
  } finally {
    ffmpeg.kill("SIGKILL");
    await Promise.all([exited, close(), receiver.close()]);
    await nginx.close();
    rmSync(cwd, { recursive: true });
  }
}
