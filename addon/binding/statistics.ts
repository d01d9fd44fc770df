// What the engine tells of its streams and pacers. statistics.cpp defines each value, and they cross by name.
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../adapters/time.ts";

export type ShaperState = "flowing" | "starved" | "finished" | "overrun";

export class StreamStatus {
  state: ShaperState = "flowing";
  /** Neither the shaper nor the kernel reads the runs before this one any more. */
  firstRunInUse = 0;
  /** The stream's time of the last packet that has left. */
  time: Ticks = 0;
  sentBytes = 0;
  sentDatagrams = 0;
  droppedDatagrams = 0;
  /** Failed sends and ICMP errors, and the errno of the latest. */
  errors = 0;
  errno = 0;
  /** How far slips have moved the stream's schedule. */
  slipped: Ticks = 0;
  /** How often a cap has kept the stream late while it was above its booking. */
  capDelays = 0;
  /** In a multiplex, the packets that left after their decode time. */
  latePackets = 0;
}

/** The last timestamps on a PID, in the stream's time. */
export interface PidStamps {
  dts: Ticks;
  latestPts: Ticks;
  /** Between the last two decode times. */
  step: Ticks;
}

/** Where a held shaper stands: its next packet is number `index` of run `run`. */
export interface Standing {
  readonly run: number;
  readonly index: number;
  readonly time: Ticks;
  readonly state: ShaperState;
  readonly rtpSequence: number;
  readonly stamps: Map<number, PidStamps>;
}

export type NativeStanding = Omit<Standing, "stamps"> & { readonly stamps: (PidStamps & { pid: number })[] };

export interface PacerCounters {
  readonly realtime: boolean;
  readonly cpuSeconds: Seconds;
  readonly sentBytes: number;
  readonly sentDatagrams: number;
  readonly sentMessages: number;
  readonly zeroCopyMessages: number;
  readonly fastPathMessages: number;
  readonly droppedDatagrams: number;
  readonly slips: number;
  readonly latenessSum: Ticks;
  /** Spent in the kernel's send calls. */
  readonly sending: Ticks;
  /** Bursts by how late they left: one count for each of `Engine.latenessBounds`, and one for the rest. */
  readonly lateness: number[];
}

export interface EngineCounters {
  /** Streams on a socket that cannot segment. */
  readonly unsegmentedStreams: number;
  readonly pacers: PacerCounters[];
}

export interface StatisticsExports {
  /** In the order in which the addon writes a stream's status. */
  statusFields: (keyof StreamStatus)[];
  /** By the number that stands for each. */
  shaperStates: ShaperState[];
  latenessMicroseconds: Float64Array;
}

/** Turns the numbers that the addon has written into a stream's status. */
export class StatusReader {
  readonly numbers: Float64Array;
  readonly #at: Record<keyof StreamStatus, number>;
  readonly #states: readonly ShaperState[];

  constructor({ statusFields, shaperStates }: StatisticsExports) {
    this.numbers = new Float64Array(statusFields.length);
    this.#at = Object.fromEntries(statusFields.map((name, at) => [name, at])) as Record<keyof StreamStatus, number>;
    this.#states = shaperStates;
  }

  /** Field by field, since a loop over the names is several times slower, and this runs for every stream in every tick. */
  read(status: StreamStatus): StreamStatus {
    const at = this.#at;
    status.state = this.#states[this.#number(at.state)] ?? "flowing";
    status.firstRunInUse = this.#number(at.firstRunInUse);
    status.time = this.#number(at.time);
    status.sentBytes = this.#number(at.sentBytes);
    status.sentDatagrams = this.#number(at.sentDatagrams);
    status.droppedDatagrams = this.#number(at.droppedDatagrams);
    status.errors = this.#number(at.errors);
    status.errno = this.#number(at.errno);
    status.slipped = this.#number(at.slipped);
    status.latePackets = this.#number(at.latePackets);
    status.capDelays = this.#number(at.capDelays);
    return status;
  }

  #number(at: number): number {
    return this.numbers[at] ?? Number.NaN;
  }
}
