import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { listen } from "../../plugin/http/listen.ts";
import { createEdge, type EdgeOptions, type Logger } from "../../plugin/index.ts";

export const TOKEN = "test-token";

/** Node's arguments that run the command line from its source. */
export const CLI = [
  "--import",
  import.meta.resolve("tsx"),
  fileURLToPath(new URL("../../plugin/cli/main.ts", import.meta.url)),
];

export const BUILT_CLI = [fileURLToPath(new URL("../../dist/plugin/cli/main.js", import.meta.url))];

/** Calls the control API: `api("POST", "sessions", { title, destination })`. */
export function controlClient(url: string, token = TOKEN) {
  return async (method: string, path: string, body?: unknown, headers: Record<string, string> = {}) => {
    const response = await fetch(`${url}/_slicecast/${path.replace(/^\//, "")}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
      body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  };
}

/** A small edge in this process, on a port of its own. `logs` has what it logged. */
export async function startEdge(options: EdgeOptions) {
  const logs: Record<string, unknown>[] = [];
  const log = (level: string) => (fields: object, msg: string) => logs.push({ level, ...fields, msg });
  const logger: Logger = { debug() {}, info: log("info"), warn: log("warn"), error: log("error") };
  const edge = await createEdge({ memory: "64MiB", token: TOKEN, logger, ...options });
  const listener = await listen({ host: "127.0.0.1", port: 0 }, "listen", edge.middleware);
  return {
    edge,
    logs,
    url: listener.url,
    token: edge.token,
    api: controlClient(listener.url, edge.token),
    async close() {
      await edge.close();
      if (listener.server.listening) await listener.close();
    },
  };
}

/** Runs the command line. `output` fills as it goes, and `exited` gives the end. */
export function spawnCli(args: string[], { env = {}, cli = CLI }: { env?: NodeJS.ProcessEnv; cli?: string[] } = {}) {
  const child = spawn(process.execPath, [...cli, ...args], { env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const exited = once(child, "close").then(([code]) => ({ code: code as number | null, ...output }));
  return { child, output, exited };
}

export const runCli = (...args: Parameters<typeof spawnCli>) => spawnCli(...args).exited;

/** `slicecast serve` in a process of its own. `args` override a free port, 64 MiB and TOKEN. */
export async function startServe(args: string[], options: Parameters<typeof spawnCli>[1] = {}) {
  const env = { SLICECAST_LISTEN: "127.0.0.1:0", SLICECAST_MEMORY: "64MiB", SLICECAST_TOKEN: TOKEN, ...options.env };
  const { child, output, exited } = spawnCli(["serve", ...args], { ...options, env });
  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.on("data", () => {
      const found = /listening on (\S+)\n/.exec(output.stderr)?.[1];
      if (found) resolve(found);
    });
    void exited.then(({ code, stderr }) => reject(new Error(`serve exited with ${code}: ${stderr}`)));
  });
  const token = /token: (\S+)/.exec(output.stderr)?.[1] ?? env.SLICECAST_TOKEN;
  return {
    child,
    output,
    exited,
    url,
    token,
    api: controlClient(url, token),
    stop(signal: NodeJS.Signals = "SIGKILL") {
      child.kill(signal);
      return exited;
    },
  };
}
