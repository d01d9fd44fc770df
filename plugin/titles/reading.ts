// A window that slides through a title: it pins blocks ahead, has them timed as they arrive, and lets them go.
import { SECOND } from "../../adapters/mpegts/clock.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import { LONGEST_STEP } from "../../adapters/mpegts/timing/timeline.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Block, Pin, Reserve } from "../cache/cache.ts";
import { reschedule } from "./file/schedule.ts";
import { CALLED_OFF, patiently } from "./patience.ts";
import type { Cursor, Extent, Source } from "./source.ts";
import type { Span } from "./span.ts";
import { Timing } from "./timing.ts";
import type { Title } from "./title.ts";

export type { Cursor };

export interface ReadingOptions {
  readonly reserve: Reserve;
  /** A stream reads on, and waits through an outage. A probe does neither. */
  readonly isStream: boolean;
  /** A join may follow the title's end. */
  readonly isJoined?: boolean;
}

export interface ScanOptions {
  /** About this much is fetched together. */
  readonly ahead: Seconds;
  readonly signal: AbortSignal;
}

/** With this little to play, a stream cannot wait for memory to bring its next PCR. */
const DESPERATE: Seconds = 1;

const RUNNING_LOW: Seconds = 2;
/** In a backlog, the deadlines of new sessions are long past too. So a stream that runs low asks this much earlier. */
const PRECEDENCE: Seconds = 60;

interface Pending {
  readonly pin: Pin;
  readonly number: number;
  readonly extent: Extent;
  readonly from: number;
  readonly to: number;
  readonly seconds: Seconds;
  /** Set where another recording starts. */
  readonly format: Format | undefined;
}

/** Numbers rise with every pin in the process, so they also order the blocks of one session's readings. */
let blockNumber = 0;

export class Reading<T extends Source = Title> {
  readonly title: T;
  /** Every span has been made. */
  isComplete = false;
  error: unknown;
  /** Called when `advance` can get further. */
  onProgress: () => void = () => {};
  readonly #options: ReadingOptions;
  readonly #timing: Timing;
  /** The pins whose blocks have not been timed yet, and how long those last. */
  readonly #pins: Pending[] = [];
  #awaited: Seconds = 0;
  /** The timed blocks and their numbers. Their pins would live long enough to burden the garbage collector. */
  readonly #blocks: Block[] = [];
  readonly #numbers: number[] = [];
  #extent: Extent;
  #offset: number;
  #newFormat: Format | undefined;
  #next: "unknown" | "none" | AbortController = "unknown";
  /** Why there is no next extent. It becomes `error` once what came before has been timed. */
  #failure: unknown;

  constructor(title: T, cursor: Cursor, options: ReadingOptions) {
    this.title = title;
    this.#options = options;
    this.#timing = new Timing(cursor.format, cursor.time, (met) => title.noteBreak?.(met));
    this.#extent = cursor.extent;
    this.#offset = cursor.offset;
  }

  /** Timed, and not yet taken. The owner takes them from the front. */
  get spans(): Span[] {
    return this.#timing.spans;
  }

  /** How long those last. */
  get seconds(): Seconds {
    return this.spans.reduce((ticks, span) => ticks + span.end - span.start, 0) / SECOND;
  }

  get skippedBytes(): number {
    return this.#timing.skippedBytes;
  }

  /** It waits for neither the origin nor the title's next part: only memory or a call of `advance` holds it back. */
  get isIdle(): boolean {
    return this.#pins.length === 0 && typeof this.#next === "string";
  }

  /** Reads on until `spans` will last `wanted`, as far as memory allows. The owner has `inHand` to play before them. */
  advance(wanted: Seconds, inHand: Seconds): void {
    const { cache } = this.title;
    while (!this.isComplete && this.error === undefined) {
      this.#addArrived();
      const ahead = this.seconds + this.#awaited;
      if (ahead >= wanted || this.error !== undefined) return;
      if (this.#offset >= this.#extent.to) {
        if (this.#next === "unknown") this.#findNext(cache.now() + inHand + ahead);
        if (this.#next === "none" && this.isIdle) {
          this.#timing.finish(this.#options.isJoined === true);
          this.error = this.#failure;
          this.isComplete = this.error === undefined;
        }
        return;
      }
      if (!this.#options.reserve.hasRoom) {
        if (!this.isIdle || inHand + ahead > DESPERATE) return;
        // What waits for a PCR may be all that fills the memory. Sending it is the only way on.
        if (this.#blocks.length > 2) this.#timing.guess();
        if (this.spans.length > 0) return;
      }
      this.#pinNext(cache.now() + inHand + ahead);
    }
  }

  /** For a stream that is on the air with only `inHand` left: puts its next blocks before all that is merely waiting. */
  hurryIfLow(inHand: Seconds): void {
    let ahead = inHand;
    for (const { pin, seconds } of this.#pins) {
      if (ahead > RUNNING_LOW) return;
      pin.hurry(this.title.cache.now() + ahead - PRECEDENCE);
      ahead += seconds;
    }
  }

  /** Whether `spans` last this long, or are all that there can be for now. */
  has(seconds: Seconds): boolean {
    const isStuck = this.error !== undefined || (this.isIdle && !this.#options.reserve.hasRoom);
    return this.isComplete || (isStuck && this.spans.length > 0) || this.seconds >= seconds;
  }

  /** Asks for `wanted` seconds, and resolves once it `has` the `needed`. */
  async gather(needed: Seconds, wanted: Seconds, signal: AbortSignal): Promise<void> {
    const interrupt = (): void => this.onProgress();
    for (;;) {
      signal.throwIfAborted();
      this.advance(wanted, 0);
      if (this.has(needed)) return;
      if (this.error !== undefined) throw this.error;
      signal.addEventListener("abort", interrupt);
      await new Promise<void>((resolve) => {
        this.onProgress = resolve;
      });
      signal.removeEventListener("abort", interrupt);
    }
  }

  /** Unpins the blocks before number `block`, but for those that `spans` or later ones need. */
  releaseBefore(block: number): void {
    const first = Math.min(block, this.#timing.firstBlock);
    for (; (this.#numbers[0] ?? first) < first; this.#numbers.shift())
      this.#options.reserve.unpin(this.#blocks.shift() as Block);
  }

  /** Stops reading, and unpins the blocks after number `block`. */
  closeAfter(block: number): void {
    if (typeof this.#next !== "string") this.#next.abort(CALLED_OFF);
    this.isComplete = true;
    this.#timing.finish(false);
    this.spans.length = 0;
    for (const { pin } of this.#pins.splice(0)) pin.release();
    for (; (this.#numbers.at(-1) ?? block) > block; this.#numbers.pop())
      this.#options.reserve.unpin(this.#blocks.pop() as Block);
  }

  close(): void {
    this.closeAfter(-1);
  }

  get holdsBlocks(): boolean {
    return this.#blocks.length > 0;
  }

  #pinNext(deadline: Seconds): void {
    const { reserve, isStream } = this.#options;
    const { blockBytes } = this.title.cache;
    const [extent, from, format] = [this.#extent, this.#offset, this.#newFormat];
    const to = Math.min(extent.to, from - (from % blockBytes) + blockBytes);
    const pin = reserve.pin(extent.version, from, deadline, isStream);
    const seconds = (to - from) / this.title.bytesPerSecondOf(extent);
    this.#pins.push({ pin, number: ++blockNumber, extent, from, to, seconds, format });
    this.#awaited += seconds;
    this.#offset = to;
    this.#newFormat = undefined;
    if (!pin.block && !pin.error) pin.onSettled(() => this.onProgress());
  }

  #addArrived(): void {
    for (let held = this.#pins[0]; held; held = this.#pins[0]) {
      const { block, error } = held.pin;
      if (error) this.error = error;
      if (!block) return;
      this.#pins.shift();
      this.#blocks.push(block);
      this.#numbers.push(held.number);
      if (held.format) this.#timing.finish(true, held.format);
      const timed = this.spans.length;
      this.#timing.add(held.extent, block, held.number, held.from, held.to);
      this.#awaited -= held.seconds;
      const isClockless = this.#timing.format.clock.kind === "bitrate";
      if (isClockless || this.#timing.untimedTicks > 2 * LONGEST_STEP) this.#timing.guess();
      const { schedule } = this.title;
      if (schedule) this.spans.push(...this.spans.splice(timed).flatMap((span) => reschedule(span, schedule)));
    }
    this.#awaited = 0;
  }

  async #findNext(deadline: Seconds): Promise<void> {
    const finding = new AbortController();
    const { signal } = finding;
    this.#next = finding;
    const find = () => this.title.after(this.#extent, { deadline, signal, patient: this.#options.isStream });
    try {
      const next = await (this.#options.isStream ? patiently(this.title.cache.now, signal, find) : find());
      this.#next = next ? "unknown" : "none";
      if (next) [this.#extent, this.#offset, this.#newFormat] = [next.extent, next.extent.from, next.format];
    } catch (error) {
      this.#next = "none";
      this.#failure = error;
    }
    if (!signal.aborted) this.onProgress();
  }
}

/** Hands spans to `visit` until it returns true or the title ends. */
export async function readSpans(
  title: Source,
  cursor: Cursor,
  { ahead, signal }: ScanOptions,
  visit: (span: Span) => boolean,
): Promise<void> {
  const reading = new Reading(title, cursor, { reserve: title.cache.spare, isStream: false });
  try {
    for (let left = ahead; !reading.isComplete; ) {
      await reading.gather(Number.MIN_VALUE, Math.max(left, Number.MIN_VALUE), signal);
      left -= reading.seconds;
      if (reading.spans.splice(0).some(visit)) return;
      reading.releaseBefore(Number.POSITIVE_INFINITY);
    }
  } finally {
    reading.close();
  }
}
