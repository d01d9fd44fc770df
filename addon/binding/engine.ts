// The engine and its streams, with types. engine.cpp is the other side.
import type { FecMatrix } from "../../adapters/fec.ts";
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../adapters/time.ts";
import { loadBinary } from "../load.ts";
import type { Arena, NativeArena } from "./arena.ts";
import type { Forecast, ShaperSnapshot } from "./snapshot.ts";
import {
  type EngineCounters,
  type NativeStanding,
  type Standing,
  type StatisticsExports,
  StatusReader,
  StreamStatus,
} from "./statistics.ts";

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
  /** It is to start in a multiplex. */
  readonly isMultiplexed?: boolean;
  readonly rtp?: { readonly ssrc: number; readonly sequence: number; readonly timestamp: number };
  /** With `rtp`: SMPTE 2022-1 parity, two and four ports above the stream. */
  readonly fec?: FecMatrix | undefined;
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

/** A token bucket that streams share by its name. In any second it passes `bitrate`, and `depthBytes` more at most. */
export interface BitrateCap {
  readonly name: string;
  readonly bitrate: number;
  readonly depthBytes: number;
}

/** A stream's share of the network. Rates and sizes are as on the wire. */
export interface NetworkShare {
  /** The datagrams of all streams that name one host are spread evenly. */
  readonly host: string;
  /** What was booked for it. Above that, it gets only what others leave of the caps. */
  readonly bitrate: number;
  /** What each datagram takes beside its UDP payload. */
  readonly overheadBytes: number;
  readonly caps: readonly BitrateCap[];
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
  /** Null packets, tables and PCRs take the places of what is left out, so that a constant rate stays constant. */
  readonly keepsRate?: boolean;
  readonly tables: Uint8Array;
}

interface NativeEngine {
  open(shape: Shape): number;
  connect(stream: number, pacer: number, group: string, route: Route, share: NetworkShare): number;
  move(sockets: Uint32Array, from: number, to: number): void;
  start(stream: number, now?: Ticks, notBefore?: Ticks): void;
  forecast(stream: number, until: Ticks, members: Uint32Array): Forecast;
  stopAt(stream: number, time: Ticks): boolean;
  restore(stream: number, snapshot: ShaperSnapshot): void;
  startIn(stream: number, carrier: number, notBefore: Ticks, pids: Uint16Array): Ticks;
  guarantee(stream: number, bitrate: number): void;
  setDrift(stream: number, offset: Ticks, slope: number): void;
  free(stream: number): boolean;
  patch(stream: number, patch: Patch): void;
  push(stream: number, start: Ticks, end: Ticks, flags: number, packets: Uint8Array): number;
  push(stream: number, start: Ticks, end: Ticks, flags: number, address: number, count: number, stride: number): number;
  written(stream: number, run: number): Buffer;
  hold(stream: number): NativeStanding;
  cut(stream: number, run: number, keep: number, end: Ticks): void;
  letGo(stream: number): void;
  status(stream: number, into: Float64Array): void;
  pull(stream: number, horizon: Ticks, mostDatagrams: number): { bytes: Buffer; index: Float64Array };
  stats(): EngineCounters;
  setBurst(burst: Ticks): void;
  setCap(cap: BitrateCap): void;
  close(): void;
}

export interface EngineExports extends StatisticsExports {
  Engine: new (arena: NativeArena, burst: Ticks, cpus: Int32Array, fastPath: boolean) => NativeEngine;
  measureCeiling(route: Route, datagramsPerMessage: number, seconds: Seconds, fastPath: boolean): Float64Array;
}

const loadAddon = (): EngineExports => loadBinary() as EngineExports;

const numberAt = (numbers: Float64Array, at: number): number => numbers[at] ?? 0;

/** A programme and its output. A pacer sends it once it is connected and started; without one, it is pulled. */
export class Stream {
  /** As of the last `poll`. */
  readonly status = new StreamStatus();
  readonly #engine: NativeEngine;
  readonly #reader: StatusReader;
  readonly #id: number;

  constructor(engine: Engine, shape: Shape) {
    this.#engine = engine.native;
    this.#reader = engine.statusReader;
    this.#id = this.#engine.open(shape);
  }

  /** Streams of one `group` share sockets, and must agree in all of `route` but its host and port. Returns the socket's number. */
  connect(pacer: number, group: string, route: Route, share: NetworkShare): number {
    return this.#engine.connect(this.#id, pacer, group, route, share);
  }

  /** Makes now the stream's time zero; or its time `now`, and then nothing leaves before its time `notBefore`. */
  start(timing?: { readonly now: Ticks; readonly notBefore: Ticks }): void {
    this.#engine.start(this.#id, timing?.now, timing?.notBefore);
  }

  /** How it will stand before its first datagram that is due at `until` or later, if its queue is not cut meanwhile. */
  forecast(until: Ticks, members: readonly Stream[] = []): Forecast {
    return this.#engine.forecast(
      this.#id,
      until,
      Uint32Array.from(members, (member) => member.#id),
    );
  }

  /** No datagram leaves that is due at `time` or later; `NEVER` takes that back. False if it is too late for that. */
  stopAt(time: Ticks): boolean {
    return this.#engine.stopAt(this.#id, time);
  }

  /** Before it starts, and once it has a run: goes on from another stream's snapshot. */
  restore(snapshot: ShaperSnapshot): void {
    this.#engine.restore(this.#id, snapshot);
  }

  /**
   * Starts it as a programme of `carrier`, which is padded, and returns the carrier's time at its time zero. Those of its
   * `pids` that an earlier programme had go on with their continuity counters.
   */
  startIn(carrier: Stream, notBefore: Ticks, pids: Uint16Array): Ticks {
    return this.#engine.startIn(this.#id, carrier.#id, notBefore, pids);
  }

  /** The rate that it gets of its multiplex, whatever the other programmes want. */
  guarantee(bitrate: number): void {
    this.#engine.guarantee(this.#id, bitrate);
  }

  /** By its time `t` it is to have gained `offset + slope * t` on the wall's clock, or on its carrier's. */
  setDrift(offset: Ticks, slope: number): void {
    this.#engine.setDrift(this.#id, offset, slope);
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
    const { stamps, ...standing } = this.#engine.hold(this.#id);
    try {
      return change({ ...standing, stamps: new Map(stamps.map(({ pid, ...last }) => [pid, last])) });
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
    this.#engine.status(this.#id, this.#reader.numbers);
    return this.#reader.read(this.status);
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

/** The pacer threads, and the streams on them. */
export class Engine {
  readonly native: NativeEngine;
  readonly statusReader = new StatusReader(loadAddon());
  readonly latenessBounds: readonly Seconds[] = Array.from(loadAddon().latenessMicroseconds, (bound) => bound / 1e6);

  /** `burst` is the longest, and the one to start with. `cpus` has an entry for each pacer: its core, or -1 for any. */
  constructor(arena: Arena, burst: Ticks, cpus: readonly number[], fastPath = false) {
    this.native = new (loadAddon().Engine)(arena.native, burst, Int32Array.from(cpus), fastPath);
  }

  counters(): EngineCounters {
    return this.native.stats();
  }

  /** How much of one stream may leave together. Streams change over in turn, within a quarter of a second. */
  setBurst(burst: Ticks): void {
    this.native.setBurst(burst);
  }

  /** Changes the rate of the cap with this name, for the streams that run under it too. */
  setCap(cap: BitrateCap): void {
    this.native.setCap(cap);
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
