import { EventEmitter, once } from "node:events";
import http from "node:http";
import https from "node:https";
import { finished } from "node:stream/promises";
import type { Seconds } from "../../adapters/time.ts";
import type { Logger } from "../logger.ts";

const CONNECTIONS = 8;
/** The time-out closes idle connections, such as those to an earlier address. */
const KEEP_ALIVE = { keepAlive: true, timeout: 30_000 };
const QUEUE_LIMIT = 20_000;
const TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000;
/** The receiver has read the event and will never take it. Any other failure may pass. */
const REJECTIONS = [400, 413, 422];

export interface Delivery {
  readonly id: string;
  readonly type: string;
  readonly sessionId: string;
  readonly body: string;
}

/** Posts each event at least once, and those of one session in order. */
export class Webhook extends EventEmitter<{ empty: [] }> {
  #url: URL | undefined;
  readonly #logger: Logger;
  readonly #limit: number;
  readonly #agents = { http: new http.Agent(KEEP_ALIVE), https: new https.Agent(KEEP_ALIVE) };
  /** By session. One that fails goes to the back, so that it cannot hold up the others. */
  readonly #queues = new Map<string, Delivery[]>();
  readonly #all = new Set<Delivery>();
  /** Each event holds the whole session, so its `ended` alone is enough to bill it. The others yield first. */
  readonly #expendable = new Set<Delivery>();
  readonly #posting = new Set<string>();
  readonly #counts = { delivered: 0, retried: 0, dropped: 0 };
  #retryMs = FIRST_RETRY_MS;
  #backOff: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(url: string | undefined, logger: Logger, limit = QUEUE_LIMIT) {
    super();
    this.#logger = logger;
    this.#limit = limit;
    this.setUrl(url);
  }

  /** Events that wait go to the new address at once. With none, they are dropped, and no more are taken. */
  setUrl(url: string | undefined): void {
    this.#url = url === undefined ? undefined : new URL(url);
    if (!this.#url) for (const delivery of this.#all) this.#drop(delivery, "the webhook was removed");
    this.#retryMs = FIRST_RETRY_MS;
    this.#endBackOff();
  }

  add(delivery: Delivery): void {
    if (!this.#url) return;
    const queue = this.#queues.get(delivery.sessionId) ?? [];
    queue.push(delivery);
    this.#queues.set(delivery.sessionId, queue);
    this.#all.add(delivery);
    if (delivery.type !== "ended") this.#expendable.add(delivery);
    if (this.#all.size > this.#limit) {
      const [oldest] = this.#expendable.size > 0 ? this.#expendable : this.#all;
      if (oldest) this.#drop(oldest, "the queue is full");
    }
    this.#pump();
  }

  get undelivered(): Delivery[] {
    return [...this.#all];
  }

  stats() {
    return { queued: this.#all.size, ...this.#counts };
  }

  /** Retries at once, and waits until all is delivered or the time is up. */
  async flush(timeout: Seconds): Promise<void> {
    if (this.#all.size === 0) return;
    this.#retryMs = FIRST_RETRY_MS;
    this.#endBackOff();
    await once(this, "empty", { signal: AbortSignal.timeout(timeout * 1000) }).catch(() =>
      this.#logger.warn({ events: this.#all.size }, "webhook events are still undelivered"),
    );
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#backOff);
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  #pump(): void {
    for (const [sessionId, [next]] of this.#queues) {
      if (this.#closed || this.#backOff || this.#posting.size >= CONNECTIONS) return;
      if (next && !this.#posting.has(sessionId)) void this.#deliver(next);
    }
  }

  async #deliver(delivery: Delivery): Promise<void> {
    this.#posting.add(delivery.sessionId);
    // Only the error's code is kept: the URL may hold credentials.
    const outcome = await this.#post(delivery).catch((error: NodeJS.ErrnoException) => error.code ?? error.name);
    this.#posting.delete(delivery.sessionId);
    if (this.#closed) return;
    if (typeof outcome === "number" && outcome >= 200 && outcome < 300) {
      this.#counts.delivered++;
      this.#retryMs = FIRST_RETRY_MS;
      this.#remove(delivery);
    } else if (REJECTIONS.includes(Number(outcome))) this.#drop(delivery, `the receiver answered ${outcome}`);
    else this.#retry(delivery, outcome);
    this.#pump();
  }

  async #post({ id, body }: Delivery): Promise<number> {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const headers = { "content-type": "application/json", "idempotency-key": id };
      const url = this.#url as URL;
      const scheme = url.protocol === "https:" ? "https" : "http";
      const options = { method: "POST", headers, agent: this.#agents[scheme], signal: AbortSignal.timeout(TIMEOUT_MS) };
      ({ http, https })[scheme].request(url, options, resolve).on("error", reject).end(body);
    });
    await finished(response.resume());
    return response.statusCode ?? 0;
  }

  #retry({ sessionId }: Delivery, cause: string | number): void {
    this.#counts.retried++;
    const queue = this.#queues.get(sessionId);
    this.#queues.delete(sessionId);
    if (queue) this.#queues.set(sessionId, queue);
    if (this.#backOff) return;
    this.#logger.warn({ cause, queued: this.#all.size, retryMs: this.#retryMs }, "webhook failed");
    this.#backOff = setTimeout(() => this.#endBackOff(), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
  }

  #endBackOff(): void {
    clearTimeout(this.#backOff);
    this.#backOff = undefined;
    this.#pump();
  }

  #drop(delivery: Delivery, cause: string): void {
    this.#counts.dropped++;
    this.#logger.error({ eventId: delivery.id, sessionId: delivery.sessionId, cause }, "webhook event dropped");
    this.#remove(delivery);
  }

  #remove(delivery: Delivery): void {
    if (!this.#all.delete(delivery)) return;
    this.#expendable.delete(delivery);
    const queue = this.#queues.get(delivery.sessionId) ?? [];
    queue.splice(queue.indexOf(delivery), 1);
    if (queue.length === 0) this.#queues.delete(delivery.sessionId);
    if (this.#all.size === 0) this.emit("empty");
  }
}
