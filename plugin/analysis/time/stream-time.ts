// The time of each byte. It is linear between two readings of the stream's clock, so it is known only once the
// later one has come; whatever needs a time waits here until then.
import { MILLISECOND, SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { Series, sum } from "../series.ts";

/** `time` is null in a stream that has no clock. */
export type Timed = (time: Seconds | null, offset: number) => void;

const MOST_WAITING = 1 << 16;
/** Where the clock says nothing, a stretch lasts no longer than this or the last interval: VBR makes guesses wild. */
const LONGEST_GUESS: Ticks = 100 * MILLISECOND;

export class StreamTime {
  readonly bytes = new Series(0.25, sum);
  /** The latest reading: its byte offset, and its time. */
  offset = 0;
  now: Seconds = 0;
  /** Called after each reading. `measured` is false where the stretch up to it was guessed. */
  onAdvance: (measured: boolean) => void = () => {};
  #secondsPerByte = 0;
  #lastStep: Ticks = 0;
  #recentTicks: Ticks = 0;
  #recentBytes = 0;
  /** A queue in two arrays that are never shortened: this runs for every PES and table. */
  readonly #waitingOffsets: number[] = [];
  readonly #waitingCalls: Timed[] = [];
  #waiting = 0;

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
    if (step !== undefined) {
      this.#lastStep = step;
      this.#recentTicks = this.#recentTicks * 0.95 + step;
      this.#recentBytes = this.#recentBytes * 0.95 + bytes;
    }
    if (!this.isKnown) {
      this.offset = offset;
      return;
    }
    if (!wasKnown) this.#pass(this.offset, this.offset, this.#guess(this.offset), false);
    this.#pass(offset, bytes, step ?? this.#guess(bytes), step !== undefined);
  }

  /** Answers all that still wait. */
  flush(): void {
    this.#answer(Infinity);
  }

  #guess(bytes: number): Ticks {
    return Math.min(this.estimate(bytes), Math.max(LONGEST_GUESS, this.#lastStep));
  }

  #pass(offset: number, bytes: number, ticks: Ticks, measured: boolean): void {
    const seconds = ticks / SECOND;
    this.bytes.spread(this.now, this.now + seconds, bytes);
    this.now += seconds;
    this.offset = offset;
    this.#secondsPerByte = bytes > 0 ? seconds / bytes : 0;
    this.#answer(offset);
    this.onAdvance(measured);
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
