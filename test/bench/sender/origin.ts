// nginx as the origin of generated titles. `FILE/ANYTHING` is FILE, so one file stands for any number of titles.
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Namespace } from "../../support/network.ts";
import { startNginx } from "../../support/servers/nginx.ts";
import { synthetic } from "../../support/synthetic.ts";

/** Kept between runs. */
export const TITLES = join(tmpdir(), "slicecast-bench");

/** Makes a file in `TITLES` unless it is there, and gives its name. */
export function keptFile(name: string, make: (path: string) => void) {
  const path = join(TITLES, name);
  if (existsSync(path)) return name;
  mkdirSync(TITLES, { recursive: true });
  make(`${path}.${process.pid}`);
  renameSync(`${path}.${process.pid}`, path);
  return name;
}

export const titleFile = (options: { bitrate: number; duration: number; vbr: boolean }) =>
  keptFile(`${options.bitrate}-${options.duration}-${options.vbr ? "vbr" : "cbr"}.ts`, (path) =>
    writeFileSync(path, synthetic(options)),
  );

export function startOrigin({ prefix }: Namespace, host = "127.0.0.1") {
  mkdirSync(TITLES, { recursive: true });
  const server = "rewrite ^/([^/]+)/ /$1 break; open_file_cache max=100; expires 1d;";
  return startNginx({ root: TITLES, host, prefix, server, log: false });
}
