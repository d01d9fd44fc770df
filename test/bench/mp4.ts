// What MP4 titles cost, against ffmpeg and against the same titles as TS. It needs ffmpeg and nginx, and 4 GB in /tmp.
// The last three need root and the built package, as main.ts does.
//   npx tsx test/bench/mp4.ts remux memory open rounds hits misses library [--streams 2000] [--seconds 20]
import { execFileSync, spawnSync } from "node:child_process";
import { fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { findMovie } from "../../adapters/mp4/file.ts";
import { Mp4Index, readTables } from "../../adapters/mp4/mp4-index.ts";
import { createOrigin } from "../../adapters/origins/origin.ts";
import { loadAddon } from "../../addon/addon.ts";
import { Cache } from "../../plugin/cache/cache.ts";
import { untilFaultedIn } from "../../plugin/cli/bench/usage.ts";
import { indexOf } from "../../plugin/titles/mp4/indexing.ts";
import { openTitle, warmTitle } from "../../plugin/titles/open.ts";
import { roundTripsOf } from "../support/round-trips.ts";
import { startOrigin as startTestOrigin } from "../support/servers/origin.ts";
import { keptFile, startOrigin, TITLES } from "./sender/origin.ts";
import { heading, nothingLost, show, target } from "./sender/report.ts";
import { createRig, type Load, type Rig } from "./sender/rig.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { streams: { type: "string", default: "2000" }, seconds: { type: "string", default: "20" } },
});
const load = { streams: Number(values.streams), seconds: Number(values.seconds) };

const made = (name: string, args: string) =>
  keptFile(name, (path) => execFileSync("ffmpeg", ["-v", "error", ...args.split(" "), path], { cwd: TITLES }));
const clip = made(
  "720p-clip.mp4",
  "-f lavfi -i testsrc2=s=1280x720:r=30000/1001:d=8 -f lavfi -i anoisesrc=r=48000:d=8 -ac 2 -b:a 128k -c:v libx264 " +
    "-preset ultrafast -bf 2 -g 60 -b:v 3450k -maxrate 3450k -bufsize 3450k -f mp4",
);
const lasting = (seconds: number) =>
  made(`720p-${seconds}.mp4`, `-stream_loop -1 -i ${clip} -t ${seconds} -c copy -f mp4`);
const mp4 = lasting(100);
const ts = made("720p-100.ts", `-i ${mp4} -c copy -f mpegts`);

async function cpuSeconds(work: () => Promise<unknown>) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

/** Both read the file from the page cache, index it, and throw the transport stream away. */
async function remux() {
  const path = join(TITLES, lasting(7200));
  const script = `TIMEFORMAT="%U %S"; time ffmpeg -v error -y -i ${path} -c copy -f mpegts /dev/null`;
  const [user, system] = spawnSync("bash", ["-c", script], { encoding: "utf8" }).stderr.split(" ").map(Number);
  const descriptor = openSync(path, "r");
  const read = async (from: number, to: number, bytes = Buffer.allocUnsafe(to - from)) =>
    bytes.subarray(0, readSync(descriptor, bytes, 0, to - from, from));
  const file = { length: fstatSync(descriptor).size, read, expect() {} };
  // A stretch of this file is one range.
  const [input, output] = [Buffer.alloc(16 << 20), Buffer.alloc(16 << 20)];
  let bytes = 0;
  const ours = await cpuSeconds(async () => {
    const moov = await findMovie(file);
    const { tables, packed: inPlace } = readTables(await read(moov.offset, moov.offset + moov.size), file.length);
    const packed = Buffer.from(inPlace);
    const index = await Mp4Index.open(tables, moov, file);
    const readPacked = async (from: number, to: number) => packed.subarray(from, to);
    const readMedia = async ({ from, to }) => [await read(from, to, input)];
    for (let n = 0; n < index.count; n++) {
      const plan = (await index.readStretch(n, { file, readPacked, readMedia }))();
      loadAddon().writePackets(plan, [output]);
      bytes += plan.length;
    }
  });
  const rate = (seconds: number) => ((bytes * 8) / 1e9 / seconds).toFixed(1);
  console.log(`Gb/s per core: slicecast ${rate(ours)}, ffmpeg ${rate(user + system)}`);
  target("CPU against ffmpeg -c copy", ours / (user + system), "at most", 0.333);
}

const cacheOf = (origin: string) =>
  new Cache({
    origin: createOrigin({ origin }),
    memory: 1 << 30,
    sliceSize: 8 << 20,
    protection: 10,
    heat: "audience",
  });

async function withCache(work: (cache: Cache) => Promise<void>) {
  const nginx = await startOrigin({ prefix: [] });
  const cache = cacheOf(nginx.url);
  await untilFaultedIn();
  await work(cache).finally(() => cache.close().then(nginx.close));
}

const { signal } = new AbortController();

const memory = () =>
  withCache(async (cache) => {
    const used = [];
    for (const title of [ts, mp4]) {
      await warmTitle(cache, title, signal);
      used.push(cache.stats().usedBytes);
    }
    target("memory of a cached MP4 against its TS", (used[1] - used[0]) / used[0], "at most", 1.15);
  });

const open = () =>
  withCache(async (cache) => {
    const film = lasting(7200);
    const wait = () => ({ deadline: cache.now(), signal });
    const [indexing, starting] = [[], []];
    for (let n = 0; n < 41; n++) {
      const key = `${film}/${n}`;
      indexing.push(await cpuSeconds(async () => indexOf(cache, await cache.open(key, wait()), wait())));
      starting.push(await cpuSeconds(() => openTitle({ cache }, key, { startsAtHead: true }, wait())));
    }
    const ms = (seconds: number) => (seconds * 1000).toFixed(1);
    const median = (all: number[]) => all.toSorted((a, b) => a - b)[all.length >> 1];
    console.log(`ms of CPU for the index: ${ms(median(indexing))}, and ${ms(indexing[0])} the first time`);
    console.log(`ms of CPU for the first stretch: ${ms(median(starting))}`);
    console.log(`MB that each title then holds: ${(cache.stats().usedBytes / indexing.length / 1e6).toFixed(1)}`);
    target("ms of CPU to open a 2-hour MP4", 1000 * (median(indexing) + median(starting)), "at most", 20);
  });

async function rounds() {
  const descriptor = openSync(join(TITLES, lasting(7200)), "r");
  const read = (from: number, to: number) => {
    const bytes = Buffer.allocUnsafe(to - from);
    return bytes.subarray(0, readSync(descriptor, bytes, 0, to - from, from));
  };
  const origin = await startTestOrigin({ film: { length: fstatSync(descriptor).size, read } });
  const cache = cacheOf(origin.url);
  const wait = { deadline: cache.now(), signal };
  const open = () => openTitle({ cache }, "film", { startsAtHead: true }, wait);
  target("round trips to open a 2-hour MP4", await roundTripsOf({ origin, cache }, open), "at most", 3);
  const [title, seeks] = [await open(), []];
  for (let position = 100; position < 7200; position += 71.37)
    seeks.push(await roundTripsOf({ origin, cache }, () => title.keyframeAt(position, wait)));
  console.log(`${seeks.filter((count) => count <= 1).length} of ${seeks.length} seeks took one round trip`);
  target("round trips to seek", Math.max(...seeks), "at most", 1);
  await cache.close();
  await origin.close();
}

let rig: Rig | undefined;

async function run(name: string, wanted: Partial<Load>) {
  rig ??= await createRig({});
  const result = show(name, await rig.run({ ...load, ...wanted }));
  nothingLost(result);
  return 1 / result.gbpsPerCore;
}

async function against(name: string, wanted: Partial<Load>, limit: number) {
  heading(name, "the same film as MP4 and as ffmpeg's TS");
  const cost = await run("TS", { ...wanted, file: ts });
  target("CPU for each bit, MP4 against TS", (await run("MP4", { ...wanted, file: mp4 })) / cost, "at most", limit);
}

const RUNS = {
  remux,
  memory,
  open,
  rounds,
  hits: () => against("hits", { titles: 50, startOver: 3 }, 1.1),
  misses: () => against("misses", { titles: 0, startOver: 12 }, 1.4),
  library: () => {
    const thin = made("thin-clip.mp4", `-i ${clip} -s 160x90 -preset ultrafast -bf 2 -g 60 -b:v 200k -b:a 32k -f mp4`);
    const file = made("thin-7200.mp4", `-stream_loop -1 -i ${thin} -t 7200 -c copy -f mp4`);
    return run("different 2-hour MP4s, thin", {
      titles: 0,
      file,
      startOver: load.streams / 30,
      edge: { memory: "14GiB" },
    });
  },
};
if (positionals.length === 0 || !positionals.every((name) => name in RUNS)) {
  throw new Error(`Name one or more of: ${Object.keys(RUNS).join(", ")}`);
}
for (const name of positionals) await RUNS[name]();
await rig?.close();
