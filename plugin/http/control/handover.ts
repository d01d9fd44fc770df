import { z } from "zod";
import { type Handover, handoverRequestSchema, handoverResultSchema } from "../../handover/handover.ts";
import {
  commitSchema,
  greetingSchema,
  MOST_BODY_BYTES,
  offerSchema,
  readPieces,
  roomSchema,
  takenSchema,
  verdictsSchema,
} from "../../handover/protocol.ts";
import type { Playout } from "../../playout/playout.ts";
import { type Operation, operation } from "./operation.ts";

/** The calls that one edge makes of another. */
const betweenEdges = { method: "post", access: "write", isInternal: true, maxBodyBytes: MOST_BODY_BYTES } as const;

export const handoverOperations = (handover: Handover, playout: Playout): Operation[] => [
  operation({
    method: "post",
    path: "/handover",
    summary: "Pass every session and multiplex, and the cache, to another edge.",
    access: "write",
    body: handoverRequestSchema,
    reply: { schema: handoverResultSchema },
    handle: ({ body }) => handover.to(body),
  }),
  operation({
    ...betweenEdges,
    path: "/handover/greeting",
    summary: "Who this edge is, and its clock.",
    reply: { schema: greetingSchema },
    handle: () => handover.greeting(),
  }),
  operation({
    ...betweenEdges,
    path: "/handover/cache",
    summary: "Keep some blocks of the cache.",
    reply: { schema: roomSchema },
    handle: async ({ context }) => handover.takeCache(readPieces(Buffer.from(await context.req.arrayBuffer()))),
  }),
  operation({
    ...betweenEdges,
    path: "/handover/offer",
    summary: "Make streams ready, and send nothing.",
    body: offerSchema,
    reply: { schema: verdictsSchema },
    handle: ({ body }) => handover.offer(body),
  }),
  operation({
    ...betweenEdges,
    path: "/handover/commit",
    summary: "Send the streams of an offer from their cuts on.",
    body: commitSchema,
    reply: { schema: takenSchema },
    handle: ({ body }) => handover.commit(body),
  }),
  operation({
    ...betweenEdges,
    path: "/handover/stop",
    summary: "Stop sessions that were told to stop while they moved.",
    body: z.object({ ids: z.array(z.string()) }),
    reply: { schema: takenSchema },
    handle: ({ body }) => Promise.all(body.ids.map(async (id) => Boolean(await playout.get(id)?.stop()))),
  }),
];
