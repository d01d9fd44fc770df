import cluster from "node:cluster";
import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { z } from "zod";
import { SlicecastError } from "../adapters/errors.ts";
import { pathOfKey } from "../adapters/origins/keys.ts";
import { createOrigin } from "../adapters/origins/origin.ts";
import type { Seconds } from "../adapters/time.ts";
import { SessionStore } from "./billing/session-store.ts";
import { StateFile } from "./billing/state-file.ts";
import { Webhook } from "./billing/webhook.ts";
import { Cache } from "./cache/cache.ts";
import { type Config, configure, drainTimeout, type EdgeOptions } from "./config.ts";
import { createControl } from "./http/control/api.ts";
import { authority, type Listener, listen } from "./http/listen.ts";
import { pathMatcher } from "./http/match.ts";
import type { Mountable } from "./http/mount.ts";
import { createPipeline, type Pipeline } from "./http/pipeline.ts";
import { type Logger, LogWriter, neverThrowing } from "./logger.ts";
import { Playout } from "./playout/playout.ts";
import { apartFromHost } from "./playout/session/authorize.ts";
import type { PlayRequest, SessionEvent } from "./playout/session/request.ts";
import type { Session } from "./playout/session/session.ts";
import { listenRtsp } from "./rtsp/server.ts";
import type { SessionPersistence } from "./rtsp/session/sessions.ts";
import { countTroubles, type EdgeStats, processStats, type RtspListener } from "./stats.ts";
import { validate } from "./validation.ts";

const WEBHOOK_FLUSH: Seconds = 5;
const IDLE_POLL_MS = 50;

/** Whether the origin sees the edge's credentials or less than the viewer sent, and so cannot check viewers itself. */
function isGuarded({ origin, originHeaders = {}, sign, ignoreQuery }: Config): boolean {
  if (typeof origin === "function" || sign || ignoreQuery.length > 0) return true;
  const urls = origin.filter((base) => URL.canParse(base)).map((base) => new URL(base));
  return (
    Object.keys(originHeaders).length > 0 ||
    urls.some((url) => url.protocol === "s3:" || url.username || url.password || url.search)
  );
}

export class Edge extends EventEmitter<{ session: [SessionEvent] }> implements Mountable {
  readonly name: string;
  /** The control API's token: the one given, or a random one. */
  readonly token: string;
  /** For Express, Connect and node:http. What is not ours goes to `next`. */
  readonly middleware: Mountable["middleware"];
  /** For Deno and Hono. */
  readonly fetch: Mountable["fetch"];
  /** Whether a request for this URL is ours. */
  readonly claims: Mountable["claims"];
  /** The control API alone, to mount apart from media. */
  readonly control: Mountable;
  readonly #config: Config & { isStandalone: boolean };
  readonly #logger: Logger;
  readonly #cache: Cache;
  readonly #playout: Playout;
  readonly #pipelines: [viewers: Pipeline, apart: Pipeline];
  readonly #webhook: Webhook | undefined;
  readonly #startedAt = performance.now();
  readonly #ending = new AbortController();
  readonly #stateFile: StateFile | undefined;
  #sessionStore: SessionStore | undefined;
  #rtsp: RtspListener | undefined;
  #controlListener: Listener | undefined;
  #draining = false;
  #ended: Promise<void> | undefined;
  #closed: Promise<void> | undefined;

  /** `isStandalone` is for `serve`, where no host stands before the edge. */
  static async create(options: EdgeOptions, { isStandalone = false } = {}): Promise<Edge> {
    if (cluster.isWorker)
      throw new SlicecastError(
        "invalid-option",
        "An edge cannot run in a cluster worker: each worker would have its own sessions and cache. Run one process " +
          '(in pm2, exec_mode "fork"), or put "slicecast serve" behind the cluster. One edge can use every core.',
      );
    const config = { ...configure(options), isStandalone };
    const logger = neverThrowing(
      config.logger ?? pino({ name: "slicecast", level: "warn" }, new LogWriter(process.stderr)),
    );
    const growing = config.growing.length > 0 ? pathMatcher(config.growing) : undefined;
    const lifetimes = config.freshFor.map(([glob, seconds]) => ({ matches: pathMatcher(glob), seconds }));
    const stateFile = config.stateFile ? await StateFile.open(config.stateFile) : undefined;
    let cache: Cache | undefined;
    let edge: Edge | undefined;
    try {
      cache = new Cache({
        ...config,
        origin: createOrigin(config),
        growing: growing && ((key) => growing(`/${pathOfKey(key)}`)),
        freshFor: (key) => lifetimes.find(({ matches }) => matches(`/${pathOfKey(key)}`))?.seconds,
        warn: (fields, message) => logger.warn(fields, message),
      });
      edge = new Edge(config, logger, cache, stateFile);
      await edge.#start();
      return edge;
    } catch (error) {
      await (edge ?? cache)?.close();
      await stateFile?.close();
      throw error;
    }
  }

  private constructor(config: Config & { isStandalone: boolean }, logger: Logger, cache: Cache, stateFile?: StateFile) {
    super();
    this.#stateFile = stateFile;
    this.#config = config;
    this.#logger = logger;
    this.#cache = cache;
    this.name = config.name;
    this.token = config.token ?? randomBytes(24).toString("base64url");
    this.#playout = new Playout({ ...config, cache }).on("session", (event) => this.#publish(event));
    this.#webhook = config.webhook ? new Webhook(config.webhook, logger) : undefined;
    const { match, authorize, ignoreQuery, readToken } = config;
    const control = createControl({
      name: this.name,
      token: this.token,
      readToken,
      cache,
      logger,
      playout: this.#playout,
      keyOf: (target) => this.#pipelines[0].keyOf(target),
      play: (request) => this.play(request),
      stats: () => this.stats(),
      isDraining: () => this.#draining,
    });
    const viewers = createPipeline({
      cache,
      logger,
      ignoreQuery,
      match,
      authorize,
      guarded: isGuarded(config),
      isStandalone: config.isStandalone,
      control: config.controlApart || config.controlListen ? control.health : control.all,
    });
    const apart = createPipeline({ cache, logger, match: () => false, guarded: true, control: control.all });
    this.#pipelines = [viewers, apart];
    ({ middleware: this.middleware, fetch: this.fetch, claims: this.claims } = viewers);
    this.control = { middleware: apart.middleware, fetch: apart.fetch, claims: apart.claims };
  }

  async #start(): Promise<void> {
    const file = this.#stateFile;
    const { rtsp, controlListen, backOffice, titleTemplate, authorize, ignoreQuery, resumeWithin } = this.#config;
    const parts = { playout: this.#playout, logger: this.#logger };
    if (controlListen) this.#controlListener = await listen(controlListen, "controlListen", this.control.middleware);
    if (rtsp) {
      const rule = { authorize, guarded: isGuarded(this.#config) };
      const rules = {
        backOffice,
        titleTemplate,
        ignoreQuery,
        ...(this.#config.isStandalone ? rule : apartFromHost(rule)),
      };
      // The session store needs the listener, and is made before that can take a request.
      const persistence: SessionPersistence | undefined = file && {
        keep: (stream, terms) => this.#sessionStore?.keep(stream, terms),
        resuming: (id) => this.#sessionStore?.resuming(id),
      };
      this.#rtsp = await listenRtsp({
        ...parts,
        ...rtsp,
        ...rules,
        persistence,
        sessionTimeout: this.#config.rtspTimeout,
      });
    }
    if (!file) return;
    for (const event of file.saved.events.splice(0)) this.#webhook?.add(event);
    const publish = (event: SessionEvent) => this.#publish(event);
    this.#sessionStore = new SessionStore({
      ...parts,
      file,
      resumeWithin,
      rtsp: this.#rtsp,
      webhook: this.#webhook,
      publish,
    });
  }

  /** Where the edge's own listeners are, which tells the port when 0 was asked for. */
  get urls(): { rtsp?: string | undefined; control?: string | undefined } {
    return { rtsp: this.#rtsp && `rtsp://${authority(this.#rtsp.address)}`, control: this.#controlListener?.url };
  }

  /** Starts a session. It resolves once the title has opened. */
  async play(request: PlayRequest): Promise<Session> {
    const session = await this.#playout.play(request);
    this.#sessionStore?.keep(session);
    return session;
  }

  /** A session that is running, or that ended within the last minute. */
  session(id: string): Session | undefined {
    return this.#playout.get(id);
  }

  sessions(): Session[] {
    return this.#playout.list();
  }

  stats(): EdgeStats {
    return {
      name: this.name,
      draining: this.#draining,
      uptimeSeconds: (performance.now() - this.#startedAt) / 1000,
      playout: this.#playout.stats(),
      troubles: countTroubles(this.sessions()),
      cache: this.#cache.stats(),
      http: this.#pipelines[0].stats(),
      rtsp: this.#rtsp?.stats(),
      webhook: this.#webhook?.stats(),
      stateFile: this.#sessionStore?.stats(),
      ...processStats(),
    };
  }

  /**
   * Turns health to 503 and refuses new sessions. Running ones and HTTP responses get `timeout` seconds. Sessions are
   * then saved to `stateFile` and ended, and HTTP viewers are served until `close`. A second call may shorten the wait.
   */
  async drain(options: { timeout?: Seconds } = {}): Promise<void> {
    const { timeout } = validate(z.strictObject({ timeout: drainTimeout }), options, "invalid-option");
    this.#refuseNew();
    const running = this.sessions().filter((session) => !session.endedAt);
    this.#logger.info({ sessions: running.length, timeout }, "draining");
    await Promise.race([
      Promise.all(running.map((session) => session.finished)).then(() => this.#untilHttpIsIdle()),
      sleep(timeout * 1000, undefined, { signal: this.#ending.signal }).catch(() => {}),
    ]);
    await this.#endSessions();
  }

  /** Ends every session at once, and gives back every thread, socket and page. */
  close(): Promise<void> {
    this.#closed ??= (async () => {
      await this.#endSessions();
      await this.#rtsp?.close();
      await this.#controlListener?.close();
      // Whatever holds a pin goes before the cache.
      for (const pipeline of this.#pipelines) pipeline.close();
      await this.#cache.close();
    })();
    return this.#closed;
  }

  async #untilHttpIsIdle(): Promise<void> {
    while (!this.#pipelines[0].isIdle() && !this.#ending.signal.aborted) await sleep(IDLE_POLL_MS);
  }

  #refuseNew(): void {
    this.#draining = true;
    this.#playout.refuseNew();
  }

  #endSessions(): Promise<void> {
    this.#ended ??= (async () => {
      this.#refuseNew();
      this.#ending.abort();
      this.#sessionStore?.freeze();
      await this.#playout.close();
      // Saved before the flush too, since a supervisor may not wait for a webhook that is down.
      await this.#sessionStore?.save();
      await this.#webhook?.flush(WEBHOOK_FLUSH);
      this.#webhook?.close();
      if (this.#webhook) await this.#sessionStore?.save();
      await this.#stateFile?.close();
    })();
    return this.#ended;
  }

  #publish(event: SessionEvent): void {
    const { id, type, session } = event;
    this.#logger[session.error ? "warn" : "info"](event, `session ${type}`);
    this.#webhook?.add({ id, type, sessionId: session.id, body: JSON.stringify({ ...event, edge: this.name }) });
    try {
      this.emit("session", event);
    } catch (error) {
      this.#logger.error({ err: error }, 'a "session" listener threw');
    }
  }
}

export const createEdge = (options: EdgeOptions): Promise<Edge> => Edge.create(options);
