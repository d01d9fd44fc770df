// The control API: each file beside this one defines a group of its calls, or a part that they share.
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Cache } from "../../cache/cache.ts";
import { dashboardRoutes } from "../../dashboard/routes.ts";
import type { Handover } from "../../handover/handover.ts";
import type { Logger } from "../../logger.ts";
import type { History } from "../../playout/history/history.ts";
import type { Playout } from "../../playout/playout.ts";
import type { PlayRequest } from "../../playout/session/request.ts";
import type { Session } from "../../playout/session/session.ts";
import type { EdgeStats } from "../../stats.ts";
import type { Channels } from "../../titles/live/channels.ts";
import { problem } from "../problem.ts";
import type { HttpViewings } from "../viewings/viewings.ts";
import { channelOperations } from "./channels.ts";
import { clipOperation } from "./clip.ts";
import { handoverOperations } from "./handover.ts";
import { historyOperation } from "./history.ts";
import { METRICS_TYPE, metricsOf } from "./metrics.ts";
import { multiplexOperations } from "./multiplexes.ts";
import { type Operation, openApi, operation, PREFIX, route } from "./operation.ts";
import { sessionOperations } from "./sessions.ts";
import { titleOperations } from "./titles.ts";
import { requireToken, type Tokens } from "./tokens.ts";

const MAX_BODY_BYTES = 256 * 1024;

export interface ControlOptions {
  tokens(): Tokens;
  viewings: HttpViewings;
  name: string;
  cache: Cache;
  playout: Playout;
  handover: Handover;
  channels: Channels;
  history: History;
  logger: Logger;
  play(request: PlayRequest): Promise<Session>;
  /** The cache key of a viewer's request for `/path?query`. */
  keyOf(target: string): string;
  stats(): EdgeStats;
  isDraining(): boolean;
}

export type Control = (request: Request) => Promise<Response>;

function serve(operations: Operation[], options: ControlOptions, pages = new Hono()): Control {
  const app = new Hono({ strict: false });
  const api = new Hono();
  const limit = (maxSize = MAX_BODY_BYTES) =>
    bodyLimit({
      maxSize,
      onError: () => problem(new SlicecastError("request-too-large", `A body may have ${maxSize} bytes at most.`)),
    });
  const stamp: MiddlewareHandler = async (context, next) => {
    await next();
    context.res.headers.set("slicecast-edge", options.name);
    context.res.headers.set("cache-control", "no-store");
  };
  api.onError((error, context) => {
    if (!(error instanceof SlicecastError)) options.logger.error({ err: error }, "control request failed");
    else if (context.req.method === "POST" && error.code !== "unauthorized")
      options.logger.info({ code: error.code, detail: error.detail }, "session refused");
    return problem(error);
  });
  for (const one of operations) {
    const guards = one.access === "anyone" ? [] : [requireToken(options.tokens, one.access), stamp];
    route(api, one, ...guards, ...(one.body || one.maxBodyBytes ? [limit(one.maxBodyBytes)] : []));
  }
  app.route(PREFIX, pages).route(PREFIX, api);
  app.notFound(({ req }) =>
    problem(new SlicecastError("not-found", `This listener has no ${req.method} call at this path.`)),
  );
  return async (request) => app.fetch(request);
}

/** `health` is the part that stays beside media when the rest is served apart, since balancers ask there. */
export function createControl(options: ControlOptions): { all: Control; health: Control } {
  const { cache, playout } = options;
  const health = operation({
    method: "get",
    path: "/health",
    summary: "200, or 503 while the edge drains or cannot serve.",
    access: "anyone",
    reply: { schema: z.object({ status: z.literal("ok") }) },
    handle() {
      if (options.isDraining()) throw new SlicecastError("draining", "This edge takes no new sessions.");
      const { fault } = cache;
      if (fault) throw new SlicecastError("no-capacity", fault);
      return { status: "ok" };
    },
  });
  const operations: Operation[] = [
    ...sessionOperations(playout, options.viewings, options.play),
    ...titleOperations(cache, playout, options.keyOf),
    ...multiplexOperations(playout.multiplexes),
    ...channelOperations(options.channels),
    clipOperation(playout),
    historyOperation(options.history),
    ...handoverOperations(options.handover, playout),
    health,
    operation({
      method: "get",
      path: "/stats",
      summary: "Counters and gauges.",
      access: "read",
      reply: { schema: z.looseObject({ name: z.string(), draining: z.boolean() }) },
      handle: options.stats,
    }),
    operation({
      method: "get",
      path: "/metrics",
      summary: "The same for Prometheus.",
      access: "read",
      reply: { schema: z.string(), type: "text/plain" },
      handle: async ({ context }) =>
        context.body(await metricsOf(options.stats()), 200, { "content-type": METRICS_TYPE }),
    }),
    operation({
      method: "get",
      path: "/openapi.json",
      summary: "This document.",
      access: "read",
      reply: { schema: z.looseObject({ openapi: z.string() }) },
      handle: () => openApi(operations),
    }),
  ];
  return { all: serve(operations, options, dashboardRoutes()), health: serve([health], options) };
}
