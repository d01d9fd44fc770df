// Where a session's datagrams go, and the clock that they go by.
import { randomInt } from "node:crypto";
import { getSystemErrorMap } from "node:util";
import type { Destination } from "../../../adapters/destination.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, SECOND, STAMP, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import { RTP_HEADER_BYTES } from "../../../adapters/rtp.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { type Engine, type ProgramForecast, type Shape, Stream, type StreamStatus } from "../../../addon/addon.ts";
import { TICK } from "../scheduling/ticker.ts";
import type { SessionInfo } from "../session/request.ts";
import type { OutputRecord, Timing } from "../takeover/record.ts";

/** Takes the datagrams as they fall due, with their times on the stream's clock. */
export interface Sink {
  write(datagrams: Buffer[], times: Ticks[]): void;
}

export interface OutputOptions {
  readonly destination: Destination;
  readonly bookedRate: number;
  readonly padTo?: number | undefined;
  readonly padSlack: Ticks;
  readonly silent: boolean;
  readonly sink?: Sink | undefined;
  readonly isMultiplexed?: boolean;
  /** To go on with another process's RTP stream. */
  readonly rtp?: Shape["rtp"];
}

/** Filler goes at the booked rate, but with a datagram at least every 35 ms, and at most every 10. */
const fillerStepAt = (rate: number): Ticks =>
  Math.round(Math.min(Math.max((PACKET_BITS * SECOND) / rate, (10 * MILLISECOND) / 7), 5 * MILLISECOND));
const SYSTEM_ERRORS = getSystemErrorMap();
const MOST_PULLED = 4096;
/** How long after its last sign a trouble is still reported. */
const TROUBLE_LASTS: Seconds = 5;

export class Output {
  readonly stream: Stream;
  /** As of the last `poll`. */
  readonly status: StreamStatus;
  readonly rtp: Shape["rtp"];
  /** Set if it goes on with another process's stream. */
  protected restored: OutputRecord | undefined;
  readonly #padTo: number;
  readonly #clock: Clock;
  readonly #sink: Sink | undefined;
  /** The clock's reading at the stream's time zero. */
  #epoch: Seconds | undefined;
  #drift = { offset: 0, slope: 0 };
  #trouble: (NonNullable<SessionInfo["trouble"]> & { readonly seenAt: Seconds }) | undefined;

  constructor(
    engine: Engine,
    clock: Clock,
    { destination, bookedRate, padTo = 0, padSlack, silent, sink, isMultiplexed, rtp }: OutputOptions,
  ) {
    this.#clock = clock;
    this.#sink = sink;
    this.#padTo = padTo;
    if (destination.protocol === "rtp") {
      this.rtp = rtp ?? { ssrc: randomInt(2 ** 32), sequence: randomInt(2 ** 15), timestamp: randomInt(2 ** 31) };
    }
    const { packetsPerDatagram = 7 } = destination;
    const shape = {
      packetsPerDatagram,
      padTo,
      padSlack,
      fillerStep: fillerStepAt(bookedRate),
      silent,
      isMultiplexed,
      rtp: this.rtp,
      fec: sink ? undefined : destination.fec,
    };
    this.stream = new Stream(engine, shape);
    this.status = this.stream.status;
  }

  get hasStarted(): boolean {
    return this.#epoch !== undefined;
  }

  /** It has no pacer, and sends only when it is polled. */
  get isPulled(): boolean {
    return this.#sink !== undefined;
  }

  /** The stream's time. */
  now(): Ticks {
    return (this.elapsed() + this.#drift.offset) / (1 - this.#drift.slope);
  }

  /** From now on its time runs so many times as fast as the clock that paces it, to keep up with a live source. */
  setClockRate(rate: number): void {
    const slope = 1 - 1 / rate;
    const old = this.#drift;
    if (slope === old.slope || !this.hasStarted) return;
    this.#drift = { offset: Math.round(old.offset + (old.slope - slope) * this.now()), slope };
    this.stream.setDrift(this.#drift.offset, slope);
  }

  /** Its time, but for what it has gained by `setClockRate`. */
  protected elapsed(): Ticks {
    if (this.#epoch === undefined) return this.restored?.shaper.time ?? 0;
    return (this.#clock() - this.#epoch) * SECOND - this.status.slipped;
  }

  get sentBytes(): number {
    return this.status.sentBytes - (this.rtp ? this.status.sentDatagrams * RTP_HEADER_BYTES : 0);
  }

  /** What has lately gone wrong on the way out. */
  get trouble(): SessionInfo["trouble"] {
    const trouble = this.#trouble;
    return trouble && this.#clock() - trouble.seenAt < TROUBLE_LASTS
      ? { at: trouble.at, detail: trouble.detail }
      : undefined;
  }

  rtpTimestampAt(time: Ticks): number {
    return ((this.rtp?.timestamp ?? 0) + Math.floor(Math.trunc(time) / STAMP)) % 2 ** 32;
  }

  start(timing?: Timing): void {
    this.#epoch = timing?.epoch ?? this.#clock();
    if (!this.#sink) this.stream.start(timing && { now: this.now(), notBefore: timing.notBefore });
  }

  /** For another process, from a forecast of its stream. */
  recordOf({ shaper, origin }: ProgramForecast, sequence: number): OutputRecord {
    return { shaper, origin, rtp: this.rtp && { ...this.rtp, sequence }, padTo: this.#padTo };
  }

  /** Before it starts, and once it has its first run. */
  restore(record: OutputRecord): void {
    if (record.padTo !== this.#padTo)
      throw new SlicecastError("invalid-option", 'The two edges have different values of "padTo" for its destination.');
    this.stream.restore(record.shaper);
    this.restored = record;
  }

  blameEdge(detail: string): void {
    this.#trouble = { at: "edge", detail, seenAt: this.#clock() };
  }

  /** Hands a sink what is due. */
  pull(): void {
    if (!this.#sink || !this.hasStarted) return;
    const { datagrams, times } = this.stream.pull(this.now() + (TICK / 2) * SECOND, MOST_PULLED);
    if (datagrams.length > 0) this.#sink.write(datagrams, times);
  }

  poll(): StreamStatus {
    const { slipped, errors, capDelays, latePackets } = this.status;
    const status = this.stream.poll();
    if (status.latePackets > latePackets) {
      const detail = "It has a peak that its multiplex has no room for, so it is delayed.";
      this.#trouble = { at: "network", detail, seenAt: this.#clock() };
    } else if (status.capDelays > capDelays) {
      const detail = `It is above its booked rate, and is delayed to keep its network within "maxBitrate".`;
      this.#trouble = { at: "network", detail, seenAt: this.#clock() };
    } else if (status.slipped > slipped) {
      this.blameEdge("Its pacer was over 500 ms late, so its schedule slipped.");
    }
    if (status.errors > errors) {
      const [name, words] = SYSTEM_ERRORS.get(-status.errno) ?? [`error ${status.errno}`, "unknown"];
      const detail =
        name === "EAGAIN" ? "The destination takes no datagrams, and its socket is full" : `Sending fails: ${words}`;
      this.#trouble = { at: "network", detail: `${detail} (${name}).`, seenAt: this.#clock() };
    }
    return status;
  }
}
