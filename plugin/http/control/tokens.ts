import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { SlicecastError } from "../../../adapters/errors.ts";

export interface Tokens {
  token: string;
  readToken?: string | undefined;
}

/** Digests have one length, so a comparison's time tells nothing of a token's. */
const digest = (text: string) => createHash("sha256").update(text).digest();

export function requireToken({ token, readToken }: Tokens, access: "read" | "write"): MiddlewareHandler {
  const writer = digest(token);
  const reader = readToken && digest(readToken);
  return (context, next) => {
    const given = /^bearer +(\S+)$/i.exec(context.req.header("authorization") ?? "")?.[1];
    if (!given) throw new SlicecastError("unauthorized", 'Send the edge\'s token as "Authorization: Bearer TOKEN".');
    const offered = digest(given);
    if (timingSafeEqual(offered, writer)) return next();
    if (!reader || !timingSafeEqual(offered, reader)) throw new SlicecastError("unauthorized", "Wrong token.");
    if (access === "write") throw new SlicecastError("forbidden", '"readToken" only reads. This call needs "token".');
    return next();
  };
}
