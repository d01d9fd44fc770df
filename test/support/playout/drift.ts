import { SECOND, stepBetween } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, PACKET_BYTES, pcrOf } from "../../../adapters/mpegts/packet.ts";
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { Cache } from "../../../plugin/cache/cache.ts";
import { Playout } from "../../../plugin/playout/playout.ts";
import { Channels } from "../../../plugin/titles/live/channels.ts";
import { SyntheticTitle } from "../synthetic.ts";

const BITRATE = 200_000;
const STEP = 0.2;
const READ_BYTES = 1000 * PACKET_BYTES;
const SETTLED_AFTER = 20;

/**
 * On a fake clock, one viewer watches a source whose clock is `ppm` fast. Gives its underruns, and the least and the
 * greatest delay between the source's PCR and the viewer's, in seconds.
 */
export async function watchDrifting(ppm: number, hours: number, { isMultiplexed = false } = {}) {
  let now = 0;
  const origin = createOrigin({ origin: () => new Response(null, { status: 404 }) });
  const cache = new Cache({
    origin,
    memory: 8 << 20,
    sliceSize: 1 << 20,
    protection: 0,
    heat: "lru",
    clock: () => now,
  });
  const channels = new Channels(cache);
  const playout = new Playout({
    cache,
    channels,
    readAhead: 4,
    burstMs: 12,
    threads: 1,
    destinations: [{ network: "127.0.0.0/8" }],
  });
  const feed = channels.publish("one", { window: 30 });
  const title = new SyntheticTitle({ bitrate: BITRATE, duration: hours * 3600 * 1.001 + 60 });
  let [unsent, offset, sourceSeconds] = [Buffer.alloc(0), 0, 0];
  let sourcePcr: number | undefined;

  function step() {
    now += STEP;
    const due = now * (1 + ppm / 1e6);
    while (sourceSeconds < due) {
      if (unsent.length === 0) unsent = title.read(offset, offset + READ_BYTES);
      let at = 0;
      for (; at < unsent.length && sourceSeconds < due; at += PACKET_BYTES) {
        if (!hasPcr(unsent, at)) continue;
        sourceSeconds += stepBetween(sourcePcr ?? pcrOf(unsent, at), pcrOf(unsent, at)) / SECOND;
        sourcePcr = pcrOf(unsent, at);
      }
      feed.write(unsent.subarray(0, at));
      [unsent, offset] = [unsent.subarray(at), offset + at];
    }
    channels.tick();
    playout.ticker.run();
  }

  const delay = { least: Infinity, greatest: 0 };
  const write = (datagrams: Buffer[]) => {
    const last = datagrams.at(-1);
    for (let at = 0; at < last.length && now > SETTLED_AFTER; at += PACKET_BYTES) {
      if (!hasPcr(last, at)) continue;
      const seconds = stepBetween(pcrOf(last, at), sourcePcr) / SECOND;
      delay.least = Math.min(delay.least, seconds);
      delay.greatest = Math.max(delay.greatest, seconds);
    }
  };
  while (now < 5) step();
  const [destination, sink] = ["udp://127.0.0.1:9", { write }];
  if (isMultiplexed) await playout.multiplexes.put("carrier", { destination, bitrate: 500_000 }, { sink });
  const session = await (isMultiplexed
    ? playout.play({ title: "live/one", multiplex: "carrier" })
    : playout.play({ title: "live/one", destination }, { delivery: { sink } }));
  for (let n = 0; now < hours * 3600; n++) {
    step();
    if (n % 1000 === 0) await Promise.resolve();
  }
  const { state, underruns } = session;
  const { clockDriftPpm } = channels.get("one").toJSON();
  await playout.close();
  channels.close();
  await cache.close();
  return { state, underruns, delay, clockDriftPpm };
}
