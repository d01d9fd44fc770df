import { randomBytes } from "node:crypto";
import type { Clock, Seconds } from "../../adapters/time.ts";
import { authority } from "../http/listen.ts";
import type { Playout } from "../playout/playout.ts";
import { mayView, refusal, type ViewingRule } from "../playout/session/authorize.ts";
import type { PlayExtras, PlayRequest } from "../playout/session/request.ts";
import type { Session } from "../playout/session/session.ts";
import type { Reply, Request } from "./connection.ts";
import { fieldsOf, playlistOrder } from "./ngod.ts";
import { type Order, titleOrder } from "./order.ts";
import { PlaybackControl } from "./playback-control.ts";
import type { Ports } from "./ports.ts";
import { Quota } from "./quota.ts";
import { type Route, routeOf } from "./route.ts";
import { controlSdp, SDP_TYPE, titleSdp } from "./sdp.ts";
import { RtspSession } from "./session.ts";
import { Refusal } from "./status.ts";
import type { Terms } from "./terms.ts";
import { chooseTransport, formatTransport, type Transport } from "./transport.ts";

/** A session that has ended books no stream, so admission alone would not bound them. */
export const VIEWER_SESSIONS = { each: 128, all: 32_768 };
const BACK_OFFICE_SESSIONS = { each: 65_536, all: 65_536 };

/** The state file, as RTSP sees it. */
export interface Keeping {
  keep(stream: Session, terms: () => Terms): void;
  /** Set while a session of the process before is still to be resumed or given up. */
  resuming(id: string): Promise<void> | undefined;
}

interface Plan {
  readonly terms: Terms;
  readonly content: Order["content"];
  readonly transport: Transport;
  readonly route: Route;
  readonly resumed?: { readonly id: string; readonly resume: PlayExtras["resume"] };
}

export interface SessionsOptions extends ViewingRule {
  readonly keeping?: Keeping | undefined;
  isBackOffice(client: string): boolean;
  readonly playout: Playout;
  readonly ports: Ports;
  readonly titleTemplate: string;
  readonly ignoreQuery: readonly string[];
  readonly timeout: Seconds;
  readonly clock: Clock;
}

/** The listener's sessions, and who may set one up. */
export class Sessions {
  timedOut = 0;
  readonly #options: SessionsOptions;
  readonly #byId = new Map<string, RtspSession>();
  readonly #byReporter = new Map<string | undefined, RtspSession>();
  readonly #viewers = new Quota(VIEWER_SESSIONS);
  readonly #backOffices = new Quota(BACK_OFFICE_SESSIONS);

  constructor(options: SessionsOptions) {
    this.#options = options;
    options.ports.onRtcp((host, port) => this.#byReporter.get(authority({ host, port }))?.heard());
  }

  get size(): number {
    return this.#byId.size;
  }

  /** A box that is back before its stream waits for it, since a 454 would make it give up. */
  async find(id: string): Promise<RtspSession | undefined> {
    await this.#options.keeping?.resuming(id);
    return this.#byId.get(id);
  }

  tick(now: Seconds): void {
    for (const session of this.#byId.values()) session.tick(now);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byId.values()].map((session) => session.close("shutdown")));
  }

  async describe(request: Request): Promise<Reply> {
    const order = titleOrder(request.url, this.#options.ignoreQuery);
    await this.#authorize(order, request, this.#options);
    return {
      fields: { "Content-Base": request.url.replace(/\/?$/, "/"), ...SDP_TYPE },
      body: titleSdp(request.connection.local.host, await this.#options.playout.describe(order.key)),
    };
  }

  setUp(request: Request): Promise<Reply> {
    const { ports, titleTemplate, ignoreQuery, authorize, guarded } = this.#options;
    const { connection, headers, url } = request;
    const {
      client,
      backOffice,
      local: { host: localHost },
    } = connection;
    return this.#withinQuota(client, backOffice, async (release) => {
      const transport = chooseTransport(headers.get("transport") ?? "", connection.channels);
      const route = routeOf(transport, { client, backOffice, localHost, connection }, ports);
      const playlist = playlistOrder(request, titleTemplate);
      const order: Order = playlist ?? titleOrder(url, ignoreQuery);
      // A back office has checked its subscriber, and is no viewer whom the origin would have to check.
      await this.#authorize(order, request, { authorize, guarded: guarded && !(playlist && backOffice) });

      const terms = {
        id: randomBytes(16).toString("hex"),
        client,
        localHost,
        transport: transport.parts.join(";"),
        isPlaylist: playlist !== undefined,
        track: transport.rtp ? url : undefined,
        key: order.key,
        onDemandId: order.onDemandId,
      };
      const session = await this.#open({ terms, content: order.content, transport, route }, release);
      for (const channel of transport.channels) connection.channels.add(channel);
      session.attach(connection);
      // The client left while the title opened, so nobody will learn the id.
      if (!connection.open) await session.close("stopped");

      const body = playlist && controlSdp(localHost, session.id, session.controlUrl(connection));
      const Transport = formatTransport(transport, ports.media);
      return { fields: { ...session.fields, Transport, ...(body ? SDP_TYPE : {}) }, body };
    });
  }

  /** Takes over a session of the process before. Its route is judged afresh, by this edge's rules. */
  async resume(terms: Terms, { id = "", ...content }: PlayRequest, resume: PlayExtras["resume"]): Promise<void> {
    const backOffice = this.#options.isBackOffice(terms.client);
    const transport = chooseTransport(terms.transport, new Set());
    const route = routeOf(transport, { ...terms, backOffice }, this.#options.ports);
    const plan = { terms, content, transport, route, resumed: { id, resume } };
    await this.#withinQuota(terms.client, backOffice, (release) => this.#open(plan, release));
  }

  async #withinQuota<T>(client: string, backOffice: boolean, open: (release: () => void) => Promise<T>): Promise<T> {
    const release = (backOffice ? this.#backOffices : this.#viewers).take(client);
    if (!release) throw new Refusal(453, `${client} has too many sessions, or the edge has. Tear some down.`);
    try {
      return await open(release);
    } catch (error) {
      release();
      throw error;
    }
  }

  async #open({ terms, content, transport, route, resumed }: Plan, release: () => void): Promise<RtspSession> {
    const { playout, keeping, clock, timeout } = this.#options;
    const {
      carrier,
      extras: { silent = false },
    } = route;
    // A player would not follow a new connection, source port and SSRC. A QAM takes whatever comes.
    const isKept = keeping !== undefined && !carrier && (terms.isPlaylist || !silent);
    // Winding ends at a restart, and a range that ran backwards with it.
    const save = () => ({
      ...terms,
      until: steering.until !== undefined && steering.stream.scale > 0 ? steering.until : undefined,
    });
    const keep = (stream: Session) => {
      if (isKept) keeping.keep(stream, save);
      return stream;
    };

    // What leaves during a pause is the end of the last play, and belongs before the reply that starts the next.
    const write = (datagrams: Buffer[]) =>
      carrier?.sendFrames(transport.media, datagrams, steering.stream.state !== "paused");
    const request = { ...content, ...route.request };
    const extras = { ...route.extras, key: terms.key, sink: carrier && { write } };
    const first = await playout.play(
      { ...request, id: resumed?.id },
      { ...extras, hold: !resumed, resume: resumed?.resume },
    );
    const steering: PlaybackControl = new PlaybackControl(
      first,
      () => playout.play(request, extras).then(keep),
      silent,
    );
    steering.until = terms.until;
    keep(first);
    const announces = terms.isPlaylist || transport.client !== "player";
    const session = new RtspSession({
      id: terms.id,
      isKept,
      steering,
      route,
      track: terms.track,
      announces,
      endsByBye: !announces && transport.rtcp !== undefined,
      fields: fieldsOf(terms.onDemandId),
      clock,
      timeout,
      onClosed: (reason) => {
        if (reason === "timeout") this.timedOut++;
        this.#byId.delete(session.id);
        if (this.#byReporter.get(route.reporter) === session) this.#byReporter.delete(route.reporter);
        for (const channel of transport.channels) carrier?.channels.delete(channel);
        release();
      },
    });
    this.#byId.set(session.id, session);
    this.#byReporter.set(route.reporter, session);
    return session;
  }

  async #authorize({ titles, query }: Order, { connection, headers }: Request, rule: ViewingRule): Promise<void> {
    const viewer = { kind: "rtsp", clientAddress: connection.client, headers: Object.fromEntries(headers) } as const;
    for (const title of new Set(titles)) if (!(await mayView(rule, { ...viewer, title, query }))) throw refusal(rule);
  }
}
