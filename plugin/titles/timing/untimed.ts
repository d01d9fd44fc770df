// The packets that wait for the clock's next reading.
import { stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { isPadding } from "../../../adapters/mpegts/format.ts";
import { NULL_PID, pidOf } from "../../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Stretch } from "../span.ts";

export class Untimed {
  stretches: Stretch[] = [];
  /** So many packets of the first stretch have their times already. */
  taken = 0;
  count = 0;

  push(stretch: Stretch): void {
    this.stretches.push(stretch);
    this.count += stretch.count;
  }

  /** The first stretch's next `count` packets have been timed. */
  take(count: number): void {
    this.count -= count;
    this.taken += count;
    if (this.taken < (this.stretches[0]?.count ?? 0)) return;
    this.stretches.shift();
    this.taken = 0;
  }

  /** Copies the packets out of their blocks. */
  detach(): void {
    this.#trim();
    this.stretches = this.stretches.map((one) => (one.address === undefined ? one : one.part(0, one.count, true)));
  }

  /** Of the first `packets`, how many come before a frame whose decode time is nearer to `next` than to `old`. */
  countBeforeClock(packets: number, old: Ticks, next: Ticks): number {
    let found = packets;
    this.#visit(packets, ({ bytes }, at, number) => {
      const stamps = number > 0 && number < found && stampsOf(bytes, at);
      if (stamps && Math.abs(stepBetween(next, stamps.dts)) < Math.abs(stepBetween(old, stamps.dts))) found = number;
    });
    return found;
  }

  /** Of the first `packets`, how many come before the tables that bring another format. */
  countBeforeFormat(packets: number): number {
    const first = this.stretches[0]?.format;
    let [own, hasChanged] = [1, false];
    this.#visit(packets, ({ bytes, format }, at, number) => {
      hasChanged ||= format !== first;
      if (!hasChanged && !isPadding(pidOf(bytes, at), format)) own = number + 1;
    });
    return hasChanged ? own : packets;
  }

  /** Among the first `packets`, drops the null packets of each run of padding that is longer than `longest`. Returns how many. */
  dropPadding(packets: number, longest: number): number {
    if (packets <= longest) return 0;
    const runs: { from: number; to: number }[] = [];
    let from = 0;
    const endRun = (to: number): void => {
      if (to - from > longest) runs.push({ from, to });
      from = to + 1;
    };
    this.#visit(packets, ({ bytes, format }, at, number) => isPadding(pidOf(bytes, at), format) || endRun(number));
    endRun(packets);
    if (runs.length === 0) return 0;

    this.#trim();
    const before = this.count;
    let number = 0;
    this.count = 0;
    for (const stretch of this.stretches.splice(0)) {
      let first = 0;
      for (let n = 0; n < stretch.count; n++, number++) {
        if (number === runs[0]?.to) runs.shift();
        const isInRun = number >= (runs[0]?.from ?? Number.POSITIVE_INFINITY);
        if (!isInRun || pidOf(stretch.bytes, stretch.at + n * stretch.stride) !== NULL_PID) continue;
        // What is left of padding is copied, so that it does not hold a whole block.
        if (n > first) this.push(stretch.part(first, n, true));
        first = n + 1;
      }
      if (first < stretch.count) this.push(stretch.part(first, stretch.count));
    }
    return before - this.count;
  }

  #trim(): void {
    const [first] = this.stretches;
    if (first && this.taken > 0) this.stretches[0] = first.part(this.taken, first.count);
    this.taken = 0;
  }

  #visit(packets: number, visit: (stretch: Stretch, at: number, number: number) => unknown): void {
    let [number, n] = [0, this.taken];
    for (const stretch of this.stretches) {
      for (; n < stretch.count && number < packets; n++) visit(stretch, stretch.at + n * stretch.stride, number++);
      n = 0;
    }
  }
}
