// HTTP hits and misses per core, against nginx's slice cache on tmpfs. It needs the built package, nginx, wrk and two cores.
//   npx tsx test/bench/http.ts [--seconds 3] [--rounds 5] [--servers middleware,serve,fetch] [--loads hit,miss]
// The server under test has the first core. wrk and the origin share the second, and their time is not counted.
// With sendfile, nginx passes page references and leaves the only copy to wrk's core; nginx-copying is without it.
// A hit is a random range of a cached 256 MiB file. A miss is a whole object that nobody has asked for before.
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs, promisify } from "node:util";
import { listen } from "../../plugin/http/listen.ts";
import { target } from "./sender/report.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const SIZES = { "64 KiB": 64 << 10, "2 MiB": 2 << 20 };
const FILM_BYTES = 256 << 20;
const MEMORY_MIB = 1024;
const { values: flags } = parseArgs({
  options: {
    seconds: { type: "string", default: "3" },
    rounds: { type: "string", default: "5" },
    connections: { type: "string", default: "16" },
    servers: { type: "string", default: "nginx-copying,middleware,serve,fetch" },
    loads: { type: "string", default: "hit,miss" },
  },
});

const folder = mkdtempSync("/dev/shm/slicecast-");
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill();
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
chmodSync(folder, 0o755);
writeFileSync(`${folder}/film.ts`, Buffer.alloc(FILM_BYTES, randomBytes(1 << 20)));
for (const size of Object.values(SIZES)) writeFileSync(`${folder}/${size}`, randomBytes(size));
writeFileSync(
  `${folder}/load.lua`,
  `local size, prefix, hits, count = 0, "", {}, 0
  function init(args)
    size, prefix = tonumber(args[1]), args[2]
    for n = 1, ${FILM_BYTES} / size do
      hits[n] = wrk.format("GET", "/film.ts", { Range = ("bytes=%d-%d"):format((n - 1) * size, n * size - 1) })
    end
  end
  function request()
    count = count + 1
    return prefix and wrk.format("GET", ("/%d/%s-%d.ts"):format(size, prefix, count)) or hits[math.random(#hits)]
  end
  function done(summary)
    local e = summary.errors
    print(("result %d %d %d"):format(summary.requests, summary.duration, e.connect + e.read + e.write + e.status + e.timeout))
  end`,
);

async function start(core: number, command: (address: string) => string[]) {
  const { url, close } = await listen({ host: "127.0.0.1", port: 0 }, "listen", () => {});
  await close();
  const child = spawn("taskset", ["-c", `${core}`, ...command(new URL(url).host)], { cwd: ROOT, stdio: "ignore" });
  children.push(child);
  for (;;) {
    const film = await fetch(`${url}/film.ts`).catch(() => undefined);
    if (child.exitCode !== null) throw new Error(`${child.spawnargs.join(" ")} exited with ${child.exitCode}`);
    if (film?.ok) {
      // Reading the film is what caches it.
      await film.body.pipeTo(new WritableStream());
      return { url, pid: child.pid };
    }
    await sleep(100);
  }
}

const nginx = (name: string, http: string, server: string) => (address: string) => {
  mkdirSync(`${folder}/${name}`, { mode: 0o777 });
  writeFileSync(
    `${folder}/${name}/conf`,
    `daemon off; pid pid; worker_processes 1; events { worker_connections 4096; }
    http { access_log off; sendfile on; keepalive_requests 100000000;
      ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path temp;`).join(" ")}
      ${http} server { listen ${address}; ${server} } }`,
  );
  return ["nginx", "-p", `${folder}/${name}`, "-c", "conf", "-e", "stderr"];
};

const host = (origin: string, lines: string) => (address: string) => [
  process.execPath,
  "--input-type=module",
  "--eval",
  `import { createEdge } from "slicecast";
  const edge = await createEdge({ origin: "${origin}", memory: "${MEMORY_MIB}MiB" });
  const [hostname, port] = "${address}".split(":");
  ${lines}`,
];

const sliceCache = (origin: string, sendfile: string) =>
  nginx(
    `sendfile-${sendfile}`,
    `proxy_cache_path store levels=1:2 keys_zone=slices:64m max_size=${MEMORY_MIB}m use_temp_path=off manager_files=100000;
    upstream origin { server ${new URL(origin).host}; keepalive 64; keepalive_requests 100000000; }`,
    `location / { sendfile ${sendfile}; output_buffers 1 256k; slice 8m; proxy_cache slices; proxy_cache_key $uri$is_args$args$slice_range; proxy_cache_valid 200 206 1h;
      proxy_set_header Range $slice_range; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffer_size 64k; proxy_buffers 16 64k; proxy_pass http://origin; }`,
  );

const commands = (origin: string) => ({
  nginx: sliceCache(origin, "on"),
  "nginx-copying": sliceCache(origin, "off"),
  middleware: host(origin, '(await import("node:http")).createServer(edge.middleware).listen(port, hostname);'),
  serve: (address: string) => [
    process.execPath,
    ...`dist/plugin/cli/main.js serve --origin ${origin} --memory ${MEMORY_MIB}MiB --listen ${address}`.split(" "),
  ],
  fetch: host(origin, '(await import("@hono/node-server")).serve({ fetch: edge.fetch, hostname, port });'),
});

/** Of a process, its threads and its children: nginx's worker, and its cache manager, which does its evicting. */
function cpuSeconds(pid: number | string): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  const below = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  return below.reduce((sum, child) => sum + cpuSeconds(child), (Number(fields[11]) + Number(fields[12])) / 100);
}

async function measure({ url, pid }, load: string, size: number, seconds: string) {
  const script = ["-s", `${folder}/load.lua`, url, "--", `${size}`, ...(load === "miss" ? [`${Date.now()}`] : [])];
  const before = cpuSeconds(pid);
  const wrk = ["-c", "1", "wrk", "-t1", `-c${flags.connections}`, `-d${seconds}`, ...script];
  const { stdout } = await promisify(execFile)("taskset", wrk);
  const cpu = cpuSeconds(pid) - before;
  const [requests, microseconds, errors] = /result (.*)/.exec(stdout)[1].split(" ").map(Number);
  if (errors > 0 || requests === 0) throw new Error(`${url} failed under load:\n${stdout}`);
  const gigabits = (requests * size * 8) / 1e9;
  return { perCore: gigabits / cpu, gbps: gigabits / (microseconds / 1e6) };
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

try {
  const objects = `root ${folder}; expires 1h; location ~ ^/(\\d+)/ { try_files /$1 =404; }`;
  const origin = await start(1, nginx("origin", "open_file_cache max=16;", objects));
  const names = ["nginx", ...flags.servers.split(",")];
  const servers = [];
  for (const name of names) servers.push(await start(0, commands(origin.url)[name]));
  // An edge faults its arena in as it starts, which is no part of serving.
  const spent = () => servers.reduce((sum, { pid }) => sum + cpuSeconds(pid), 0);
  for (let before = -1; spent() - before > 0.03; await sleep(500)) before = spent();

  for (const load of flags.loads.split(",")) {
    for (const [label, size] of Object.entries(SIZES)) {
      // The compiler warms up.
      for (const server of servers.filter((_, n) => !names[n].startsWith("nginx")))
        await measure(server, load, size, "1");
      const runs = servers.map(() => []);
      for (let round = 0; round < Number(flags.rounds); round++) {
        for (const [n, server] of servers.entries()) runs[n].push(await measure(server, load, size, flags.seconds));
      }
      console.log(`\n${`${load}, ${label}`.padEnd(16)}      Gb/s  per core  to nginx`);
      const ratios = runs.map((own) => median(own.map((run, round) => run.perCore / runs[0][round].perCore)));
      for (const [n, name] of names.entries()) {
        const figures = [median(runs[n].map((run) => run.gbps)), median(runs[n].map((run) => run.perCore)), ratios[n]];
        console.log(name.padEnd(16) + figures.map((figure) => figure.toFixed(2).padStart(10)).join(""));
      }
      if (names.includes("middleware"))
        target("middleware to nginx", ratios[names.indexOf("middleware")], "at least", 1);
    }
  }
} finally {
  await Promise.all(children.map((child) => child.kill() && once(child, "exit")));
}
