// The time of each byte. It is linear between two readings of the stream's clock, so it is known only once the
// later one has come; whatever needs a time waits here until then.
import { MILLISECOND, SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS, PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { Series, sum } from "../series.ts";

/** `time` is null in a stream that has no clock. */
export type Timed = (time: Seconds | null, offset: number) => void;

const MOST_WAITING = 1 << 16;
/** Where the clock says nothing, a stretch lasts no longer than this or the last interval: VBR makes guesses wild. */
const LONGEST_GUESS: Ticks = 100 * MILLISECOND;

/** Time without a programme counts from this length, at which a PAT is overdue. */
export const LONGEST_SILENCE: Seconds = 0.5;
/** Null packets are taken to come at least this fast, since a still picture in VBR says nothing of their rate. */
const SLOWEST_NULL: Ticks = (PACKET_BITS / 250e3) * SECOND;

export class StreamTime {
  readonly bytes = new Series(0.25, sum);
  /** The latest reading: its byte offset, and its time. */
  offset = 0;
  now: Seconds = 0;
  /** `now`, without the time in which the stream's clock stood still. */
  clock: Seconds = 0;
  /** For datagrams: when the latest bytes came. */
  arrival: Seconds = 0;
  /** Called whenever `now` has moved. `isIdle`: no programme came in that time. */
  onPass: (isIdle: boolean) => void = () => {};
  /** Called after each reading. `measured` is false where the stretch up to it was guessed. */
  onAdvance: (measured: boolean) => void = () => {};
  readonly #nulls: () => number;
  /** The null packets, and the arrival, at the latest reading. */
  #nullsBefore = 0;
  #arrivalBefore: Seconds = 0;
  /** The offset of the first byte after the first hole since the latest reading. */
  #holeAt: number | undefined;
  #secondsPerByte = 0;
  #lastStep: Ticks = 0;
  #recentTicks: Ticks = 0;
  #recentBytes = 0;
  /** A queue in two arrays that are never shortened: this runs for every PES and table. */
  readonly #waitingOffsets: number[] = [];
  readonly #waitingCalls: Timed[] = [];
  #waiting = 0;

  /** `nulls` gives the stream's null packets so far. */
  constructor(nulls: () => number) {
    this.#nulls = nulls;
  }

  /** How much time has surely passed, with the null packets since the latest reading. */
  get least(): Seconds {
    return this.now + this.#nullTicks(this.#nulls() - this.#nullsBefore) / SECOND;
  }

  /** Bytes or time are missing just before an offset. */
  markHole(offset: number): void {
    if (offset > this.offset) this.#holeAt ??= offset;
  }

  get isKnown(): boolean {
    return this.#recentTicks > 0;
  }

  /** The time of an offset between the last two readings. */
  at(offset: number): Seconds {
    return Math.max(0, this.now - (this.offset - offset) * this.#secondsPerByte);
  }

  /** How long some bytes last at the recent mean rate. */
  estimate(bytes: number): Ticks {
    return this.isKnown ? (bytes * this.#recentTicks) / this.#recentBytes : 0;
  }

  /** The best guess, without waiting, for an offset at or past the latest reading. */
  near(offset: number): Seconds {
    return this.now + this.#guess(offset - this.offset) / SECOND;
  }

  when(offset: number, call: Timed): void {
    this.#waitingOffsets[this.#waiting] = offset;
    this.#waitingCalls[this.#waiting] = call;
    if (++this.#waiting < MOST_WAITING) return;
    if (this.isKnown) this.advance(Math.max(offset, this.offset));
    else this.flush();
  }

  /** Takes a reading, `step` after the last. Without a step (the first reading, or a break) the time is guessed. */
  advance(offset: number, step?: Ticks): void {
    const bytes = offset - this.offset;
    const wasKnown = this.isKnown;
    // Nothing shows that the first interval is longer than usual.
    const usual = wasKnown ? Math.max(this.estimate(bytes), this.#lastStep) : (step ?? 0);
    const nulls = this.#nulls();
    const byNulls = nulls > this.#nullsBefore ? this.#nullTicks(nulls - this.#nullsBefore) : 0;
    if (step !== undefined) {
      this.#lastStep = step;
      this.#recentTicks = this.#recentTicks * 0.95 + step;
      this.#recentBytes = this.#recentBytes * 0.95 + bytes;
    }
    if (!this.isKnown) this.offset = offset;
    else {
      if (!wasKnown) {
        const from = this.offset;
        this.offset = 0;
        this.#span(from, undefined, this.#nullTicks(this.#nullsBefore), this.#arrivalBefore, 0);
      }
      this.#span(offset, step, byNulls, this.arrival - this.#arrivalBefore, usual);
    }
    this.#nullsBefore = nulls;
    this.#arrivalBefore = this.arrival;
  }

  /** Answers all that still wait. */
  flush(): void {
    this.#answer(Infinity);
  }

  #guess(bytes: number): Ticks {
    return Math.min(this.estimate(bytes), Math.max(LONGEST_GUESS, this.#lastStep));
  }

  #nullTicks(nulls: number): Ticks {
    const mean = this.now > 0 ? (this.now * SECOND) / this.offset : Infinity;
    return nulls * Math.min(this.estimate(PACKET_BYTES), mean * PACKET_BYTES, SLOWEST_NULL);
  }

  /** Passes the stretch up to an offset. Its null packets, or the wait for it, may show more time than the clock does. */
  #span(offset: number, step: Ticks | undefined, nullTicks: Ticks, waited: Seconds, usual: Ticks): void {
    const byClock = (step ?? this.#guess(offset - this.offset)) / SECOND;
    const byNulls = nullTicks / SECOND;
    let seconds = byNulls > Math.max(LONGEST_SILENCE, 2 * byClock) ? byNulls : byClock;
    if (waited > Math.max(LONGEST_SILENCE, seconds + LONGEST_SILENCE - LONGEST_GUESS / SECOND)) seconds = waited;
    const hole = this.#holeAt;
    const around = Math.min(byClock, usual / SECOND);
    if (hole !== undefined && hole <= offset) {
      this.#holeAt = undefined;
      // The bytes round a hole keep their usual pace, and the rest of the time passes in it.
      if (hole > this.offset && seconds > 2 * around + LONGEST_GUESS / SECOND) {
        const before = (around * (hole - this.offset)) / (offset - this.offset);
        this.#pass(hole - 1, before);
        this.#pass(hole - 1, seconds - around, true);
        seconds = around - before;
      }
    }
    const isAllNulls =
      seconds > byClock && this.#nulls() - this.#nullsBefore > (0.9 * (offset - this.offset)) / PACKET_BYTES;
    this.#pass(offset, seconds, isAllNulls);
    this.clock += byClock;
    this.onAdvance(step !== undefined);
  }

  #pass(offset: number, seconds: Seconds, isIdle = false): void {
    const bytes = offset - this.offset;
    this.bytes.spread(this.now, this.now + seconds, bytes);
    this.now += seconds;
    this.offset = offset;
    this.#secondsPerByte = bytes > 0 ? seconds / bytes : 0;
    this.#answer(offset);
    this.onPass(isIdle);
  }

  #answer(upTo: number): void {
    const count = this.#waiting;
    this.#waiting = 0;
    for (let n = 0; n < count; n++) {
      const offset = this.#waitingOffsets[n] as number;
      const call = this.#waitingCalls[n] as Timed;
      if (offset > upTo) this.when(offset, call);
      else call(this.isKnown ? this.at(Math.min(offset, this.offset)) : null, offset);
    }
  }
}
