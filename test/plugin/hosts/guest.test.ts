import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { originOf } from "../../support/cache.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { closing, SHORT, stage } from "../../support/stage.ts";
import { synthetic } from "../../support/synthetic.ts";

test("two edges in one process share nothing, and one outlives the other", async () => {
  const other = synthetic({ duration: 0.9, bitrate: 300_000, seed: 9 });
  const first = await stage({ origin: (await originOf({ "a.ts": SHORT })).url });
  const second = await stage({ origin: (await originOf({ "a.ts": other })).url });
  for (const { edge, destination } of [first, second]) await edge.play({ title: "a.ts", destination });
  expect([first.edge.sessions().length, second.edge.sessions().length]).toEqual([1, 1]);
  expect((await first.receiver.received(SHORT.length)).equals(SHORT)).toBe(true);
  await first.close();
  expect((await second.receiver.received(other.length)).equals(other)).toBe(true);
  expect(Buffer.from(await (await fetch(`${second.url}/a.ts`)).arrayBuffer()).equals(other)).toBe(true);
});

test("100 rounds of create and close leak nothing, and the process then exits by itself", async () => {
  const origin = await originOf({ "a.ts": synthetic({ duration: 30, bitrate: 300_000 }) });
  const receivers = [await closing(startReceiver()), await closing(startReceiver())];
  const program = fileURLToPath(new URL("../../support/rounds.ts", import.meta.url));
  // Without the compilers, whose output would count as growth of the heap.
  const args = [
    "--expose-gc",
    "--no-opt",
    "--no-sparkplug",
    "--import=tsx",
    program,
    origin.url,
    ...receivers.map((one) => one.destination),
  ];
  const [before, after] = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  for (const held of ["edges", "descriptors", "threads", "listeners"])
    expect(after[held], held).toBeLessThanOrEqual(before[held]);
  // The 200 arenas come to 6,400 MiB.
  expect(after.mappedMiB - before.mappedMiB).toBeLessThan(512);
  expect(after.residentMiB - before.residentMiB).toBeLessThan(100);
  expect(after.heapMiB - before.heapMiB).toBeLessThan(2);
}, 300_000);
