// The limits that this process's cgroups set. One on a parent, such as a systemd slice or a pod, binds as its own does.
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** A file that is not there sets no limit. */
function read(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** The folders of the cgroup and its parents, in version 2's hierarchy and in version 1's for `controller`. */
function foldersOf(controller: string, root: string): string[] {
  return [...read(join(root, "proc/self/cgroup")).matchAll(/^\d+:([^:\n]*):\/(.*)$/gm)].flatMap(
    ([, controllers = "", path = ""]) => {
      if (controllers && !controllers.split(",").includes(controller)) return [];
      const steps = [join(root, "sys/fs/cgroup", controllers), ...path.split("/")];
      return steps.map((_, depth) => join(...steps.slice(0, depth + 1)));
    },
  );
}

/** "max", -1 and a missing file all mean that there is no limit. */
const least = (limits: number[]): number => Math.min(...limits.filter((limit) => limit > 0));

/** In bytes; infinite if there is none. Past `memory.high` the kernel throttles, which a paced stream cannot bear. */
export const cgroupMemory = (root = "/"): number =>
  least(
    foldersOf("memory", root).flatMap((folder) => [
      ...["max", "high", "limit_in_bytes"].map((name) => Number(read(join(folder, `memory.${name}`)))),
      // Version 1 also tells of parents that a container cannot see.
      Number(/^hierarchical_memory_limit (\d+)/m.exec(read(join(folder, "memory.stat")))?.[1]),
    ]),
  );

/** The CPU quota in cores; infinite if there is none. */
export const cgroupCores = (root = "/"): number =>
  least(
    foldersOf("cpu", root).map((folder) => {
      const file = (name: string) => read(join(folder, `cpu.${name}`));
      const [quota, period] = (file("max") || `${file("cfs_quota_us")} ${file("cfs_period_us")}`).split(" ");
      return Number(quota) / Number(period);
    }),
  );
