import type { Context } from "hono";
import { z } from "zod";
import type { Multiplexes } from "../../playout/multiplex/multiplexes.ts";
import { multiplexInfoSchema, multiplexOptionsSchema } from "../../playout/multiplex/options.ts";
import { type Operation, operation } from "./operation.ts";

const nameIn = (context: Context): string => context.req.param("name") ?? "";

export const multiplexOperations = (multiplexes: Multiplexes): Operation[] => [
  operation({
    method: "get",
    path: "/multiplexes",
    summary: "List multiplexes.",
    access: "read",
    reply: { schema: z.array(multiplexInfoSchema) },
    handle: () => multiplexes.list(),
  }),
  operation({
    method: "get",
    path: "/multiplexes/{name}",
    summary: "Read a multiplex, with its programmes.",
    access: "read",
    reply: { schema: multiplexInfoSchema },
    handle: ({ context }) => multiplexes.get(nameIn(context)),
  }),
  operation({
    method: "put",
    path: "/multiplexes/{name}",
    summary: "Make a multiplex (201), or change it (200).",
    access: "write",
    body: multiplexOptionsSchema,
    reply: { schema: multiplexInfoSchema },
    async handle({ body, context }) {
      const isNew = await multiplexes.put(nameIn(context), body);
      return context.json(multiplexes.get(nameIn(context)).toJSON(), isNew ? 201 : 200);
    },
  }),
  operation({
    method: "delete",
    path: "/multiplexes/{name}",
    summary: "Stop a multiplex and its sessions. The answer is how it stood.",
    access: "write",
    reply: { schema: multiplexInfoSchema },
    async handle({ context }) {
      const last = multiplexes.get(nameIn(context)).toJSON();
      await multiplexes.delete(last.name);
      return last;
    },
  }),
];
