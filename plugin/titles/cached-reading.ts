// A reading of cached objects: it pins blocks ahead, has them timed as they arrive, and lets them go.
import type { SlicecastError } from "../../adapters/errors.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Block, Pin } from "../cache/cache.ts";
import { reschedule } from "./file/schedule.ts";
import { CALLED_OFF, patiently } from "./patience.ts";
import { nextBlockNumber, Reading, type ReadingOptions, type ScanOptions } from "./reading.ts";
import type { Cursor, Extent, Source } from "./source.ts";
import type { Span } from "./span.ts";
import { Timing } from "./timing/timing.ts";

/** With this little to play, a stream cannot wait for memory to bring its next PCR. */
const DESPERATE: Seconds = 1;

/** So much without media is passed over in one turn of the event loop. */
const JUNK_A_TURN = 2 << 20;
/** Where the samples found no more media, so much without any ends the title. */
const JUNK_AT_END = 8 << 20;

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

export class CachedReading extends Reading {
  readonly #source: Source;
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
  /** Of the recording that is being timed. */
  #format: Format;
  #newFormat: Format | undefined;
  #next: "unknown" | "none" | AbortController = "unknown";
  /** Why there is no next extent. It becomes `error` once what came before has been timed. */
  #failure: unknown;
  /** Bytes that have been taken since the last that gave a span. */
  #barren = 0;
  #nextTurn: NodeJS.Immediate | undefined;
  /** Junk at the end that was never read. */
  #unread = 0;

  constructor(source: Source, cursor: Cursor, options: ReadingOptions) {
    super();
    this.#source = source;
    this.#options = options;
    this.#timing = new Timing(source, cursor, options.isExact === true);
    this.#format = cursor.format;
    this.#extent = cursor.extent;
    this.#offset = cursor.offset;
  }

  get spans(): Span[] {
    return this.#timing.spans;
  }

  get skippedBytes(): number {
    return this.#timing.skippedBytes + this.#unread;
  }

  get isIdle(): boolean {
    return this.#pins.length === 0 && typeof this.#next === "string" && !this.#nextTurn;
  }

  advance(wanted: Seconds, inHand: Seconds): void {
    const { cache } = this.#source;
    while (!this.isComplete && this.error === undefined) {
      this.#addArrived();
      const ahead = this.seconds + this.#awaited;
      if (ahead >= wanted || this.error !== undefined || this.#nextTurn) return;
      if (this.#offset >= this.#extent.to) {
        if (this.#next === "unknown") this.#findNext(cache.now() + inHand + ahead);
        // Finding the next extent may take memory, and at a live edge it takes long.
        if (typeof this.#next !== "string" && !this.#options.isStream && this.#pins.length === 0) this.#detach();
        if (this.#next === "none" && this.isIdle) {
          this.#timing.finish(this.#options.isJoined === true);
          this.error = this.#failure;
          this.isComplete = this.error === undefined;
        }
        return;
      }
      if (!this.#options.reserve.hasRoom) {
        const bytes = (wanted - ahead) * this.#source.bytesPerSecondOf(this.#extent);
        const to = Math.min(this.#extent.to, this.#offset + bytes);
        cache.prefetch(this.#extent.version, this.#offset, to, cache.now() + inHand + ahead);
        if (!this.isIdle || (this.#timing.hasTimed && inHand + ahead > DESPERATE)) return;
        // What waits for a PCR may be all that fills the memory, and the PCR is in the next block.
        this.#detach();
        // A stream is called again as it sends. A scan waits for memory, so it must hold none.
        if (!this.#options.reserve.hasRoom && (this.#options.isStream || this.spans.length > 0)) return;
      }
      this.#pinNext(cache.now() + inHand + ahead);
    }
  }

  override hurryIfLow(inHand: Seconds): void {
    let ahead = inHand;
    for (const { pin, seconds } of this.#pins) {
      if (ahead > RUNNING_LOW) return;
      pin.hurry(this.#source.cache.now() + ahead - PRECEDENCE);
      ahead += seconds;
    }
  }

  has(seconds: Seconds): boolean {
    const isStuck = this.error !== undefined || (this.isIdle && !this.#options.reserve.hasRoom);
    return this.isComplete || (isStuck && this.spans.length > 0) || this.seconds >= seconds;
  }

  releaseBefore(block: number): void {
    const first = Math.min(block, this.#timing.firstBlock);
    for (; (this.#numbers[0] ?? first) < first; this.#numbers.shift())
      this.#options.reserve.unpin(this.#blocks.shift() as Block);
  }

  closeAfter(block: number): void {
    if (typeof this.#next !== "string") this.#next.abort(CALLED_OFF);
    this.isComplete = true;
    this.#timing.finish(false);
    this.spans.length = 0;
    for (const { pin } of this.#pins.splice(0)) pin.release();
    clearImmediate(this.#nextTurn);
    this.#releaseAfter(block);
  }

  get holdsBlocks(): boolean {
    return this.#blocks.length > 0;
  }

  #releaseAfter(block: number): void {
    for (; (this.#numbers.at(-1) ?? block) > block; this.#numbers.pop())
      this.#options.reserve.unpin(this.#blocks.pop() as Block);
  }

  /** Unpins the last blocks if they held only junk or padding, or their packets have been copied. */
  #releaseUnused(): void {
    this.#releaseAfter(this.#timing.lastBlock);
  }

  #detach(): void {
    this.#timing.detach();
    this.#releaseUnused();
    if (!this.#options.isStream) this.releaseBefore(Number.POSITIVE_INFINITY);
  }

  #passBarren({ from, to }: Pending): void {
    const before = this.#barren;
    this.#barren += to - from;
    const { mediaEnd = Number.POSITIVE_INFINITY } = this.#source;
    if (
      !this.#options.isExact &&
      Math.min(this.#barren, to - mediaEnd) >= JUNK_AT_END &&
      this.#offset < this.#extent.to
    ) {
      this.#unread = this.#extent.to - this.#offset;
      this.#offset = this.#extent.to;
    }
    if (Math.floor(before / JUNK_A_TURN) === Math.floor(this.#barren / JUNK_A_TURN)) return;
    this.#nextTurn = setImmediate(() => {
      this.#nextTurn = undefined;
      this.onProgress();
    });
  }

  #pinNext(deadline: Seconds): void {
    const { reserve, isStream } = this.#options;
    const { blockBytes } = this.#source.cache;
    const [extent, from, format] = [this.#extent, this.#offset, this.#newFormat];
    const to = Math.min(extent.to, from - (from % blockBytes) + blockBytes);
    const pin = reserve.pin(extent.version, from, deadline, isStream);
    const seconds = (to - from) / this.#source.bytesPerSecondOf(extent);
    this.#pins.push({ pin, number: nextBlockNumber(), extent, from, to, seconds, format });
    this.#awaited += seconds;
    this.#offset = to;
    this.#newFormat = undefined;
    if (!pin.block && !pin.error) pin.onSettled(() => this.onProgress());
  }

  #addArrived(): void {
    for (let held = this.#pins[0]; held; held = this.#pins[0]) {
      if (this.#nextTurn) return;
      const { block, error } = held.pin;
      if (error && this.#skipRestOf(held.extent, error)) continue;
      if (error) this.error = error;
      if (!block) return;
      this.#pins.shift();
      this.#blocks.push(block);
      this.#numbers.push(held.number);
      this.#format = held.format ?? this.#format;
      if (held.format) this.#timing.finish(true, held.format);
      const timed = this.spans.length;
      this.#timing.add(held.extent, block, held.number, held.from, held.to);
      this.#awaited -= held.seconds;
      this.#releaseUnused();
      if (this.spans.length > timed) this.#barren = 0;
      else this.#passBarren(held);
      const { schedule } = this.#source;
      if (schedule) this.spans.push(...this.spans.splice(timed).flatMap((span) => reschedule(span, schedule)));
    }
    this.#awaited = 0;
  }

  /** A live segment may be deleted or replaced while it is read, as in a long pause. */
  #skipRestOf(extent: Extent, error: SlicecastError): boolean {
    if (!this.#options.isStream || !this.#source.goesOnAfter?.(error)) return false;
    for (let held = this.#pins[0]; held?.extent === extent; held = this.#pins[0]) {
      this.#pins.shift();
      held.pin.release();
      this.#awaited -= held.seconds;
      this.#format = held.format ?? this.#format;
    }
    if (this.#extent === extent) this.#offset = extent.to;
    this.#timing.finish(true, this.#format);
    return true;
  }

  async #findNext(deadline: Seconds): Promise<void> {
    const finding = new AbortController();
    const { signal } = finding;
    this.#next = finding;
    const find = () => this.#source.after(this.#extent, { deadline, signal, patient: this.#options.isStream });
    try {
      const next = await (this.#options.isStream ? patiently(this.#source.cache.now, signal, find) : find());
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
export function readSpans(
  title: Source,
  cursor: Cursor,
  options: ScanOptions,
  visit: (span: Span) => boolean,
): Promise<void> {
  const reserve = options.patient ? title.cache.urgentSpare : title.cache.spare;
  return new CachedReading(title, cursor, { reserve, isStream: false }).visitAll(options, visit);
}
