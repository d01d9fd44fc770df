// What a caller asks of a session, and what it is told of one.

import { z } from "zod";
import { startSchema } from "../../titles/start.ts";
import { bitrateSchema } from "../../units.ts";
import { itemsSchema, skippedItemSchema, titleSchema } from "../list/options.ts";
import { multiplexNameSchema } from "../multiplex/options.ts";
import { programOptionsSchema } from "../program/options.ts";
import { programInfoSchema } from "../program/program.ts";
import { sourceFaultsSchema } from "../splice/source-faults.ts";

const MOST_METADATA_BYTES = 4096;
export const FASTEST_SCALE = 64;

export const scaleSchema = z.number().min(-FASTEST_SCALE).max(FASTEST_SCALE);
const rateFrom = (least: number) => bitrateSchema.pipe(z.number().min(least).max(1e9));
/** Below this, PCRs and tables would leave the title no room. */
export const padToSchema = rateFrom(150_000);

function isSmallJson(value: unknown): boolean {
  try {
    return Buffer.byteLength(JSON.stringify(value)) <= MOST_METADATA_BYTES;
  } catch {
    return false;
  }
}

export const userSchema = z.string().min(1).max(256);
export const metadataSchema = z.unknown().refine(isSmallJson, `must be JSON of at most ${MOST_METADATA_BYTES} bytes`);

export const playRequestSchema = z
  .strictObject({
    title: titleSchema.optional(),
    items: itemsSchema.min(1).optional(),
    fallback: titleSchema.optional().describe("Plays while a looping or timed list has nothing else to play"),
    destination: z.string().max(2048).optional(),
    multiplex: multiplexNameSchema.optional().describe("In place of `destination`: the multiplex to join"),
    start: startSchema.optional(),
    loop: z.boolean().optional(),
    bitrate: rateFrom(1000).optional(),
    maxVariantBitrate: bitrateSchema.optional(),
    padTo: padToSchema.optional(),
    joins: z.enum(["restamp", "flag"]).optional(),
    program: z.int().min(1).max(0xffff).optional(),
    extract: z.boolean().optional().describe("Send one programme of a multiplex alone"),
    ...programOptionsSchema.shape,
    id: z
      .string()
      .regex(/^(?!\.+$)[\w.:@~-]{1,128}$/, "must be 1 to 128 letters, digits or _ . : @ ~ -")
      .optional(),
    user: userSchema.optional(),
    metadata: metadataSchema.optional(),
  })
  .refine(
    (request) => (request.title === undefined) !== (request.items === undefined),
    'Give either "title" or "items"',
  )
  .refine((request) => request.destination !== undefined || request.multiplex !== undefined, {
    path: ["destination"],
    error: 'is required, unless you give "multiplex"',
  })
  .refine(
    (request) => request.destination === undefined || !request.multiplex,
    'Give either "destination" or "multiplex"',
  )
  .refine((request) => !request.multiplex || !request.padTo, 'A multiplex pads itself, so leave "padTo" out');

export type PlayRequest = z.input<typeof playRequestSchema>;
export type ValidRequest = z.output<typeof playRequestSchema>;

export const SESSION_STATES = ["starting", "playing", "paused", "stalled", "ended", "failed"] as const;
/** Where a fault can lie, in the order of a stream's way. */
export const STAGES = ["source", "origin", "edge", "network"] as const;
export type Stage = (typeof STAGES)[number];
const endReasonSchema = z.enum(["finished", "stopped", "pause-timeout", "timeout", "shutdown", "handover", "failed"]);

export const sessionSchema = z.object({
  id: z.string(),
  kind: z.literal("http").optional().describe("Set for an HTTP viewing, and absent for a stream"),
  user: z.string().optional().describe("Who is watching, if the request or `authorize` said"),
  title: z.string().describe("The title of the current item"),
  item: z.int().describe("The current item, from 0"),
  isFallback: z.boolean().optional().describe("`title` is the fallback, and the list waits at `item`"),
  skippedItems: z.array(skippedItemSchema).optional().describe("The last 20 items that could not play"),
  destination: z.string(),
  multiplex: z.string().optional(),
  state: z.enum(SESSION_STATES),
  position: z.number().describe("Seconds into the current item's title"),
  duration: z.number().describe("Of the current item's title, in seconds"),
  time: z.iso.datetime().optional().describe("The time of day at that position, if the title tells it"),
  segment: z
    .object({ sequence: z.int(), offset: z.number() })
    .optional()
    .describe("In a playlist: the media sequence number at that position, and the seconds into its segment"),
  scale: z.number(),
  bitrate: z.number().describe("What admission booked, in bits a second"),
  sentBytes: z.int().describe("Transport stream bytes, without RTP headers"),
  underruns: z.int(),
  startedAt: z.iso.datetime(),
  playedSeconds: z.number(),
  bufferedSeconds: z.number().describe("What is queued to be sent"),
  skippedBytes: z.int().describe("Bytes of the title that were dropped to regain sync"),
  sourceFaults: sourceFaultsSchema.optional().describe("The titles' own faults that have been played, if any"),
  lostSegments: z.int().describe("Playlist segments that were gaps, or gone before their turn"),
  notes: z.array(z.string()).optional().describe("What is left out of the current title, such as text subtitles"),
  service: programInfoSchema.optional().describe("The output's programme, unless the title is sent as it is"),
  metadata: z.unknown().optional(),
  trouble: z.object({ at: z.enum(STAGES), detail: z.string() }).optional(),
  endedAt: z.iso.datetime().optional(),
  endReason: endReasonSchema.optional(),
  error: z.object({ code: z.string(), detail: z.string() }).optional(),
});

export type SessionInfo = z.output<typeof sessionSchema>;
export type SessionState = SessionInfo["state"];
export type EndReason = z.output<typeof endReasonSchema>;

/** What a search looks in, in lower case. */
export const searchTextOf = ({ id, user, title, destination, multiplex }: SessionInfo, more: Iterable<string> = []) =>
  [id, user, title, destination, multiplex, ...more].join("\n").toLowerCase();

export interface SessionEvent {
  /** Unique to this event, so that a receiver can tell a repeat. */
  readonly id: string;
  readonly type: "started" | "progress" | "item" | "skipped" | "stalled" | "resumed" | "rewound" | "ended";
  readonly at: string;
  readonly session: SessionInfo;
}
