// The simulator: plays a trace of viewings through the cache's own eviction code, with no origin and no arena.
import type { Seconds } from "../../adapters/time.ts";
import { Eviction, type Resident } from "../cache/heat/eviction.ts";
import { type Place, positionAt } from "../cache/heat/place.ts";
import type { HeatName } from "../cache/heat/policy.ts";
import { Audience, type Viewer } from "../cache/heat/viewers.ts";
import { playBack } from "./playback.ts";
import type { Viewing } from "./viewing.ts";

const MINUTE_MS = 60_000;
const WARM_UP: Seconds = 6 * 3600;

export interface Scenario {
  memory: number;
  heat: HeatName;
  sliceSize: number;
  protection: Seconds;
  /** Played but not counted, while the cache fills. By default 6 hours of a trace of over 12, and none of a shorter. */
  warmUp?: Seconds | undefined;
}

export interface Outcome extends Scenario {
  warmUp: Seconds;
  deliveredBytes: number;
  originBytes: number;
  /** 1 − origin / delivered. Below 0 where more is fetched than is played. */
  hitRatio: number;
  /** Of the busiest minute. */
  peakOriginBitrate: number;
  peakStreams: number;
  /** Past `memory`, the streams' own slices did not fit. */
  peakPinnedBytes: number;
}

interface Slice {
  readonly id: number;
  pins: number;
}

/** When counting begins. The warm-up runs from the start of the trace's first minute. */
export function countedPeriod(trace: readonly Viewing[], warmUp?: Seconds): { fromMs: number; warmUp: Seconds } {
  const firstMs = trace.reduce((ms, { startMs }) => Math.min(ms, startMs), Infinity);
  const lastMs = trace.reduce((ms, { startMs }) => Math.max(ms, startMs), -Infinity);
  const seconds = warmUp ?? (lastMs - firstMs > 2 * WARM_UP * 1000 ? WARM_UP : 0);
  return { fromMs: Math.floor(firstMs / MINUTE_MS) * MINUTE_MS + seconds * 1000, warmUp: seconds };
}

/** Runs a trace through the server's eviction code, with whole slices and fetches that take no time. */
export function simulate(trace: readonly Viewing[], scenario: Scenario): Outcome {
  const { sliceSize, heat, protection } = scenario;
  const { fromMs, warmUp } = countedPeriod(trace, scenario.warmUp);
  const slots = Math.floor(scenario.memory / sliceSize);
  const audience = new Audience();
  const eviction = new Eviction<Slice>({ heat, protection, slots, audience });
  const cached = new Map<number, Resident<Slice>>();
  const total = { delivered: 0, origin: 0 };
  const peak = { minuteBytes: 0, streams: 0, pinned: 0 };
  const current = { minute: 0, minuteBytes: 0, streams: 0, pinned: 0 };

  const fetch = (id: number, place: Place, from: number, bytes: number, ms: number): Resident<Slice> => {
    while (cached.size >= slots) {
      const victim = eviction.coldest(ms / 1000);
      if (!victim) break;
      eviction.remove(victim);
      cached.delete(victim.slice.id);
    }
    const resident = eviction.admit({ id, pins: 0 }, place, from, from + bytes, ms / 1000);
    cached.set(id, resident);
    if (ms >= fromMs) {
      const minute = Math.floor(ms / MINUTE_MS);
      current.minuteBytes = bytes + (minute === current.minute ? current.minuteBytes : 0);
      current.minute = minute;
      peak.minuteBytes = Math.max(peak.minuteBytes, current.minuteBytes);
      total.origin += bytes;
    }
    return resident;
  };

  playBack<{ viewer: Viewer; place: Place; held: Resident<Slice>[] }>(trace, sliceSize, {
    join({ viewing: { title, bitrate, offset } }, ms) {
      const place = { title, start: 0, from: 0, bytesPerSecond: bitrate / 8 };
      peak.streams = Math.max(peak.streams, ++current.streams);
      return { viewer: audience.join(title, positionAt(place, offset), ms / 1000), place, held: [] };
    },
    pin({ firstId, pinned }, { place, held }, ms, bytes, played) {
      const resident = cached.get(firstId + pinned) ?? fetch(firstId + pinned, place, pinned * sliceSize, bytes, ms);
      held.push(resident);
      if (ms >= fromMs) total.delivered += played;
      if (resident.slice.pins++ > 0) return;
      eviction.withdraw(resident);
      peak.pinned = Math.max(peak.pinned, ++current.pinned);
    },
    release(_, { held }, ms) {
      const resident = held.shift() as Resident<Slice>;
      eviction.read(resident, 1, ms / 1000);
      if (--resident.slice.pins > 0) return;
      current.pinned--;
      eviction.offer(resident, resident.from, resident.to, ms / 1000);
    },
    leave({ viewer }) {
      current.streams--;
      viewer.leave();
    },
  });

  return {
    ...scenario,
    warmUp,
    deliveredBytes: total.delivered,
    originBytes: total.origin,
    hitRatio: total.delivered > 0 ? 1 - total.origin / total.delivered : 0,
    peakOriginBitrate: Math.round((peak.minuteBytes * 8000) / MINUTE_MS),
    peakStreams: peak.streams,
    peakPinnedBytes: peak.pinned * sliceSize,
  };
}
