// A shaper's state on its way to another process. snapshot.cpp is the other side, and shaper.h explains each value.
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import type { PidStamps } from "./statistics.ts";

export interface PidSnapshot {
  readonly pid: number;
  readonly counter: number;
  readonly shift: number;
  readonly isNumbered: boolean;
  readonly rebases: boolean;
  readonly owesDiscontinuity: boolean;
  readonly isStamped: boolean;
  readonly stamps?: PidStamps | undefined;
}

export interface ShaperSnapshot {
  readonly slot: number;
  readonly time: Ticks;
  readonly lastPcr: Ticks;
  readonly lastTables: Ticks;
  readonly tableBytes: number;
  readonly owesPcr: boolean;
  readonly owesTables: boolean;
  readonly pids: PidSnapshot[];
}

/** Where a shaper will stand: its next packet is number `index` of run `run`. */
export interface ProgramForecast {
  /** It has neither ended nor run out of runs by then. */
  readonly isFlowing: boolean;
  readonly run: number;
  readonly index: number;
  /** How many it sends until then. */
  readonly packets: number;
  readonly shaper: ShaperSnapshot;
  /** In a multiplex, the carrier's time at its time zero. */
  readonly origin: Ticks;
}

export interface Forecast extends ProgramForecast {
  /** When the last datagram before then is due. */
  readonly lastDue: Ticks;
  readonly rtpSequence: number;
  readonly members: readonly ProgramForecast[];
  /** The stream's time by its pacer's schedule, once a pacer has sent any of it. */
  readonly now?: Ticks;
}
