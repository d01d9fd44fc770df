import type { Seconds } from "../../../adapters/time.ts";
import type { Usage } from "./policy.ts";
import type { TitleAudience } from "./title-audience.ts";

const [START, END, READS, READ_AT, PLACED, PROTECTED, WIDTH] = [0, 1, 2, 3, 4, 5, 6];

/**
 * The usage of every cached slice, as rows of numbers. As objects, those of a large cache would be scattered over more
 * memory than the CPU's cache holds. Its fields are those of the row that `at` last chose.
 */
export class Usages implements Usage {
  readonly #titles: TitleAudience[] = [];
  #numbers = new Float64Array(64 * WIDTH);
  #row = 0;

  at(row: number): this {
    this.#row = row;
    return this;
  }

  /** Adds a row, which is protected. */
  push(title: TitleAudience, placed: boolean, now: Seconds): void {
    this.#row = this.#titles.push(title) - 1;
    if (this.#row * WIDTH === this.#numbers.length) {
      const numbers = new Float64Array(2 * this.#numbers.length);
      numbers.set(this.#numbers);
      this.#numbers = numbers;
    }
    this.#write(PROTECTED, 1);
    this.#write(PLACED, Number(placed));
    this.setReads(0, now);
  }

  /** The last row takes the place of this one. */
  remove(): void {
    const last = this.#titles.length - 1;
    for (let n = 0; n < WIDTH; n++) this.#write(n, this.#numbers[last * WIDTH + n] as number);
    this.#titles[this.#row] = this.#titles[last] as TitleAudience;
    this.#titles.pop();
  }

  get title(): TitleAudience {
    return this.#titles[this.#row] as TitleAudience;
  }

  get placed(): boolean {
    return this.#read(PLACED) === 1;
  }

  get protected(): boolean {
    return this.#read(PROTECTED) === 1;
  }

  get start(): Seconds {
    return this.#read(START);
  }

  get end(): Seconds {
    return this.#read(END);
  }

  get reads(): number {
    return this.#read(READS);
  }

  get readAt(): Seconds {
    return this.#read(READ_AT);
  }

  setTitle(title: TitleAudience, placed: boolean): void {
    this.#titles[this.#row] = title;
    this.#write(PLACED, Number(placed));
  }

  setStretch(start: Seconds, end: Seconds): void {
    this.#write(START, start);
    this.#write(END, end);
  }

  setReads(reads: number, now: Seconds): void {
    this.#write(READS, reads);
    this.#write(READ_AT, now);
  }

  unprotect(): void {
    this.#write(PROTECTED, 0);
  }

  #read(column: number): number {
    return this.#numbers[this.#row * WIDTH + column] as number;
  }

  #write(column: number, value: number): void {
    this.#numbers[this.#row * WIDTH + column] = value;
  }
}
