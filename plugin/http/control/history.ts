import { z } from "zod";
import { type History, type HistoryRecord, pastSessionSchema } from "../../playout/history/history.ts";
import { STAGES } from "../../playout/session/request.ts";
import { inTurns, jsonInTurns } from "../in-turns.ts";
import { type Operation, operation } from "./operation.ts";

const SEARCHED_PER_TURN = 2000;
const SENT_PER_TURN = 20;
const MOST_LISTED = 1000;

export const historyOperation = (history: History): Operation =>
  operation({
    method: "get",
    path: "/history",
    summary: "List sessions that are over, the latest first, with their timelines. X-Total-Count tells how many match.",
    access: "read",
    query: z.object({
      search: z.string().optional().describe("Part of the id, user, destination or a title, in any case"),
      trouble: z
        .enum([...STAGES, "any"])
        .optional()
        .describe("Only sessions that this stage has harmed"),
      offset: z.coerce.number().int().min(0).default(0),
      limit: z.coerce.number().int().min(0).max(MOST_LISTED).default(100),
    }),
    reply: { schema: z.array(pastSessionSchema) },
    async handle({ query: { search = "", trouble, offset, limit } }) {
      const wanted = search.toLowerCase();
      const matches = ({ searchText, troubles }: HistoryRecord) =>
        (!trouble || troubles.some((stage) => trouble === "any" || stage === trouble)) && searchText.includes(wanted);
      const found: HistoryRecord[] = [];
      for await (const some of inTurns(history.list(), SEARCHED_PER_TURN)) found.push(...some.filter(matches));
      const page = found.slice(offset, offset + limit).map(({ json }) => ({ toJSON: () => JSON.parse(json) }));
      const response = jsonInTurns(page, SENT_PER_TURN);
      response.headers.set("x-total-count", String(found.length));
      return response;
    },
  });
