// An edge's stats as Prometheus metrics. No label names a session or a title.
import { type Metric, Registry } from "prom-client";
import type { FaultCounts } from "../../playout/splice/source-faults.ts";
import type { EdgeStats } from "../../stats.ts";

type Value = number | boolean | undefined;
type Sample = { value: number; labels?: Record<string, string | number>; metricName?: string };
type Family = [name: string, help: string, read: (stats: EdgeStats) => Value | Sample[], type?: string];

const by = (label: string, values: Record<string, Value> | Value[]): Sample[] =>
  Object.entries(values).map(([name, value]) => ({ value: Number(value), labels: { [label]: name } }));

const perPacer = (field: keyof EdgeStats["playout"]["pacers"][number]) => (stats: EdgeStats) =>
  by(
    "pacer",
    stats.playout.pacers.map((pacer) => pacer[field]),
  );

/** Nothing, where there are none. */
const byName = <Item extends { name: string }>(label: string, items: Item[], read: (item: Item) => Value) =>
  items.length > 0 ? by(label, Object.fromEntries(items.map((one) => [one.name, read(one)]))) : undefined;

const perChannel = (read: (channel: EdgeStats["channels"][number]) => Value) => (stats: EdgeStats) =>
  byName("channel", stats.channels, read);

const perMultiplex = (read: (multiplex: EdgeStats["multiplexes"][number]) => Value) => (stats: EdgeStats) =>
  byName("multiplex", stats.multiplexes, read);

const byFaultKind = ({ continuityErrors, transportErrors, syncLosses }: FaultCounts): Sample[] =>
  by("kind", { continuity: continuityErrors, transport: transportErrors, sync: syncLosses });

const totals = (name: string, count: number, sum: number): Sample[] => [
  { metricName: `slicecast_${name}_sum`, value: sum },
  { metricName: `slicecast_${name}_count`, value: count },
];

function lateness({ playout }: EdgeStats): Sample[] {
  const { bounds, counts, sum } = playout.lateness;
  let total = 0;
  const buckets = counts.map((count, n) => {
    total += count;
    return { metricName: "slicecast_lateness_seconds_bucket", labels: { le: bounds[n] ?? "+Inf" }, value: total };
  });
  return [...buckets, ...totals("lateness_seconds", total, sum)];
}

/** One whose name ends in `_total` is a counter, and the others are gauges unless they say. */
const FAMILIES: Family[] = [
  ["draining", "1 once the edge takes no new sessions.", (s) => s.draining],
  ["sessions", "Sessions by state. Those that are over count for a minute.", (s) => by("state", s.playout.sessions)],
  ["troubled_sessions", "Running sessions in trouble, by where it lies.", (s) => by("at", s.troubles)],
  ["refused_sessions_total", "Sessions refused for lack of capacity.", (s) => s.playout.refusals],
  ["underruns_total", "Times that a stream stalled for lack of data.", (s) => s.playout.underruns],
  [
    "source_faults_total",
    "Titles' own faults, counted each time that a session plays one.",
    (s) => byFaultKind(s.playout.sourceFaults),
  ],
  ["history_sessions", "Sessions in the history.", (s) => s.history.sessions],
  ["history_seconds", "How far back the history reaches.", (s) => s.history.seconds],
  ["multiplex_size_bytes_per_second", "The constant rate of each multiplex.", perMultiplex((m) => m.bitrate / 8)],
  [
    "multiplex_booked_bytes_per_second",
    "What its programmes and tables have booked.",
    perMultiplex((m) => m.bookedBitrate / 8),
  ],
  ["multiplex_programs", "Its programmes.", perMultiplex((m) => m.programs)],
  ["multiplex_sent_bytes_total", "Bytes that it has sent.", perMultiplex((m) => m.sentBytes)],
  ["multiplex_troubled", "1 while its carrier is in trouble.", perMultiplex((m) => m.trouble !== undefined)],
  ["booked_bytes_per_second", "The rate that admission has booked.", (s) => s.playout.bookedBitrate / 8],
  ["sent_bytes_total", "Bytes sent.", (s) => by("protocol", { udp: s.playout.sentBytes, http: s.http.sentBytes })],
  ["sent_datagrams_total", "Datagrams sent.", (s) => s.playout.sentDatagrams],
  ["sent_messages_total", "Messages sent, each of one or more datagrams.", (s) => s.playout.sentMessages],
  ["fast_path_messages_total", "Those of them that took the fast path.", (s) => s.playout.fastPathMessages],
  ["dropped_datagrams_total", "Datagrams that the kernel would not take.", (s) => s.playout.droppedDatagrams],
  ["slips_total", "Times that a stream fell so far behind that its schedule moved.", (s) => s.playout.slips],
  ["lateness_seconds", "How long after its time a burst left.", lateness, "histogram"],
  ["burst_seconds", "How much of one stream may leave together at this load.", (s) => s.playout.burstMs / 1000],
  ["gso", "1 while every stream uses UDP segmentation offload.", (s) => s.playout.gso],
  ["pacer_cpu_seconds_total", "CPU time of each pacer thread.", perPacer("cpuSeconds")],
  ["pacer_streams", "Streams on each pacer thread.", perPacer("streams")],
  ["pacer_realtime", "1 if the pacer thread has real-time priority.", perPacer("realtime")],
  ["event_loop_busy_seconds_total", "Time that the event loop was not idle.", (s) => s.eventLoop.activeSeconds],
  ["process_cpu_seconds_total", "CPU time of the whole process.", (s) => s.process.cpuSeconds],
  ["process_resident_bytes", "Resident memory of the whole process.", (s) => s.process.residentBytes],
  ["cache_size_bytes", "The arena's size.", (s) => s.cache.memoryBytes],
  ["cache_used_bytes", "Memory that holds media.", (s) => s.cache.usedBytes],
  ["cache_reserved_bytes", "Memory booked for read-ahead.", (s) => s.cache.reservedBytes],
  ["cache_pinned_bytes", "Memory in use by a reader or a fill.", (s) => s.cache.pinnedBytes],
  ["cache_protected_bytes", "Memory in slices that are within their protection time.", (s) => s.cache.protectedBytes],
  ["cache_read_bytes_total", "Bytes read.", (s) => by("result", { hit: s.cache.hitBytes, miss: s.cache.missBytes })],
  ["cache_evictions_total", "Slices evicted.", (s) => s.cache.evictions],
  [
    "fill_seconds",
    "How long a reader waited for a missing block.",
    (s) => totals("fill_seconds", s.cache.fills, s.cache.fillSeconds),
    "summary",
  ],
  ["fills", "Fills.", (s) => by("state", { active: s.cache.fillsActive, waiting: s.cache.fillsWaiting })],
  ["origin_up", "0 while the origin fails or refuses whatever it is asked.", (s) => !s.cache.originDown],
  ["origin_received_bytes_total", "Bytes pulled from the origin.", (s) => s.cache.originBytes],
  ["origin_requests_total", "Requests to the origin.", (s) => s.cache.originRequests],
  ["origin_errors_total", "Requests to the origin that failed.", (s) => s.cache.originErrors],
  ["origin_refusals_total", "Those of them that it refused, as with 403 or 404.", (s) => s.cache.originRefusals],
  ["origin_round_trip_seconds", "The origin's measured round trip.", (s) => s.cache.roundTripSeconds],
  ["http_requests_total", "Media requests.", (s) => s.http.requests],
  ["http_refused_requests_total", "Media requests that were not authorized.", (s) => s.http.refused],
  ["http_aborted_responses_total", "Media responses that the edge cut short.", (s) => s.http.aborted],
  ["http_responses", "Media responses under way.", (s) => s.http.active],
  ["channel_troubled", "1 while a live channel has trouble.", perChannel((c) => c.trouble !== undefined)],
  ["channel_held_seconds", "How far back a channel's viewers can go.", perChannel((c) => c.heldSeconds)],
  ["channel_memory_bytes", "Memory that a channel has booked.", perChannel((c) => c.memoryBytes)],
  ["channel_received_bytes_total", "Bytes that a channel has taken in.", perChannel((c) => c.receivedBytes)],
  ["channel_lost_datagrams_total", "RTP datagrams that never came.", perChannel((c) => c.lostDatagrams)],
  ["channel_repaired_datagrams_total", "RTP datagrams that FEC rebuilt.", perChannel((c) => c.repairedDatagrams)],
  [
    "channel_dropped_datagrams_total",
    "Datagrams that found no room in the edge.",
    perChannel((c) => c.droppedDatagrams),
  ],
  [
    "channel_continuity_errors_total",
    "Continuity errors in a channel's source.",
    perChannel((c) => c.sourceFaults.continuityErrors),
  ],
  ["channel_failovers_total", "Times that a channel changed its source.", perChannel((c) => c.failovers)],
  ["rtsp_connections", "Open RTSP connections.", (s) => s.rtsp?.connections],
  ["rtsp_requests_total", "RTSP requests.", (s) => s.rtsp?.requests],
  ["rtsp_refused_requests_total", "RTSP requests that were refused.", (s) => s.rtsp?.refusedRequests],
  ["rtsp_refused_connections_total", "RTSP connections past the limit.", (s) => s.rtsp?.refusedConnections],
  ["rtsp_dropped_viewers_total", "TCP viewers dropped for not reading.", (s) => s.rtsp?.droppedViewers],
  ["webhook_queued_events", "Events that wait for the webhook.", (s) => s.webhook?.queued],
  ["webhook_delivered_events_total", "Events that the webhook took.", (s) => s.webhook?.delivered],
  ["webhook_retries_total", "Posts that failed, and are tried again.", (s) => s.webhook?.retried],
  ["webhook_dropped_events_total", "Events that will never be delivered.", (s) => s.webhook?.dropped],
  ["state_failed_saves_total", "Times that the state file could not be written.", (s) => s.stateFile?.failedSaves],
];

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** The counting is done elsewhere, much of it natively, so the registry is given finished values. */
export function metricsOf(stats: EdgeStats): Promise<string> {
  const registry = new Registry();
  for (const [suffix, help, read, type = suffix.endsWith("_total") ? "counter" : "gauge"] of FAMILIES) {
    const found = read(stats);
    if (found === undefined) continue;
    const values = Array.isArray(found) ? found : [{ value: Number(found) }];
    const family = { name: `slicecast_${suffix}`, help, type, values };
    registry.registerMetric({ ...family, get: () => family } as unknown as Metric);
  }
  return registry.metrics();
}
