import type { RequestListener } from "node:http";
import cors from "cors";
import { isControlPath, type Mountable } from "./mount.ts";
import { parseTarget } from "./request-target.ts";

const EXPOSED = ["accept-ranges", "age", "cache-status", "content-length", "content-range", "date", "etag"];
const PREFLIGHT_MAX_AGE = 600;

/** The edge as a listener whose media the pages of these web origins may read. The control API stays closed to them. */
export function withCors(edge: Mountable, origins: readonly string[]): RequestListener {
  if (origins.length === 0) return edge.middleware;
  // Cookies go only with an origin that was named: with "*", any page could watch as the viewer who opened it.
  const named = origins.includes("*") ? { origin: "*" } : { origin: [...origins], credentials: true };
  const allow = cors({ ...named, methods: ["GET", "HEAD"], exposedHeaders: EXPOSED, maxAge: PREFLIGHT_MAX_AGE });
  return (request, response) => {
    const { url = "" } = request;
    const serve = () => edge.middleware(request, response);
    if (!isControlPath(parseTarget(url).path) && edge.claims({ method: "GET", url })) allow(request, response, serve);
    else serve();
  };
}
