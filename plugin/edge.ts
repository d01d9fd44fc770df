import cluster from "node:cluster";
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { z } from "zod";
import { SlicecastError } from "../adapters/errors.ts";
import { pathOfKey } from "../adapters/origins/keys.ts";
import { ReplaceableOrigin } from "../adapters/origins/replaceable.ts";
import type { Seconds } from "../adapters/time.ts";
import { type Access, accessOf } from "./access.ts";
import { SessionStore } from "./billing/session-store.ts";
import { StateFile } from "./billing/state-file.ts";
import { Webhook } from "./billing/webhook.ts";
import { Cache } from "./cache/cache.ts";
import { drainTimeout, type EdgeOptions } from "./config.ts";
import { Handover, type HandoverResult } from "./handover/handover.ts";
import { createControl } from "./http/control/api.ts";
import { authority, type Listener, listen } from "./http/listen.ts";
import { pathMatcher } from "./http/match.ts";
import type { Mountable } from "./http/mount.ts";
import { createPipeline, type Pipeline } from "./http/pipeline.ts";
import { HttpViewings } from "./http/viewings/viewings.ts";
import { type Logger, LogWriter, neverThrowing } from "./logger.ts";
import { History } from "./playout/history/history.ts";
import type { Multiplexes } from "./playout/multiplex/multiplexes.ts";
import { Networks } from "./playout/output/networks.ts";
import { Playout } from "./playout/playout.ts";
import type { PlayRequest, SessionEvent } from "./playout/session/request.ts";
import type { Session } from "./playout/session/session.ts";
import { UserLimits } from "./playout/session/user-limits.ts";
import { LiveConfig, onChange } from "./reload.ts";
import { listenRtsp } from "./rtsp/server.ts";
import type { SessionPersistence } from "./rtsp/session/sessions.ts";
import { logChannelFailure, startChannels, startMultiplexes } from "./startup.ts";
import { countTroubles, type EdgeStats, processStats, type RtspListener, summariseMultiplex } from "./stats.ts";
import { Channels } from "./titles/live/channels.ts";
import { validate } from "./validation.ts";

const WEBHOOK_FLUSH: Seconds = 5;
const IDLE_POLL_MS = 50;

export class Edge extends EventEmitter<{ session: [SessionEvent] }> implements Mountable {
  readonly name: string;
  /** For Express, Connect and node:http. What is not ours goes to `next`. */
  readonly middleware: Mountable["middleware"];
  /** For Deno and Hono. */
  readonly fetch: Mountable["fetch"];
  /** Whether a request for this URL is ours. */
  readonly claims: Mountable["claims"];
  /** The control API alone, to mount apart from media. */
  readonly control: Mountable;
  readonly channels: Channels;
  readonly #config: LiveConfig;
  readonly #logger: Logger;
  readonly #cache: Cache;
  readonly #playout: Playout;
  readonly #pipelines: [viewers: Pipeline, apart: Pipeline];
  readonly #webhook: Webhook;
  readonly #handover: Handover;
  readonly #history: History;
  readonly #users = new UserLimits();
  readonly #viewings: HttpViewings;
  readonly #startedAt = performance.now();
  readonly #ending = new AbortController();
  readonly #stateFile: StateFile | undefined;
  #sessionStore: SessionStore | undefined;
  #rtsp: RtspListener | undefined;
  #controlListener: Listener | undefined;
  #access: Access;
  /** What a reload has yet to finish: a carrier takes a moment to stop. */
  #reloaded: Promise<void> | undefined;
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
    const live = new LiveConfig(options);
    const config = live.current;
    const origin = new ReplaceableOrigin(config);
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
        origin,
        growing: growing && ((key) => growing(`/${pathOfKey(key)}`)),
        freshFor: (key) => lifetimes.find(({ matches }) => matches(`/${pathOfKey(key)}`))?.seconds,
        warn: (fields, message) => logger.warn(fields, message),
      });
      edge = new Edge(live, accessOf(config, { isStandalone }), logger, cache, stateFile);
      edge.#allowReloads(origin);
      await edge.#start();
      return edge;
    } catch (error) {
      await (edge ?? cache)?.close();
      await stateFile?.close();
      throw error;
    }
  }

  private constructor(live: LiveConfig, access: Access, logger: Logger, cache: Cache, stateFile?: StateFile) {
    super();
    this.#stateFile = stateFile;
    const config = live.current;
    this.#config = live;
    this.#access = access;
    this.#logger = logger;
    this.#cache = cache;
    this.name = config.name;
    const channels = new Channels(cache);
    this.channels = channels;
    this.#playout = new Playout({ ...config, cache, channels }).on("session", (event) => this.#publish(event));
    this.#history = new History(cache.now);
    this.#webhook = new Webhook(config.webhook, logger);
    this.#viewings = new HttpViewings(cache, this.#users).on("session", (event) => this.#publish(event));
    this.#handover = new Handover({
      cache,
      logger,
      playout: this.#playout,
      users: this.#users,
      config: () => live.current,
      token: () => this.token,
      rtsp: () => this.#rtsp,
      store: () => this.#sessionStore,
      isConfigured: (name) => Object.hasOwn(live.current.multiplexes, name),
      setRefusing: (isRefusing) => this.#setRefusing(isRefusing),
    });
    const control = createControl({
      handover: this.#handover,
      name: this.name,
      tokens: () => this.#access.tokens,
      viewings: this.#viewings,
      history: this.#history,
      channels,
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
      channels,
      ...access.http,
      isStandalone: access.isStandalone,
      ignoreQuery: config.ignoreQuery,
      viewings: this.#viewings,
      control: config.controlApart || config.controlListen ? control.health : control.all,
    });
    const apart = createPipeline({ cache, logger, match: () => false, guarded: true, control: control.all });
    this.#pipelines = [viewers, apart];
    ({ middleware: this.middleware, fetch: this.fetch, claims: this.claims } = viewers);
    this.control = { middleware: apart.middleware, fetch: apart.fetch, claims: apart.claims };
  }

  /** The options that can change while the edge runs. Any other needs a restart. */
  #allowReloads(origin: ReplaceableOrigin): void {
    const ofOrigin = ["origin", "originHeaders", "sign", "ca", "redirectHosts"] as const;
    this.#config.add(
      // First, since a multiplex may need a network that the same reload adds.
      onChange(["destinations"], ({ destinations }) => this.#playout.networks.replace(destinations)),
      // `ca` may name a file whose certificate has been renewed.
      {
        options: ofOrigin,
        always: ({ ca }) => ca !== undefined,
        prepare: (next) => ({ commit: origin.prepare(next) }),
      },
      {
        options: [...ofOrigin, "token", "readToken", "authorize", "match", "backOffice"],
        prepare: (next) => {
          const access = accessOf(next, this.#access);
          const applyToHttp = this.#pipelines[0].prepare(access.http);
          const commit = () => {
            this.#access = access;
            this.#rtsp?.setAccess(access.rtsp);
            applyToHttp();
          };
          return { commit };
        },
      },
      {
        options: ["multiplexes"],
        prepare: ({ multiplexes, destinations }) => {
          this.multiplexes.check(multiplexes, new Networks(destinations));
          const commit = () => {
            this.#reloaded = this.multiplexes.configure(multiplexes);
          };
          return { commit };
        },
      },
      {
        options: ["channels"],
        prepare: ({ channels }) =>
          this.channels.prepare(channels, (name, error) => logChannelFailure(this.#logger, name, error)),
      },
      onChange(["webhook", "httpEvents"], ({ webhook }) => this.#webhook.setUrl(webhook)),
    );
  }

  async #start(): Promise<void> {
    const file = this.#stateFile;
    const { rtsp, controlListen, titleTemplate, ignoreQuery, resumeWithin, rtspTimeout } = this.#config.current;
    const parts = { playout: this.#playout, logger: this.#logger };
    startChannels(this.channels, this.#config.current, file?.saved, this.#logger);
    await startMultiplexes(this.multiplexes, this.#config.current, file?.saved, this.#logger);
    if (controlListen) this.#controlListener = await listen(controlListen, "controlListen", this.control.middleware);
    if (rtsp) {
      // The session store needs the listener, and is made before that can take a request.
      const persistence: SessionPersistence | undefined = file && {
        keep: (stream, terms) => this.#sessionStore?.keep(stream, terms),
        resuming: (id) => this.#sessionStore?.resuming(id),
      };
      this.#rtsp = await listenRtsp({
        ...parts,
        ...rtsp,
        ...this.#access.rtsp,
        titleTemplate,
        ignoreQuery,
        users: this.#users,
        persistence,
        sessionTimeout: rtspTimeout,
      });
    }
    if (!file) return;
    for (const event of file.saved.events.splice(0)) this.#webhook.add(event);
    const publish = (event: SessionEvent) => this.#publish(event);
    this.#sessionStore = new SessionStore({
      ...parts,
      file,
      channels: this.channels,
      resumeWithin,
      rtsp: this.#rtsp,
      webhook: this.#webhook,
      publish,
    });
  }

  /** The control API's token: the one given, or a random one. */
  get token(): string {
    return this.#access.tokens.token;
  }

  /**
   * Changes options while the edge runs: all of those given, or none if it rejects. One that is left out stays as it
   * is, and `undefined` sets its default.
   */
  async configure(options: Partial<EdgeOptions>): Promise<{ changed: string[] }> {
    const changed = await this.#config.change(options, this.#ending.signal);
    const reloaded = this.#reloaded;
    this.#reloaded = undefined;
    await reloaded;
    this.#logger.info({ changed }, "reconfigured");
    return { changed };
  }

  /** Where the edge's own listeners are, which tells the port when 0 was asked for. */
  get urls(): { rtsp?: string | undefined; control?: string | undefined } {
    return { rtsp: this.#rtsp && `rtsp://${authority(this.#rtsp.address)}`, control: this.#controlListener?.url };
  }

  get multiplexes(): Multiplexes {
    return this.#playout.multiplexes;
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
      multiplexes: this.multiplexes.list().map((multiplex) => summariseMultiplex(multiplex.toJSON())),
      channels: this.channels.list().map((channel) => channel.toJSON()),
      history: this.#history.stats(),
      cache: this.#cache.stats(),
      http: this.#pipelines[0].stats(),
      rtsp: this.#rtsp?.stats(),
      webhook: this.#config.current.webhook ? this.#webhook.stats() : undefined,
      stateFile: this.#sessionStore?.stats(),
      ...processStats(),
    };
  }

  /**
   * Passes every session and multiplex, and the cache, to the edge whose control API is at `to`. This one then takes no
   * new sessions. If it rejects, what has not moved goes on here.
   */
  handover(to: string | URL, { token }: { token?: string } = {}): Promise<HandoverResult> {
    return this.#handover.to({ to: String(to), token });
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
      this.channels.close();
      await this.#cache.close();
    })();
    return this.#closed;
  }

  async #untilHttpIsIdle(): Promise<void> {
    while (!this.#pipelines[0].isIdle() && !this.#ending.signal.aborted) await sleep(IDLE_POLL_MS);
  }

  #refuseNew(): void {
    this.#setRefusing(true);
    this.#handover.drain();
  }

  #setRefusing(isRefusing: boolean): void {
    this.#draining = isRefusing;
    this.#playout.refuseNew(isRefusing);
  }

  #endSessions(): Promise<void> {
    this.#ended ??= (async () => {
      this.#refuseNew();
      this.#ending.abort(new SlicecastError("closed", "The edge is closed."));
      this.#viewings.close();
      await this.#handover.close();
      this.#sessionStore?.freeze();
      await this.#playout.close();
      // Saved before the flush too, since a supervisor may not wait for a webhook that is down.
      await this.#sessionStore?.save();
      await this.#webhook.flush(WEBHOOK_FLUSH);
      this.#webhook.close();
      if (this.#config.current.webhook) await this.#sessionStore?.save();
      await this.#stateFile?.close();
    })();
    return this.#ended;
  }

  #publish(event: SessionEvent): void {
    const { id, type, session } = event;
    this.#logger[session.error ? "warn" : "info"](event, `session ${type}`);
    this.#users.note(event);
    if (type === "ended" && (session.kind !== "http" || session.user !== undefined))
      this.#history.add(session, this.session(session.id)?.timeline.toJSON());
    // Whoever bills by these events gets HTTP viewings only after asking for them. A listener asks by naming users.
    const { httpEvents, webhook } = this.#config.current;
    const isBilled = session.kind !== "http" || httpEvents;
    if (webhook && isBilled)
      this.#webhook.add({ id, type, sessionId: session.id, body: JSON.stringify({ ...event, edge: this.name }) });
    if (!isBilled && session.user === undefined) return;
    try {
      this.emit("session", event);
    } catch (error) {
      this.#logger.error({ err: error }, 'a "session" listener threw');
    }
  }
}

export const createEdge = (options: EdgeOptions): Promise<Edge> => Edge.create(options);
