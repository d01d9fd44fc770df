// The times of one block's packets, packed as numbers. All viewers read them, and none scans the packets again.
import type { Ticks } from "../../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../../adapters/mpegts/format.ts";
import type { Damage } from "../../../../adapters/mpegts/timing/damage.ts";
import { STRAIGHT } from "../../../../adapters/mpegts/timing/scan.ts";
import type { Link } from "../../span.ts";

/** What holds from a row on. A block's first row has one, and so has each that does not simply follow the last. */
export interface RowHead {
  readonly format: Format;
  readonly link: Link;
  readonly damage: Readonly<Damage> | undefined;
}

const WIDTH = 3;

/** Each row is packets that are spread evenly over a time. It starts with the packet after the row before. */
export class SpanTable {
  length = 0;
  readonly heads = new Map<number, RowHead>();
  #numbers: number[] | Float64Array = [];
  #format: Format | undefined;

  /** How many of the block's packets the rows up to this one have. */
  packetsTo(row: number): number {
    return row < 0 ? 0 : (this.#numbers[row * WIDTH] ?? 0);
  }

  startOf(row: number): Ticks {
    return this.#numbers[row * WIDTH + 1] ?? 0;
  }

  endOf(row: number): Ticks {
    return this.#numbers[row * WIDTH + 2] ?? 0;
  }

  /** Adds the packets up to number `to`. The last row takes them if they lie on its line. */
  push(to: number, start: Ticks, end: Ticks, head: RowHead): void {
    const numbers = this.#numbers as number[];
    const last = this.length - 1;
    if (head.format !== this.#format || head.link !== "whole" || head.damage) {
      this.heads.set(this.length, head);
      this.#format = head.format;
    } else if (!this.heads.has(last) || this.heads.get(last)?.link === "whole") {
      const [first, origin] = [this.packetsTo(last - 1), this.startOf(last)];
      const onLine = origin + ((this.endOf(last) - origin) * (to - first)) / (this.packetsTo(last) - first);
      if (Math.abs(onLine - end) < STRAIGHT) {
        numbers[last * WIDTH] = to;
        numbers[last * WIDTH + 2] = end;
        return;
      }
    }
    numbers.push(to, start, end);
    this.length++;
  }

  /** No row is added from now on. Hours of a variable rate would otherwise fill the JavaScript heap. */
  seal(): void {
    this.#numbers = Float64Array.from(this.#numbers);
  }
}
