// RTSP: the listener. protocol/ has the wire format and the sockets, and session/ what a SETUP creates.
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { Subnet } from "../../adapters/subnet.ts";
import { type Clock, monotonic, type Seconds } from "../../adapters/time.ts";
import { bind } from "../http/listen.ts";
import type { Logger } from "../logger.ts";
import type { Playout } from "../playout/playout.ts";
import type { ViewingRule } from "../playout/session/authorize.ts";
import type { UserLimits } from "../playout/session/user-limits.ts";
import { answer } from "./methods.ts";
import { Connection, type ConnectionOptions } from "./protocol/connection.ts";
import { holdPorts, hostOf } from "./protocol/ports.ts";
import { refusalOf } from "./protocol/status.ts";
import { ClientLimit } from "./session/client-limit.ts";
import { checkTemplate } from "./session/ngod.ts";
import { type SessionPersistence, Sessions } from "./session/sessions.ts";

export const VIEWER_CONNECTIONS = { each: 256, all: 16_384 };
/** Apart from the viewers', so that they cannot lock the back office out. */
const BACK_OFFICE_CONNECTIONS = { each: 16_384, all: 16_384 };
/** One timer serves every time-out and report. */
const TICK_MS = 250;
/** TCP's own probes find an interleaved viewer that vanished during a pause. */
const KEEP_ALIVE_MS = 60_000;

/** Who may do what. It can change while the listener runs. */
export interface RtspAccess extends ViewingRule {
  /** Networks in CIDR form. */
  readonly backOffice: readonly string[];
}

export interface RtspOptions extends RtspAccess {
  readonly users?: UserLimits | undefined;
  readonly playout: Playout;
  readonly host: string;
  readonly port: number;
  readonly titleTemplate?: string | undefined;
  readonly ignoreQuery?: readonly string[];
  readonly sessionTimeout?: Seconds | undefined;
  readonly persistence?: SessionPersistence | undefined;
  readonly logger: Logger;
  readonly clock?: Clock;
}

export async function listenRtsp(options: RtspOptions) {
  const { host, port, logger, ignoreQuery = [], clock = monotonic } = options;
  // The Session header has whole seconds.
  const timeout = Math.ceil(options.sessionTimeout ?? 60);
  const titleTemplate = checkTemplate(options.titleTemplate);
  const subnetsOf = ({ backOffice }: RtspAccess) => backOffice.map((network) => new Subnet(network));
  let rule: ViewingRule = options;
  let backOffices = subnetsOf(options);
  const isBackOffice = (client: string) => backOffices.some((subnet) => subnet.has(client));

  // A script may close its sending side and still wait for the replies.
  const tcp = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const notReady = (socket: Socket) => socket.destroy();
  const server = createServer(tcp, notReady);
  const address = await bind(server, { host, port }, "rtsp");
  const ports = await holdPorts(address.host).catch((error) => {
    server.close();
    throw error;
  });
  const sessions = new Sessions({
    ...options,
    rule: () => rule,
    ports,
    isBackOffice,
    titleTemplate,
    ignoreQuery,
    timeout,
    clock,
  });
  const connections = new Set<Connection>();
  const quotas = { viewer: new ClientLimit(VIEWER_CONNECTIONS), backOffice: new ClientLimit(BACK_OFFICE_CONNECTIONS) };
  const counts = { requests: 0, refusedRequests: 0, refusedConnections: 0, droppedViewers: 0 };

  const service: ConnectionOptions = {
    clock,
    timeout,
    answer(request) {
      counts.requests++;
      return answer(request, sessions);
    },
    onRefused(error, { client }) {
      counts.refusedRequests++;
      const { status, message } = refusalOf(error);
      if (status === 500) logger.error({ client, err: error }, "RTSP request failed");
      else logger.debug({ client, status, detail: message }, "RTSP request refused");
    },
    onDropped({ client }) {
      counts.droppedViewers++;
      logger.warn({ client }, "RTSP viewer dropped: it reads slower than its stream plays");
    },
  };

  function accept(socket: Socket): void {
    const client = hostOf(socket.remoteAddress);
    const backOffice = isBackOffice(client);
    const release = quotas[backOffice ? "backOffice" : "viewer"].take(client);
    if (!release) {
      counts.refusedConnections++;
      socket.destroy();
      return;
    }
    const connection = new Connection(socket, service);
    connections.add(connection);
    socket.on("close", () => {
      connections.delete(connection);
      release();
    });
  }

  server.off("connection", notReady).on("connection", accept);
  server.on("error", (err) => logger.warn({ err }, "RTSP connection not accepted"));

  const timer = setInterval(() => {
    const now = clock();
    sessions.tick(now);
    for (const connection of connections) connection.tick(now);
  }, TICK_MS);

  return {
    address,
    setAccess(access: RtspAccess): void {
      rule = access;
      backOffices = subnetsOf(access);
    },
    resume: sessions.resume.bind(sessions),
    setups: () => sessions.setups(),
    stats: () => ({
      connections: connections.size,
      sessions: sessions.size,
      ...counts,
      timedOutSessions: sessions.timedOut,
    }),
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      clearInterval(timer);
      await sessions.close();
      for (const connection of connections) connection.destroy();
      await Promise.all([closed, ports.close()]);
    },
  };
}
