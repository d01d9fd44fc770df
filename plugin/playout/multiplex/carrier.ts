// A multiplex's constant-rate stream: its tables and the time, with every other slot left to its programmes.
import { TDT_PID, writeTdt } from "../../../adapters/dvb/tdt.ts";
import { NULL_PID } from "../../../adapters/mpegts/packet.ts";
import { sectionPackets } from "../../../adapters/mpegts/sections.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { NEVER, RunFlag } from "../../../addon/addon.ts";
import type { Target } from "../output/networks.ts";
import { Output, type Sink } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import { patchOf } from "../program/pid-map.ts";
import { type Alarm, TICK, type Ticker } from "../scheduling/ticker.ts";
import type { OutputRecord, Timing } from "../takeover/record.ts";

export interface CarrierParts {
  readonly clock: Clock;
  readonly ticker: Ticker;
  readonly pacers: Pacers;
}

/** TR 101 290 allows 30 s, which leaves room for a blocked event loop. */
const TDT_INTERVAL: Seconds = 10;
const NO_PACKETS = new Uint8Array(0);
const ROUTING = { pids: new Uint16Array(0), dropsUnlisted: false, pcrPid: NULL_PID, hasOtherClocks: true };

/** Where a carrier goes in place of a socket, or the other process's carrier that it is to go on with. */
export interface CarrierOptions {
  readonly sink?: Sink | undefined;
  readonly continues?: OutputRecord | undefined;
}

export class Carrier {
  /** It is being handed over, so nothing may be put into it. */
  isFrozen = false;
  readonly output: Output;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #undo: (() => void)[] = [];
  readonly #continues: OutputRecord | undefined;
  #tables: Uint8Array = NO_PACKETS;
  /** The number of the endless run of stuffing that ends its queue. */
  #stuffing: number | undefined;
  #nextTdt: Seconds = 0;
  #onFreed: (() => void) | undefined;

  /** Books the whole rate on the network and on a pacer. It starts to send with its first tables, or at `takeOver`. */
  constructor(
    target: Target,
    bitrate: number,
    { clock, ticker, pacers }: CarrierParts,
    { sink, continues }: CarrierOptions,
  ) {
    this.#continues = continues;
    this.#clock = clock;
    const shape = { bookedRate: bitrate, padTo: bitrate, padSlack: 0, silent: false };
    this.output = new Output(pacers.engine, clock, {
      ...shape,
      destination: target.destination,
      sink,
      rtp: continues?.rtp,
    });
    try {
      this.#undo.push(target.book(bitrate).release);
      if (!sink) this.#undo.push(pacers.connect(this.output.stream, bitrate, target).release);
    } catch (error) {
      this.#free();
      throw error;
    }
    this.#alarm = ticker.alarm(() => this.#step());
  }

  /** The packets that are repeated. */
  get tables(): Uint8Array {
    return this.#tables;
  }

  setTables(tables: Uint8Array): void {
    if (this.isFrozen || Buffer.compare(tables, this.#tables) === 0) return;
    this.#tables = tables;
    this.output.stream.setPatch(patchOf({ ...ROUTING, tables }, true, 0, 0));
    this.#restartStuffing(NO_PACKETS, RunFlag.announce);
    if (this.output.hasStarted || this.#continues) return;
    this.output.start();
    this.#step();
  }

  /** Goes on with the other process's carrier. Its programmes must have started, since they count from its time zero. */
  takeOver(timing: Timing): void {
    this.output.restore(this.#continues as OutputRecord);
    this.output.start(timing);
    this.#nextTdt = this.#clock() + TDT_INTERVAL / 2;
    this.#step();
  }

  /** Its programmes must have left. */
  close(): Promise<void> {
    return new Promise((resolve) => {
      this.#onFreed = resolve;
      this.#step();
    });
  }

  /** Ends the stuffing where it stands, sends some packets, and goes on with the tables as they are now. */
  #restartStuffing(packets: Uint8Array, flags: number): void {
    const { stream } = this.output;
    stream.whileHeld(({ time }) => {
      if (this.#stuffing !== undefined) stream.cut(this.#stuffing, 0, 0);
      if (packets.length > 0) stream.pushPackets(time, time, RunFlag.renumber, packets);
      this.#stuffing = stream.pushPackets(time, NEVER, RunFlag.filler | flags, NO_PACKETS);
    });
  }

  #step(): void {
    if (this.#onFreed) {
      if (!this.#free()) this.#alarm.set(0);
      else {
        this.#alarm.cancel();
        this.#onFreed();
      }
      return;
    }
    const now = this.#clock();
    this.output.pull();
    if (now >= this.#nextTdt) {
      if (!this.isFrozen) this.#restartStuffing(sectionPackets(TDT_PID, writeTdt(new Date())), 0);
      this.#nextTdt = now + TDT_INTERVAL;
    }
    this.#alarm.set(this.output.isPulled ? now + TICK : this.#nextTdt);
  }

  #free(): boolean {
    if (!this.output.stream.free()) return false;
    for (const step of this.#undo.splice(0)) step();
    return true;
  }
}
