import { SlicecastError } from "../../../../adapters/errors.ts";
import { type Origin, OriginError, type OriginRequest, type Sink } from "../../../../adapters/origins/exchange.ts";
import { type Clock, monotonic, type Seconds } from "../../../../adapters/time.ts";
import { Heap, type HeapItem } from "../../heap.ts";
import { RetryAfter } from "../retry-state.ts";
import { LinkEstimator, MAX_CONNECTIONS } from "./link-estimator.ts";
import { Mirrors } from "./mirrors.ts";
import { OriginHealth } from "./origin-health.ts";

/** Time-outs are counted in ticks, so that a host that blocks its event loop does not make the origin look dead. */
const TICK: Seconds = 0.25;
/** Without progress for this long an exchange is given up. It doubles with each retry, up to four times. */
const STALL: Seconds = 2.5;
/** After this long without a byte, an exchange no longer keeps another from starting. */
const SILENT_TICKS = 4;
/** The least that counts as progress, and the most that is ever asked. */
const MIN_PROGRESS_BYTES = 4 << 10;
const MAX_PROGRESS_BYTES = 256 << 10;
/** After so many outages in a row the origin is down, and gets only a few requests a tick until it answers. */
const DOWN_AFTER = 16;
const PROBES = 4;

/** Something that waits for a connection. */
export interface Job extends HeapItem {
  /** A connection is free: call `transfer` now. */
  start(): void;
}

interface Exchange {
  readonly key: string;
  readonly control: AbortController;
  readonly stallTicks: number;
  /** Ticks since the last progress, and since the last byte. */
  slowTicks: number;
  silentTicks: number;
  /** Bytes since the last progress. */
  bytes: number;
  paused: boolean;
  counted: boolean;
}

/** Ends an exchange whose remaining bytes are of no use. */
export const CANCELLED = new SlicecastError("closed", "The fill has what it needs.");
export const closedError = (): SlicecastError => new SlicecastError("closed", "The edge is closed.");

/** Wants only an answer's head. */
const HEAD_ONLY: Sink = {
  head() {
    throw CANCELLED;
  },
  write: () => undefined,
  space: () => undefined,
};

/** The way to the origin: a bounded pool of exchanges, started earliest deadline first and watched for progress. */
export class OriginPool {
  readonly origin: Origin;
  readonly estimator = new LinkEstimator();
  readonly counts = { originBytes: 0, originRequests: 0, originErrors: 0, originRefusals: 0 };
  readonly health = new OriginHealth();
  queued = 0;
  closed = false;
  readonly #now: Clock;
  readonly #mirrors: Mirrors;
  readonly #retryAfter = new RetryAfter();
  readonly #queue = new Heap<Job>();
  readonly #exchanges = new Map<Exchange, Promise<unknown>>();
  readonly #ticker = setInterval(() => this.#tick(), TICK * 1000).unref();
  /** Exchanges that count against the pool, and those that their sink has paused. */
  #busy = 0;
  #paused = 0;
  #outages = 0;
  #probes = 0;
  #pumping = false;

  constructor(origin: Origin, now: Clock) {
    this.origin = origin;
    this.#now = now;
    this.#mirrors = new Mirrors(origin);
  }

  get active(): number {
    return this.#exchanges.size;
  }

  get down(): boolean {
    return this.#outages >= DOWN_AFTER;
  }

  get nextDeadline(): Seconds {
    return this.#queue.topKey;
  }

  /** Queues the job, or moves it to its new deadline. */
  enqueue(job: Job, deadline: Seconds): void {
    if (job.heapIndex < 0) this.queued++;
    this.#queue.set(job, deadline);
    this.#wake();
  }

  dequeue(job: Job): void {
    if (job.heapIndex < 0) return;
    this.queued--;
    this.#queue.delete(job);
  }

  /** `after` is the mirror that has just failed this job, or -1. */
  pickMirror(after: number, home: number): number {
    return this.#mirrors.pick(after, home, this.#now());
  }

  /** One exchange, now. It resolves with the failure, if any, once the origin has stopped using the sink. */
  transfer(request: OriginRequest, sink: Sink, attempt: number, control = new AbortController()) {
    const refusal = this.#retryAfter.refusal(request, this.#now());
    if (refusal) return Promise.resolve(refusal);
    const stall = (STALL + 4 * this.estimator.roundTrip) * 2 ** Math.min(attempt, 2);
    const exchange: Exchange = {
      key: request.key,
      control,
      stallTicks: stall / TICK,
      slowTicks: 0,
      silentTicks: 0,
      bytes: 0,
      paused: false,
      counted: false,
    };
    if (this.closed) control.abort(closedError());
    this.#count(exchange, true);
    this.counts.originRequests++;
    this.#probes++;
    const over = this.#run(request, sink, exchange);
    this.#exchanges.set(exchange, over);
    return over;
  }

  /** Resolves when no origin writes to the arena any more. */
  async close(): Promise<void> {
    this.closed = true;
    clearInterval(this.#ticker);
    for (const { control } of this.#exchanges.keys()) control.abort(closedError());
    await Promise.all([this.origin.close(), ...this.#exchanges.values()]);
  }

  async #run(request: OriginRequest, sink: Sink, exchange: Exchange): Promise<SlicecastError | undefined> {
    const startedAt = monotonic();
    let received = 0;
    let wasPaused = false;
    const watched: Sink = {
      space: () => sink.space(),
      head: (head) => {
        this.estimator.answered(monotonic() - startedAt, this.#now());
        exchange.slowTicks = exchange.silentTicks = 0;
        this.#answered();
        this.health.answered(request);
        this.#mirrors.answered(request.mirror);
        sink.head(head);
      },
      write: (bytes) => {
        received += bytes.length;
        exchange.bytes += bytes.length;
        exchange.silentTicks = 0;
        this.counts.originBytes += bytes.length;
        const pause = sink.write(bytes);
        if (pause && !exchange.paused) {
          wasPaused = true;
          this.#pause(exchange, true);
          pause.then(() => this.#pause(exchange, false));
        }
        return pause;
      },
    };
    const failure = await this.origin.get(request, watched, exchange.control.signal).then(
      () => undefined,
      (error: SlicecastError) => (error === CANCELLED ? undefined : error),
    );
    this.#pause(exchange, false);
    this.#count(exchange, false);
    this.#exchanges.delete(exchange);
    if (failure instanceof OriginError) this.#failed(request, failure);
    // A short answer tells the round trip, not the rate.
    if (received >= 4 * MIN_PROGRESS_BYTES && !wasPaused) {
      this.estimator.transferred(received, monotonic() - startedAt, this.queued > 0, this.#now());
    }
    this.#wake();
    return failure;
  }

  /** After an outage TCP has backed off, and a new connection is quicker than waiting for it to try again. */
  #answered(): void {
    const wasDown = this.down;
    this.#outages = 0;
    if (!wasDown) return;
    const allowed = SILENT_TICKS + (2 * this.estimator.roundTrip) / TICK;
    for (const { silentTicks, control } of this.#exchanges.keys()) if (silentTicks > allowed) control.abort(CANCELLED);
    this.#wake();
  }

  #failed(request: OriginRequest, error: OriginError): void {
    const { kind } = error;
    this.#retryAfter.note(request, error, this.#now());
    this.counts.originErrors++;
    this.health.failed(request, error, this.#now());
    if (kind === "refusal") {
      this.counts.originRefusals++;
      this.#answered();
    } else this.#mirrors.failed(request.mirror, this.#now());
    if (kind === "outage") this.#outages++;
  }

  #count(exchange: Exchange, counted: boolean): void {
    this.#busy += Number(counted) - Number(exchange.counted);
    exchange.counted = counted;
  }

  #pause(exchange: Exchange, paused: boolean): void {
    if (paused === exchange.paused) return;
    exchange.paused = paused;
    exchange.slowTicks = exchange.silentTicks = 0;
    this.#paused += paused ? 1 : -1;
    this.#count(exchange, !paused);
    this.#wake();
  }

  /** Not at once, so that the pins of one turn of the event loop can share requests. */
  #wake(): void {
    if (this.#pumping || this.queued === 0) return;
    this.#pumping = true;
    queueMicrotask(() => this.#pump());
  }

  #pump(): void {
    for (let job = this.#queue.top; job && this.#hasRoom(); job = this.#queue.top) {
      this.dequeue(job);
      job.start();
    }
    this.#pumping = false;
    this.#ticker.ref();
  }

  #hasRoom(): boolean {
    if (this.closed || (this.down && this.#probes >= PROBES)) return false;
    return this.#busy < this.estimator.connections && this.active - this.#paused < MAX_CONNECTIONS;
  }

  #tick(): void {
    // An exchange far slower than the others is on a bad connection, and does better to go on over a new one.
    const progress = Math.max(MIN_PROGRESS_BYTES, Math.min(MAX_PROGRESS_BYTES, (this.estimator.rate * STALL) / 10));
    for (const exchange of this.#exchanges.keys()) {
      if (exchange.paused) continue;
      this.#count(exchange, ++exchange.silentTicks <= SILENT_TICKS);
      if (exchange.bytes >= progress) exchange.bytes = exchange.slowTicks = 0;
      else if (++exchange.slowTicks > exchange.stallTicks) {
        const what = exchange.bytes > 0 ? `only ${exchange.bytes} bytes` : "nothing";
        const cause = `timed out, as the origin sent ${what} in ${Math.round(exchange.stallTicks * TICK)} s`;
        exchange.control.abort(new OriginError("outage", exchange.key, cause));
      }
    }
    this.#probes = 0;
    const check =
      this.queued === 0 && this.active === this.#paused && this.health.dueCheck(this.origin.mirrors, this.#now());
    if (check) void this.transfer(check, HEAD_ONLY, 0);
    if (this.queued === 0 && this.active === this.#paused) this.#ticker.unref();
    this.#wake();
  }
}
