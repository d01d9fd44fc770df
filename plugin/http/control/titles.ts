import type { Context } from "hono";
import { z } from "zod";
import { keyOfPath } from "../../../adapters/origins/keys.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Playout } from "../../playout/playout.ts";
import { purgeTitle } from "../../titles/hls/objects.ts";
import { warmTitle } from "../../titles/open.ts";
import { jsonInTurns } from "../in-turns.ts";
import { type Operation, operation } from "./operation.ts";

/** What `encodeURIComponent` escapes, and a viewer's path does not. */
const OVER_ESCAPED = /%(?:2[46CF]|3[AD]|40)/gi;

/** The path by which a viewer would ask for the title. OpenAPI clients send it as one parameter, with no slash in it. */
function targetOf(context: Context): string {
  const { pathname, search } = new URL(context.req.url);
  const title = pathname.replace(/^\/[^/]+\/[^/]+\//, "");
  return `/${keyOfPath(title.includes("/") ? title : title.replace(OVER_ESCAPED, decodeURIComponent))}${search}`;
}

export function titleOperations(cache: Cache, playout: Playout, keyOfTarget: (target: string) => string): Operation[] {
  const keyOf = (context: Context) => keyOfTarget(targetOf(context));
  return [
    operation({
      method: "get",
      path: "/cache",
      summary: "List what is cached, with each slice's heat, pins and protection.",
      access: "read",
      query: z.object({
        limit: z.coerce.number().int().min(0).default(100).describe("How many titles, busiest first"),
      }),
      reply: { schema: z.object({ titleCount: z.int(), titles: z.array(z.looseObject({ title: z.string() })) }) },
      handle({ query }) {
        const { titleCount, titles } = cache.describe(query);
        return jsonInTurns(titles, 1, { before: `{"titleCount":${titleCount},"titles":`, after: "}" });
      },
    }),
    operation({
      method: "put",
      path: "/cache/{title}",
      summary: "Pre-warm: fetch a title into RAM. The answer comes once it is in.",
      access: "write",
      reply: { schema: z.object({ title: z.string(), length: z.int(), objects: z.int(), bytes: z.int() }) },
      handle: ({ context }) => warmTitle(cache, keyOf(context), context.req.raw.signal),
    }),
    operation({
      method: "delete",
      path: "/cache/{title}",
      summary: "Purge: the next request for the title goes to the origin.",
      access: "write",
      reply: { schema: z.object({ title: z.string(), objects: z.int(), bytes: z.int() }) },
      handle: ({ context }) => purgeTitle(cache, keyOf(context), (entry) => keyOfTarget(`/${entry}`)),
    }),
    operation({
      method: "get",
      path: "/titles/{title}",
      summary: "Open a title without playing it.",
      access: "read",
      reply: { schema: z.object({ duration: z.number(), bitrate: z.number(), isLive: z.boolean() }) },
      handle: ({ context }) => playout.describe(keyOf(context)),
    }),
  ];
}
