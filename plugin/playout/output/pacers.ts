// The pacer threads: how many, how loaded, and which of them takes the next stream.
import { availableParallelism, constants, release } from "node:os";
import { SlicecastError } from "../../../adapters/errors.ts";
import { parityShareOf } from "../../../adapters/fec.ts";
import { MILLISECOND, SECOND } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import { monotonic, type Seconds } from "../../../adapters/time.ts";
import { type Arena, Engine, type PacerCounters, type Route, type Stream } from "../../../addon/addon.ts";
import { cgroupCores } from "../../cgroup.ts";
import { type Loads, nextMove, pacerFor } from "./balance.ts";
import { type BurstChoice, burstSteps, LENGTHEN_LOAD, nextBurst } from "./bursts.ts";
import type { RateBooking, Target } from "./networks.ts";

export interface PacerOptions {
  readonly burstMs: number;
  readonly minBurstMs?: number;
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
/** FEC datagrams to a message, at least, where they leave in groups. */
const GROUPED_PARITY = 2;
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
  /** The work a second of its streams, at each length of burst. */
  readonly booked: number[];
  streams: number;
  load: number;
  cpuSeconds: Seconds;
  work: number;
}

interface Socket {
  readonly id: number;
  pacer: number;
  readonly booked: number[];
  streams: number;
}

/** Admission and balancing count on the longest burst. */
const atLongest = (works: readonly number[]): number => works.at(-1) ?? 0;

function addTo(works: number[], added: readonly number[], sign: 1 | -1): void {
  for (const [step, work] of added.entries()) works[step] = (works[step] ?? 0) + sign * work;
}

/** The process or the system has run out of descriptors or of socket memory. */
const isExhausted = (errno: unknown): boolean =>
  (["EMFILE", "ENFILE", "ENOBUFS", "ENOMEM"] as const).some(
    (name) => constants.errno[name] === Math.abs(Number(errno)),
  );

export class Pacers {
  readonly engine: Engine;
  readonly #options: PacerOptions;
  readonly #gso: boolean;
  /** In milliseconds. */
  readonly #bursts: readonly number[];
  readonly #pacers: Pacer[];
  readonly #sockets = new Map<number, Socket>();
  /** The socket that each destination host's latest stream got. */
  readonly #latestSockets = new Map<string, Socket>();
  /** Runs while there are sockets. */
  #balancer: NodeJS.Timeout | undefined;
  /** Each pacer's share of the CPU quota. */
  readonly #share: number;
  #burst: BurstChoice = { step: 0 };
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
    this.#bursts = burstSteps(options.minBurstMs ?? 0, options.burstMs);
    this.#pacers = cpus.map(() => ({ booked: [], streams: 0, load: 0, cpuSeconds: 0, work: 0 }));
    this.#counters = this.engine.counters();
  }

  /** Books a stream's work on a pacer, and gives it a socket there. */
  connect(stream: Stream, rate: number, target: Target, localPort?: number): RateBooking {
    this.#sample();
    let works = this.#worksOf(rate, target);
    const { host } = target.share(rate);
    const pacer = pacerFor(atLongest(works), this.#loads, this.#latestSockets.get(host)?.pacer);
    this.#checkRoom(pacer, atLongest(works));
    const socket = this.#socketNumbered(this.#giveSocket(stream, pacer, rate, target, localPort), pacer);
    this.#latestSockets.set(host, socket);
    this.#count(socket, works, 1);
    return {
      resize: (next) => {
        const wanted = this.#worksOf(next, target);
        if (atLongest(wanted) > atLongest(works)) this.#checkRoom(socket.pacer, atLongest(wanted) - atLongest(works));
        this.#count(socket, works, -1);
        works = wanted;
        this.#count(socket, works, 1);
      },
      release: () => {
        this.#count(socket, works, -1);
        if (socket.streams > 0) return;
        this.#sockets.delete(socket.id);
        if (this.#latestSockets.get(host) === socket) this.#latestSockets.delete(host);
      },
    };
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
      burstMs: this.#burstMs,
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

  get #burstMs(): number {
    return this.#bursts[this.#burst.step] ?? 0;
  }

  get #loads(): Loads {
    return {
      work: this.#pacers.map(({ booked }) => atLongest(booked)),
      full: this.#share / this.#cost,
      usesAll: this.#options.threads !== undefined || this.#options.cpus !== undefined,
    };
  }

  /** Returns the socket's number. */
  #giveSocket(stream: Stream, pacer: number, rate: number, target: Target, localPort?: number): number {
    try {
      const route: Route = { ...target.route(localPort), gso: this.#gso, zeroCopy: this.#options.zeroCopy ?? false };
      const share = target.share(rate);
      // A dead neighbour fills the buffer of its socket, so each host has its own.
      const group = [share.host, route.localHost, route.localPort, route.ttl, route.dscp].join();
      return stream.connect(pacer, group, route, share);
    } catch (cause) {
      const { message, errno } = cause as NodeJS.ErrnoException;
      if (isExhausted(errno)) {
        const detail = `The stream needs a socket, and none could be opened (${message}).`;
        throw new SlicecastError("no-capacity", `${detail} Raise the limit on open files.`, { cause });
      }
      const from = target.localaddr ? ` from ${target.localaddr}` : "";
      const detail = `Cannot send to ${target.destination.host}${from}: ${message}.`;
      throw new SlicecastError("destination-unusable", detail, { cause });
    }
  }

  /** A stream's work a second, at each length of burst. */
  #worksOf(rate: number, target: Target): number[] {
    const { packetsPerDatagram = 7, fec } = target.destination;
    const sentDatagrams = rate / (packetsPerDatagram * PACKET_BITS);
    return this.#bursts.map((burstMs) => {
      const perMessage = this.#gso ? Math.min(49, 1 + Math.floor((sentDatagrams * burstMs) / 1000)) : 1;
      const parity = sentDatagrams * parityShareOf(fec);
      const parityPerMessage = this.#gso && burstMs > 0 && !target.isCapped ? GROUPED_PARITY : 1;
      const sentMessages = sentDatagrams / perMessage + parity / parityPerMessage;
      // Whole, so that giving it back leaves an idle pacer with exactly none.
      return Math.ceil(workOf({ sentMessages, sentDatagrams: sentDatagrams + parity }));
    });
  }

  #checkRoom(pacer: number, work: number): void {
    const loads = this.#loads;
    if ((loads.work[pacer] ?? 0) + work <= HIGHEST_LOAD * loads.full) return;
    const detail = `The ${this.#pacers.length} pacer threads would be over ${HIGHEST_LOAD * 100}% busy.`;
    throw new SlicecastError("no-capacity", `${detail} Add cores and "threads", or raise "burstMs".`);
  }

  #socketNumbered(id: number, pacer: number): Socket {
    const socket = this.#sockets.get(id) ?? { id, pacer, booked: [], streams: 0 };
    this.#sockets.set(id, socket);
    this.#balancer ??= setInterval(() => this.#balance(), BALANCE_EVERY * 1000).unref();
    return socket;
  }

  /** Adds a stream's work to its socket and its pacer, or takes it off. */
  #count(socket: Socket, works: readonly number[], sign: 1 | -1): void {
    addTo(socket.booked, works, sign);
    socket.streams += sign;
    this.#book(socket.pacer, { booked: works, streams: 1 }, sign);
  }

  #book(index: number, { booked, streams }: { booked: readonly number[]; streams: number }, sign: 1 | -1): void {
    const pacer = this.#pacers[index] as Pacer;
    addTo(pacer.booked, booked, sign);
    pacer.streams += sign * streams;
    this.#chooseBurst();
  }

  /** By what is booked, so that bursts are long enough before the load comes. */
  #chooseBurst(): void {
    if (this.#isClosed) return;
    const works: number[] = [];
    for (const { booked } of this.#pacers) addTo(works, booked, 1);
    // Unless the operator has given it threads to use, the edge lengthens its bursts before it takes a second core.
    const { full, usesAll } = this.#loads;
    const loads = works.map((work) => work / full / (usesAll ? this.#pacers.length : 1));
    this.#burst = nextBurst(this.#burst, loads, monotonic());
    this.engine.setBurst(this.#burstMs * MILLISECOND);
  }

  #balance(): void {
    if (this.#sockets.size === 0) {
      clearInterval(this.#balancer);
      this.#balancer = undefined;
    }
    this.#sample();
    this.#chooseBurst();
    const all = Array.from(this.#sockets.values(), (socket) => ({
      socket,
      pacer: socket.pacer,
      work: atLongest(socket.booked),
    }));
    const { shares, to } = nextMove(all, this.#loads);
    if (!shares[0]) return;
    this.engine.move(
      shares.map(({ socket }) => socket.id),
      shares[0].pacer,
      to,
    );
    for (const { socket } of shares) {
      this.#book(socket.pacer, socket, -1);
      socket.pacer = to;
      this.#book(to, socket, 1);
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
      // Short bursts come with frequent waking, so they tell less still.
      const isLongest = this.#burstMs === this.#options.burstMs;
      if (pacer.load < (isLongest ? TELLING_LOAD : LENGTHEN_LOAD) || work === 0) return;
      this.#cost = (this.#cost + cpuSeconds / work) / 2;
    });
  }
}
