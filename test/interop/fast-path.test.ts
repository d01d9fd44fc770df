import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createNetwork, DEAD_HOST, FIRST_DROPPED_PORT, QAM, SENDER } from "../support/network.ts";
import { synthetic } from "../support/synthetic.ts";

const title = synthetic({ duration: 1.5 });
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const network = createNetwork();
const edge = network.sender.load(new URL("./network/sender.ts", import.meta.url)).call;
const qam = network.qam.load(new URL("./network/qam.ts", import.meta.url)).call;
const COUNTED = `udp://${QAM.v4}:${FIRST_DROPPED_PORT}`;

beforeAll(async () => {
  writeFileSync(join(folder, "a.ts"), title);
  await edge.open(folder, { fastPath: true, destinations: ["0.0.0.0/0", "::/0"] });
  // A datagram that waits for ARP has no echo in time, and its stream would keep to the stack for a second.
  await edge.finished(await edge.play({ items: [{ title: "a.ts", to: 0.1 }], destination: COUNTED }));
});

afterAll(async () => {
  await network.close();
  rmSync(folder, { recursive: true });
});

/** Changes the sender's namespace until the test ends. */
function change(script: string, undo: string) {
  network.sender.sh(script);
  onTestFinished(() => void network.sender.sh(undo));
}

/** Plays the title to a real socket, whose kernel checks every header. Gives the fast path's share of the messages. */
async function shareOfWhole(protocol: string, host: string, query = "", joinOn?: string) {
  const { port, destination } = await qam.listen(protocol, host, joinOn);
  const before = await edge.stats();
  await edge.finished(await edge.play({ title: "a.ts", destination: destination + query }));
  expect((await qam.received(port, title.length)).equals(title)).toBe(true);
  const after = await edge.stats();
  return (after.fastPathMessages - before.fastPathMessages) / (after.sentMessages - before.sentMessages);
}

async function loopOnFastPath(destination = COUNTED) {
  const { fastPathMessages } = await edge.stats();
  const id = await edge.play({ title: "a.ts", loop: true, destination });
  onTestFinished(async () => void (await edge.stop(id)));
  await vi.waitFor(async () => expect((await edge.stats()).fastPathMessages).toBeGreaterThan(fastPathMessages), 10_000);
  return id;
}

test.each([
  ["udp", "on", ""],
  ["udp", "off", ""],
  ["rtp", "off", ""],
  ["udp", "off", "?pkt_size=188"],
])("%s arrives whole, with the card's offloads %s%s", async (protocol, offloads, query) => {
  // Without them the kernel finishes the checksums and cuts the datagrams, and the receiver verifies them.
  change(`ethtool -K lan tx ${offloads}`, "ethtool -K lan tx on");
  expect(await shareOfWhole(protocol, QAM.v4, query)).toBeGreaterThan(0.5);
});

test("it follows a route through a gateway, on a bridge", async () => {
  network.qam.sh("ip address add 10.78.0.2/32 dev lo");
  change(
    `ip link add hub type bridge; ip link set lan master hub; ip link set hub up; ip address add 10.77.0.3/24 dev hub
    ip route add 10.78.0.0/16 via ${QAM.v4} dev hub`,
    "ip link delete hub",
  );
  expect(await shareOfWhole("udp", "10.78.0.2")).toBeGreaterThan(0);
});

test.each([
  ["IPv6", QAM.v6, "", undefined],
  ["multicast", "239.1.2.3", `?localaddr=${SENDER.v4}`, QAM.v4],
])("%s keeps to the stack", async (_, host, query, joinOn) => {
  expect(await shareOfWhole("udp", host, query, joinOn)).toBe(0);
});

test("datagrams that must be fragmented keep to the stack", async () => {
  change(`ip route add ${QAM.v4} dev lan mtu 1000`, `ip route delete ${QAM.v4}`);
  expect(await shareOfWhole("udp", QAM.v4)).toBe(0);
});

test("every datagram has the stream's DSCP and TTL", async () => {
  network.qam.sh(`nft 'table netdev marked { counter marked {}; chain in { type filter hook ingress device lan priority -1;
    ip dscp af41 ip ttl 7 counter name marked; }; }'`);
  const before = network.counted().packets;
  await edge.finished(await edge.play({ title: "a.ts", destination: `${COUNTED}?dscp=34&ttl=7` }));
  const marked = Number(/packets (\d+)/.exec(network.qam.sh("nft list counter netdev marked marked"))[1]);
  expect(marked).toBeGreaterThan(0);
  expect(marked).toBe(network.counted().packets - before);
});

test("a firewall stops a stream that is under way, and lets no new one start", async () => {
  const id = await loopOnFastPath();
  change(
    "nft 'table ip wall { chain out { type filter hook output priority 0; meta l4proto udp drop; }; }'",
    "nft delete table ip wall",
  );
  await vi.waitFor(async () => expect((await edge.info(id)).trouble?.detail).toMatch(/EPERM/), 10_000);
  const before = network.counted();
  await edge.finished(await edge.play({ title: "a.ts", destination: `udp://${QAM.v4}:${FIRST_DROPPED_PORT + 2}` }));
  expect(network.counted()).toEqual(before);
});

test("a stream follows its QAM to another hardware address", async () => {
  const { port, destination } = await qam.listen("udp", QAM.v4);
  await loopOnFastPath(destination);
  network.qam.sh("ip link set lan address 02:00:00:00:00:07");
  const { length } = await qam.received(port, 0);
  network.sender.sh("ip neighbour flush dev lan");
  expect((await qam.received(port, length + title.length)).length).toBeGreaterThanOrEqual(length + title.length);
});

test.each([`${DEAD_HOST}:6000`, `${QAM.v4}:6000`])("a stream to %s, where nobody listens, is reported", async (to) => {
  const id = await edge.play({ title: "a.ts", loop: true, destination: `udp://${to}` });
  await vi.waitFor(async () => expect((await edge.info(id)).trouble?.at).toBe("network"), 30_000);
  await edge.stop(id);
});

test("without CAP_NET_RAW the edge does not start, and says why", () => {
  const serve = `dist/plugin/cli/main.js serve --origin ${folder} --memory 64MiB --fast-path`.split(" ");
  const [command, ...args] = [
    ...network.sender.prefix,
    "setpriv",
    "--bounding-set=-net_raw",
    process.execPath,
    ...serve,
  ];
  const { status, stderr } = spawnSync(command, args, { encoding: "utf8", timeout: 20_000 });
  expect(stderr).toMatch(/fastPath: .*CAP_NET_RAW/);
  expect(status).toBe(2);
});
