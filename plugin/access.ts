// What an edge's options say about who may come in, as they stand after the latest reload.
import { randomBytes } from "node:crypto";
import type { Config } from "./config.ts";
import type { Tokens } from "./http/control/tokens.ts";
import { apartFromHost, type ViewingRule } from "./playout/session/authorize.ts";
import type { RtspAccess } from "./rtsp/server.ts";

/** Whether the origin sees the edge's credentials or less than the viewer sent, and so cannot check viewers itself. */
function isGuarded({ origin, originHeaders = {}, sign, ignoreQuery }: Config): boolean {
  if (typeof origin === "function" || sign || ignoreQuery.length > 0) return true;
  const urls = origin.filter((base) => URL.canParse(base)).map((base) => new URL(base));
  return (
    Object.keys(originHeaders).length > 0 ||
    urls.some((url) => url.protocol === "s3:" || url.username || url.password || url.search)
  );
}

export interface Access {
  /** No host stands before the edge. */
  readonly isStandalone: boolean;
  readonly randomToken: string;
  readonly tokens: Tokens;
  readonly http: ViewingRule & Pick<Config, "match">;
  readonly rtsp: RtspAccess;
}

export function accessOf(config: Config, before: Partial<Access>): Access {
  const { isStandalone = false, randomToken = randomBytes(24).toString("base64url") } = before;
  const { token = randomToken, readToken, authorize, match, backOffice } = config;
  // The cache still holds what earlier credentials fetched.
  const rule = { authorize, guarded: before.http?.guarded || isGuarded(config) };
  return {
    isStandalone,
    randomToken,
    tokens: { token, readToken },
    http: { ...rule, match },
    rtsp: { ...(isStandalone ? rule : apartFromHost(rule)), backOffice },
  };
}
