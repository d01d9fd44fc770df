// Bindings for hosts that need more than `edge.middleware` or `edge.fetch`. Each is a subpath of the package.
import type { FastifyPluginAsync, RouteHandlerMethod, RouteOptions } from "fastify";
import { isControlPath, type Mountable } from "../http/mount.ts";
import { parseTarget } from "../http/request-target.ts";

export interface PluginOptions {
  edge: Mountable;
  /** Runs for media alone: the place for the viewers' login, which `/health` and the control API must not be behind. */
  preHandler?: RouteOptions["preHandler"];
}

/** A Fastify plugin: `app.register(slicecast, { edge, prefix })`. The host's hooks run before it, as for any route. */
export const slicecast: FastifyPluginAsync<PluginOptions> = async (app, { edge, preHandler }) => {
  const prefix = app.prefix.replace(/\/$/, "");
  const unprefixed = (url = "") => url.slice(prefix.length);

  // As a routing constraint, the claim leaves other requests to the host's own wildcards and not-found handler.
  const name = `slicecast_${Buffer.from(prefix).toString("hex")}`;
  app.addConstraintStrategy({
    name,
    storage: () => {
      const routes = new Map();
      return { get: (value) => routes.get(value) ?? null, set: (value, route) => void routes.set(value, route) };
    },
    deriveConstraint: ({ method, url }) => {
      if (!url?.startsWith(`${prefix}/`) || !edge.claims({ method, url: unprefixed(url) })) return "theirs";
      return isControlPath(parseTarget(unprefixed(url)).path) ? "control" : "media";
    },
  });

  // The edge reads bodies itself. Parsers are scoped to the plugin, so the host keeps its own.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _body, done) => done(null));

  const handler: RouteHandlerMethod = (request, reply) => {
    reply.hijack();
    for (const [header, value] of Object.entries(reply.getHeaders())) reply.raw.setHeader(header, value ?? "");
    edge.middleware(Object.assign(request.raw, { url: unprefixed(request.raw.url), ip: request.ip }), reply.raw);
  };
  app.all("/*", { constraints: { [name]: "media" }, preHandler }, handler);
  app.all("/*", { constraints: { [name]: "control" } }, handler);
};

export default slicecast;
