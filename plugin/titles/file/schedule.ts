import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS, PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { lastAtOrBefore } from "../../../adapters/search.ts";
import type { Schedule } from "../source.ts";
import { Span } from "../span.ts";

export function meanRateOf({ packets, seconds }: Schedule): number {
  const last = packets.length - 1;
  return (((packets[last] ?? 0) + 1) * PACKET_BITS) / Math.max((seconds[last] ?? 0) - (seconds[0] ?? 0), 0.001);
}

/** A span's packets with the times that the schedule gives them.  */
export function reschedule(span: Span, schedule: Schedule): Span[] {
  const first = Math.floor(span.offsetOf(0) / PACKET_BYTES);
  const timeOf = (entry: number): Ticks =>
    (schedule.seconds[Math.min(entry, schedule.seconds.length - 1)] ?? 0) * SECOND;
  const spans: Span[] = [];
  for (
    let n = 0, entry = lastAtOrBefore(schedule.packets.length, (index) => schedule.packets[index], first);
    n < span.count;
    entry++
  ) {
    const to = Math.min(span.count, (schedule.packets[entry + 1] ?? Number.POSITIVE_INFINITY) - first);
    const from = (schedule.packets[entry] ?? 0) - first;
    const perPacket =
      (timeOf(entry + 1) - timeOf(entry)) / ((schedule.packets[entry + 1] ?? Number.POSITIVE_INFINITY) - first - from);
    const timeAt = (packet: number): Ticks => timeOf(entry) + (packet - from) * perPacket;
    if (to > n) spans.push(new Span(span.stretch, span.first + n, to - n, timeAt(n), timeAt(to), "whole"));
    n = Math.max(n, to);
  }
  return spans;
}
