import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface NginxOptions {
  /** The folder to serve. */
  root?: string;
  /** Directives for the `server` block, and for the `http` block round it. */
  server?: string;
  http?: string;
  /** Added to `listen`, such as `ssl`. */
  listen?: string;
  host?: string;
  /** A command to run it under, such as `["ip", "netns", "exec", "far"]`. */
  prefix?: string[];
  /** False keeps no access log, for benchmarks. */
  log?: boolean;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Real nginx as one process, so that its pid gives its CPU time. Relative paths lie in its own `folder`. */
export async function startNginx(options: NginxOptions, triesLeft = 5) {
  const { root, host = "127.0.0.1", prefix = [], listen = "" } = options;
  const folder = await mkdtemp(join(tmpdir(), "slicecast-nginx-"));
  await chmod(folder, 0o755);
  const port = await freePort();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`);
  await writeFile(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; worker_rlimit_nofile 16384;
    events { worker_connections 8192; }
    http {
      ${temporary.join(" ")}
      log_format bytes '$status $body_bytes_sent $request_uri';
      access_log ${options.log === false ? "off" : "access.log bytes"};
      sendfile on; keepalive_requests 1000000;
      types { video/mp2t ts m2t; application/vnd.apple.mpegurl m3u8; }
      ${options.http ?? ""}
      server { listen ${host}:${port} ${listen}; ${root ? `root "${root}";` : ""} ${options.server ?? ""} }
    }`,
  );
  const [command = "", ...args] = [...prefix, "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"];
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
  const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  let errors = "";
  child.stderr.on("data", (text) => {
    errors = (errors + text).slice(-4096);
  });
  await once(child, "spawn");
  const exited = once(child, "close");
  const close = async () => {
    child.kill();
    await exited;
    await rm(folder, { recursive: true, force: true });
  };

  // It writes its pid file once it is listening.
  while (!(await readFile(join(folder, "nginx.pid"), "utf8").catch(() => ""))) {
    if (child.exitCode !== null) {
      await close();
      if (triesLeft > 0 && errors.includes("already in use")) return startNginx(options, triesLeft - 1);
      throw new Error(`nginx did not start: ${errors}`);
    }
    await sleep(10);
  }
  return {
    url: `${listen.includes("ssl") ? "https" : "http"}://${host}:${port}/`,
    port,
    pid: child.pid as number,
    folder,
    /** The finished requests. */
    async requests() {
      const lines = (await readFile(join(folder, "access.log"), "utf8")).split("\n").filter(Boolean);
      return lines
        .map((line) => line.split(" "))
        .map(([status, sent, url]) => ({ status: Number(status), sent: Number(sent), url }));
    },
    close,
  };
}
