import { expect, onTestFinished, test } from "vitest";
import { createOrigin } from "../../../../adapters/origins/origin.ts";
import { monotonic } from "../../../../adapters/time.ts";
import { Cache } from "../../../../plugin/cache/cache.ts";
import { Playout } from "../../../../plugin/playout/playout.ts";
import { startOrigin } from "../../../support/origin.ts";
import { startReceiver } from "../../../support/receiver.ts";
import { synthetic } from "../../../support/synthetic.ts";

test("a stream above its booking is held to maxBitrate and says so, and its neighbour loses nothing", async () => {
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
});
