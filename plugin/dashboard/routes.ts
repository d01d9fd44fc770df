import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { extname } from "node:path";
import { type Context, Hono } from "hono";
import { getMimeType } from "hono/utils/mime";

const require = createRequire(import.meta.url);

const LIBRARIES = new Map([
  ["uplot.js", "uplot/dist/uPlot.iife.min.js"],
  ["uplot.css", "uplot/dist/uPlot.min.css"],
  ["mux.js", "mux.js/dist/mux-mp4.min.js"],
]);

/** The page reaches only the edge that served it, and the browser refuses to turn any string into markup. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "media-src blob:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

async function send(context: Context, name: string): Promise<Response> {
  let path: string;
  try {
    path = require.resolve(LIBRARIES.get(name) ?? `#dashboard/${name}`);
  } catch {
    return context.notFound();
  }
  return context.body(await readFile(path), 200, {
    "content-type": getMimeType(extname(name)) ?? "application/octet-stream",
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
  });
}

/** The page and its assets. They hold no data, so they need no token. */
export function dashboardRoutes(): Hono {
  return new Hono()
    .get("/", (context) => {
      // Every link in the page is relative, so that it works under any mount prefix. That needs the last slash.
      const folder = new URL(context.req.url).pathname.split("/").at(-1);
      return folder ? context.redirect(`./${folder}/`) : send(context, "index.html");
    })
    .get("/assets/:name{(?:[a-z]+/)?[a-z-]+\\.(?:js|css|svg)}", (context) => send(context, context.req.param("name")));
}
