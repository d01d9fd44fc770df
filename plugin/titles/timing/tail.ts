// A recording may go on long after its last PCR, and the join that follows must not leave the receiver without one.
import { MILLISECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { counterOf, pcrPacket, pidOf, u8 } from "../../../adapters/mpegts/packet.ts";
import type { Span } from "../span.ts";

const PCR_INTERVAL: Ticks = 35 * MILLISECOND;

/** The spans that start at a recording's last PCR, with PCRs added among them. */
export function withPcrs(tail: readonly Span[], pid: number): Span[] {
  const spans: Span[] = [];
  let due = (tail[0]?.start ?? 0) + PCR_INTERVAL;
  let counter: number | undefined;
  for (const span of tail) {
    const { bytes } = span.stretch;
    let from = 0;
    for (let n = 0; n < span.count; n++) {
      if (pidOf(bytes, span.at(n)) === pid) counter = counterOf(bytes, span.at(n));
      const time = span.timeOf(n + 1);
      if (time < due || counter === undefined) continue;
      const packet = pcrPacket(pid, Math.round(time));
      packet[3] = u8(packet, 3) | counter;
      spans.push(span.slice(from, n + 1), span.slice(n + 1, n + 1).withPackets(packet));
      [from, due] = [n + 1, time + PCR_INTERVAL];
    }
    if (from < span.count) spans.push(span.slice(from));
  }
  return spans;
}
