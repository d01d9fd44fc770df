// The CPU that a miss costs, from nginx on loopback: the cache against plain undici copying into the same amount of
// memory, over HTTP and HTTPS, and from a folder. Then the cost of cold starts. It needs nginx and openssl.
//   npx tsx test/bench/fill.ts [--seconds 5] [--streams 1000] [--only http]
import { randomFillSync } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { Pool } from "undici";
import { createOrigin } from "../../adapters/origins/origin.ts";
import { Cache, type Pin, type Reserve, type Version } from "../../plugin/cache/cache.ts";
import { makeCertificates } from "../support/servers/certificate.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { target } from "./sender/report.ts";

const MIB = 1 << 20;
const TITLE_BYTES = 64 * MIB;
const MEMORY = 1024 * MIB;
const READERS = 64;
/** Four seconds at 3.75 Mb/s. */
const WINDOW_BLOCKS = 8;

const { seconds, streams, only } = new Command()
  .option("--seconds <n>", "how long each figure is measured", Number, 5)
  .option("--streams <n>", "how many cold starts", Number, 1000)
  .option("--only <names>", "some of http, https, folder and starts", "http,https,folder,starts")
  .parse()
  .opts();

const folder = mkdtempSync(join(tmpdir(), "slicecast-fill-"));
writeFileSync(join(folder, "title.ts"), randomFillSync(Buffer.alloc(TITLE_BYTES)));
const { ca, nginx: tls } = makeCertificates(folder);
let titles = 0;
/** The query makes each a title of its own. */
const coldKey = () => `title.ts?${titles++}`;

async function timed(work: () => Promise<unknown>) {
  const [cpu, began] = [process.cpuUsage(), performance.now()];
  await work();
  const { user, system } = process.cpuUsage(cpu);
  return { cpu: (user + system) / 1e6, wall: (performance.now() - began) / 1000 };
}

/** Runs `pull` on many readers at once, first until every page has been touched. It returns the bytes it moved. */
async function measure(
  name: string,
  readers: number,
  pull: (more: () => boolean) => Promise<void>,
  moved: () => number,
) {
  const run = (more: () => boolean) =>
    Promise.all(
      Array.from({ length: readers }, async () => {
        while (more()) await pull(more);
      }),
    );
  await run(() => moved() < MEMORY);
  const [before, end] = [moved(), performance.now() + seconds * 1000];
  const { cpu, wall } = await timed(() => run(() => performance.now() < end));
  const gigabytes = (moved() - before) / 1e9;
  console.log(`${name.padEnd(24)}${(cpu / gigabytes).toFixed(3)} s/GB  ${((8 * gigabytes) / wall).toFixed(1)} Gb/s`);
  return cpu / gigabytes;
}

const cacheOf = (origin: string, memory: number) =>
  new Cache({ origin: createOrigin({ origin, ca }), memory, sliceSize: 8 * MIB, protection: 10, heat: "audience" });

async function settled(pin: Pin) {
  if (!pin.block && !pin.error) await new Promise<void>((resolve) => pin.onSettled(resolve));
  if (pin.error) throw pin.error;
}

async function throughCache(name: string, origin: string) {
  const cache = cacheOf(origin, MEMORY);
  let moved = 0;
  const play = async (more: () => boolean) => {
    const version = await cache.open(coldKey(), { deadline: cache.now() });
    const reserve = cache.reserve(WINDOW_BLOCKS + 2) as Reserve;
    const pins: Pin[] = [];
    for (let offset = 0; (offset < version.length && more()) || pins.length > 0; pins.shift()?.release()) {
      for (; pins.length < WINDOW_BLOCKS && offset < version.length && more(); offset += cache.blockBytes) {
        pins.push(reserve.pin(version, offset, cache.now() + 4, true));
      }
      if (pins[0]) await settled(pins[0]);
      moved += pins[0]?.block?.length ?? 0;
    }
    reserve.release();
  };
  return measure(name, READERS, play, () => moved).finally(() => cache.close());
}

async function throughUndici(name: string, origin: string) {
  const pool = new Pool(new URL(origin).origin, { connect: { ca: readFileSync(ca) } });
  const memory = Buffer.allocUnsafeSlow(MEMORY + 2 * MIB);
  let moved = 0;
  const pull = () =>
    new Promise<void>((resolve, reject) => {
      const from = (titles++ * 2 * MIB) % TITLE_BYTES;
      pool.dispatch(
        { method: "GET", path: "/title.ts", headers: { range: `bytes=${from}-${from + 2 * MIB - 1}` } },
        {
          onConnect() {},
          onHeaders: () => true,
          onData(bytes) {
            moved += bytes.copy(memory, moved % MEMORY);
            return true;
          },
          onComplete: () => resolve(),
          onError: reject,
        },
      );
    });
  return measure(name, 16, pull, () => moved).finally(() => pool.destroy());
}

/** Each opens a title, probes its first and last blocks, and pins four seconds. */
async function coldStarts(origin: string) {
  const cache = cacheOf(origin, streams * 4 * MIB);
  const probe = (version: Version, at: number) => cache.read(version, at, at + 1, { deadline: cache.now() });
  const start = async () => {
    const version = await cache.open(coldKey(), { deadline: cache.now() });
    await Promise.all([probe(version, 0), probe(version, version.length - 1)]);
    const reserve = cache.reserve(WINDOW_BLOCKS + 2) as Reserve;
    const window = Array.from({ length: WINDOW_BLOCKS }, (_, index) =>
      reserve.pin(version, index * cache.blockBytes, cache.now() + index / 2, true),
    );
    await Promise.all(window.map(settled));
  };
  // The arena's pages are faulted in by a thread of its own, whose work is no part of a start.
  while ((await timed(() => new Promise((resolve) => setTimeout(resolve, 200)))).cpu > 0.02);
  const { cpu, wall } = await timed(() => Promise.all(Array.from({ length: streams }, start)));
  const { originRequests, originBytes } = cache.stats();
  console.log(`${streams} cold starts: ${originRequests} requests, ${(originBytes / 1e9).toFixed(2)} GB`);
  target("seconds until all hold four seconds", wall, "at most", 5);
  target("cores, over 5 s", cpu / 5, "at most", 0.5);
  await cache.close();
}

const wanted = only.split(",");
const plain = await startNginx({ root: folder, log: false });
const secure = await startNginx({ root: folder, log: false, ...tls });
try {
  for (const [name, { url }, most] of [["http", plain, 0.5] as const, ["https", secure, 1] as const]) {
    if (!wanted.includes(name)) continue;
    const ours = await throughCache(`${name}, the cache`, url);
    target("against plain undici", ours / (await throughUndici(`${name}, plain undici`, url)), "at most", most);
  }
  if (wanted.includes("folder")) await throughCache("folder, the cache", folder);
  if (wanted.includes("starts")) await coldStarts(plain.url);
} finally {
  await Promise.all([plain.close(), secure.close()]);
  rmSync(folder, { recursive: true });
}
