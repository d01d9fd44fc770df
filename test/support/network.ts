// The test network: a sender's and a QAM's namespace, joined by a veth pair and by nothing else. It needs root.
import { execFileSync, type SpawnOptions, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { remote } from "./remote.ts";

export const SENDER = { v4: "10.77.0.1", v6: "fd77::1" };
export const QAM = { v4: "10.77.0.2", v6: "fd77::2" };
export const NETWORKS = ["10.77.0.0/16", "fd77::/64"];
/** On the link, but nothing answers ARP for it. */
export const DEAD_HOST = "10.77.0.99";
/** UDP from this port up is counted and dropped as it comes in, which costs the sender almost nothing. Ephemeral ports lie below. */
export const FIRST_DROPPED_PORT = 10_000;
/** Further addresses of the QAM's namespace, 32,000 of them. */
export const qamHost = (n: number) => `10.77.${128 + Math.floor(n / 250)}.${1 + (n % 250)}`;

const IPV4_UDP_HEADER_BYTES = 28;

export type Namespace = ReturnType<typeof createNamespace>;
export type Network = ReturnType<typeof createNetwork>;

/** An empty namespace with its loopback up. It and its processes end with this process, however that ends. */
export function createNamespace(role: string) {
  const name = `slicecast-${role}-${randomBytes(4).toString("hex")}`;
  execFileSync("ip", ["netns", "add", name]);
  // The pipe closes even on SIGKILL, and a session of its own keeps Ctrl-C from this shell.
  const cleanUp = 'read _; ip netns pids "$0" | xargs -r kill -KILL 2>/dev/null; ip netns delete "$0"';
  const janitor = spawn("sh", ["-c", cleanUp, name], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  const gone = once(janitor, "exit");
  janitor.unref();

  const enter = [`--net=/run/netns/${name}`, "--"];
  const prefix = ["nsenter", ...enter];
  const sh = (script: string) => execFileSync("nsenter", [...enter, "sh", "-ec", script], { encoding: "utf8" });
  sh("ip link set lo up");
  return {
    name,
    /** Put before a command, this runs it in the namespace under the same process id. */
    prefix,
    /** Runs a script to its end and gives its output. */
    sh,
    spawn: (command: string[], options: SpawnOptions = { stdio: "ignore" }) =>
      spawn("nsenter", [...enter, ...command], options),
    /** Loads a module in a new process there; see `remote`. */
    load: <Module>(module: URL, nodeFlags?: string[]) => remote<Module>(module, prefix, nodeFlags),
    async close() {
      janitor.ref();
      janitor.stdin.end();
      await gone;
    },
  };
}

/** A switch between two namespaces. Its port to the QAM takes 1 Gb/s, and has a buffer of 128 KiB. */
function createSwitch(sender: Namespace, qam: Namespace) {
  const between = createNamespace("switch");
  between.sh(`
    ip link add bridge0 up type bridge
    ip link add edge up master bridge0 type veth peer name lan netns ${sender.name}
    ip link add qam up master bridge0 type veth peer name lan netns ${qam.name}
    tc qdisc add dev qam root tbf rate 1gbit burst 16k limit 128k`);
  return between;
}

/** Each end of the link is `lan` in its namespace. With `switchPort`, a switch lies between them. */
export function createNetwork({ switchPort = false } = {}) {
  const sender = createNamespace("sender");
  const qam = createNamespace("qam");
  const configure = ({ v4, v6 }: typeof QAM) => `
    echo 0 > /proc/sys/net/ipv6/conf/lan/accept_dad
    ip address add ${v4}/16 dev lan
    ip address add ${v6}/64 dev lan nodad
    ip link set lan up`;
  const between = switchPort ? createSwitch(sender, qam) : undefined;
  if (!between) sender.sh(`ip link add lan type veth peer name lan netns ${qam.name}`);
  sender.sh(configure(SENDER));
  qam.sh(`${configure(QAM)}
    echo 2000 4999 > /proc/sys/net/ipv4/ip_local_port_range
    ip route add local 10.77.128.0/17 dev lo
    nft 'table netdev qam { counter arrived {}; chain in { type filter hook ingress device lan priority 0;
      meta protocol ip meta l4proto udp counter name arrived; udp dport >= ${FIRST_DROPPED_PORT} drop; }; }'`);
  // The kernel takes up to a second to notice a new link, and only then gives it an IPv6 address and answers there.
  const untilReady = "until ip -6 address show dev lan scope link -tentative | grep -q inet6; do sleep 0.02; done";
  for (const end of [sender, qam]) end.sh(`timeout 20 sh -c '${untilReady}'`);

  return {
    sender,
    qam,
    /** The UDP over IPv4 that has reached the QAM. A GSO message that nobody segmented is one packet. */
    counted() {
      const { nftables } = JSON.parse(qam.sh("nft --json list counter netdev qam arrived"));
      const { packets, bytes }: { packets: number; bytes: number } = nftables.at(-1).counter;
      return { packets, payloadBytes: bytes - packets * IPV4_UDP_HEADER_BYTES };
    },
    /** What the switch's port to the QAM has dropped. */
    portDrops: (): number => JSON.parse(between.sh("tc -json -statistics qdisc show dev qam"))[0].drops,
    /** A veth pair never segments, like a card that does it in hardware. "kernel" is a card that cannot. */
    segmentIn(where: "device" | "kernel") {
      sender.sh(`ethtool -K lan tx-udp-segmentation ${where === "device" ? "on" : "off"}`);
    },
    async close() {
      await Promise.all([sender.close(), qam.close(), between?.close()]);
    },
  };
}
