// What two edges say to each other. The one that leaves makes every call, so the other needs no token of its own.
// A release may add fields, which an older one ignores. Any other change needs a new PROTOCOL.
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { savedSessionSchema } from "../billing/saved-session.ts";
import { type Piece, pieceSchema } from "../cache/transfer.ts";
import { multiplexStateSchema } from "../playout/multiplex/options.ts";
import { outputRecordSchema, streamRecordSchema, timingSchema } from "../playout/takeover/record.ts";
import { validate } from "../validation.ts";

export const PROTOCOL = 1;
export const MOST_BODY_BYTES = 128 << 20;

export const greetingSchema = z.object({
  protocol: z.int(),
  name: z.string(),
  /** Of this process. Every later call names it, since one address may lead to several edges. */
  instance: z.string(),
  /** Its own clock, which says nothing of the time of day. */
  now: z.number(),
  /** A digest, which tells whether two edges have one origin. */
  origin: z.string(),
});

/** What has one destination, and so moves as one: a session, or a multiplex with its sessions. */
export const unitSchema = z.object({
  multiplex: multiplexStateSchema.extend({ output: outputRecordSchema }).optional(),
  sessions: z.array(savedSessionSchema.extend({ stream: streamRecordSchema.optional() })),
});

const addressed = { instance: z.string(), id: z.string().max(128) };

export const offerSchema = z.object({
  ...addressed,
  /** Seconds after which the answer is of no use. */
  within: z.number().min(0).max(30),
  units: z.array(unitSchema).max(1000),
});

export const verdictsSchema = z.array(
  z.union([z.enum(["ready", "late"]), z.object({ code: z.string(), detail: z.string(), mayPass: z.boolean() })]),
);

/** One for each unit of the offer. Null withdraws it. */
export const commitSchema = z.object({ ...addressed, timings: z.array(timingSchema.nullable()) });

/** For each unit, whether the edge now sends it. */
export const takenSchema = z.array(z.boolean());

export const roomSchema = z.object({ hasRoom: z.boolean() });

const piecesSchema = z.object({ instance: z.string(), isStale: z.boolean(), pieces: z.array(pieceSchema) });

export type Greeting = z.output<typeof greetingSchema>;
export type Unit = z.output<typeof unitSchema>;
export type Offer = z.output<typeof offerSchema>;
export type Verdict = z.output<typeof verdictsSchema>[number];
export type Commit = z.output<typeof commitSchema>;

export interface Pieces {
  readonly instance: string;
  /** They came from another origin than the receiver's. */
  readonly isStale: boolean;
  readonly pieces: readonly { readonly piece: Piece; readonly bytes: Buffer }[];
}

/** A line of JSON, and then the bytes of each piece. */
export function writePieces({ pieces, ...rest }: Pieces): Buffer[] {
  const line = JSON.stringify({ ...rest, pieces: pieces.map(({ piece }) => piece) });
  return [Buffer.from(`${line}\n`), ...pieces.map(({ bytes }) => bytes)];
}

export function readPieces(body: Buffer): Pieces {
  let at = body.indexOf("\n") + 1;
  let line: unknown;
  try {
    line = JSON.parse(body.toString("utf8", 0, at));
  } catch {
    throw new SlicecastError("invalid-request", "The body does not begin with a line of JSON.");
  }
  const { pieces, ...rest } = validate(piecesSchema, line, "invalid-request");
  const read = pieces.map((piece) => {
    at += piece.bytes;
    return { piece, bytes: body.subarray(at - piece.bytes, at) };
  });
  if (at !== body.length) throw new SlicecastError("invalid-request", "The body is not as long as its pieces.");
  return { ...rest, pieces: read };
}
