// The runs that the addon has, packed as numbers.
//
// A run lives for seconds, which is long enough for the garbage collector to move it to the old generation. As objects,
// the runs of 2,000 streams would keep some hundreds of megabytes waiting there for a full collection.
import { Span, Stretch } from "../../titles/span.ts";
import { type Leg, Run } from "./run.ts";

export const COLUMN = {
  id: 0,
  start: 1,
  end: 2,
  flags: 3,
  position: 4,
  count: 5,
  at: 6,
  address: 7,
  offset: 8,
  block: 9,
} as const;
const WIDTH = Object.keys(COLUMN).length;
const FIRST_ROOM = 32;
export const FORGOTTEN = new Uint8Array(0);

function isAlike(run: Run, model: Run | undefined): model is Run {
  const [own, other] = [run.span?.stretch, model?.span?.stretch];
  return (
    run.patch === model?.patch &&
    run.leg === model.leg &&
    own?.format === other?.format &&
    own?.extent === other?.extent &&
    own?.stride === other?.stride
  );
}

export class RunLog {
  length = 0;
  #numbers = new Float64Array(FIRST_ROOM * WIDTH);
  /** For each run, an earlier one that it differs from only in numbers and bytes; and those bytes. */
  readonly #models: (Run | undefined)[] = [];
  readonly #bytes: (Uint8Array | undefined)[] = [];

  /** With `forgetsBytes`, whoever needs the run's packets again must have them from elsewhere. */
  push(run: Run, forgetsBytes: boolean): void {
    const { id, start, end, flags, position, span } = run;
    if ((this.length + 1) * WIDTH > this.#numbers.length) {
      const numbers = new Float64Array(Math.ceil(this.length * 1.25) * WIDTH);
      numbers.set(this.#numbers);
      this.#numbers = numbers;
    }
    const [numbers, row] = [this.#numbers, this.length * WIDTH];
    numbers[row + COLUMN.id] = id;
    numbers[row + COLUMN.start] = start;
    numbers[row + COLUMN.end] = end;
    numbers[row + COLUMN.flags] = flags;
    numbers[row + COLUMN.position] = position;
    numbers[row + COLUMN.address] = -1;
    if (span) {
      const { address, at, block } = span.stretch;
      numbers[row + COLUMN.count] = span.count;
      numbers[row + COLUMN.at] = span.at(0);
      numbers[row + COLUMN.address] = address === undefined ? -1 : address + span.at(0) - at;
      numbers[row + COLUMN.offset] = span.offsetOf(0);
      numbers[row + COLUMN.block] = block;
    }
    const before = this.length > 0 ? this.#models[this.length - 1] : undefined;
    this.#models[this.length] = isAlike(run, before) ? before : run;
    this.#bytes[this.length++] = forgetsBytes ? FORGOTTEN : span?.stretch.bytes;
  }

  /** One number of run `n`. An `address` of -1 means that it has no bytes in the arena. */
  read(n: number, column: (typeof COLUMN)[keyof typeof COLUMN]): number {
    return this.#numbers[n * WIDTH + column] ?? 0;
  }

  /** Run `n`, made anew. Its span has the stream's times. */
  at(n: number): Run | undefined {
    const model = n < 0 ? undefined : this.#models[n];
    if (!model) return undefined;
    const [bytes, start, end] = [this.#bytes[n], this.read(n, COLUMN.start), this.read(n, COLUMN.end)];
    let span: Span | undefined;
    if (model.span && bytes) {
      const { stride, format, extent } = model.span.stretch;
      const [at, count] = [this.read(n, COLUMN.at), this.read(n, COLUMN.count)];
      const [offset, block] = [this.read(n, COLUMN.offset), this.read(n, COLUMN.block)];
      const address = this.read(n, COLUMN.address) < 0 ? undefined : this.read(n, COLUMN.address);
      span = new Span(
        new Stretch(bytes, at, stride, count, format, { extent, offset, block, address }),
        0,
        count,
        start,
        end,
        "whole",
      );
    }
    const run = new Run(
      span,
      start,
      end,
      this.read(n, COLUMN.flags),
      model.patch,
      model.leg,
      this.read(n, COLUMN.position),
    );
    run.id = this.read(n, COLUMN.id);
    return run;
  }

  legOf(n: number): Leg | undefined {
    return this.#models[n]?.leg;
  }

  get last(): Run | undefined {
    return this.at(this.length - 1);
  }

  /** The runs from number `from` on. */
  slice(from: number): Run[] {
    return Array.from({ length: this.length - from }, (_, n) => this.at(from + n) as Run);
  }

  /** The number of the first run for which `test` holds, or -1. */
  find(test: (n: number) => boolean): number {
    for (let n = 0; n < this.length; n++) if (test(n)) return n;
    return -1;
  }

  /** Keeps only the runs from number `from` up to `to`. */
  keep(from: number, to: number): void {
    this.#numbers.copyWithin(0, from * WIDTH, to * WIDTH);
    for (let n = 0; n < this.length; n++) {
      this.#models[n] = from + n < to ? this.#models[from + n] : undefined;
      this.#bytes[n] = from + n < to ? this.#bytes[from + n] : undefined;
    }
    this.length = to - from;
  }
}
