import { unlessAborted } from "./abort.ts";
import { nameOf, OriginError } from "./exchange.ts";
import { escapeHighBytes } from "./keys.ts";

/** A URL whose path is kept as the bytes it was, which `URL` would not do. */
export interface Target {
  readonly origin: string;
  /** With its query. */
  readonly path: string;
}

export const hrefOf = ({ origin, path }: Target): string => origin + escapeHighBytes(path);
export const targetOf = (url: URL): Target => ({ origin: url.origin, path: url.pathname + url.search });

export type Sign = (url: URL) => string | URL | Promise<string | URL>;

/** What the operator gave for every mirror. */
export interface Credentials {
  /** With lower-case names. */
  readonly headers: Record<string, string>;
  readonly sign: Sign | undefined;
}

/** One mirror. */
export interface Base {
  /** Its path ends in a slash. */
  readonly url: URL;
  /** What to check when it refuses a request. */
  readonly advice?: string;
  /** Adds the mirror's own credentials to a request for its host. */
  authenticate?(target: Target): Promise<{ target: Target; headers: Record<string, string> }>;
}

export async function signed(sign: Sign, target: Target, key: string, signal: AbortSignal): Promise<Target> {
  try {
    const url = await unlessAborted(sign(new URL(hrefOf(target))), signal);
    return targetOf(new URL(url));
  } catch (error) {
    signal.throwIfAborted();
    throw new OriginError("outage", key, `"sign" must return a URL, but failed with ${nameOf(error)}`);
  }
}
