import type { Context } from "hono";
import { z } from "zod";
import type { Channels } from "../../titles/live/channels.ts";
import { channelInfoSchema, channelOptionsSchema } from "../../titles/live/options.ts";
import { type Operation, operation } from "./operation.ts";

const nameIn = (context: Context): string => context.req.param("name") ?? "";

export const channelOperations = (channels: Channels): Operation[] => [
  operation({
    method: "get",
    path: "/channels",
    summary: "List live channels.",
    access: "read",
    reply: { schema: z.array(channelInfoSchema) },
    handle: () => channels.list(),
  }),
  operation({
    method: "get",
    path: "/channels/{name}",
    summary: "Read a live channel.",
    access: "read",
    reply: { schema: channelInfoSchema },
    handle: ({ context }) => channels.get(nameIn(context)),
  }),
  operation({
    method: "put",
    path: "/channels/{name}",
    summary: "Make a live channel (201), or change it (200).",
    access: "write",
    body: channelOptionsSchema,
    reply: { schema: channelInfoSchema },
    handle({ body, context }) {
      const isNew = channels.put(nameIn(context), body);
      return context.json(channels.get(nameIn(context)).toJSON(), isNew ? 201 : 200);
    },
  }),
  operation({
    method: "delete",
    path: "/channels/{name}",
    summary: "Delete a live channel, which ends its sessions. The answer is how it stood.",
    access: "write",
    reply: { schema: channelInfoSchema },
    handle({ context }) {
      const last = channels.get(nameIn(context)).toJSON();
      channels.delete(last.name);
      return last;
    },
  }),
];
