import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { SlicecastError } from "../../../adapters/errors.ts";

export interface Tokens {
  token: string;
  readToken?: string | undefined;
}

/** Digests have one length, so a comparison's time tells nothing of a token's. */
const digest = (text: string) => createHash("sha256").update(text).digest();

export function requireToken(tokens: () => Tokens, access: "read" | "write"): MiddlewareHandler {
  return async (context, next) => {
    const { token, readToken } = tokens();
    const given = /^bearer +(\S+)$/i.exec(context.req.header("authorization") ?? "")?.[1];
    if (!given) throw new SlicecastError("unauthorized", 'Send the edge\'s token as "Authorization: Bearer TOKEN".');
    const offered = digest(given);
    const mayWrite = timingSafeEqual(offered, digest(token));
    if (!mayWrite && !(readToken && timingSafeEqual(offered, digest(readToken))))
      throw new SlicecastError("unauthorized", "Wrong token.");
    if (access === "write" && !mayWrite)
      throw new SlicecastError("forbidden", '"readToken" only reads. This call needs "token".');
    await next();
    context.res.headers.set("slicecast-access", mayWrite ? "write" : "read");
  };
}
