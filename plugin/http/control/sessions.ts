import type { Context } from "hono";
import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { timelineSchema } from "../../playout/history/timeline.ts";
import { listChangeSchema } from "../../playout/list/options.ts";
import type { Playout } from "../../playout/playout.ts";
import { languagesSchema } from "../../playout/program/options.ts";
import {
  type PlayRequest,
  playRequestSchema,
  type SessionInfo,
  STAGES,
  scaleSchema,
  searchTextOf,
  sessionSchema,
} from "../../playout/session/request.ts";
import type { Session } from "../../playout/session/session.ts";
import { startSchema } from "../../titles/start.ts";
import { inTurns, jsonInTurns } from "../in-turns.ts";
import type { HttpViewings } from "../viewings/viewings.ts";
import { type Operation, operation } from "./operation.ts";

const SESSIONS_PER_TURN = 200;

const count = z.coerce.number().int().min(0);
const listQuery = z.object({
  search: z.string().optional().describe("Part of the id, user, title or destination, in any case"),
  title: z.string().optional().describe("Exactly this title"),
  multiplex: z.string().optional().describe("Only the programmes of this multiplex"),
  kind: z.enum(["stream", "http"]).optional().describe("Only streams, or only HTTP viewings, those without a user too"),
  state: z
    .preprocess((states: string) => states.split(","), z.array(sessionSchema.shape.state))
    .optional()
    .describe("States, separated by commas"),
  trouble: z.enum(STAGES).optional().describe("Only running sessions with trouble there"),
  sort: z.enum(["started", "trouble"]).default("started").describe("`trouble` puts troubled sessions first"),
  offset: count.default(0),
  limit: count.optional(),
});

const changeSchema = z
  .strictObject({
    position: startSchema
      .optional()
      .describe("Seconds into the item. If that is live, also negative seconds or an ISO 8601 time"),
    item: z.int().min(0).optional().describe("The item to go to, counted from 0"),
    paused: z.boolean().optional(),
    scale: scaleSchema.optional().describe("1 plays, 0 pauses, and others fast-forward or rewind"),
    audio: languagesSchema.optional().describe("The audio languages to keep from now on"),
    ...listChangeSchema.shape,
  })
  .refine(
    (change) => Object.keys(change).length > 0,
    "Give at least one of position, item, paused, scale, audio, items and loop.",
  );

async function select(
  sessions: { toJSON(): SessionInfo }[],
  { search, title, multiplex, state, trouble, sort }: z.output<typeof listQuery>,
) {
  const wanted = search?.toLowerCase();
  const matches = (one: SessionInfo) =>
    (!state || state.includes(one.state)) &&
    (!trouble || one.trouble?.at === trouble) &&
    (!title || one.title === title) &&
    (!multiplex || one.multiplex === multiplex) &&
    (!wanted || searchTextOf(one).includes(wanted));
  const found: SessionInfo[] = [];
  for await (const some of inTurns(sessions, SESSIONS_PER_TURN))
    found.push(...some.map((one) => one.toJSON()).filter(matches));
  return sort === "trouble" ? found.sort((a, b) => Number(!a.trouble) - Number(!b.trouble)) : found;
}

export function sessionOperations(
  playout: Playout,
  viewings: HttpViewings,
  play: (request: PlayRequest) => Promise<Session>,
): Operation[] {
  const named = (context: Context): Session => {
    const session = playout.get(context.req.param("id") ?? "");
    if (session) return session;
    if (viewingNamed(context))
      throw new SlicecastError("invalid-request", "This is an HTTP viewing, which only its player can control.");
    throw new SlicecastError("session-not-found", "No session has this id. One that is over is kept for a minute.");
  };
  const listed = (kind: "stream" | "http" | undefined) => [
    ...(kind === "http" ? [] : playout.list()),
    ...(kind === "stream" ? [] : viewings.list().filter(({ grant }) => grant || kind)),
  ];
  const viewingNamed = (context: Context) => viewings.list().find(({ id }) => id === context.req.param("id"));
  return [
    operation({
      method: "post",
      path: "/sessions",
      summary: "Start a session. The answer comes once the title has opened.",
      access: "write",
      body: playRequestSchema,
      reply: { status: 201, schema: sessionSchema },
      async handle({ body, context }) {
        const session = await play(body);
        context.header("location", `sessions/${encodeURIComponent(session.id)}`);
        return session;
      },
    }),
    operation({
      method: "get",
      path: "/sessions",
      summary: "List sessions. X-Total-Count tells how many match.",
      access: "read",
      query: listQuery,
      reply: { schema: z.array(sessionSchema) },
      async handle({ query }) {
        const found = await select(listed(query.kind), query);
        const response = jsonInTurns(found.slice(query.offset).slice(0, query.limit), SESSIONS_PER_TURN);
        response.headers.set("x-total-count", String(found.length));
        return response;
      },
    }),
    operation({
      method: "get",
      path: "/sessions/{id}",
      summary: "Read a session.",
      access: "read",
      reply: { schema: sessionSchema },
      handle: ({ context }) => playout.get(context.req.param("id") ?? "") ?? viewingNamed(context) ?? named(context),
    }),
    operation({
      method: "get",
      path: "/sessions/{id}/timeline",
      summary: "A session's seeks, pauses, stalls and faults, in order.",
      access: "read",
      reply: { schema: timelineSchema },
      handle: ({ context }) => named(context).timeline,
    }),
    operation({
      method: "patch",
      path: "/sessions/{id}",
      summary:
        "Seek, pause, resume, or change the speed, the language or the items to come. The answer has the position reached.",
      access: "write",
      body: changeSchema,
      reply: { schema: sessionSchema },
      async handle({ body: { position, item, paused, scale, audio, items, loop }, context }) {
        const session = named(context);
        if (items || loop !== undefined) await session.edit({ items, loop });
        // Pause first and resume last, so that nothing plays from a place that was not asked for.
        if (paused === true) await session.pause();
        if (audio) await session.setAudio(audio);
        if (position !== undefined || item !== undefined) await session.seek(position ?? 0, item);
        if (scale !== undefined) await session.setScale(scale);
        if (paused === false) await session.resume();
        return session;
      },
    }),
    operation({
      method: "delete",
      path: "/sessions/{id}",
      summary: "Stop a session. The answer has the position to resume from, or is 204 if it was still opening.",
      access: "write",
      reply: { schema: sessionSchema },
      handle: async ({ context }) =>
        (await playout.cancel(context.req.param("id") ?? "")) ? context.body(null, 204) : named(context).stop(),
    }),
  ];
}
