import { performance } from "node:perf_hooks";
import type { Seconds } from "../adapters/time.ts";
import type { SessionStore } from "./billing/session-store.ts";
import type { Webhook } from "./billing/webhook.ts";
import type { CacheStats } from "./cache/cache.ts";
import type { HttpStats } from "./http/media/media.ts";
import type { History } from "./playout/history/history.ts";
import type { MultiplexInfo } from "./playout/multiplex/options.ts";
import type { PlayoutStats } from "./playout/playout.ts";
import type { Session } from "./playout/session/session.ts";
import type { listenRtsp } from "./rtsp/server.ts";
import type { ChannelInfo } from "./titles/live/options.ts";

export type RtspListener = Awaited<ReturnType<typeof listenRtsp>>;

/** Counters run from the edge's start, and those of `process` and `eventLoop` from the process's. A part that is off is left out. */
export interface EdgeStats extends ReturnType<typeof processStats> {
  name: string;
  draining: boolean;
  uptimeSeconds: Seconds;
  playout: PlayoutStats;
  troubles: ReturnType<typeof countTroubles>;
  multiplexes: ReturnType<typeof summariseMultiplex>[];
  channels: ChannelInfo[];
  history: ReturnType<History["stats"]>;
  cache: CacheStats;
  http: HttpStats;
  rtsp?: ReturnType<RtspListener["stats"]>;
  webhook?: ReturnType<Webhook["stats"]>;
  stateFile?: ReturnType<SessionStore["stats"]>;
}

export function countTroubles(sessions: Session[]) {
  const counts = { source: 0, origin: 0, edge: 0, network: 0 };
  for (const { trouble } of sessions) if (trouble) counts[trouble.at]++;
  return counts;
}

export function summariseMultiplex({
  name,
  destination,
  bitrate,
  bookedBitrate,
  sentBytes,
  programs,
  trouble,
}: MultiplexInfo) {
  return { name, destination, bitrate, bookedBitrate, sentBytes, programs: programs.length, trouble };
}

export function processStats() {
  const { user, system } = process.cpuUsage();
  return {
    process: { cpuSeconds: (user + system) / 1e6, residentBytes: process.memoryUsage.rss() },
    eventLoop: { activeSeconds: performance.eventLoopUtilization().active / 1000 },
  };
}
