import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createNetwork, DEAD_HOST, FIRST_DROPPED_PORT, QAM, qamHost, SENDER } from "../support/network.ts";
import { synthetic } from "../support/synthetic.ts";

const titles = { "short.ts": synthetic({ duration: 0.9 }), "long.ts": synthetic({ duration: 4.5 }) };
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const network = createNetwork();
const edge = network.sender.load(new URL("./network/sender.ts", import.meta.url)).call;
const qam = network.qam.load(new URL("./network/qam.ts", import.meta.url)).call;

beforeAll(async () => {
  for (const [name, bytes] of Object.entries(titles)) writeFileSync(join(folder, name), bytes);
  await edge.open(folder);
});

afterAll(async () => {
  await network.close();
  rmSync(folder, { recursive: true });
});

async function expectWhole(title, port, id) {
  expect((await qam.received(port, titles[title].length)).equals(titles[title])).toBe(true);
  expect(await edge.finished(id)).toMatchObject({ endReason: "finished", underruns: 0 });
}

test.concurrent.each([
  ["IPv4 multicast", "udp", "239.1.2.3", QAM.v4, `?localaddr=${SENDER.v4}`],
  ["IPv6", "rtp", QAM.v6, undefined, ""],
  ["IPv6 multicast", "udp", "ff15::123", "::%lan", `?localaddr=${SENDER.v6}`],
])("a title arrives whole over %s", async (_, protocol, host, joinOn, query) => {
  const { port, destination } = await qam.listen(protocol, host, joinOn);
  await expectWhole("short.ts", port, await edge.play({ title: "short.ts", destination: destination + query }));
});

test.each(["device", "kernel"])("the far end counts every byte of 20 streams when the %s segments", async (where) => {
  network.segmentIn(where);
  const before = network.counted().payloadBytes;
  const play = (_, n) => edge.play({ title: "short.ts", destination: `udp://${qamHost(n)}:${FIRST_DROPPED_PORT}` });
  await Promise.all((await Promise.all(Array.from({ length: 20 }, play))).map((id) => edge.finished(id)));
  await vi.waitFor(() => expect(network.counted().payloadBytes - before).toBe(20 * titles["short.ts"].length), 10_000);
});

test("a title arrives whole, in fragments, where the MTU is too small for a datagram", async () => {
  network.sender.sh(`ip route add ${QAM.v4} dev lan mtu 1000`);
  onTestFinished(() => void network.sender.sh(`ip route delete ${QAM.v4}`));
  const { port, destination } = await qam.listen("udp", QAM.v4);
  await expectWhole("short.ts", port, await edge.play({ title: "short.ts", destination }));
});

test("a stream flows on while the event loop is blocked for 2 s", async () => {
  const { port, destination } = await qam.listen("udp", QAM.v4);
  const id = await edge.play({ title: "long.ts", destination });
  await qam.received(port, 100_000);
  expect(await edge.block(2)).toBeGreaterThan(0);
  await expectWhole("long.ts", port, id);
});

test("streams to a dead host and to closed ports are reported, and leave another untouched", async () => {
  const troubled = await Promise.all(
    [DEAD_HOST, QAM.v4].flatMap((host) =>
      Array.from({ length: 10 }, (_, n) =>
        edge.play({ title: "long.ts", loop: true, destination: `udp://${host}:${6000 + n}` }),
      ),
    ),
  );
  const { port, destination } = await qam.listen("udp", QAM.v4);
  const id = await edge.play({ title: "long.ts", destination });
  await expectWhole("long.ts", port, id);
  expect((await edge.info(id)).trouble).toBeUndefined();
  for (const group of [troubled.slice(0, 10), troubled.slice(10)]) {
    const troubles = () => Promise.all(group.map(async (id) => (await edge.info(id)).trouble?.at));
    await vi.waitFor(async () => expect(await troubles()).toContain("network"), 30_000);
  }
  await Promise.all(troubled.map((id) => edge.stop(id)));
});
