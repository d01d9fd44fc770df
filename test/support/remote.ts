// Runs a module in a process of its own, maybe in a namespace, and calls its exported functions from here.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

type Calls<Module> = {
  [Name in keyof Module]: Module[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

export interface Remote<Module> {
  readonly call: Calls<Module>;
  readonly pid: number;
  close(): Promise<void>;
}

const SELF = fileURLToPath(import.meta.url);
const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** `prefix` is a command that runs another in its own place, such as `ip netns exec NAME`. */
export function remote<Module>(module: URL, prefix: string[] = [], nodeFlags: string[] = []): Remote<Module> {
  const [command = "", ...args] = [...prefix, process.execPath, ...nodeFlags, "--import=tsx", SELF, module.href];
  const child = spawn(command, args, {
    cwd: ROOT,
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    serialization: "advanced",
  });
  const waiting = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  const exited = once(child, "exit").then(([code, signal]) => {
    for (const { reject } of waiting.values()) reject(new Error(`${module} ended with ${signal ?? code}`));
  });
  child.on("message", ({ id, value, error }: { id: number; value?: unknown; error?: Error }) => {
    if (error) waiting.get(id)?.reject(error);
    else waiting.get(id)?.resolve(value);
    waiting.delete(id);
  });
  let lastId = 0;
  const caller =
    (name: string | symbol) =>
    (...args: unknown[]) =>
      new Promise((resolve, reject) => {
        waiting.set(++lastId, { resolve, reject });
        child.send({ id: lastId, name, args }, (error) => error && reject(error));
      });
  return {
    call: new Proxy({}, { get: (_, name) => caller(name) }) as Calls<Module>,
    pid: child.pid ?? 0,
    async close() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

if (process.argv[1] === SELF) {
  const loading = import(process.argv[2] ?? "");
  process.on("disconnect", () => process.exit());
  process.on("message", async ({ id, name, args }) => {
    try {
      process.send?.({ id, value: await (await loading)[name](...args) });
    } catch (error) {
      process.send?.({ id, error });
    }
  });
}
