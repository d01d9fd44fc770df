// The engine and its streams, with types. engine.cpp is the other side.
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../adapters/time.ts";
import { loadBinary } from "../load.ts";
import type { Arena, NativeArena } from "./arena.ts";

/** Run flags, as run.h explains them. */
export const RunFlag = {
  rebase: 1,
  renumber: 2,
  retime: 4,
  addPcrs: 8,
  repeatTables: 16,
  announce: 32,
  newClock: 64,
  filler: 128,
  last: 256,
} as const;

/** The end of a run that lasts until it is cut. */
export const NEVER: Ticks = Number.MAX_SAFE_INTEGER;

export interface Shape {
  readonly packetsPerDatagram: number;
  /** Bits a second; zero for no padding. */
  readonly padTo: number;
  readonly padSlack: Ticks;
  readonly fillerStep: Ticks;
  readonly silent: boolean;
  readonly rtp?: { readonly ssrc: number; readonly sequence: number; readonly timestamp: number };
}

export interface Route {
  readonly host: string;
  readonly port: number;
  /** Empty for any. */
  readonly localHost: string;
  readonly localPort: number;
  /** The name of the interface for IPv6 multicast; empty for any. */
  readonly interface: string;
  readonly ttl: number;
  readonly dscp: number;
  readonly gso: boolean;
  readonly zeroCopy: boolean;
}

export interface Patch {
  readonly rewrites: boolean;
  readonly offset: Ticks;
  readonly clock: Ticks;
  readonly pcrPid: number;
  /** False takes the PCRs out of every other PID. */
  readonly hasOtherClocks: boolean;
  /** Pairs of a source PID and its output PID. The null PID leaves it out. */
  readonly pids: Uint16Array;
  /** PIDs that `pids` does not list are left out too. Null packets stay only if it lists theirs. */
  readonly dropsUnlisted?: boolean;
  readonly tables: Uint8Array;
}

interface NativeEngine {
  open(shape: Shape): number;
  connect(stream: number, pacer: number, group: string, route: Route): number;
  move(sockets: Uint32Array, from: number, to: number): void;
  start(stream: number): void;
  free(stream: number): boolean;
  patch(stream: number, patch: Patch): void;
  push(stream: number, start: Ticks, end: Ticks, flags: number, packets: Uint8Array): number;
  push(stream: number, start: Ticks, end: Ticks, flags: number, address: number, count: number, stride: number): number;
  written(stream: number, run: number): Buffer;
  hold(stream: number): Float64Array;
  cut(stream: number, run: number, keep: number, end: Ticks): void;
  letGo(stream: number): void;
  status(stream: number, into: Float64Array): void;
  pull(stream: number, horizon: Ticks, mostDatagrams: number): { bytes: Buffer; index: Float64Array };
  stats(): Float64Array;
  close(): void;
}

export interface EngineExports {
  Engine: new (arena: NativeArena, burst: Ticks, cpus: Int32Array, fastPath: boolean) => NativeEngine;
  measureCeiling(route: Route, datagramsPerMessage: number, seconds: Seconds, fastPath: boolean): Float64Array;
  latenessMicroseconds: Float64Array;
}

const loadAddon = (): EngineExports => loadBinary() as EngineExports;

const SHAPER_STATES = ["flowing", "starved", "finished", "overrun"] as const;
export type ShaperState = (typeof SHAPER_STATES)[number];

const numberAt = (numbers: Float64Array, at: number): number => numbers[at] ?? 0;
const stateAt = (numbers: Float64Array, at: number): ShaperState => SHAPER_STATES[numberAt(numbers, at)] ?? "flowing";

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

const statusNumbers = new Float64Array(9);

/** A run queue and its shaper. A pacer sends it once it is connected and started; without one, it is pulled. */
export class Stream {
  /** As of the last `poll`. */
  readonly status = new StreamStatus();
  readonly #engine: NativeEngine;
  readonly #id: number;

  constructor(engine: Engine, shape: Shape) {
    this.#engine = engine.native;
    this.#id = this.#engine.open(shape);
  }

  /** Streams of one `group` share sockets, and must agree in all of `route` but its host and port. Returns the socket's number. */
  connect(pacer: number, group: string, route: Route): number {
    return this.#engine.connect(this.#id, pacer, group, route);
  }

  /** Makes now the stream's time zero. */
  start(): void {
    this.#engine.start(this.#id);
  }

  /** Applies to the runs that are pushed from now on. */
  setPatch(patch: Patch): void {
    this.#engine.patch(this.#id, patch);
  }

  /** Queues packets in the arena, which must stay pinned until the run is out of use. Returns the run's number. */
  pushExtent(start: Ticks, end: Ticks, flags: number, address: number, count: number, stride: number): number {
    return this.#engine.push(this.#id, start, end, flags, address, count, stride);
  }

  /** Queues a copy of some packets, or of none. */
  pushPackets(start: Ticks, end: Ticks, flags: number, packets: Uint8Array): number {
    return this.#engine.push(this.#id, start, end, flags, packets);
  }

  /** The packets that a run was pushed with, until it is out of use. */
  packetsOf(run: number): Buffer {
    return this.#engine.written(this.#id, run);
  }

  /** Keeps the shaper where it is while `change` runs. Its pacer serves the other streams meanwhile. */
  whileHeld<T>(change: (standing: Standing) => T): T {
    const held = this.#engine.hold(this.#id);
    try {
      const at = (index: number): number => numberAt(held, index);
      const stamps = new Map<number, PidStamps>();
      for (let n = 5; n < held.length; n += 4)
        stamps.set(at(n), { dts: at(n + 1), latestPts: at(n + 2), step: at(n + 3) });
      return change({ run: at(0), index: at(1), time: at(2), state: stateAt(held, 3), rtpSequence: at(4), stamps });
    } finally {
      this.#engine.letGo(this.#id);
    }
  }

  /** Drops all after the first `keep` packets of `run`, which then ends at `end`. Only while held. */
  cut(run: number, keep: number, end: Ticks): void {
    this.#engine.cut(this.#id, run, keep, end);
  }

  /** Brings `status` up to date. */
  poll(): StreamStatus {
    const { status } = this;
    this.#engine.status(this.#id, statusNumbers);
    status.state = stateAt(statusNumbers, 0);
    status.firstRunInUse = numberAt(statusNumbers, 1);
    status.time = numberAt(statusNumbers, 2);
    status.sentBytes = numberAt(statusNumbers, 3);
    status.sentDatagrams = numberAt(statusNumbers, 4);
    status.droppedDatagrams = numberAt(statusNumbers, 5);
    status.errors = numberAt(statusNumbers, 6);
    status.errno = numberAt(statusNumbers, 7);
    status.slipped = numberAt(statusNumbers, 8);
    return status;
  }

  /** Copies of the datagrams that are due by `horizon`, up to about `most`, and the time of each. */
  pull(horizon: Ticks, most: number): { datagrams: Buffer[]; times: Ticks[] } {
    const { bytes, index } = this.#engine.pull(this.#id, horizon, most);
    const datagrams: Buffer[] = [];
    const times: Ticks[] = [];
    for (let n = 0, at = 0; n < index.length; at += numberAt(index, n + 1), n += 2) {
      times.push(numberAt(index, n));
      datagrams.push(bytes.subarray(at, at + numberAt(index, n + 1)));
    }
    return { datagrams, times };
  }

  /** Stops the stream. False while its pacer may still read its runs: ask again in a moment. */
  free(): boolean {
    return this.#engine.free(this.#id);
  }
}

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

/** The pacer threads, and the streams on them. */
export class Engine {
  readonly native: NativeEngine;
  readonly latenessBounds: readonly Seconds[] = Array.from(loadAddon().latenessMicroseconds, (bound) => bound / 1e6);

  /** `cpus` has an entry for each pacer: its core, or -1 for any. */
  constructor(arena: Arena, burst: Ticks, cpus: readonly number[], fastPath = false) {
    this.native = new (loadAddon().Engine)(arena.native, burst, Int32Array.from(cpus), fastPath);
  }

  counters(): { unsegmentedStreams: number; pacers: PacerCounters[] } {
    const numbers = this.native.stats();
    const rowLength = 11 + this.latenessBounds.length + 1;
    const pacers = Array.from({ length: (numbers.length - 1) / rowLength }, (_, n) => {
      const row = numbers.subarray(1 + n * rowLength, 1 + (n + 1) * rowLength);
      return {
        realtime: numberAt(row, 0) === 1,
        cpuSeconds: numberAt(row, 1),
        sentBytes: numberAt(row, 2),
        sentDatagrams: numberAt(row, 3),
        sentMessages: numberAt(row, 4),
        zeroCopyMessages: numberAt(row, 5),
        droppedDatagrams: numberAt(row, 6),
        slips: numberAt(row, 7),
        latenessSum: numberAt(row, 8),
        sending: numberAt(row, 9),
        fastPathMessages: numberAt(row, 10),
        lateness: Array.from(row.subarray(11)),
      };
    });
    return { unsegmentedStreams: numberAt(numbers, 0), pacers };
  }

  /** Gives sockets, with their streams, to another pacer. It blocks until the first has ended its round. */
  move(sockets: readonly number[], from: number, to: number): void {
    this.native.move(Uint32Array.from(sockets), from, to);
  }

  /** Ends the threads, and frees every stream and socket. */
  close(): void {
    this.native.close();
  }
}

/** What one core sends with no pacing and no shaping. It blocks the calling thread for `seconds`. */
export function measureCeiling(options: {
  host: string;
  port: number;
  datagramsPerMessage: number;
  seconds: Seconds;
  zeroCopy?: boolean;
  fastPath?: boolean | undefined;
}): { bytes: number; cpuSeconds: Seconds } {
  const { host, port, zeroCopy = false, fastPath = false } = options;
  const anyRoute = { localHost: "", localPort: 0, interface: "", ttl: 0, dscp: 0, gso: true };
  const route = { ...anyRoute, host, port, zeroCopy };
  const measured = loadAddon().measureCeiling(route, options.datagramsPerMessage, options.seconds, fastPath);
  return { bytes: numberAt(measured, 0), cpuSeconds: numberAt(measured, 1) };
}
