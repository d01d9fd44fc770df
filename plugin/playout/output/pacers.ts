// The pacer threads: how many, how loaded, and which of them takes the next stream.
import { availableParallelism, release } from "node:os";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, SECOND } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import { monotonic, type Seconds } from "../../../adapters/time.ts";
import { type Arena, Engine, type PacerCounters, type Route, type Stream } from "../../../addon/addon.ts";
import { cgroupCores } from "../../cgroup.ts";
import { type Loads, nextMove, pacerFor } from "./balance.ts";
import type { Target } from "./networks.ts";

export interface PacerOptions {
  readonly burstMs: number;
  readonly threads?: number;
  readonly cpus?: readonly number[];
  readonly gso?: boolean;
  readonly zeroCopy?: boolean;
  readonly fastPath?: boolean;
}

/** A real-time thread near full load is stopped for 50 ms each second. */
export const HIGHEST_LOAD = 0.85;
const MOST_DEFAULT_THREADS = 8;
/** The work of a datagram, beside that of the message which it is in. */
const DATAGRAM_WORK = 0.15;
/** CPU time for the work of a message, until the pacers are busy enough to tell. */
const FIRST_GUESS: Seconds = 2.5e-6;
/** Below this load, waking costs more than sending, and says little of a full pacer. */
const TELLING_LOAD = 0.1;
const SAMPLE_EVERY: Seconds = 0.2;
const BALANCE_EVERY: Seconds = 0.25;
const LATE: Seconds = 0.008;

/** The cores that this process may use, which a cgroup's quota may make fewer than those it sees. */
const cpuQuota = (): number => Math.min(availableParallelism(), cgroupCores());

/** Linux 7.0.0 to 7.1.4 are reported to corrupt segmented UDP. */
export const kernelSegmentsSoundly = (version: string): boolean => !/^7\.(0\.|1\.[0-4](?!\d))/.test(version);

const workOf = ({ sentMessages, sentDatagrams }: Pick<PacerCounters, "sentMessages" | "sentDatagrams">): number =>
  sentMessages + sentDatagrams * DATAGRAM_WORK;

interface Pacer {
  /** The work a second of its streams. */
  booked: number;
  streams: number;
  load: number;
  cpuSeconds: Seconds;
  work: number;
}

interface Socket {
  readonly id: number;
  pacer: number;
  work: number;
  streams: number;
}

export class Pacers {
  readonly engine: Engine;
  readonly #options: PacerOptions;
  readonly #gso: boolean;
  readonly #pacers: Pacer[];
  readonly #sockets = new Map<number, Socket>();
  /** Runs while there are sockets. */
  #balancer: NodeJS.Timeout | undefined;
  /** Each pacer's share of the CPU quota. */
  readonly #share: number;
  #cost = FIRST_GUESS;
  #sampledAt = monotonic();
  #counters: ReturnType<Engine["counters"]>;
  #isClosed = false;

  constructor(arena: Arena, options: PacerOptions) {
    const quota = cpuQuota();
    // Past two cores, one is left to JavaScript.
    const byQuota = Math.min(quota > 2 ? Math.floor(quota) - 1 : Math.ceil(quota), MOST_DEFAULT_THREADS);
    const threads = options.threads ?? options.cpus?.length ?? byQuota;
    const cpus = Array.from({ length: threads }, (_, n) => options.cpus?.[n % options.cpus.length] ?? -1);
    try {
      this.engine = new Engine(arena, options.burstMs * MILLISECOND, cpus, options.fastPath);
    } catch (cause) {
      throw new SlicecastError("invalid-option", `${(cause as Error).message}.`, { cause });
    }
    this.#options = options;
    this.#gso = options.gso ?? kernelSegmentsSoundly(release());
    this.#share = Math.min(1, Math.min(quota, options.cpus ? new Set(cpus).size : quota) / threads);
    this.#pacers = cpus.map(() => ({ booked: 0, streams: 0, load: 0, cpuSeconds: 0, work: 0 }));
    this.#counters = this.engine.counters();
  }

  /** Books a stream's work on a pacer, and gives it a socket there. Returns what gives the work back. */
  connect(stream: Stream, rate: number, target: Target, localPort?: number): () => void {
    this.#sample();
    const { packetsPerDatagram = 7, multicast, host, family } = target.destination;
    const sentDatagrams = rate / (packetsPerDatagram * PACKET_BITS);
    const perMessage = this.#gso ? Math.min(49, 1 + Math.floor((sentDatagrams * this.#options.burstMs) / 1000)) : 1;
    // Whole, so that giving it back leaves an idle pacer with exactly none.
    const work = Math.ceil(workOf({ sentMessages: sentDatagrams / perMessage, sentDatagrams }));
    const loads = this.#loads;
    const pacer = pacerFor(work, loads);
    if ((loads.work[pacer] ?? 0) + work > HIGHEST_LOAD * loads.full) {
      const detail = `The ${this.#pacers.length} pacer threads would be over ${HIGHEST_LOAD * 100}% busy.`;
      throw new SlicecastError("no-capacity", `${detail} Add cores and "threads", or raise "burstMs".`);
    }

    const route: Route = { ...target.route(localPort), gso: this.#gso, zeroCopy: this.#options.zeroCopy ?? false };
    // A dead neighbour fills the buffer of its socket, so each has its own. A group has no neighbour to be dead.
    const group = [multicast ? family : host, route.localHost, route.localPort, route.ttl, route.dscp].join();
    let id: number;
    try {
      id = stream.connect(pacer, group, route);
    } catch (cause) {
      const from = route.localHost ? ` from ${route.localHost}` : "";
      throw new SlicecastError("destination-unusable", `Cannot send to ${host}${from}: ${(cause as Error).message}.`, {
        cause,
      });
    }
    return this.#join(id, pacer, work);
  }

  stats() {
    this.#sample();
    if (!this.#isClosed) this.#counters = this.engine.counters();
    const { pacers, unsegmentedStreams } = this.#counters;
    const total = (read: (counters: PacerCounters) => number): number =>
      pacers.reduce((sum, one) => sum + read(one), 0);
    const bounds = this.engine.latenessBounds;
    const counts = Array.from({ length: bounds.length + 1 }, (_, n) => total(({ lateness }) => lateness[n] ?? 0));
    return {
      sentBytes: total((one) => one.sentBytes),
      sentDatagrams: total((one) => one.sentDatagrams),
      sentMessages: total((one) => one.sentMessages),
      zeroCopyMessages: total((one) => one.zeroCopyMessages),
      fastPathMessages: total((one) => one.fastPathMessages),
      droppedDatagrams: total((one) => one.droppedDatagrams),
      lateMessages: counts.slice(bounds.indexOf(LATE) + 1).reduce((sum, count) => sum + count),
      slips: total((one) => one.slips),
      /** `counts` has one entry for each bound, and a last for the rest. They are not cumulative. */
      lateness: { bounds, counts, sum: total((one) => one.latenessSum) / SECOND },
      pacers: pacers.map(({ cpuSeconds, sending, realtime }, n) => {
        const { load, streams } = this.#pacers[n] as Pacer;
        return {
          load,
          cpuSeconds,
          sendingSeconds: sending / SECOND,
          streams,
          realtime,
        };
      }),
      gso: this.#gso && unsegmentedStreams === 0,
    };
  }

  /** Ends the threads. The counters keep their last values. */
  close(): void {
    if (this.#isClosed) return;
    this.#counters = this.engine.counters();
    this.#isClosed = true;
    clearInterval(this.#balancer);
    this.engine.close();
  }

  get #loads(): Loads {
    return {
      work: this.#pacers.map(({ booked }) => booked),
      full: this.#share / this.#cost,
      usesAll: this.#options.threads !== undefined || this.#options.cpus !== undefined,
    };
  }

  /** Adds a stream to a socket's work. Returns what takes it off again. */
  #join(id: number, pacer: number, work: number): () => void {
    const socket = this.#sockets.get(id) ?? { id, pacer, work: 0, streams: 0 };
    const count = (sign: 1 | -1): void => {
      socket.work += sign * work;
      socket.streams += sign;
      this.#book(socket, sign * work, sign);
    };
    this.#sockets.set(id, socket);
    this.#balancer ??= setInterval(() => this.#balance(), BALANCE_EVERY * 1000).unref();
    count(1);
    return () => {
      count(-1);
      if (socket.streams === 0) this.#sockets.delete(id);
    };
  }

  #book(socket: Socket, work: number, streams: number): void {
    const pacer = this.#pacers[socket.pacer] as Pacer;
    pacer.booked += work;
    pacer.streams += streams;
  }

  #balance(): void {
    if (this.#sockets.size === 0) {
      clearInterval(this.#balancer);
      this.#balancer = undefined;
    }
    this.#sample();
    const { shares, to } = nextMove(this.#sockets.values(), this.#loads);
    if (!shares[0]) return;
    this.engine.move(
      shares.map(({ id }) => id),
      shares[0].pacer,
      to,
    );
    for (const socket of shares) {
      this.#book(socket, -socket.work, -socket.streams);
      socket.pacer = to;
      this.#book(socket, socket.work, socket.streams);
    }
  }

  #sample(): void {
    const elapsed = monotonic() - this.#sampledAt;
    if (elapsed < SAMPLE_EVERY || this.#isClosed) return;
    this.#sampledAt += elapsed;
    this.engine.counters().pacers.forEach((counters, n) => {
      const pacer = this.#pacers[n] as Pacer;
      const [cpuSeconds, work] = [counters.cpuSeconds - pacer.cpuSeconds, workOf(counters) - pacer.work];
      Object.assign(pacer, { load: cpuSeconds / elapsed, cpuSeconds: counters.cpuSeconds, work: workOf(counters) });
      if (pacer.load < TELLING_LOAD || work === 0) return;
      this.#cost = (this.#cost + cpuSeconds / work) / 2;
    });
  }
}
