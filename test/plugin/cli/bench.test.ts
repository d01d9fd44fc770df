import { expect, onTestFinished, test, vi } from "vitest";
import { withMetered } from "../../../plugin/cli/bench/meter.ts";
import { faultOf, nextLoad, originShortfall } from "../../../plugin/cli/bench/ramp.ts";
import { settingsOf } from "../../../plugin/cli/bench/settings.ts";
import { needsOf } from "../../../plugin/cli/bench/sizing.ts";
import { configure } from "../../../plugin/config.ts";
import { createEdge } from "../../../plugin/index.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { runCli, spawnCli } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { closing } from "../../support/stage.ts";
import { synthetic } from "../../support/synthetic.ts";

// A limit this wide holds however busy the machine is.
const SMALL = "bench --max-streams 12 --seconds 0.6 --bitrate 500k --memory 64MiB --limit-ms 100000".split(" ");

function ramp({ carries = Infinity, admits = Infinity, most = 25_000 }) {
  const steps = [];
  for (let load = nextLoad(steps, most); load; load = nextLoad(steps, most)) {
    const streams = Math.min(load, admits);
    steps.push({ streams, fault: streams > carries, refusal: load > admits });
  }
  return steps.map(({ streams }) => streams);
}

test("the ramp doubles until a load fails, and then closes in to a tenth", () => {
  expect(ramp({ carries: 2700 })).toEqual([250, 500, 1000, 2000, 4000, 3000, 2500, 2750]);
  expect(ramp({ carries: 0 }).at(-1)).toBe(1);
});

test("the ramp ends where admission refuses, or where it was told to", () => {
  expect(ramp({ admits: 700 })).toEqual([250, 500, 700]);
  expect(ramp({ most: 600 })).toEqual([250, 500, 600]);
});

test.each([
  [{}, {}, undefined],
  [{ latenessMs: { p999: 20 }, pacerLoad: 0.9 }, {}, "pacers"],
  [{ latenessMs: { p999: 20 } }, {}, "scheduling"],
  [{ underruns: 3, eventLoopLoad: 0.99 }, {}, "event loop"],
  [{ underruns: 3 }, {}, "origin"],
  [{ droppedDatagrams: 1 }, {}, "network"],
  [{}, { lostPackets: 7 }, "network"],
  [{}, { streams: 0 }, "network"],
])("a step with %j and %j at the far end is blamed on %s", (measured, received, resource) => {
  const calm = {
    underruns: 0,
    slips: 0,
    droppedDatagrams: 0,
    latenessMs: { p999: 2 },
    pacerLoad: 0.3,
    eventLoopLoad: 0.1,
  };
  expect(faultOf({ ...calm, ...measured }, { streams: 8, lostPackets: 0, ...received }, 10)?.resource).toBe(resource);
});

test("an origin that is busy and gives less than the misses take is the limit, before any underrun", () => {
  const measured = { gbps: 0.12, originGbps: 0.1, isOriginBusy: true, eventLoopLoad: 0.1 };
  expect(originShortfall(measured, 1)).toMatchObject({ resource: "origin" });
  expect(originShortfall(measured, 1, [0.09, 0.11])).toMatchObject({ resource: "origin" });
  expect(originShortfall(measured, 1, [0.5])).toBeUndefined();
  expect(originShortfall(measured, 0.5)).toBeUndefined();
  expect(originShortfall({ ...measured, isOriginBusy: false }, 1)).toBeUndefined();
});

test("the memory that it names admits those viewers, and the cores leave JavaScript its own", async () => {
  const [viewers, title] = [40, synthetic({ duration: 8, bitrate: 500_000 })];
  const origin = scratchFolder(Object.fromEntries(Array.from({ length: viewers }, (_, n) => [`${n}.ts`, title])));
  const step = { streams: 10, gbps: 0.005, cores: { total: 0.24 }, pacerCores: 0.22, bookedBitrate: 500_000 };
  const { memoryBytes, threads, cores } = needsOf(viewers, step, configure({ origin }));
  expect([threads, cores]).toEqual([2, 3]);
  const edge = await closing(createEdge({ origin, memory: memoryBytes, destinations: ["127.0.0.0/8"] }));
  for (let n = 0; n < viewers; n++) {
    const { destination } = await closing(startReceiver());
    await edge.play({ title: `${n}.ts`, destination, loop: true });
  }
  expect(edge.stats().cache.reservedBytes / memoryBytes).toBeGreaterThan(0.6);
});

test.each([8, 9, 100, 2000])("each metered port is used once among %i streams", (streams) => {
  expect(withMetered(streams, [..."abcdefgh"], () => "").join("")).toBe("abcdefgh");
});

test("a setting that costs speed comes with its fix, and one that cannot be read is left out", () => {
  const slow = settingsOf({ hugePages: "never", sendBufferMax: "212992" }, { gso: false, realtime: false });
  expect(slow.map(({ fix }) => /ethtool|CAP_SYS_NICE|madvise|wmem_max/.test(fix))).toEqual([true, true, true, true]);
  const tuned = { hugePages: "madvise", sendBufferMax: "4194304", governor: "performance" };
  expect(settingsOf(tuned, { gso: true, realtime: true }).filter(({ fix }) => fix)).toEqual([]);
});

test.concurrent("on loopback it says so, and reports what was sent, pulled and received", async () => {
  const { stdout, stderr } = await runCli([...SMALL, "--json", "--miss-ratio", "0.5", "--rtp", "--restamp"]);
  expect(stdout, stderr).toMatch(/^\{/);
  const { path, steps, ceilingGbpsPerCore, carried, burstiness } = JSON.parse(stdout);
  expect(path).toBe("loopback");
  const queue = { streams: carried?.streams, portSpeed: 1e9, worstQueueBytes: expect.any(Number) };
  expect(burstiness).toEqual(carried && expect.objectContaining(queue));
  expect(steps[0]).toMatchObject({ streams: 12, received: { streams: 8 } });
  expect(Math.min(steps[0].gbps, steps[0].cores.total, ceilingGbpsPerCore)).toBeGreaterThan(0);
});

test("--to measures against a bench --receive", async () => {
  const receiver = spawnCli(["bench", "--receive", "127.0.0.1:0"]);
  onTestFinished(() => receiver.child.kill());
  const [, address] = await vi.waitUntil(() => /receiving on (\S+)\./.exec(receiver.output.stderr), 40_000);
  const { stdout, stderr } = await runCli([...SMALL, "--to", address]);
  expect(stdout, stderr).toMatch(/Path +to 127\.0\.0\.1\n.*Limited by.*Real-time priority/s);

  receiver.child.kill();
  await receiver.exited;
  expect(await runCli([...SMALL, "--to", address])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Run "slicecast bench --receive" there'),
  });
});

test("a wrong flag is named", async () => {
  expect(await runCli(["bench", "--miss-ratio", "50"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("missRatio"),
  });
});
