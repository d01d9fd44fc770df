// What multiplexing costs, and whether a full carrier stays sound.
import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { runCarrier } from "../../support/playout/carrier.ts";
import { TITLES } from "./origin.ts";
import { runPeer } from "./peers.ts";
import { nothingLost, show, target } from "./report.ts";
import type { Rig } from "./rig.ts";

export async function multiplex(rig: Rig) {
  const { streams, seconds } = rig.loadOf({ seconds: 15 });
  const before = (subject) => subject.seek(Array(streams).fill(10), 1000);
  const single = show("restamped single streams", await rig.run({ seconds }, { before }));
  const carriers = show("ten to a carrier", await rig.run({ seconds, programsPerCarrier: 10 }, { before }));
  const ffmpeg = show("ffmpeg's carriers", await runPeer(rig, "ffmpeg, multiplexing", 4, { seconds: 6 }));
  nothingLost(carriers);
  target("CPU against restamped single streams", carriers.cores.total / single.cores.total, "at most", 0.8);
  target("CPU for each Gb against ffmpeg", ffmpeg.gbpsPerCore / carriers.gbpsPerCore, "at most", 0.1);
}

const NOISE = "testsrc2=s=640x360:r=25,noise=alls=30:allf=t:enable='lt(mod(t,SWING),2)'";
const ENCODES = {
  "carrier-cbr.ts": [NOISE.replace("SWING", "5"), "mpeg2video -b:v 3M -maxrate 3M -bufsize 1800k -bf 2 -muxrate 3750k"],
  "carrier-vbr-7.ts": [
    NOISE.replace("SWING", "7"),
    "libx264 -preset ultrafast -g 25 -crf 30 -maxrate 3M -bufsize 1200k",
  ],
  "carrier-vbr-9.ts": [
    NOISE.replace("SWING", "9"),
    "libx264 -preset ultrafast -g 50 -crf 30 -maxrate 4M -bufsize 1200k",
  ],
};

export async function carrier(rig: Rig) {
  for (const [name, [picture, codec]] of Object.entries(ENCODES)) {
    const inputs = ["-f", "lavfi", "-i", picture, ..."-f lavfi -i sine -t 40 -c:a mp2 -b:a 128k -c:v".split(" ")];
    const path = join(TITLES, name);
    if (!existsSync(path)) execFileSync("ffmpeg", ["-v", "error", ...inputs, ...codec.split(" "), path]);
  }
  const file = join(TITLES, "carrier.recording");
  const { seconds } = rig.loadOf({ seconds: 600 });
  const titles = Object.keys(ENCODES);
  const { errors, ptsGaps, untouched, troubles, ...run } = await runCarrier({
    origin: TITLES,
    titles,
    seconds,
    file,
    every: 2,
  });
  rmSync(file);
  console.log("    errors:", errors, "pictures:", untouched);
  console.log(`    ${ptsGaps} gaps of over 700 ms between timestamps (2.5) in the programmes that paused and wound`);
  target("other checks of the first or second priority that fail", Object.keys(errors).length, "exactly", 0);
  target("worst PCR accuracy in ns", run.pcrAccuracyNs, "at most", 500);
  target("least time from a frame's end to its decode time in ms", run.leastMarginMs, "at least", 0);
  target(
    "untouched programmes with a picture that differs",
    untouched.filter((one) => one.differing).length,
    "exactly",
    0,
  );
  target("troubles of untouched programmes", troubles.length, "exactly", 0);
}
