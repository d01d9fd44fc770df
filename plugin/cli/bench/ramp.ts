// Which load to try next, and what stopped the last.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import type { Measured } from "./load.ts";
import type { Metering } from "./meter.ts";

export type Resource = "pacers" | "event loop" | "memory" | "origin" | "network" | "scheduling" | "none";

export interface Limit {
  readonly resource: Resource;
  readonly detail: string;
}

export interface Step extends Measured {
  readonly asked: number;
  readonly streams: number;
  /** What admission booked for a stream, in bits a second. */
  readonly bookedBitrate: number;
  readonly received: Metering;
  /** What went wrong with the streams that ran. */
  readonly fault: Limit | undefined;
  /** Why the others were not admitted. */
  readonly refusal: Limit | undefined;
}

const FIRST_STREAMS = 250;
/** The search ends once the loads that passed and failed are this close. */
const PRECISION = 0.1;
const BUSY = 0.75;
/** RTP's headers are sent but not fetched. */
const ENOUGH_SHARE = 0.985;

/** Doubles the load until it fails, then halves the gap. Nothing once the answer is known. */
export function nextLoad(
  steps: readonly Pick<Step, "streams" | "fault" | "refusal">[],
  most: number,
): number | undefined {
  const last = steps.at(-1);
  if (!last) return Math.min(FIRST_STREAMS, most);
  if (last.refusal && !last.fault) return undefined;
  const passed = Math.max(0, ...steps.filter(({ fault }) => !fault).map(({ streams }) => streams));
  const failed = Math.min(...steps.filter(({ fault }) => fault).map(({ streams }) => streams));
  if (failed === Number.POSITIVE_INFINITY) return passed < most ? Math.min(2 * passed, most) : undefined;
  return failed - passed > Math.max(1, passed * PRECISION) ? Math.floor((passed + failed) / 2) : undefined;
}

export function faultOf(measured: Measured, received: Metering, limitMs: number): Limit | undefined {
  const { underruns, slips, droppedDatagrams, latenessMs, pacerLoad, eventLoopLoad } = measured;
  const percent = (load: number) => `${Math.round(load * 100)}%`;
  if (latenessMs.p999 > limitMs || slips > 0) {
    const late = `over 0.1% of bursts left more than ${limitMs} ms late, with the busiest pacer at ${percent(pacerLoad)}`;
    return pacerLoad > BUSY
      ? { resource: "pacers", detail: late }
      : { resource: "scheduling", detail: `${late}: other work kept it from a core` };
  }
  if (underruns > 0) {
    const detail = `${underruns} underruns, with the event loop at ${percent(eventLoopLoad)}`;
    return { resource: eventLoopLoad > BUSY ? "event loop" : "origin", detail };
  }
  if (droppedDatagrams > 0) return { resource: "network", detail: `the kernel refused ${droppedDatagrams} datagrams` };
  if (received.streams === 0) return { resource: "network", detail: "nothing arrived; a firewall may drop UDP" };
  if (received.lostPackets > 0) return { resource: "network", detail: `${received.lostPackets} packets were lost` };
  return undefined;
}

/**
 * An origin that is a little too slow drains the read-ahead for minutes before any stream runs dry. Fetches come in
 * bunches, so it is judged by the best of its rates, in this measurement and at other times of the same load.
 */
export function originShortfall(
  measured: Measured,
  missShare: number,
  otherGbps: readonly number[] = [],
): Limit | undefined {
  const { gbps, isOriginBusy, eventLoopLoad } = measured;
  const originGbps = Math.max(measured.originGbps, ...otherGbps);
  if (!isOriginBusy || originGbps >= ENOUGH_SHARE * gbps * missShare) return undefined;
  const detail = `the misses took ${formatBitrate(gbps * missShare * 1e9)}, and only ${formatBitrate(originGbps * 1e9)} came from the origin`;
  return { resource: eventLoopLoad > BUSY ? "event loop" : "origin", detail };
}

export const refusalOf = (detail: string): Limit => ({ resource: /pacer/i.test(detail) ? "pacers" : "memory", detail });
