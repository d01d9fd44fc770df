import type { ServerResponse } from "node:http";
import type { HostRequest } from "./bridge.ts";

/** What a host needs in order to serve the edge, or its control API alone. */
export interface Mountable {
  /** For Express, Connect and `node:http`. What is not the edge's goes to `next`, or gets 404 without one. */
  readonly middleware: (request: HostRequest, response: ServerResponse, next?: (error?: unknown) => void) => void;
  /** For Deno and Hono, whose second argument tells the client's address. What is not the edge's gets 404. */
  readonly fetch: (request: Request, connection?: unknown) => Promise<Response>;
  /** Whether a request is the edge's. Its URL is a whole one, or a path from the mount point on. */
  readonly claims: (request: { readonly method?: string | undefined; readonly url?: string | undefined }) => boolean;
}

const CONTROL = "/_slicecast";

export const isControlPath = (path: string): boolean =>
  path.startsWith(CONTROL) && (path.length === CONTROL.length || path[CONTROL.length] === "/");
