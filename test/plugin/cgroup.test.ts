import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { cgroupCores, cgroupMemory } from "../../plugin/cgroup.ts";
import { scratchFolder } from "../support/scratch.ts";

test.for([
  [
    "version 2, on a slice",
    "0::/video.slice/edge.service",
    {
      "video.slice/memory.max": "2000",
      "video.slice/cpu.max": "150000 100000",
      "video.slice/edge.service/memory.max": "max",
      "video.slice/edge.service/cpu.max": "400000 100000",
    },
    [2000, 1.5],
  ],
  [
    "version 2, in a container",
    "0::/",
    { "memory.max": "3000", "memory.high": "2500", "cpu.max": "max 100000" },
    [2500],
  ],
  [
    "version 1, on a pod",
    "4:memory:/pod/edge\n2:cpu,cpuacct:/pod/edge\n1:pids:/other\n0::/",
    {
      "memory/pod/memory.limit_in_bytes": "4000",
      "memory/pod/edge/memory.limit_in_bytes": "9223372036854771712",
      "cpu,cpuacct/pod/cpu.cfs_quota_us": "50000",
      "cpu,cpuacct/pod/cpu.cfs_period_us": "100000",
      "cpu,cpuacct/pod/edge/cpu.cfs_quota_us": "-1",
      "cpu,cpuacct/pod/edge/cpu.cfs_period_us": "100000",
    },
    [4000, 0.5],
  ],
  [
    "version 1, on a hidden parent",
    "4:memory:/a/b",
    { "memory/memory.stat": "rss 1\nhierarchical_memory_limit 700" },
    [700],
  ],
  ["nothing", "", {}, []],
])("the limits of %s are found", ([, groups, files, [memory = Infinity, cores = Infinity]]) => {
  const root = scratchFolder();
  for (const [path, text] of Object.entries({ ...files, "../../../proc/self/cgroup": groups })) {
    const file = join(root, "sys/fs/cgroup", path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `${text}\n`);
  }
  expect([cgroupMemory(root), cgroupCores(root)]).toEqual([memory, cores]);
});
