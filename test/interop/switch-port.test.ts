// The QAM is behind a real queue: a port of 1 Gb/s with 128 KiB. `npm run bench -- port` is the long form.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createNetwork, FIRST_DROPPED_PORT, QAM } from "../support/network.ts";
import { synthetic } from "../support/synthetic.ts";

const title = synthetic({ duration: 3 });
const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
const network = createNetwork({ switchPort: true });
const { call: edge, pid } = network.sender.load(new URL("./network/sender.ts", import.meta.url));

beforeAll(async () => {
  writeFileSync(join(folder, "a.ts"), title);
  await edge.open(folder);
});

afterAll(async () => {
  await network.close();
  rmSync(folder, { recursive: true });
});

async function stall() {
  await sleep(500);
  process.kill(pid, "SIGSTOP");
  await sleep(100);
  process.kill(pid, "SIGCONT");
}

test.each([
  ["230 streams over UDP that start together", 230, "udp", undefined],
  ["200 streams over RTP that stall for 100 ms", 200, "rtp", stall],
])("the port drops nothing of %s", async (_, streams, protocol, meanwhile) => {
  const [counted, before] = [network.counted().payloadBytes, await edge.stats()];
  const play = (_, n) =>
    edge.play({ title: "a.ts", destination: `${protocol}://${QAM.v4}:${FIRST_DROPPED_PORT + 2 * n}` });
  const ids = await Promise.all(Array.from({ length: streams }, play));
  await Promise.all([meanwhile?.(), ...ids.map((id) => edge.finished(id))]);
  const sentBytes = (await edge.stats()).sentBytes - before.sentBytes;
  expect(sentBytes).toBeGreaterThanOrEqual(streams * title.length);
  expect(network.portDrops()).toBe(0);
  await vi.waitFor(() => expect(network.counted().payloadBytes - counted).toBe(sentBytes), 10_000);
});
