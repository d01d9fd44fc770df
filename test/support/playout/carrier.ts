// A full carrier in use, recorded from a real socket and judged by our analyser and by ffmpeg.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { createEdge } from "../../../plugin/index.ts";
import { runCli } from "../edge.ts";
import { remote } from "../remote.ts";
import type * as Recorder from "./recorder.ts";

const BUTTONS = [
  (session) => session.pause(),
  (session) => session.resume(),
  (session, n) => session.seek(((n * 0.37) % 0.8) * session.duration),
  (session) => session.setScale(4),
  (session) => session.setScale(1),
];

/** The checksum of each picture of one programme. */
async function picturesOf(file: string, map: string): Promise<string[]> {
  const args = ["-v", "fatal", "-i", file, "-map", map, "-vsync", "passthrough", "-f", "framecrc", "-"];
  const { stdout } = await promisify(execFile)("ffmpeg", args, { maxBuffer: 1 << 28 });
  return stdout.match(/0x[0-9a-f]{8}/g) ?? [];
}

/**
 * Loops ten programmes in 38.8 Mb/s. Two have buttons pressed, two keep leaving and joining, and six are left alone.
 * Writes the carrier to `file`.
 */
export async function runCarrier({ origin, titles, seconds, file, every = 0.7 }) {
  const recorder = remote<typeof Recorder>(new URL("./recorder.ts", import.meta.url));
  const destination = await recorder.call.start(file);
  const edge = await createEdge({ origin, memory: "256MiB" });
  await edge.multiplexes.put("hotel", { destination, bitrate: "38.8M", transportStreamId: 3, networkName: "Hôtel" });
  const titleOf = (n) => titles[n % titles.length];
  const play = (n) =>
    edge.play({ title: titleOf(n), multiplex: "hotel", loop: true, service: { number: n + 1, name: `Кино ${n + 1}` } });
  const sessions = await Promise.all(Array.from({ length: 10 }, (_, n) => play(n)));
  const troubles = new Set();
  for (let turn = 0; turn < seconds / every; turn++) {
    await sleep(every * 1000);
    for (const n of [6, 7]) await BUTTONS[(turn + n) % BUTTONS.length](sessions[n], turn);
    const n = 8 + (turn % 2);
    if (turn % 8 < 2) await sessions[n].stop();
    else if (sessions[n].endedAt) sessions[n] = await play(n);
    for (const { trouble } of sessions.slice(0, 6)) if (trouble) troubles.add(trouble.detail);
  }
  await recorder.call.stop();
  await Promise.all([recorder.close(), edge.close()]);

  const { stdout } = await runCli(["analyze", file, "--json", "--third-priority"]);
  const sources = await Promise.all(titles.map((title) => picturesOf(join(origin, title), "0:v:0")));
  const untouched = [];
  for (let n = 0; n < 6; n++) {
    const source = sources[n % titles.length];
    // The recording ends in the middle of the last pictures.
    const sent = (await picturesOf(file, `0:p:${n + 1}:v`)).slice(0, -8);
    untouched.push({
      pictures: sent.length,
      differing: sent.filter((sum, at) => sum !== source[at % source.length]).length,
    });
  }
  const report = JSON.parse(stdout);
  // A programme that is paused has no timestamps, and one that winds has none for its sound.
  const pressed = [6, 7].flatMap((n) => sessions[n].service.tracks.map(({ pid }) => pid));
  const ptsGaps = report.faults.filter(({ check, pid }) => check === "2.5" && pressed.includes(pid)).length;
  const counts = Object.entries({ ...report.errors, "2.5": report.errors["2.5"] - ptsGaps });
  const errors = Object.fromEntries(counts.filter(([check, count]) => check < "3" && count > 0));
  const pcrAccuracyNs = Math.max(...report.pcr.map(({ accuracyNs }) => accuracyNs ?? Number.POSITIVE_INFINITY));
  const leastMarginMs = Math.min(...report.buffers.map((buffer) => buffer.leastMarginMs ?? Number.POSITIVE_INFINITY));
  // Of those that stayed throughout.
  const services = sessions.slice(0, 8).map(({ service }) => service);
  return { services, errors, ptsGaps, pcrAccuracyNs, leastMarginMs, untouched, troubles: [...troubles] };
}
