// The same titles over a link with 1% loss and 40 ± 10 ms of round trip: as UDP from multicat at the near end, and
// through an edge at the far end. It needs root, nginx, multicat, ffmpeg, nftables, vde-switch and vde-wirefilter.
//   npx tsx test/bench/long-haul.ts [--seconds 300] [--titles 20] [--pictures]
//   npx tsx test/bench/long-haul.ts --outage 10 --read-ahead 20
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { createLink, HEADEND, HUB } from "./long-haul/link.ts";
import { keptFile, startOrigin, TITLES } from "./sender/origin.ts";
import { ingested } from "./sender/peers.ts";
import { target } from "./sender/report.ts";

const BITRATE = 3_750_000;
const CAPTURED_SECONDS = 10;

const { seconds, titles, outage, readAhead, congestion, pictures } = new Command()
  .option("--seconds <n>", "how long the streams play", Number, 300)
  .option("--titles <n>", "how many distinct cold titles", Number, 20)
  .option("--outage <seconds>", "cut the link for so long, two thirds through", Number, 0)
  .option("--read-ahead <seconds>", "the edge's option", Number)
  .option("--congestion <name>", "the origin's TCP congestion control", "cubic")
  .option("--pictures", "write a decoded picture of each to docs/")
  .parse()
  .opts();

/** Runs ffmpeg. Each value in the template is one argument. */
function ffmpeg(words: TemplateStringsArray, ...values: unknown[]) {
  const args = words.flatMap((text, n) => [...(text.match(/\S+/g) ?? []), ...values.slice(n, n + 1).map(String)]);
  return execFileSync("ffmpeg", ["-v", "fatal", "-y", ...args], { encoding: "utf8" });
}

// Detail that turns, since a decoder hides any loss in a flat or still picture.
const clip = keptFile(
  "long-haul-turning.mkv",
  (path) => ffmpeg`-f lavfi -i mandelbrot=s=920x920:start_scale=0.002:maxiter=500
    -vf trim=end_frame=1,loop=299:1,setpts=N/25/TB,rotate=2*PI*t/12:720:576,format=yuv420p
    -c:v mpeg2video -g 12 -bf 2 -b:v 3400k -minrate 3400k -maxrate 3400k -bufsize 1835k -f matroska ${path}`,
);
const duration = Math.max(seconds, 300) + 60;
const file = keptFile(
  `long-haul-turning-${duration}.ts`,
  (path) =>
    ffmpeg`-stream_loop -1 -i ${join(TITLES, clip)} -t ${duration} -c copy -muxrate ${BITRATE} -f mpegts ${path}`,
);
const path = ingested(join(TITLES, file));

/** How far each picture of a capture is from the title's. The last few are cut short, and left out. */
function pictureErrors(capture: string) {
  const log = ffmpeg`-copyts -i ${capture} -i ${path}
    -lavfi psnr=shortest=1,metadata=print:key=lavfi.psnr.mse_avg:file=- -f null /dev/null`;
  const found = [...log.matchAll(/pts:(\d+).*\n.*=([\d.]+)/g)];
  return found.slice(0, -4).map(([, pts, error]) => ({ pts: Number(pts), error: Number(error) }));
}

/** Each way has a link of its own, so that TCP's bursts cannot add to what the direct streams lose. */
async function openWay() {
  const link = createLink({ roundTripMs: 40, swingMs: 10, lossPercent: 1, congestion });
  const qam = link.hub.load<typeof import("./long-haul/qam.ts")>(new URL("./long-haul/qam.ts", import.meta.url)).call;
  return { link, qam, ports: await qam.listen(HUB, titles) };
}
const ways = { direct: await openWay(), edge: await openWay() };
const links = Object.values(ways).map(({ link }) => link);

const { link, ports } = ways.edge;
const origin = await startOrigin(link.headend, HEADEND);
const edge = link.hub.load<typeof import("./sender/subject.ts")>(new URL("./sender/subject.ts", import.meta.url)).call;
await edge.open({ origin: origin.url, destinations: [HUB], readAhead });
const started = await edge.start(
  ports.map((port, n) => ({ title: `${file}/${n % titles}.ts`, destination: `udp://${HUB}:${port}` })),
);
for (const port of ways.direct.ports) ways.direct.link.headend.spawn(["multicat", "-U", path, `${HUB}:${port}`]);
const captures = Object.values(ways).map(({ qam }) => qam.captured((CAPTURED_SECONDS * BITRATE) / 8, seconds + 60));

await sleep((seconds * 2000) / 3);
const roundTrips = link.roundTrips().sort((a, b) => a - b);
const buffered = await edge.leastBuffered();
for (const { cut, mend } of outage > 0 ? links : []) {
  cut();
  setTimeout(mend, outage * 1000);
}
await sleep(Math.max(seconds / 3, outage) * 1000);

const [direct, relayed] = await Promise.all([ways.direct.qam.finish(), ways.edge.qam.finish()]);
const { playout } = await edge.stats();
console.log(`${titles} titles for ${seconds} s${outage > 0 ? `, with an outage of ${outage} s` : ""}`);
console.log(
  `Median round trip ${roundTrips[roundTrips.length >> 1]} ms, on ${roundTrips.length} ${congestion} connections`,
);
console.log(`The edge's streams had all started after ${started.seconds.toFixed(1)} s`);
console.log(`Two thirds through, the emptiest held ${buffered.toFixed(1)} s`);
const row = ({ packets, lostPackets, counterErrors, jitterMs }: typeof direct) => ({
  "% lost": Number(((100 * lostPackets) / (packets + lostPackets)).toFixed(2)),
  "counter errors": counterErrors,
  "jitter ms": jitterMs,
});
console.table({ "multicat, direct": row(direct), "through an edge": row(relayed) });
target("streams that arrived through the edge", relayed.streams, "exactly", titles);
target("counter errors through the edge", relayed.counterErrors, "exactly", 0);
target("underruns", playout.underruns, "exactly", 0);
target("streams that ended early", (await edge.stop()).length, "exactly", 0);

const files = await Promise.all(
  captures.map(async (capture, n) => {
    const name = Object.keys(ways)[n];
    const file = join(TITLES, `long-haul-${name}.capture`);
    writeFileSync(file, await capture);
    return { name, file, errors: pictureErrors(file) };
  }),
);
// Both are shown at the direct stream's most damaged picture.
const [worst] = files[0].errors.toSorted((a, b) => b.error - a.error);
for (const { name, file, errors } of files) {
  console.log(
    `${name}: ${errors.filter(({ error }) => error > 0).length} of the first ${errors.length} pictures are damaged`,
  );
  const picture = fileURLToPath(new URL(`../../docs/long-haul-${name}.jpg`, import.meta.url));
  if (pictures)
    ffmpeg`-copyts -i ${file} -vf ${`select=gte(pts\\,${worst.pts}),scale=400:-2`} -frames:v 1 -q:v 4 ${picture}`;
}
await origin.close();
await Promise.all(links.map(({ close }) => close()));
