import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { analyseFile } from "../../../plugin/analysis/inputs.ts";
import { scratchFolder } from "../../support/scratch.ts";

function encode(options) {
  const path = join(scratchFolder(), "title.ts");
  const inputs = "-f lavfi -i testsrc2=s=160x96:r=25:d=2 -f lavfi -i sine=r=48000:d=2";
  execFileSync("ffmpeg", [...`-v error ${inputs} ${options}`.split(" "), path], { stdio: "ignore" });
  return path;
}

/** For each stream, the least time in ms by which a PES comes before its decode time. */
const leadsByTsreport = (path) =>
  String(execFileSync("tsreport", ["-b", path]))
    .split(/^Stream \d+: /m)
    .slice(1)
    .flatMap((stream) => [...stream.matchAll(/Minimum difference was\s+(-?\d+)t/g)].at(-1)?.[1] ?? [])
    .map((stamps) => Number(stamps) / 90);

test.each([
  ["in time", "-muxrate 2M", false],
  ["too slow for its pictures", "-q:v 1 -g 1 -muxrate 600k", true],
])("tsreport finds the same leads in a multiplex that is %s", async (_, options, isLate) => {
  const path = encode(`-c:v mpeg2video -c:a mp2 -b:a 64k ${options}`);
  const { buffers, faults } = await analyseFile(path, { thirdPriority: true });
  const leads = buffers.flatMap(({ leastLeadMs }) => leastLeadMs ?? []);
  const theirs = leadsByTsreport(path);
  expect(theirs).toHaveLength(2);
  // The packets after the last PCR have no time here, and tsreport guesses one.
  for (const [n, lead] of leads.entries()) expect(Math.abs(lead - theirs[n])).toBeLessThan(isLate ? 60 : 1);
  expect(theirs[0] < 0).toBe(isLate);
  expect(faults.some(({ detail }) => detail.includes("after its decode time"))).toBe(isLate);
});

test.each([
  ["mp2 -b:a 192k", 192, 3584],
  ["libmp3lame -ar 44100 -b:a 128k", 128, 3584],
  ["aac -b:a 64k", 64, 3584],
  ["ac3 -ar 44100 -b:a 192k", 192, 5696],
  ["eac3 -b:a 192k", 192, 12_896],
])("ffmpeg's %s fills the audio buffer by its rate and its lead", async (codec, kbps, limit) => {
  const path = encode(`-c:v libx264 -preset ultrafast -c:a ${codec} -muxrate 1M -pes_payload_size 1000`);
  const { buffers, errors } = await analyseFile(path, { thirdPriority: true });
  const [video, audio] = buffers.filter(({ leastLeadMs }) => leastLeadMs !== null);
  expect(audio.audioLimitBytes).toBe(limit);
  // ffmpeg sends sound 0.7 s early.
  expect(audio.audioBytes / (kbps * 125 * 0.7)).toBeGreaterThan(0.85);
  expect(audio.audioBytes / (kbps * 125 * 0.7)).toBeLessThan(1.35);
  expect(audio.leastMarginMs).toBeGreaterThan(0);
  expect(video.transportBytes).not.toBeNull();
  expect(errors["3.3"]).toBeGreaterThan(0);
});
