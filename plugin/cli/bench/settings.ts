// The settings of this machine that cost an edge speed, each with its fix.
import { readFile } from "node:fs/promises";

export interface Setting {
  readonly name: string;
  readonly found: string;
  /** Absent where the setting is as it should be. */
  readonly fix?: string;
}

/** What the kernel's files say; one that this kernel or container lacks is absent. */
export interface Machine {
  readonly hugePages: string | undefined;
  readonly sendBufferMax: string | undefined;
  readonly governor: string | undefined;
}

interface Sending {
  readonly gso: boolean;
  readonly realtime: boolean;
  /** Whether any message took it. It has no use on loopback, and is then absent. */
  readonly fastPath?: boolean | undefined;
}

const HUGE_PAGES = "/sys/kernel/mm/transparent_hugepage/enabled";
const WANTED_SEND_BUFFER = 4 << 20;

const text = (path: string) =>
  readFile(path, "utf8").then(
    (content) => content.trim(),
    () => undefined,
  );

export const readMachine = async (): Promise<Machine> => ({
  hugePages: (await text(HUGE_PAGES))?.match(/\[(\w+)\]/)?.[1],
  sendBufferMax: await text("/proc/sys/net/core/wmem_max"),
  governor: await text("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
});

export function settingsOf(machine: Machine, edge: Sending): Setting[] {
  const setting = (name: string, found: string | undefined, costly: boolean, fix: string): Setting[] =>
    found === undefined ? [] : [costly ? { name, found, fix } : { name, found }];
  return [
    ...setting(
      "UDP segmentation (GSO)",
      edge.gso ? "on" : "off",
      !edge.gso,
      "use a kernel from 4.18 on, other than 7.0 to 7.1.4, and run: ethtool -K DEVICE tx on tx-udp-segmentation on",
    ),
    ...setting(
      "Real-time priority",
      edge.realtime ? "granted" : "refused",
      !edge.realtime,
      "grant CAP_SYS_NICE or an rtprio limit: LimitRTPRIO=50 in a systemd unit, --cap-add SYS_NICE for a container",
    ),
    ...setting(
      "Fast path",
      edge.fastPath === undefined ? undefined : edge.fastPath ? "taken" : "not taken",
      !edge.fastPath,
      "for IPv4 on Ethernet, where the firewall need not see every datagram: grant CAP_NET_RAW, and set --fast-path",
    ),
    ...setting("Huge pages", machine.hugePages, machine.hugePages === "never", `as root: echo madvise > ${HUGE_PAGES}`),
    ...setting(
      "Largest socket buffer",
      machine.sendBufferMax,
      Number(machine.sendBufferMax) < WANTED_SEND_BUFFER,
      `as root: sysctl -w net.core.wmem_max=${WANTED_SEND_BUFFER}`,
    ),
    ...setting(
      "CPU frequency governor",
      machine.governor,
      machine.governor !== "performance",
      "as root: cpupower frequency-set -g performance",
    ),
  ];
}
