import { expect, onTestFinished, test } from "vitest";
import { createOrigin } from "../../../../adapters/origins/origin.ts";
import { monotonic } from "../../../../adapters/time.ts";
import { Cache } from "../../../../plugin/cache/cache.ts";
import { Networks } from "../../../../plugin/playout/output/networks.ts";
import { Playout } from "../../../../plugin/playout/playout.ts";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { startOrigin } from "../../../support/servers/origin.ts";
import { synthetic } from "../../../support/synthetic.ts";

test("a stream above its booking is held to maxBitrate and says so, until that is raised, and its neighbour loses nothing", async () => {
  const quiet = synthetic({ duration: 2, bitrate: 1e6 });
  const origin = await startOrigin({ quiet, loud: synthetic({ duration: 20, bitrate: 8e6 }) });
  const cache = new Cache({
    origin: createOrigin({ origin: origin.url }),
    memory: 64 << 20,
    sliceSize: 8 << 20,
    protection: 10,
    heat: "lru",
  });
  const maxBitrate = 3e6;
  const playout = new Playout({
    cache,
    readAhead: 4,
    burstMs: 12,
    destinations: [{ network: "127.0.0.0/8", maxBitrate }],
  });
  const receivers = [await startReceiver(), await startReceiver()];
  onTestFinished(async () => {
    await playout.close();
    await Promise.all([cache.close(), origin.close(), ...receivers.map(({ close }) => close())]);
  });

  const begun = monotonic();
  const loud = await playout.play(
    { title: "loud", destination: receivers[0].destination },
    { delivery: { bandwidth: 1e6 } },
  );
  const within = await playout.play({ title: "quiet", destination: receivers[1].destination });
  expect((await receivers[1].received(quiet.length)).equals(quiet)).toBe(true);
  const { sentBytes, sentDatagrams } = playout.stats();
  expect((sentBytes + 66 * sentDatagrams) * 8).toBeLessThan(maxBitrate * (monotonic() - begun));
  await expect
    .poll(() => loud.toJSON().trouble)
    .toEqual({ at: "network", detail: expect.stringContaining("maxBitrate") });
  expect(within.toJSON().trouble?.at).not.toBe("network");

  playout.networks.replace([{ network: "127.0.0.0/8", maxBitrate: 100e6 }]);
  const allowedBytes = () => (maxBitrate * (monotonic() - begun)) / 8;
  await expect.poll(() => loud.sentBytes / allowedBytes(), { timeout: 15_000 }).toBeGreaterThan(1.1);
});

test("a cap that is lowered below the bookings comes down as they end, and one that is removed is lifted", () => {
  const caps = [];
  const network = "10.0.0.0/8";
  const networks = new Networks([{ network, maxBitrate: 100e6 }], (cap) => caps.push(cap));
  networks.addBooked("10.0.0.1", 30e6);
  networks.replace([{ network, maxBitrate: 10e6 }]);
  networks.addBooked("10.0.0.1", -15e6);
  networks.addBooked("10.0.0.1", -15e6);
  networks.replace([{ network }]);
  expect(caps.map(({ bitrate }) => bitrate)).toEqual([30e6, 15e6, 9.9e6, 9.9e12]);
  expect(new Set(caps.map(({ name }) => name)).size).toBe(1);
});
