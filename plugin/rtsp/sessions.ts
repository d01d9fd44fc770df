import type { Clock, Seconds } from "../../adapters/time.ts";
import { authority } from "../http/listen.ts";
import { mayView, refusal, type ViewingRule } from "../playout/authorize.ts";
import type { Playout } from "../playout/playout.ts";
import type { Reply, Request } from "./connection.ts";
import { playlistOrder } from "./ngod.ts";
import { type Order, titleOrder } from "./order.ts";
import type { Ports } from "./ports.ts";
import { Quota } from "./quota.ts";
import { routeOf } from "./route.ts";
import { controlSdp, SDP_TYPE, titleSdp } from "./sdp.ts";
import { RtspSession } from "./session.ts";
import { Refusal } from "./status.ts";
import { Steering } from "./steering.ts";
import { chooseTransport, formatTransport } from "./transport.ts";

/** A session that has ended books no stream, so admission alone would not bound them. */
export const VIEWER_SESSIONS = { each: 128, all: 32_768 };
const BACK_OFFICE_SESSIONS = { each: 65_536, all: 65_536 };

export interface SessionsOptions extends ViewingRule {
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

  get(id: string): RtspSession | undefined {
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

  async setUp(request: Request): Promise<Reply> {
    const { client, backOffice } = request.connection;
    const release = (backOffice ? this.#backOffices : this.#viewers).take(client);
    if (!release) throw new Refusal(453, `${client} has too many sessions, or the edge has. Tear some down.`);
    try {
      return await this.#open(request, release);
    } catch (error) {
      release();
      throw error;
    }
  }

  async #open(request: Request, release: () => void): Promise<Reply> {
    const { playout, ports, titleTemplate, ignoreQuery, authorize, guarded, clock, timeout } = this.#options;
    const { connection, headers, url } = request;
    const transport = chooseTransport(headers.get("transport") ?? "", connection.channels);
    const route = routeOf(transport, connection, ports);
    const playlist = playlistOrder(request, titleTemplate);
    const order = playlist ?? titleOrder(url, ignoreQuery);
    // A back office has checked its subscriber, and is no viewer whom the origin would have to check.
    await this.#authorize(order, request, { authorize, guarded: guarded && !(playlist && connection.backOffice) });

    // What leaves during a pause is the end of the last play, and belongs before the reply that starts the next.
    const write = (datagrams: Buffer[]) =>
      connection.sendFrames(transport.media, datagrams, steering.stream.state !== "paused");
    const extras = { ...route.extras, key: order.key, sink: route.carrier && { write } };
    const open = () => playout.play({ ...order.content, ...route.request }, extras);
    const steering: Steering = new Steering(await open(), open, route.extras.silent === true);
    const announces = playlist !== undefined || transport.client !== "player";
    const session = new RtspSession({
      steering,
      route,
      track: transport.rtp ? url : undefined,
      announces,
      endsByBye: !announces && transport.rtcp !== undefined,
      fields: order.fields,
      clock,
      timeout,
      onClosed: (reason) => {
        if (reason === "timeout") this.timedOut++;
        this.#byId.delete(session.id);
        if (this.#byReporter.get(route.reporter) === session) this.#byReporter.delete(route.reporter);
        for (const channel of transport.channels) connection.channels.delete(channel);
        release();
      },
    });
    this.#byId.set(session.id, session);
    this.#byReporter.set(route.reporter, session);
    for (const channel of transport.channels) connection.channels.add(channel);
    session.attach(connection);
    // The client left while the title opened, so nobody will learn the id.
    if (!connection.open) await session.close("stopped");

    const body = playlist && controlSdp(connection.local.host, session.id, session.controlUrl(connection));
    const Transport = formatTransport(transport, ports.media);
    return { fields: { ...session.fields, Transport, ...(body ? SDP_TYPE : {}) }, body };
  }

  async #authorize({ titles, query }: Order, { connection, headers }: Request, rule: ViewingRule): Promise<void> {
    const viewer = { kind: "rtsp", clientAddress: connection.client, headers: Object.fromEntries(headers) } as const;
    for (const title of new Set(titles)) if (!(await mayView(rule, { ...viewer, title, query }))) throw refusal(rule);
  }
}
