// Where this process's CPU time goes, from /proc.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../../../adapters/time.ts";

/** `addon` is the pacers in user space, `javascript` every other thread there, and `kernel` all of them in the kernel. */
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

/** CPU seconds so far. The total is exact; the kernel splits each thread's time by sampling it at its tick. */
export function usage(): Usage {
  const inUserSpace = { javascript: 0, addon: 0 };
  for (const { name, user } of threads()) inUserSpace[/^slicecast-p\d/.test(name) ? "addon" : "javascript"] += user;
  const { user, system } = process.cpuUsage();
  const total = (user + system) / 1e6;
  return { ...inUserSpace, kernel: total - inUserSpace.javascript - inUserSpace.addon, total };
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
