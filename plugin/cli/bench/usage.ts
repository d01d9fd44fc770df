// Where this process's CPU time goes, from /proc.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../../../adapters/time.ts";

/** `addon` is the pacers but for their send calls, `javascript` every other thread in user space, and `kernel` the rest. */
export type Usage = Record<"javascript" | "addon" | "kernel" | "total", number>;

/** USER_HZ, which Linux fixes for user space. */
const TICKS_PER_SECOND = 100;
const POLL_MS = 100;

/** Reads a process's or a thread's `stat` file. */
export function cpuOf(folder: string): { name: string; user: Seconds; kernel: Seconds } {
  const [, name = "", rest = ""] = /\((.*)\) (.*)/s.exec(readFileSync(`${folder}/stat`, "utf8")) ?? [];
  const fields = rest.split(" ");
  return { name, user: Number(fields[11]) / TICKS_PER_SECOND, kernel: Number(fields[12]) / TICKS_PER_SECOND };
}

const threads = () =>
  readdirSync("/proc/self/task").flatMap((id) => {
    try {
      return cpuOf(`/proc/self/task/${id}`);
    } catch {
      return []; // The thread has just ended.
    }
  });

/** CPU seconds so far. The pacers time their own sending; the kernel splits the other threads' time by sampling. */
export function usage(pacers: readonly { cpuSeconds: Seconds; sendingSeconds: Seconds }[]): Usage {
  const javascript = threads().reduce((sum, { name, user }) => (/^slicecast-p\d/.test(name) ? sum : sum + user), 0);
  const addon = pacers.reduce((sum, { cpuSeconds, sendingSeconds }) => sum + cpuSeconds - sendingSeconds, 0);
  const { user, system } = process.cpuUsage();
  const total = (user + system) / 1e6;
  return { javascript, addon, kernel: total - javascript - addon, total };
}

export function coresBetween(before: Usage, after: Usage, seconds: Seconds): Usage {
  const cores = (part: keyof Usage) => Math.max(0, after[part] - before[part]) / seconds;
  return { javascript: cores("javascript"), addon: cores("addon"), kernel: cores("kernel"), total: cores("total") };
}

/** Waits until the arena's pages are in, since that work would otherwise be charged to the streams. */
export async function untilFaultedIn(): Promise<void> {
  do await sleep(POLL_MS);
  while (threads().some(({ name }) => name === "slicecast-arena"));
}
