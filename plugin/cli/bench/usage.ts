// Where this process's CPU time goes, from /proc.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Seconds } from "../../../adapters/time.ts";

/** `addon` is the pacers in user space, `javascript` every other thread there, and `kernel` all of them in the kernel. */
export type Usage = Record<"javascript" | "addon" | "kernel" | "total", number>;

/** USER_HZ, which Linux fixes for user space. */
const TICKS_PER_SECOND = 100;
const IDLE_CORES = 0.1;
const IDLE_SAMPLE: Seconds = 0.2;

/** Reads a process's or a thread's `stat` file. */
export function cpuOf(folder: string): { name: string; user: Seconds; kernel: Seconds } {
  const [, name = "", rest = ""] = /\((.*)\) (.*)/s.exec(readFileSync(`${folder}/stat`, "utf8")) ?? [];
  const fields = rest.split(" ");
  return { name, user: Number(fields[11]) / TICKS_PER_SECOND, kernel: Number(fields[12]) / TICKS_PER_SECOND };
}

/** CPU seconds so far. */
export function usage(): Usage {
  const addon = readdirSync("/proc/self/task").reduce((sum, id) => {
    try {
      const { name, user } = cpuOf(`/proc/self/task/${id}`);
      return /^slicecast-p\d/.test(name) ? sum + user : sum;
    } catch {
      return sum; // The thread has just ended.
    }
  }, 0);
  const { user, system } = process.cpuUsage();
  return { javascript: user / 1e6 - addon, addon, kernel: system / 1e6, total: (user + system) / 1e6 };
}

export function coresBetween(before: Usage, after: Usage, seconds: Seconds): Usage {
  const cores = (part: keyof Usage) => Math.max(0, after[part] - before[part]) / seconds;
  return { javascript: cores("javascript"), addon: cores("addon"), kernel: cores("kernel"), total: cores("total") };
}

/** Waits for background work, such as faulting the arena in, which would otherwise be charged to the streams. */
export async function untilIdle(): Promise<void> {
  for (let before = Number.NEGATIVE_INFINITY; usage().total - before > IDLE_CORES * IDLE_SAMPLE; ) {
    before = usage().total;
    await sleep(IDLE_SAMPLE * 1000);
  }
}
