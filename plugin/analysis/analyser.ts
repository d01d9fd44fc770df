// This folder judges transport streams: checks/ has TR 101 290, time/ the stream's clock, network/ what a network did
// to the datagrams, and output/ the reports. This file runs the checks on a stream as it comes, in constant memory.
import { SECOND, stepBetween } from "../../adapters/mpegts/clock.ts";
import {
  hasPcr,
  hasTransportError,
  isDiscontinuity,
  isScrambled,
  NULL_PID,
  PACKET_BITS,
  PACKET_BYTES,
  PAT_PID,
  payloadAt,
  pcrOf,
  pidOf,
  SYNC_BYTE,
  startsUnit,
  u8,
} from "../../adapters/mpegts/packet.ts";
import { stampsOf, startsPes } from "../../adapters/mpegts/pes.ts";
import type { Seconds } from "../../adapters/time.ts";
import { Buffers } from "./checks/buffers.ts";
import { uncheckedIn } from "./checks/coverage.ts";
import { Faults, Repetition } from "./checks/faults.ts";
import { PCR_INTERVAL, type PcrContext, PcrTrack } from "./checks/pcr.ts";
import { Pid } from "./checks/pid.ts";
import { ServiceInformation } from "./checks/service-information.ts";
import { SyncCheck } from "./checks/sync.ts";
import { Tables } from "./checks/tables.ts";
import type { Check, Report } from "./report.ts";
import { Series } from "./series.ts";
import { ClockSelector } from "./time/clock-selector.ts";
import { LONGEST_SILENCE, StreamTime } from "./time/stream-time.ts";

export type { Check, Fault, Report } from "./report.ts";

/** This lasts over half a second at 100 Mb/s. */
const LONG_BYTES = 6.25e6;
const PTS_INTERVAL: Seconds = 0.7;
/** How often to look for what has stopped coming. A table that comes late is timed exactly, when it comes. */
const CHECK_EVERY: Seconds = 0.25;

const announcesPts = (bytes: Uint8Array, at: number): boolean =>
  startsPes(bytes, at) && u8(bytes, payloadAt(bytes, at) + 7) >= 0x80;

export interface AnalyserOptions {
  /** How long a listed audio or video PID may be absent (1.6). The default is 5 s. */
  readonly pidTimeout?: Seconds;
  /** Also run the third-priority checks, which follow every packet and so are several times slower. */
  readonly thirdPriority?: boolean;
}

/** What carried the stream, told of what it may have caused. */
export interface Carrier {
  /** The counter, or a constant rate, shows packets to be missing between two offsets. */
  onMissing(by: "counter" | "rate", packets: number, from: number, to: number): void;
  onSyncLoss(from: number, to: number, stride: number): void;
  onAdvance(measured: boolean): void;
}

export class Analyser {
  readonly time = new StreamTime(() => this.#nulls);
  readonly faults = new Faults(this.time);
  packets = 0;
  readonly #clocks = new ClockSelector(this.time);
  readonly #sync = new SyncCheck(this.faults, {
    readRun: (bytes, at, stride, base) => this.#readRun(bytes, at, stride, base),
    onSyncLoss: (from, to, stride) => {
      this.#carrier?.onSyncLoss(from, to, stride);
      const since = from - 2 * PACKET_BYTES;
      if (!this.faults.holeBetween(since, from)) this.faults.addHole(since, from, "source");
    },
  });
  readonly #information: ServiceInformation;
  readonly #tables: Tables;
  readonly #buffers: Buffers | undefined;
  readonly #pids = new Array<Pid | undefined>(NULL_PID + 1).fill(undefined);
  readonly #known: Pid[] = [];
  #due: Pid[] = [];
  #listed = new Set<Pid>();
  #checkedAt: Seconds = 0;
  #firstPcrPid: number | undefined;
  readonly #pidTimeout: Seconds;
  readonly #carrier: Carrier | undefined;
  readonly #pcrContext: PcrContext = {
    faults: this.faults,
    time: this.time,
    intervalsMs: new Series(0.25, Math.max),
    accuracyNs: new Series(0.25, Math.max),
    clocks: this.#clocks,
    nulls: () => this.#nulls,
    onMissing: (pid, packets, from, to) => {
      if (pid === this.#firstPcrPid) this.#carrier?.onMissing("rate", packets, from, to);
    },
  };

  constructor({ pidTimeout = 5, thirdPriority = false }: AnalyserOptions = {}, carrier?: Carrier) {
    this.#information = new ServiceInformation(this.time, thirdPriority ? this.faults : undefined);
    this.#tables = new Tables(this.faults, this.time, this.#information, () => this.#relist());
    this.#buffers = thirdPriority ? new Buffers(this.faults) : undefined;
    this.#pidTimeout = pidTimeout;
    this.#carrier = carrier;
    this.time.onPass = (isIdle) => {
      if (this.time.now >= this.#checkedAt + CHECK_EVERY) this.#checkRepetition(isIdle);
    };
    if (carrier) this.time.onAdvance = (measured) => carrier.onAdvance(measured);
  }

  get #nulls(): number {
    return this.#pids[NULL_PID]?.packets ?? 0;
  }

  get bytes(): number {
    return this.#sync.bytes;
  }

  /** Takes the next bytes, cut anywhere. It keeps no reference to them. */
  push(bytes: Uint8Array): void {
    this.#sync.push(bytes);
  }

  /** Ends the stream. Call it once. */
  finish(): Report {
    this.#sync.push(new Uint8Array(0), true);
    this.#clocks.end(this.bytes);
    for (const { pcrs } of this.#known) pcrs?.fit();
    if (this.time.isKnown) this.#checkRepetition();
    else if (this.packets > 0) this.#checkWithoutClock();
    this.#checkWhatNeverCame();
    this.time.flush();
    return this.#report();
  }

  #readRun(bytes: Uint8Array, from: number, stride: number, base: number): number {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    let at = from;
    do {
      const state = this.#readPacket(bytes, view, at, base + at);
      const count = 1 + (state && state.kind !== "table" && !this.#buffers ? state.skim(view, at, stride) : 0);
      this.packets += count;
      at += count * stride;
    } while (at + PACKET_BYTES <= bytes.length && bytes[at] === SYNC_BYTE);
    return at;
  }

  /** Returns the packet's PID, unless the packet is damaged. */
  #readPacket(bytes: Uint8Array, view: DataView, at: number, offset: number): Pid | undefined {
    const pid = pidOf(bytes, at);
    if (hasTransportError(bytes, at)) {
      this.#readDamaged(pid, bytes, view, at, offset);
      return undefined;
    }
    const state = this.#pids[pid] ?? this.#add(pid);
    state.packets++;
    if (pid === NULL_PID) return state;
    const continuity = state.follow(bytes, view, at);
    if (typeof continuity !== "string") this.#break(state, continuity, offset);
    state.offset = offset;
    if (isScrambled(bytes, at) && state.scrambledPackets++ === 0) this.#noteScrambled(state, offset);
    if (state.pcrs && isDiscontinuity(bytes, at)) state.pcrs.flagged = true;
    if (continuity !== "duplicate") {
      if (state.kind === "table") this.#tables.read(pid, bytes, view, at, offset);
      else if (startsUnit(bytes, at)) this.#readPes(state, bytes, at, offset);
      this.#buffers?.read(bytes, at, offset);
    }
    if (hasPcr(bytes, at)) this.#readPcr(state, bytes, at, offset);
    return state;
  }

  /** Nothing in a damaged packet can be trusted, so it raises no other error; it only keeps its counter running. */
  #readDamaged(pid: number, bytes: Uint8Array, view: DataView, at: number, offset: number): void {
    this.faults.raise({ check: "2.1", pid, offset, detail: "the transport error indicator is set" });
    const state = this.#pids[pid];
    if (!state) return;
    state.packets++;
    if (state.expects(bytes, at)) state.follow(bytes, view, at);
    this.#tables.interrupt(pid);
  }

  #break(state: Pid, { lost, detail }: { lost: number; detail: string }, offset: number): void {
    const { pid, offset: since } = state;
    state.lostPackets += lost;
    this.#tables.interrupt(pid);
    this.#carrier?.onMissing("counter", lost, since, offset);
    if (!this.faults.holeBetween(since, offset)) this.faults.addHole(since, offset, "source");
    this.faults.raise({ check: "1.4", pid, offset, detail, since });
  }

  #noteScrambled(state: Pid, offset: number): void {
    this.time.when(offset, (time) => {
      state.firstScrambled = { offset, time };
    });
  }

  #readPcr(state: Pid, bytes: Uint8Array, at: number, offset: number): void {
    this.#firstPcrPid ??= state.pid;
    state.pcrs ??= new PcrTrack(state.pid, this.#pcrContext);
    state.pcrs.read(pcrOf(bytes, at), offset, this.packets);
  }

  #readPes(state: Pid, bytes: Uint8Array, at: number, offset: number): void {
    const { due, pesOffset } = state;
    state.pesOffset = offset;
    // Scrambling hides the PTS, which is no fault of it.
    if (due) this.time.when(offset, announcesPts(bytes, at) || isScrambled(bytes, at) ? due.pts.see : due.pts.expect);
    const isClock = (due || state.kind === "unlisted") && !this.#clocks.hasPcrSince(pesOffset);
    const stamps = isClock ? stampsOf(bytes, at) : undefined;
    if (!stamps) return;
    const follows = state.dtsClock.offset === pesOffset;
    const step = follows ? stepBetween(state.dts, stamps.dts) : -1;
    state.dts = stamps.dts;
    this.#clocks.read(state.dtsClock, offset, step >= 0 && step <= SECOND ? step : undefined);
  }

  #add(pid: number): Pid {
    const state = new Pid(pid);
    this.#pids[pid] = state;
    this.#known.push(state);
    if (pid === NULL_PID) state.kind = "null";
    this.#nameTable(state);
    return state;
  }

  #nameTable(state: Pid): void {
    const name = this.#tables.nameOf(state.pid);
    if (name) [state.kind, state.name] = ["table", name];
    else if (state.kind === "table") state.kind = "unlisted";
  }

  /** Gives each PID the part that the tables now give it. */
  #relist(): void {
    const [due, clocks] = [new Set<Pid>(), new Set<Pid>()];
    this.#buffers?.relist(this.#tables.programs.values());
    for (const state of this.#known) this.#nameTable(state);
    for (const { pcrPid, streams } of this.#tables.programs.values()) {
      const clock = pcrPid === null ? undefined : (this.#pids[pcrPid] ?? this.#add(pcrPid));
      if (clock?.kind === "unlisted") clock.kind = "pcr";
      if (clock) clocks.add(clock);
      for (const { pid, kind, codec } of streams) {
        const state = this.#pids[pid] ?? this.#add(pid);
        if (state.name === "PAT" || state.name === "PMT" || pid === NULL_PID) continue;
        [state.kind, state.name] = [kind, codec];
        // Subtitles, cues and data come only when there is something to say.
        if (kind === "video" || kind === "audio") due.add(state);
      }
    }
    const listed = new Set([...due, ...clocks]);
    for (const state of this.#listed) {
      if (!due.has(state)) state.due = undefined;
      if (!clocks.has(state)) state.clockSince = undefined;
      if (!listed.has(state)) state.isDropped = true;
    }
    for (const state of listed) if (state.isDropped) state.relist();
    for (const clock of clocks) clock.clockSince ??= this.time.now;
    this.#listed = listed;
    this.#due = [...due];
    for (const state of due) {
      const { pid } = state;
      state.due ??= {
        packet: new Repetition(this.faults, { check: "1.6", pid, what: "packet", limit: this.#pidTimeout }),
        pts: new Repetition(this.faults, { check: "2.5", pid, what: "PTS", limit: PTS_INTERVAL }),
        seen: 0,
      };
    }
  }

  #checkRepetition(isIdle = false): void {
    const { time } = this;
    this.#tables.checkRepetition();
    for (const { due, offset, packets } of this.#due) {
      if (due && due.seen !== packets && !isIdle) {
        due.seen = packets;
        due.packet.restart(Math.max(this.#checkedAt, time.at(offset)), offset);
      }
      due?.packet.expect(time.now, time.offset);
    }
    this.#checkedAt = time.now;
  }

  /** No gap can be timed, but a stream with no programme at all must not pass for that. */
  #checkWithoutClock(): void {
    const raise = (check: Check, pid: number, detail: string) =>
      this.faults.raise({ check, pid, offset: this.bytes, detail }, null);
    const [program] = this.#tables.programs.values();
    const hasMedia = this.#known.some(
      ({ kind, packets }) => kind !== "table" && kind !== "null" && kind !== "pcr" && packets > 0,
    );
    const isLong = this.bytes > LONG_BYTES || this.time.arrival > LONGEST_SILENCE;
    if (!this.#pids[PAT_PID] && (isLong || !hasMedia)) raise("1.3", PAT_PID, "the stream has no PAT");
    else if (this.#due[0] && !hasMedia) raise("1.6", this.#due[0].pid, "the stream has no audio or video");
    else if (program && !hasMedia && !this.#pids[program.pmtPid]) raise("1.5", program.pmtPid, "the stream has no PMT");
  }

  #checkWhatNeverCame(): void {
    const end = { offset: this.bytes, time: this.time.now };
    for (const { pid, pcrs, clockSince } of this.#listed) {
      // The time after the last PCR is a guess, so it is judged loosely.
      const silence = end.time - Math.max(pcrs?.time ?? 0, clockSince ?? Infinity);
      if (silence <= (pcrs || clockSince ? 1 : PCR_INTERVAL / SECOND)) continue;
      const detail = pcrs ? `no PCR in the last ${silence.toFixed(1)} s` : "the programme's PCR PID carries no PCR";
      this.faults.raise({ check: "2.3a", pid, offset: end.offset, detail, since: pcrs?.offset }, end.time);
    }
    for (const { pid, firstScrambled: first } of this.#tables.hasCat ? [] : this.#known) {
      const detail = "packets are scrambled, but there is no CAT";
      if (first) this.faults.raise({ check: "2.6", pid, offset: first.offset, detail }, first.time);
    }
  }

  #report(): Report {
    const { bytes, packets, faults } = this;
    const { services, networkName } = this.#information;
    const stride = this.#sync.stride ?? PACKET_BYTES;
    const duration = this.time.isKnown ? this.time.now : null;
    const rateOf = (packets: number) => (duration ? Math.round((packets * PACKET_BITS) / duration) : null);
    const pids = this.#known.toSorted((a, b) => a.pid - b.pid);
    const { step, values } = this.time.bytes.plot();
    // A last step that is not full would look like a drop in the rate.
    const rates = values
      .slice(0, Math.floor(this.time.now / step))
      .map((n) => ((n ?? 0) / stride / step) * PACKET_BITS);
    const report = {
      bytes,
      packets,
      packetSize: this.#sync.stride ?? null,
      skippedBytes: Math.max(0, bytes - packets * stride),
      duration,
      bitrate: rateOf(packets),
      errors: faults.errors,
      causes: faults.causes,
      faults: faults.listed.toSorted((a, b) => a.offset - b.offset),
      lostPackets: pids.reduce((total, { lostPackets }) => total + lostPackets, 0),
      programs: [...this.#tables.programs.values()].map((one) => ({ ...one, ...services.get(one.number) })),
      networkName,
      ...(this.#buffers && { buffers: this.#buffers.report() }),
      pids: pids.map(({ pid, kind, name, packets, scrambledPackets, lostPackets }) => {
        return { pid, kind, name, packets, bitrate: rateOf(packets), scrambledPackets, lostPackets };
      }),
      pcr: pids.flatMap(({ pcrs }) => pcrs?.report() ?? []),
      plots: {
        bitrate: { step, values: rates.map(Math.round) },
        pcrIntervalMs: this.#pcrContext.intervalsMs.plot(),
        pcrAccuracyNs: this.#pcrContext.accuracyNs.plot(),
      },
    };
    return { ...report, unchecked: uncheckedIn(report, this.#pidTimeout) };
  }
}

/** Analyses a whole stream. */
export function analyse(bytes: Uint8Array, options?: AnalyserOptions): Report {
  const analyser = new Analyser(options);
  analyser.push(bytes);
  return analyser.finish();
}
