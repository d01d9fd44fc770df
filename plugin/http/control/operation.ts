import type { Context, Hono, MiddlewareHandler } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { validate } from "../../validation.ts";

export const PREFIX = "/_slicecast";

/** Who may call: anyone, the holder of either token, or the holder of `token`. */
export type Access = "anyone" | "read" | "write";

/** One call of the control API. Routing, validation and the OpenAPI document all come from this. */
export interface Operation<Body extends z.ZodType = z.ZodType, Query extends z.ZodObject = z.ZodObject> {
  method: "get" | "post" | "patch" | "put" | "delete";
  /** As OpenAPI writes it. `{title}` takes the rest of the path. */
  path: string;
  summary: string;
  access: Access;
  /** One edge makes it of another, so the OpenAPI document leaves it out. */
  isInternal?: boolean;
  /** In place of the usual limit. */
  maxBodyBytes?: number;
  body?: Body;
  query?: Query;
  reply: { status?: ContentfulStatusCode; schema: z.ZodType; type?: string };
  /** A Response goes out as it is, and anything else as JSON. */
  handle(call: { body: z.output<Body>; query: z.output<Query>; context: Context }): unknown;
}

export const operation = <Body extends z.ZodType, Query extends z.ZodObject>(definition: Operation<Body, Query>) =>
  definition as Operation;

/** The content type is not looked at: `curl -d` sends the wrong one, and the token already rules out forged forms. */
async function json(context: Context): Promise<unknown> {
  const text = await context.req.text();
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new SlicecastError("invalid-request", `The body is not JSON: ${(error as Error).message}`);
  }
}

export function route(app: Hono, operation: Operation, ...before: MiddlewareHandler[]): void {
  const { method, path, body, query, reply } = operation;
  const pattern = path.replace("{title}", ":title{.+}").replace(/\{(id|name)\}/, ":$1");
  app.on([method], [pattern], ...before, async (context) => {
    const result = await operation.handle({
      context,
      query: query ? validate(query, context.req.query(), "invalid-request") : {},
      body: body && validate(body, await json(context), "invalid-request"),
    });
    return result instanceof Response ? result : context.json(result as object, reply.status ?? 200);
  });
}

const problemSchema = z.object({ title: z.string(), status: z.int(), code: z.string(), detail: z.string() });

function jsonSchema(schema: z.ZodType, io: "input" | "output") {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return rest;
}

function describe({ path, summary, access, body, query, reply }: Operation) {
  const content = (schema: object, type = "application/json") => ({ [type]: { schema } });
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const inQuery = Object.entries(query?.shape ?? {}).map(([name, schema]) => ({
    name,
    in: "query",
    schema: jsonSchema(schema, "output"),
  }));
  return {
    summary,
    security: { anyone: [], read: [{ token: [] }, { readToken: [] }], write: [{ token: [] }] }[access],
    parameters: [...inPath, ...inQuery],
    requestBody: body && { required: true, content: content(jsonSchema(body, "input")) },
    responses: {
      [reply.status ?? 200]: { description: "Done", content: content(jsonSchema(reply.schema, "output"), reply.type) },
      default: {
        description: "A problem document (RFC 9457)",
        content: content({ $ref: "#/components/schemas/Problem" }, "application/problem+json"),
      },
    },
  };
}

export function openApi(operations: Operation[]) {
  const paths: Record<string, object> = {};
  for (const one of operations)
    if (!one.isInternal) paths[one.path] = { ...paths[one.path], [one.method]: describe(one) };
  const bearer = { type: "http", scheme: "bearer" };
  return {
    openapi: "3.1.0",
    info: { title: "slicecast control API", version: "1" },
    // Relative to this document, so that it holds under any mount prefix.
    servers: [{ url: "." }],
    paths,
    components: {
      securitySchemes: { token: bearer, readToken: bearer },
      schemas: { Problem: jsonSchema(problemSchema, "output") },
    },
  };
}
