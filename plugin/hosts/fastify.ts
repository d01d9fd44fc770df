import type { FastifyPluginAsync } from "fastify";
import type { Mountable } from "../http/mount.ts";

/** A Fastify plugin: `app.register(slicecast, { edge, prefix })`. The host's hooks run before it, as for any route. */
export const slicecast: FastifyPluginAsync<{ edge: Mountable }> = async (app, { edge }) => {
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
    deriveConstraint: ({ method, url }) =>
      url?.startsWith(`${prefix}/`) && edge.claims({ method, url: unprefixed(url) }) ? "ours" : "theirs",
  });

  // The edge reads bodies itself. Parsers are scoped to the plugin, so the host keeps its own.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _body, done) => done(null));

  app.all("/*", { constraints: { [name]: "ours" } }, (request, reply) => {
    reply.hijack();
    for (const [header, value] of Object.entries(reply.getHeaders())) reply.raw.setHeader(header, value ?? "");
    edge.middleware(Object.assign(request.raw, { url: unprefixed(request.raw.url), ip: request.ip }), reply.raw);
  });
};

export default slicecast;
